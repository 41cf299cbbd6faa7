import json

from tests.support import ROOT, http_get

from .install import HOME
from .server import Server, require


class Prometheus(Server):
    """Scrapes one port every second, with the rules of compose/alerts.yml."""

    def __init__(self, target):
        require("monitors")
        super().__init__()
        (self.directory / "alerts.yml").write_text((ROOT / "compose/alerts.yml").read_text())
        settings = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": ["alerts.yml"],
            "scrape_configs": [{"job_name": "condorbus", "static_configs": [{"targets": [target]}]}],
        }
        (self.directory / "prometheus.yml").write_text(json.dumps(settings))

    def start(self):
        options = ["--config.file=prometheus.yml", "--storage.tsdb.path=data"]
        options += [f"--web.listen-address=127.0.0.1:{self.port}"]
        self.launch([HOME / "monitors/usr/bin/prometheus", *options], {})

    def is_ready(self):
        return http_get(f"http://127.0.0.1:{self.port}/-/ready")[0] == 200

    def ask(self, path):
        return json.loads(http_get(f"http://127.0.0.1:{self.port}/api/v1/{path}")[1])["data"]
