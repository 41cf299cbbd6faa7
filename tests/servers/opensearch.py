import json
import shutil
import urllib.error
import urllib.request
from contextlib import suppress

from .install import HOME
from .server import Server, free_port, require

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))
# Optimising the code costs a short-lived server more CPU than it saves. These halve what it takes.
_FRUGAL = """
    -Xms1g -Xmx1g -XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=128m -XX:-UseG1GC -XX:+UseSerialGC
    -XX:-AlwaysPreTouch -XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote
"""


class OpenSearch(Server):
    def __init__(self, to_measure=False):
        """One that is `to_measure` runs as at a site, with the JVM's usual settings."""
        require("opensearch")
        super().__init__()
        self._options = "-Xms3g -Xmx3g" if to_measure else " ".join(_FRUGAL.split())
        self.url = f"http://127.0.0.1:{self.port}"
        settings = {
            "discovery.type": "single-node",
            "network.host": "127.0.0.1",
            "http.port": self.port,
            "transport.port": free_port(),
            "path.data": self.directory / "data",
            "path.logs": self.directory / "logs",
            "cluster.routing.allocation.disk.threshold_enabled": "false",
        }
        shutil.copytree(HOME / "opensearch/libexec/opensearch/config", self.directory / "config")
        (self.directory / "config/opensearch.yml").write_text(
            "".join(f"{k}: {v}\n" for k, v in settings.items())
        )

    def start(self):
        environment = {
            "OPENSEARCH_JAVA_HOME": str(HOME / "opensearch/lib/jvm"),
            "OPENSEARCH_JAVA_OPTS": self._options,
            # This spares the start script a JVM of its own.
            "OPENSEARCH_TMPDIR": str(self.directory),
            "OPENSEARCH_PATH_CONF": str(self.directory / "config"),
        }
        self.launch([HOME / "opensearch/bin/opensearch"], environment)

    def is_ready(self):
        with suppress(OSError):
            return self.request("GET", "/_cluster/health?wait_for_status=yellow&timeout=1s")
        return False

    def clear(self, namespace):
        """Its templates go too, since the server compares each new one with all that it has."""
        self.request("DELETE", f"/{namespace}-*")
        with suppress(urllib.error.HTTPError):
            self.request("DELETE", f"/_index_template/{namespace}-*")

    def request(self, method, path, body=None):
        """With none of our code in between."""
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        request = urllib.request.Request(
            self.url + path, data, {"content-type": "application/json"}, method=method
        )
        with _DIRECT.open(request, timeout=60) as reply:
            return json.load(reply)
