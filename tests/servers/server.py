"""A server on loopback, in a process group and a directory of its own."""

import os
import pwd
import random
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import pytest

from .install import missing

PATIENCE = float(os.environ.get("CONDORBUS_TEST_PATIENCE", 240))
_taken = set()
_ports = random.SystemRandom()


def require(*parts):
    if os.environ.get("CONDORBUS_TEST_NO_SERVERS"):
        pytest.skip("it needs a server, so `make test` runs it")
    for reason in filter(None, map(missing, parts)):
        _go_without(reason)


def program(*names):
    """The path of the first of these that is on PATH."""
    require()
    return next(filter(None, map(shutil.which, names)), None) or _go_without(f"{names[0]} is not on PATH")


def _go_without(reason):
    if os.environ.get("CI"):
        pytest.fail(f"CI must have every server: {reason}")
    pytest.skip(reason)


def free_port():
    """Below the range that the system hands to outgoing connections, so that a restart finds it free."""
    # Each process of a parallel run has ports of its own.
    first = 20000 + 1000 * (int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:]) % 12)
    while True:
        port = _ports.randrange(first, first + 1000)
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            if port not in _taken:
                _taken.add(port)
                return port


def wait_for(condition, what, seconds=PATIENCE, pause=None):
    """The limit only ends a test that would hang. It is no measure of speed.

    Without a fixed `pause`, a costly condition is asked less often in a long wait, to leave the CPU to others.
    """
    began = asked = time.monotonic()
    while not (result := condition()):
        now = time.monotonic()
        assert now < began + seconds, f"gave up waiting for {what}"
        time.sleep(pause or max(0.1, min(3 * (now - asked), (now - began) / 5, 3)))
        asked = time.monotonic()
    return result


def unprivileged():
    """Arguments for Popen. HTCondor and OpenSearch will not run as plain root."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


class Server:
    def __init__(self):
        self.directory = Path(tempfile.mkdtemp(prefix=f"condorbus-{type(self).__name__.lower()}-"))
        self.directory.chmod(0o755)
        self.port = free_port()
        self._process = self._pid = None

    def __getstate__(self):
        """Another process can use the server, and end it by its id."""
        return vars(self) | {"_process": None}

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.directory, ignore_errors=True)

    def start(self):
        raise NotImplementedError

    def is_ready(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port), timeout=1):
            return True
        return False

    def launch(self, command, environment):
        if owner := unprivileged():
            for path in (self.directory, *self.directory.rglob("*")):
                os.lchown(path, owner["user"], owner["group"])
        output = self.directory / "output"
        with output.open("ab") as file:
            self._process = subprocess.Popen(
                command,
                env={"PATH": os.defpath, "HOME": str(self.directory), "LANG": "C.UTF-8"} | environment,
                cwd=self.directory,
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                start_new_session=True,
                **owner,
            )

        self._pid = self._process.pid

        def is_up():
            assert self._process.poll() is None, f"it ended at once: {output.read_text()[-2000:]}"
            return self.is_ready()

        wait_for(is_up, f"{type(self).__name__} to start; see {output}")

    def processes(self):
        """The process that was started and all that descend from it."""
        table = subprocess.run(["ps", "-A", "-o", "pid=,ppid="], capture_output=True, text=True).stdout
        pairs = [tuple(map(int, line.split())) for line in table.splitlines()]
        found = [self._pid]
        for parent in found:
            found += [pid for pid, ppid in pairs if ppid == parent]
        return found

    def signal(self, number):
        for pid in self.processes():
            with suppress(ProcessLookupError):
                os.kill(pid, number)

    def stop(self):
        """As a power cut would."""
        if self._pid is not None:
            self.signal(signal.SIGKILL)
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._pid, signal.SIGKILL)
            if self._process is not None:
                self._process.wait()
            self._process = self._pid = None
            wait_for(lambda: not Server.is_ready(self), "the port to close")
