"""Stands before the test search server, which has no security of its own and cannot be told to fail."""

import base64
import http.client
import json
import threading
from contextlib import closing, contextmanager
from fnmatch import fnmatchcase
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

# The actions of each named privilege, after Elasticsearch's `IndexPrivilege` and OpenSearch's action groups.
_PRIVILEGES = {
    "read": ["indices:data/read*"],
    "write": ["indices:data/write*"],
    "manage": ["indices:admin/*", "indices:monitor/*"],
    "view_index_metadata": ["indices:admin/mappings/get"],
}
_ACTIONS = {
    "GET /": "cluster:monitor/main",
    "GET /_index_template/*": "indices:admin/index_template/get",
    "PUT /_index_template/*": "indices:admin/index_template/put",
    "POST /_search/scroll": "indices:data/read/scroll",
    "DELETE /_search/scroll": "indices:data/read/scroll/clear",
    "POST /_bulk": "indices:data/write/bulk",
    "POST /*/_search": "indices:data/read/search",
    "POST /*/_count": "indices:data/read/search",
    "POST /*/_mget": "indices:data/read/mget",
    "POST /*/_refresh": "indices:admin/refresh",
    "GET /*/_mapping": "indices:admin/mappings/get",
    "PUT /*/_mapping": "indices:admin/mapping/put",
    "PUT /*/_settings": "indices:admin/settings/update",
    "* /*/*": "an action that no role was written for",
    "GET /*": "indices:admin/get",
    "PUT /*": "indices:admin/create",
    "DELETE /*": "indices:admin/delete",
    "*": "an action that no role was written for",
}
_OF_THE_CLUSTER = ["cluster:*", "indices:admin/index_template/*"]
_OF_OPENSEARCHS_CLUSTER = ["indices:data/read/scroll*", "indices:data/read/mget", "indices:data/write/bulk"]


@contextmanager
def proxy(port, judge, keep_alive=False):
    """Yields its own port. `judge(request, body)` gives a status to answer with, or None to pass it on."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1" if keep_alive else "HTTP/1.0"
        disable_nagle_algorithm = True

        def handle(self):
            with closing(http.client.HTTPConnection("127.0.0.1", port)) as self.behind:
                super().handle()

        def relay(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            status, answer = judge(self, body), b'{"error": "from the proxy"}'
            if status is None:
                try:
                    self.behind.request(self.command, self.path, body or None, dict(self.headers))
                    reply = self.behind.getresponse()
                    status, answer = reply.status, reply.read()
                except (OSError, http.client.HTTPException):
                    status = 502
                    self.behind.close()
            self.send_response(status)
            self.send_header("content-type", "application/json")
            self.send_header("content-length", str(len(answer)))
            self.end_headers()
            self.wfile.write(answer)

        do_GET = do_PUT = do_POST = do_DELETE = relay  # noqa: N815

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        # Clients hang up on purpose.
        server.handle_error = lambda *_: None
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_port
        server.shutdown()


def needing_password(credentials):
    expected = "Basic " + base64.b64encode(credentials.encode()).decode()
    return lambda request, _: None if request.headers.get("authorization") == expected else 401


class Role:
    """A judge that enforces a role, written as either server's security API takes it."""

    def __init__(self, role):
        self.refused = set()
        self._is_opensearch = "index_permissions" in role
        [entry] = role.get("index_permissions") or role["indices"]
        self._indices = entry.get("index_patterns") or entry["names"]
        names = entry.get("allowed_actions") or entry["privileges"]
        self._actions = [action for name in names for action in _PRIVILEGES.get(name, [name])]
        self._cluster = role.get("cluster_permissions", [])

    def __call__(self, request, body):
        path = request.path.partition("?")[0]
        action = next(to for form, to in _ACTIONS.items() if fnmatchcase(f"{request.command} {path}", form))
        if self._allows(action, path, body):
            return None
        self.refused.add(action)
        return 403

    def _allows(self, action, path, body):
        if _any_fits(action, _OF_THE_CLUSTER + _OF_OPENSEARCHS_CLUSTER * self._is_opensearch):
            if not _any_fits(action, self._cluster):
                return False
            if _any_fits(action, _OF_THE_CLUSTER):
                return True
        if path == "/_bulk":
            heads = (line for line in map(json.loads, body.splitlines()) if len(line) == 1)
            indices = [each["_index"] for line in heads for each in line.values()]
        else:
            indices = [] if path == "/_search/scroll" else path.split("/")[1].split(",")
        return _any_fits(action, self._actions) and all(_any_fits(each, self._indices) for each in indices)


def _any_fits(name, patterns):
    return any(fnmatchcase(name, pattern) for pattern in patterns)
