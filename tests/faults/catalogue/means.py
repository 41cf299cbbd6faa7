"""What the faults of several parts use to break a server, a link or a database, and to see the effect."""

import signal
import sqlite3
import subprocess
from contextlib import closing, contextmanager

from condorbus.common.bus import Depth, open_bus
from condorbus.common.messages.topics import RECORDS
from tests.servers.server import wait_for


def kill(server):
    pids = server.processes()
    server.stop()
    wait_for(lambda: all(_state(pid) in ("", "Z") for pid in pids), "the server to be dead")


@contextmanager
def frozen(server):
    server.signal(signal.SIGSTOP)
    try:
        wait_for(lambda: all(_state(pid) in ("T", "", "Z") for pid in server.processes()[:2]), "it to stop")
        assert _state(server.processes()[0]) == "T"
        yield
    finally:
        server.signal(signal.SIGCONT)


def _state(pid):
    return subprocess.run(
        ["ps", "-o", "state=", "-p", str(pid)], capture_output=True, text=True
    ).stdout.strip()


def cut(rig, link):
    rig.relays[link].cut(rig.random.randint(2, 8))
    wait_for(lambda: not rig.relays[link].is_cutting, "the cuts")
    yield


def stall(rig, link):
    relay = rig.relays[link]
    before = relay.held
    relay.stall()
    try:
        wait_for(lambda: relay.held > before, "bytes to be held back")
        rig.pause()
        yield
    finally:
        relay.resume()


def sql(path, statement, *parameters):
    with closing(sqlite3.connect(path, timeout=5, isolation_level=None)) as database:
        database.execute(statement, parameters)


def depth(rig, queue):
    with closing(open_bus(rig.config)) as bus:
        return bus.depth(queue) or Depth(0, 0)


def waiting_records(rig):
    return depth(rig, RECORDS).messages
