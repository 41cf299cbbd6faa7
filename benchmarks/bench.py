"""The servers that all benchmarks share, and a fresh namespace on them for each run."""

import shutil
import subprocess
import sys
import tempfile
import uuid
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.error import HTTPError

from condorbus.common.config.settings import Config
from condorbus.common.messages.topics import LOGS, QUEUES
from tests.servers.condor import Condor
from tests.servers.rabbitmq import RabbitMQ
from tests.servers.search import SearchServer
from tests.servers.server import wait_for
from tests.support import Cli, delete_queue

from .meter import Figures, Meter

PATIENCE = 1800
TRIAL_SCALE = 0.01
"""Up to this scale a run only shows that the benchmarks work, so nothing is warmed up."""
CONDORBUS = [sys.executable, "-m", "condorbus.cli"]


class Bench:
    """`scale` multiplies the size of every piece of work."""

    def __init__(self, broker: RabbitMQ, search: SearchServer, scale: float, runs: int) -> None:
        self.broker, self.search, self.scale, self.runs = broker, search, scale, runs
        self.results: defaultdict[str, list[Figures]] = defaultdict(list)

    def size(self, full: int) -> int:
        return max(1, round(full * self.scale))

    def note(self, work: str, figures: Figures) -> None:
        self.results[work].append(figures)
        print(f"{work}: {', '.join(f'{k} {v:.4g}' for k, v in figures.items())}", file=sys.stderr, flush=True)

    def meter(self, pool: Condor | None = None, **processes: subprocess.Popen[bytes]) -> Meter:
        servers = {"RabbitMQ": self.broker, self.search.name: self.search} | (
            {"HTCondor": pool} if pool else {}
        )
        roots = {name: server.processes()[0] for name, server in servers.items()}
        return Meter(**roots, **{name: process.pid for name, process in processes.items()})

    @contextmanager
    def site(self) -> Iterator["Site"]:
        directory = Path(tempfile.mkdtemp(prefix="condorbus-bench-"))
        namespace = f"b{uuid.uuid4().hex[:10]}"
        config = Config(
            namespace=namespace, data_dir=str(directory), broker=self.broker.url, search=self.search.url
        )
        with ExitStack() as cleanup:
            cleanup.callback(shutil.rmtree, directory)
            cleanup.callback(self.search.clear, namespace)
            for queue in (*QUEUES, *LOGS):
                cleanup.callback(delete_queue, config, queue)
            yield cleanup.enter_context(Site(config, directory, self.search))


class Site(Cli):
    def __init__(self, config: Config, directory: Path, search: SearchServer) -> None:
        super().__init__(config, directory)
        self._search = search

    def leave_servers(self) -> None:
        """Its commands use SQLite from now on."""
        del self.environment["CONDORBUS_BROKER"], self.environment["CONDORBUS_SEARCH"]

    def run(self, *words: object) -> Figures:
        """One command, whose output goes to the file `log`."""
        meter = Meter()
        meter.run("condorbus", [*CONDORBUS, *words], self.environment, self.directory / "log")
        wanted = ("seconds", "CPU s: all", "peak MB: condorbus")
        return {name: value for name, value in meter.figures.items() if name in wanted}

    def ask(self, index: str, request: str, body: object = None) -> Any:
        """The server's answer, or None while the index does not exist."""
        with suppress(HTTPError):
            return self._search.request(
                "POST" if body else "GET", f"/{self.config.namespace}-{index}/{request}", body
            )
        return None

    def count(self, index: str, **terms: object) -> int:
        """Of the documents that a search finds now, with no refresh asked for."""
        query = {"bool": {"filter": [{"term": {name: value}} for name, value in terms.items()]}}
        return int((self.ask(index, "_count", {"query": query}) or {"count": 0})["count"])

    def latest(self, kind: str, key: str) -> Any:
        """The last poll or summary that a consumer has stored for the pool `p`."""
        found = self.ask("state", "_mget", {"ids": [f"{kind}#p#{key}"]}) or {"docs": [{}]}
        return found["docs"][0].get("_source", {}).get("value")

    def start_consumers(self, *roles: str) -> dict[str, subprocess.Popen[bytes]]:
        started = {role: self.start("consume", role) for role in roles}
        wait_for(
            lambda: all("is running" in each.err.read_text() for each in started.values()), "the consumers"
        )
        return started

    def start_producer(self) -> subprocess.Popen[bytes]:
        """One that polls for each line on its standard input, and answers with one when all is sent."""
        command = [sys.executable, Path(__file__).with_name("stepper.py")]
        process = subprocess.Popen(
            command, env=self.environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
        )
        self._started.append(process)
        return process
