"""Stands in for Kibana and OpenSearch Dashboards, which cannot be had here.

Its rules are those of their import routes and saved object schemas, as their source has them.
"""

import email
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

_SOURCE = {"kibanaSavedObjectMeta": dict, "description": str}
# Kibana refuses an attribute that its schema lacks.
ATTRIBUTES = {
    "index-pattern": {
        "name": str,
        "timeFieldName": str,
        "allowNoIndex": bool,
        "fields": str,
        "fieldFormatMap": str,
    },
    "search": _SOURCE | {"columns": list, "sort": list},
    "visualization": _SOURCE | {"visState": str, "uiStateJSON": str, "version": int},
    "dashboard": _SOURCE
    | dict.fromkeys(("panelsJSON", "optionsJSON", "timeFrom", "timeTo"), str)
    | {"timeRestore": bool, "refreshInterval": dict, "controlGroupInput": dict},
}
KIBANAS_OWN = {"name", "allowNoIndex", "controlGroupInput"}


class Kibana(ThreadingHTTPServer):
    def __init__(self, version="9.2.3", authorization=None, base=""):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.version, self.authorization, self.base = version, authorization, base
        self.is_kibana = int(version.split(".")[0]) > 5
        self.url = f"http://127.0.0.1:{self.server_port}{base}"
        self.objects = {}
        self.writes = 0
        self.indexed = {}
        """By pattern, the fields that the search server behind it would report."""
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def take(self, objects, overwrite):
        known = {*self.objects, *((each["type"], each["id"]) for each in objects)}
        errors = []
        for each in objects:
            if cause := self._fault(each, known, overwrite):
                errors.append({"type": each["type"], "id": each["id"], "meta": {}, "error": cause})
        if not errors:
            self.objects |= {(each["type"], each["id"]): each for each in objects}
            self.writes += len(objects)
        result = {"success": not errors, "successCount": len(objects) - len(errors)}
        return result | ({"errors": errors} if errors else {})

    def _fault(self, each, known, overwrite):
        allowed = ATTRIBUTES[each["type"]] | {"title": str}
        for name, value in each["attributes"].items():
            if type(value) is not allowed.get(name) or (name in KIBANAS_OWN and not self.is_kibana):
                return {"type": "unknown", "message": f"[attributes.{name}]: not in the schema"}
        if ("typeMigrationVersion" if self.is_kibana else "migrationVersion") not in each:
            return {"type": "unknown", "message": "it has no version"}
        if any((to["type"], to["id"]) not in known for to in each["references"]):
            return {"type": "missing_references"}
        return {"type": "conflict"} if (each["type"], each["id"]) in self.objects and not overwrite else None


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        status, answer = self._judge(body)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    do_GET = do_POST = answer  # noqa: N815

    def _judge(self, body):
        server = self.server
        path, _, query = self.path.partition("?")
        if server.authorization not in (None, self.headers.get("authorization")):
            return 401, {"message": "Unauthorized"}
        if (self.command, path) == ("GET", f"{server.base}/api/status"):
            return 200, {"version": {"number": server.version}, "status": {}}
        if (self.command, path) == ("GET", f"{server.base}/api/index_patterns/_fields_for_wildcard"):
            fields = server.indexed.get(parse_qs(query)["pattern"][0])
            return (200, {"fields": fields}) if fields else (404, {"message": "No indices match"})
        key = tuple(path.removeprefix(f"{server.base}/api/saved_objects/").split("/"))
        if self.command == "GET" and key in server.objects:
            return 200, server.objects[key]
        if (self.command, path) != ("POST", f"{server.base}/api/saved_objects/_import"):
            return 404, {"message": "Not Found"}
        if ("kbn-xsrf" if server.is_kibana else "osd-xsrf") not in self.headers:
            return 400, {"message": "Request must contain a xsrf header."}
        form = email.message_from_bytes(f"content-type: {self.headers['content-type']}\n\n".encode() + body)
        [part] = form.get_payload()
        if (
            part.get_param("name", header="content-disposition") != "file"
            or ".ndjson" not in part.get_filename()
        ):
            return 400, {"message": "Invalid file extension"}
        objects = list(map(json.loads, part.get_payload(decode=True).splitlines()))
        return 200, server.take(objects, parse_qs(query).get("overwrite") == ["true"])

    def log_message(self, *_):
        pass
