"""Stands before the test search server, which cannot be told to fail."""

import base64
import http.client
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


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
