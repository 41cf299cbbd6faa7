import base64
import json
import shutil
import subprocess
import urllib.error
import urllib.request
from contextlib import suppress

from .install import HOME, IS_MATRIX, missing
from .server import Server, free_port, require

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))
# Optimising the code costs a short-lived server more CPU than it saves. These halve what it takes.
_FRUGAL = """
    -Xms1g -Xmx1g -XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=128m -XX:-UseG1GC -XX:+UseSerialGC
    -XX:-AlwaysPreTouch -XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote
"""
_JAVA = HOME / "opensearch/lib/jvm"


class SearchServer(Server):
    name = home = prefix = None
    """`prefix` begins the variables that its start script reads."""

    def __init__(self, to_measure=False, **settings):
        """One that is `to_measure` runs as at a site, with the JVM's usual settings."""
        require("opensearch", self.name)
        super().__init__()
        self.url = f"http://127.0.0.1:{self.port}"
        self._headers = {"content-type": "application/json"}
        self._environment = {
            f"{self.prefix}_JAVA_HOME": str(_JAVA),
            f"{self.prefix}_JAVA_OPTS": "-Xms3g -Xmx3g" if to_measure else " ".join(_FRUGAL.split()),
            # This spares the start script a JVM of its own.
            f"{self.prefix}_TMPDIR": str(self.directory / "tmp"),
            f"{self.prefix}_PATH_CONF": str(self.directory / "config"),
        }
        settings |= {
            "discovery.type": "single-node",
            "network.host": "127.0.0.1",
            "http.port": self.port,
            "transport.port": free_port(),
            "path.data": self.directory / "data",
            "path.logs": self.directory / "logs",
            "cluster.routing.allocation.disk.threshold_enabled": "false",
            "action.destructive_requires_name": "false",
        }
        (self.directory / "tmp").mkdir()
        shutil.copytree(self.home / "config", self.directory / "config")
        (self.directory / f"config/{self.name}.yml").write_text(
            "".join(f"{k}: {v}\n" for k, v in settings.items())
        )

    def start(self):
        self.launch([self.home / "bin" / self.name], self._environment)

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
        request = urllib.request.Request(self.url + path, data, self._headers, method=method)
        with _DIRECT.open(request, timeout=60) as reply:
            return json.load(reply)


class OpenSearch(SearchServer):
    name, home, prefix = "opensearch", HOME / "opensearch/libexec/opensearch", "OPENSEARCH"


class Elasticsearch(SearchServer):
    name, home, prefix = "elasticsearch", HOME / "elasticsearch", "ES"

    def __init__(self, to_measure=False, is_secure=False):
        super().__init__(to_measure, **{"xpack.security.enabled": json.dumps(is_secure)})


class SecureElasticsearch(Elasticsearch):
    """With its own security. `request` is the superuser's."""

    PASSWORD = "only-for-tests"

    def __init__(self):
        super().__init__(is_secure=True)
        self._headers["authorization"] = (
            "Basic " + base64.b64encode(f"elastic:{self.PASSWORD}".encode()).decode()
        )
        subprocess.run(
            [self.home / "bin/elasticsearch-keystore", "add", "--force", "--stdin", "bootstrap.password"],
            input=self.PASSWORD.encode(),
            env=self._environment | {"PATH": "/usr/bin:/bin"},
            capture_output=True,
            check=True,
        )


def usual_server():
    """The kind on which a test runs that names none."""
    return OpenSearch if IS_MATRIX or missing("elasticsearch") else Elasticsearch
