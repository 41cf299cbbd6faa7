"""A bounded set of worker processes, each with one pool's HTCondor settings, killed at a deadline."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection, wait
from typing import Any, TypeVar

from condorbus.common.config.precedence import may_hold_secret
from condorbus.common.errors import CondorbusError, DeadlineError, StoppedError, UnavailableError

from .tokens import handed_over, with_current_token

T = TypeVar("T")
IDLE_SECONDS = 300
LIFE_SECONDS = 3600
"""A worker grows a little with each call, so even one that is never idle is replaced."""
HUNG_SECONDS = 5
"""A daemon that takes longer to fail, or to begin its answer, may be hung."""


class DaemonStatus:
    """Whoever asks a daemon keeps one for it, and passes it with each call."""

    answered = True
    """False from when the daemon hangs until a call ends, with an answer or a quick refusal."""


class Workers:
    """Daemons that answered last time may use every worker. The rest share half, so they delay no other.

    A call that stays silent while others wait for a worker joins the rest, and begins again if they have no room.
    """

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._changed = threading.Condition()
        self._idle: list[_Worker] = []
        self._busy: dict[_Worker, bool] = {}
        """For each, whether its daemon answered last time."""
        self._closed = False
        self._waiting = 0

    def stream(
        self,
        parameters: Mapping[str, str],
        timeout: float,
        function: Callable[..., Iterator[T]],
        *arguments: object,
        daemon: DaemonStatus | None = None,
    ) -> Generator[T, None, None]:
        """Run a generator in a worker. DeadlineError is raised if it yields nothing for `timeout` seconds."""
        return self.stream_each(parameters, timeout, function, [arguments], daemon)

    def stream_each(
        self,
        parameters: Mapping[str, str],
        timeout: float,
        function: Callable[..., Iterator[T]],
        calls: Iterable[tuple[object, ...]],
        daemon: DaemonStatus | None = None,
    ) -> Generator[T, None, None]:
        """As `stream` for each set of arguments. While a worker is spare two run at once, and answers mix."""
        waiting, daemon = deque(calls), daemon or DaemonStatus()
        begun: list[_Worker] = []
        try:
            while waiting or begun:
                while waiting and len(begun) < 2:
                    current, answered = with_current_token(parameters), daemon.answered
                    with self._changed:
                        # Waiting for a second worker while holding one could leave all callers stuck.
                        if begun and (self._waiting or not self._has_room(answered)):
                            break
                        begun.append(self._acquire(current, answered))
                    begun[-1].begin(function, waiting.popleft(), timeout)
                worker, what, value = self._receive(begun, timeout, daemon)
                if what == "value":
                    yield value
                elif what == "end":
                    begun.remove(worker)
                    self._release(worker)
                else:
                    for worker in filter(self._must_give_way, list(begun)):
                        daemon.answered = False
                        waiting.appendleft(worker.arguments)
                        begun.remove(worker)
                        self._release(worker)
        finally:
            for worker in begun:
                self._release(worker)

    def start_ahead(self, parameters: Mapping[str, str]) -> None:
        """Has a worker load while the caller still does. Any fault shows in the first call."""
        with suppress(CondorbusError):
            worker = self._acquire(with_current_token(parameters), answered=True)
            worker.idle_since = time.monotonic()
            self._release(worker)

    def close(self) -> None:
        """Kill all workers. Calls in progress raise StoppedError."""
        with self._changed:
            self._closed = True
            for worker in self._busy:
                worker.kill()
            while self._idle:
                self._idle.pop().close()
            self._changed.notify_all()

    def _receive(
        self, workers: list["_Worker"], timeout: float, daemon: DaemonStatus
    ) -> tuple["_Worker", str, Any]:
        """The next word from one of these, or after a second `silent`. Notes how the daemon has fared."""
        quietest = min(workers, key=lambda worker: worker.heard_at)
        quiet_since = quietest.heard_at
        left = quiet_since + timeout - time.monotonic()
        ready = wait([worker.connection for worker in workers], max(0, min(1, left)))
        try:
            if left <= 0 and quietest.connection not in ready:
                raise DeadlineError(f"no answer within {timeout:g} s")
            if not ready:
                return quietest, "silent", None
            # The first that has an answer, so that the earlier call ends first.
            worker = next(worker for worker in workers if worker.connection in ready)
            what, value = worker.receive()
        except UnavailableError as error:
            if self._closed:
                raise StoppedError("stopped during a poll") from error
            daemon.answered = time.monotonic() - quiet_since < min(HUNG_SECONDS, timeout)
            raise
        daemon.answered |= what == "end"
        return worker, what, value

    def _must_give_way(self, worker: "_Worker") -> bool:
        """Without this, daemons that hang for the first time could hold every worker until their deadline."""
        with self._changed:
            if not (self._waiting and self._busy[worker] and worker.seems_hung()):
                return False
            self._busy[worker] = not self._rest_have_room()
            return self._busy[worker]

    def _rest_have_room(self) -> bool:
        return sum(not answered for answered in self._busy.values()) < self._limit // 2

    def _has_room(self, answered: bool) -> bool:
        return len(self._busy) < self._limit and (answered or self._rest_have_room())

    def _acquire(self, parameters: dict[str, str], answered: bool) -> "_Worker":
        with self._changed:
            self._waiting += answered
            self._changed.wait_for(lambda: self._closed or self._has_room(answered))
            self._waiting -= answered
            if self._closed:
                raise StoppedError("stopped before a poll")
            for spent in [worker for worker in self._idle if worker.is_spent()]:
                self._idle.remove(spent)
                spent.close()
            worker = next((w for w in reversed(self._idle) if w.parameters == parameters), None)
            if worker is not None:
                self._idle.remove(worker)
            else:
                if len(self._idle) + len(self._busy) >= self._limit:
                    self._idle.pop(0).close()
                worker = _Worker(parameters)
            self._busy[worker] = answered
            return worker

    def _release(self, worker: "_Worker") -> None:
        with self._changed:
            del self._busy[worker]
            if worker.idle_since is None or self._closed:
                worker.close()
            else:
                self._idle.append(worker)
            self._changed.notify_all()


class _Worker:
    def __init__(self, parameters: dict[str, str]) -> None:
        self.parameters = parameters
        self.arguments: tuple[object, ...] = ()
        self._last_word = ""
        self.idle_since: float | None = None
        self._born_at = self.heard_at = time.monotonic()
        self._token = ExitStack()
        settings = self._token.enter_context(handed_over(parameters))
        inherited = {name: value for name, value in os.environ.items() if not may_hold_secret(name)}
        ours, theirs = socket.socketpair()
        self._output = tempfile.TemporaryFile()  # noqa: SIM115 (closed with the worker)
        with theirs:
            self._process = subprocess.Popen(
                [
                    sys.executable,
                    "-P",
                    "-m",
                    "condorbus.producers.service.worker_process",
                    str(theirs.fileno()),
                ],
                env=inherited | {f"_CONDOR_{name}": value for name, value in settings.items()},
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=self._output,
                pass_fds=[theirs.fileno()],
                # Ctrl-C then reaches the parent alone, and a kill takes the worker's children too.
                start_new_session=True,
            )
        self.connection = Connection(ours.detach())

    def begin(
        self, function: Callable[..., Iterator[Any]], arguments: tuple[object, ...], timeout: float
    ) -> None:
        self.arguments, self.idle_since, self.heard_at = arguments, None, time.monotonic()
        # That it has died shows when its answers are read.
        with suppress(OSError):
            self.connection.send((function, arguments, timeout))

    def receive(self) -> tuple[str, Any]:
        """`begun`, a `value`, or the `end`. Raises what the call raised."""
        try:
            what, value = self.connection.recv()
        except (EOFError, OSError) as error:
            raise UnavailableError(f"the worker died: {self._cause_of_death()}") from error
        self._last_word, self.heard_at = what, time.monotonic()
        if what in ("end", "error"):
            self.idle_since = self.heard_at
        if what == "error":
            raise value
        return what, value

    def seems_hung(self) -> bool:
        """The call has begun and yielded nothing, so it can also be made again."""
        return self._last_word == "begun" and time.monotonic() - self.heard_at > HUNG_SECONDS

    def is_spent(self) -> bool:
        ends_at = min((self.idle_since or 0) + IDLE_SECONDS, self._born_at + LIFE_SECONDS)
        return self._process.poll() is not None or time.monotonic() > ends_at

    def kill(self) -> None:
        if self._process.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)

    def close(self) -> None:
        self.kill()
        self._process.wait()
        self.connection.close()
        self._output.close()
        self._token.close()

    def _cause_of_death(self) -> str:
        """HTCondor ends the process on a broken config, and says why on standard error."""
        self.kill()
        code = self._process.wait()
        self._output.seek(max(0, self._output.seek(0, os.SEEK_END) - 300))
        words = " ".join(self._output.read().decode(errors="replace").split())
        return (f"signal {-code}" if code < 0 else f"exit status {code}") + (f" ({words})" if words else "")
