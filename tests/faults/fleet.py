"""Two producers, two consumers in each role and two billing subscribers, as processes, and what they have logged."""

import re
import signal
import subprocess
import sys
import threading
import time

from tests.servers.server import wait_for
from tests.support import ROOT

ROLES = ("produce", "index", "hostmap", "summary", "billing")
_AT_WORK = {
    "produce": r"p/slot: \d+ ads",
    "index": "taking over the queue v1.live",
    "hostmap": "taking over the queue",
    "summary": "taking over the queue",
}


class Process(subprocess.Popen):
    def __init__(self, role, number, command, environment, log):
        super().__init__(command, env=environment, cwd=ROOT, stderr=subprocess.PIPE, text=True)
        self.role, self.number = role, number
        self.lines = []
        threading.Thread(target=self._follow, args=[log], daemon=True).start()

    def _follow(self, log):
        with self.stderr:
            for line in self.stderr:
                self.lines.append((time.monotonic(), line))
                log(f"{self.role} {self.pid}: {line.rstrip()}")

    def said(self, pattern, since=0):
        """When it last logged such a line, or 0."""
        for at, line in reversed(self.lines):
            if at < since:
                break
            if re.search(pattern, line):
                return at
        return 0


class Fleet:
    """`environment_for(role, number)` is called at each start."""

    def __init__(self, module, environment_for, log, bills):
        self.running = []
        self._module, self._environment_for, self._log = module, environment_for, log
        self._bills = bills
        self._all = []

    def __enter__(self):
        self.fill()
        return self

    def __exit__(self, *_):
        for process in self.running:
            process.terminate()
        try:
            for process in self.running:
                process.wait(60)
        finally:
            for process in self.running:
                process.kill()

    def fill(self):
        """Starts the processes that a fault has killed. One that ended by itself stays down."""
        for role in ROLES:
            for number in {0, 1} - {process.number for process in self.of(role)}:
                words = [role] if role == "produce" else ["consume", role]
                command = [sys.executable, "-m", self._module, "--verbose", *words]
                if role == "billing":
                    command = [sys.executable, ROOT / "examples/billing.py", self._bills]
                self.running.append(
                    Process(role, number, command, self._environment_for(role, number), self._log)
                )
                self._all.append(self.running[-1])

    def of(self, role):
        return [process for process in self.running if process.role == role]

    def active(self, role):
        return max(self.of(role), key=lambda process: process.said(_AT_WORK[role]))

    def kill(self, process):
        process.kill()
        assert process.wait() == -signal.SIGKILL
        self.running.remove(process)

    def kill_all(self, *roles):
        for process in [process for role in roles for process in self.of(role)]:
            self.kill(process)

    def restart(self, *roles, meanwhile=lambda: None):
        self.kill_all(*roles)
        meanwhile()
        self.fill()
        wait_for(
            lambda: all(self.active(role).said(_AT_WORK[role]) for role in roles), f"new ones for {roles}"
        )

    def wait_for_work(self, role):
        since = time.monotonic() - 0.2
        wait_for(
            lambda: any(each.said(_AT_WORK[role], since) for each in self.of(role)), f"a standby for {role}"
        )

    def said(self, pattern, since):
        return any(process.said(pattern, since) for process in self.running)

    def troubles(self):
        for process in self.running:
            if process.poll() is not None:
                yield f"{process.role} ended by itself: {process.lines[-1:]}"
            elif process.role != "billing" and not process.said("is running|polling p$"):
                yield f"{process.role} has not started"
        for process in self._all:
            if process.said("Traceback"):
                yield f"{process.role} {process.pid} printed a traceback"
