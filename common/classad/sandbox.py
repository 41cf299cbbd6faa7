"""Evaluates expressions with `classad2` in a process of its own, since a function can run for ever or crash."""

import os
import resource
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from condorbus.common import clock
from condorbus.common.errors import CondorbusError, RejectedError, UsageError

from . import language

START_SECONDS = 60
SECONDS = 5
"""For one expression in one ad."""
MEMORY_BYTES = 2 << 30
MAX_CACHED_CHARACTERS = 5_000_000
Outcome = tuple[bool, Any]
"""Whether it is an error, and else its value."""


class Sandbox:
    """The process starts with the first question. Many ads give the same inputs, so answers are kept a second."""

    def __init__(self) -> None:
        self._worker: tuple[subprocess.Popen[bytes], Connection] | None = None
        self._cache: dict[tuple[str, str], Outcome] = {}
        self._cached_at = self._characters = 0

    def evaluate(self, expression: str, ad: str) -> Outcome:
        """Raises UsageError for one that takes too long or too much memory."""
        if self._cached_at != (now := int(clock.now())) or self._characters > MAX_CACHED_CHARACTERS:
            self._cache, self._cached_at, self._characters = {}, now, 0
        if (expression, ad) not in self._cache:
            self._cache[expression, ad] = self._ask(expression, ad)
            self._characters += len(ad)
        return self._cache[expression, ad]

    def close(self) -> None:
        if self._worker:
            (process, connection), self._worker = self._worker, None
            process.kill()
            process.wait()
            connection.close()

    def _ask(self, expression: str, ad: str) -> Outcome:
        connection = self._start(expression) if self._worker is None else self._worker[1]
        with suppress(EOFError, OSError):
            connection.send((expression, ad))
            # The worker ends itself when it has worked for too long. A busy machine may stretch that.
            if connection.poll(START_SECONDS):
                outcome: Outcome = connection.recv()
                return outcome
        self.close()
        raise UsageError(
            f"{expression[:80]} took over {SECONDS} s or too much memory for one ad, and was stopped"
        )

    def _start(self, expression: str) -> Connection:
        ours, theirs = socket.socketpair()
        with theirs:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(theirs.fileno()), str(SECONDS)],
                # No function gets to see a password, or the machine's HTCondor config.
                env={
                    name: value
                    for name, value in os.environ.items()
                    if name.startswith(("PYTHON", "LD_", "TZ"))
                }
                | {"CONDOR_CONFIG": "ONLY_ENV"},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
            )
        self._worker = process, (connection := Connection(ours.detach()))
        trouble = "its worker did not start"
        with suppress(EOFError, OSError):
            trouble = connection.recv() if connection.poll(START_SECONDS) else trouble
        if trouble:
            self.close()
            raise CondorbusError(f"cannot work out {expression[:80]}: {trouble}")
        return connection


def _serve(connection: Connection, seconds: float) -> None:
    try:
        language.bindings("htcondor2")
    except CondorbusError as error:
        connection.send(str(error))
        return
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    connection.send("")
    while True:
        expression, ad = connection.recv()
        signal.setitimer(signal.ITIMER_PROF, seconds)
        try:
            outcome = language.outcome(expression, ad)
        except RejectedError:
            outcome = True, None
        signal.setitimer(signal.ITIMER_PROF, 0)
        connection.send(outcome)


if __name__ == "__main__":
    with suppress(EOFError, ConnectionError, KeyboardInterrupt):
        _serve(Connection(int(sys.argv[1])), float(sys.argv[2]))
