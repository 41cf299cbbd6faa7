"""Everything that a fault can be aimed at, wired together on loopback."""

import itertools
import json
import os
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path

from condorbus.common.config.settings import Config
from tests.servers.condor import TOOLS
from tests.servers.install import HOME
from tests.servers.proxy import proxy
from tests.servers.rabbitmq import RabbitMQ
from tests.servers.relay import Relay
from tests.servers.search import usual_server
from tests.servers.server import require, wait_for

from .fleet import Fleet
from .witness import Witness
from .workload import Workload

WARMUP_SECONDS = 15
LONG_PAUSE = 35
"""Past the time that condorbus gives a broker to answer."""


class Rig:
    def __init__(self, resources, directory, random, *, servers, module, long_pauses):
        require("faketime")
        self.random, self.servers, self.directory = random, servers, directory
        self.verdict = None
        """While set, `verdict(request, body)` may answer in the search server's place."""
        self._long_pauses = long_pauses
        self._log = resources.enter_context((directory / "log").open("w", buffering=1))
        self._logging = threading.Lock()
        self._readers = itertools.cycle(["bindings", "condor_history", "files"])
        self.bills = directory / "bills.sqlite"
        self.lossy_flag = directory / "lossy"
        self.disk = directory / "disk"
        self.has_own_disk = _mount(resources, self.disk)
        self.set_clock(0)
        self.pool = Workload(resources, random)
        self.relays = {"collector": resources.enter_context(Relay(self.pool.collector.port))}
        self._urls, direct = {}, {}
        if servers:
            self.broker = resources.enter_context(RabbitMQ())
            self.search = resources.enter_context(usual_server()())
            direct = {"broker": self.broker.url, "search": self.search.url}
            judged = resources.enter_context(proxy(self.search.port, self._judge, keep_alive=True))
            self.relays["broker"] = resources.enter_context(Relay(self.broker.port))
            self.relays["search"] = resources.enter_context(Relay(judged))
            self._urls["broker"] = f"amqp://guest:guest@127.0.0.1:{self.relays['broker'].port}/"
            self._urls["search"] = f"http://127.0.0.1:{self.relays['search'].port}"
        self.config = Config(data_dir=str(self._data_dir(0)), **direct)
        """For the harness's own look at the bus and the store, which no relay stands in the way of."""
        self.witness = Witness(resources, self.config, self.pool, self.log)
        self.fleet = resources.enter_context(Fleet(module, self._environment_for, self.log, self.bills))

    def log(self, line):
        with self._logging:
            if not self._log.closed:
                self._log.write(f"{time.strftime('%T')} {line}\n")

    def pause(self):
        """Lets a fault last while the pool goes on changing."""
        self.pool.churn()
        is_long = self._long_pauses and self.random.random() < 0.15
        time.sleep(LONG_PAUSE if is_long else self.random.uniform(1, 3))

    def wait_for_log(self, pattern, since, meanwhile=lambda: None):
        wait_for(lambda: meanwhile() or self.fleet.said(pattern, since), f"a process to log {pattern!r}")

    def set_clock(self, offset):
        (self.directory / "clock.new").write_text(f"{offset:+d}\n")
        (self.directory / "clock.new").replace(self.directory / "clock")

    def command(self, *words):
        environment = self._environment_for("index", 0)
        subprocess.run(
            [sys.executable, "-m", "condorbus.cli", *words], env=environment, check=True, capture_output=True
        )

    def checkpoint_store(self, producer):
        return self._data_dir(producer.number) / self.config.namespace / "producer.sqlite"

    def _judge(self, request, body):
        verdict = self.verdict
        return verdict(request, body) if verdict else None

    def _data_dir(self, number):
        """With servers, the two of a role stand for two machines."""
        return self.disk / str(number if self.servers else 0)

    def _environment_for(self, role, number):
        settings = self._urls | {
            "data_dir": str(self._data_dir(number)),
            "kinds": ["slot", "schedd", "job", "history"],
            # A search server that shares two cores with other tests cannot keep up with more.
            "interval": 2 if self.servers else 1,
            # The schedds cost the consumers most. Fewer of those polls let them catch up sooner after a fault.
            "ads.schedd.interval": 5 if self.servers else 1,
            "ads.history.interval": 3 if self.servers else 1,
            "timeout": 4,
            "warmup": WARMUP_SECONDS,
            "pools.p.collectors": [f"127.0.0.1:{self.relays['collector'].port}"],
            "pools.p.schedds": [self.pool.schedd_name],
            "ads.history.timeout": 30,
            "ads.history.reader": next(self._readers) if role == "produce" else "auto",
            f'ads.history.files."{self.pool.schedd_name}"': str(self.pool.history),
        }
        path = self.directory / f"{role}{number}.toml"
        path.write_text("".join(f"{key} = {json.dumps(value)}\n" for key, value in settings.items()))
        return os.environ | {
            "CONDORBUS_CONFIG": str(path),
            "FAULTS_LOSSY_FLAG": str(self.lossy_flag),
            "PATH": str(TOOLS),
            "LD_PRELOAD": str(next((HOME / "faketime").rglob("libfaketimeMT.so.1"))),
            "FAKETIME_TIMESTAMP_FILE": str(self.directory / "clock"),
            "FAKETIME_CACHE_DURATION": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            "PYTHONPATH": str(Path(__file__).with_name("faketime")),
        }


def _mount(resources, path):
    """A small file system that can be filled without harm. Only root can have one."""
    path.mkdir()
    command = ["mount", "-t", "tmpfs", "-o", "size=768m", "condorbus-test", path]
    if not shutil.which("mount") or subprocess.run(command, capture_output=True).returncode:
        return False
    resources.callback(subprocess.run, ["umount", "--lazy", path], check=True)
    return True
