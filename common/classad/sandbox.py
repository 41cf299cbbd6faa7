"""The guarded evaluator: runs `classad2` in a process of its own, since an expression can run for ever or crash.

The process starts with the first call, and ends with its parent.
"""

import atexit
import os
import pickle
import resource
import signal
import socket
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Iterable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, TypeVar

from condorbus.common.errors import CondorbusError, TooCostlyError, UnavailableError
from condorbus.common.system import interpreter
from condorbus.common.units import MIB

from .budget import METER, Budget
from .language import bindings

T = TypeVar("T")
MEMORY_BYTES = 2048 * MIB
"""Besides what the arguments take."""
START_SECONDS = 0.2
"""About what a new process costs. Whoever ended the last one pays for it."""
_TOO_COSTLY = "its expressions take too much time or memory to work out"


def run(function: Callable[[Any], T], argument: object, budget: Budget, earned: float = 0) -> T:
    """Raises TooCostlyError, and what the function raises."""
    [result] = run_each(function, [(argument, budget)], earned)
    if isinstance(result, CondorbusError):
        raise result
    return result


def run_each(
    function: Callable[[Any], T], batch: Iterable[tuple[object, Budget]], earned: float = 0
) -> list[T | CondorbusError]:
    """The result for each argument, or its error. What a `partial` function holds is sent once for all.

    Only the time in `classad2` counts against a budget, less so many seconds `earned` by each evaluation.
    """
    with _sandbox.turn:
        packed = pickle.dumps(function)
        results = [_sandbox.call(packed, argument, budget, earned) for argument, budget in batch]
        # A process never gives back what a pool's slots took.
        if len(packed) > MIB:
            _sandbox.close()
        return results


def start_soon() -> None:
    """Lets the process start while its caller still reads what it will be given."""
    if _sandbox.turn.acquire(blocking=False):
        try:
            _sandbox.start()
        finally:
            _sandbox.turn.release()


class _Sandbox:
    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self.turn = threading.Lock()
        self._worker: tuple[subprocess.Popen[bytes], Connection] | None = None
        self._function = b""
        """The one that the worker has."""

    def start(self) -> tuple[subprocess.Popen[bytes], Connection]:
        self._worker = self._worker or _start()
        return self._worker

    def call(self, function: bytes, argument: object, budget: Budget, earned: float) -> Any:
        seconds = budget.left
        # Only its own timer shows that the worker did not die of something else, such as a signal to the service.
        for _ in range(2 if seconds > 0 else 0):
            process, connection = self.start()
            try:
                connection.send((b"" if function == self._function else function, argument, seconds, earned))
                result, left = connection.recv()
            except (EOFError, OSError):
                status = process.wait()
                self.close()
            except BaseException:
                self.close()
                raise
            else:
                self._function = function
                budget.spend(seconds - left)
                if isinstance(result, RuntimeError):
                    raise result
                return result
            if status > 0:
                raise UnavailableError(f"the process that evaluates expressions ended with status {status}")
            budget.spend(seconds + START_SECONDS if status == -signal.SIGPROF else START_SECONDS)
            if status == -signal.SIGPROF:
                break
        return TooCostlyError(_TOO_COSTLY)

    def close(self) -> None:
        if self._worker:
            (process, connection), self._worker, self._function = self._worker, None, b""
            process.kill()
            process.wait()
            connection.close()


def _start() -> tuple[subprocess.Popen[bytes], Connection]:
    ours, theirs = socket.socketpair()
    with theirs:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(theirs.fileno())],
            # No function gets to see a password, or the machine's HTCondor config.
            env={
                name: value for name, value in os.environ.items() if name.startswith(("PYTHON", "LD_", "TZ"))
            }
            | {"CONDOR_CONFIG": "ONLY_ENV"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[theirs.fileno()],
        )
    return process, Connection(ours.detach())


def _serve(connection: Connection) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    _, hard = resource.getrlimit(resource.RLIMIT_AS)
    interpreter.tune()
    with suppress(CondorbusError):
        bindings("htcondor2")
    while True:
        packed, argument, seconds, earned = connection.recv()
        if packed:
            room = MEMORY_BYTES + 20 * len(packed)
            resource.setrlimit(resource.RLIMIT_AS, (room if hard < 0 else min(room, hard), hard))
            function = pickle.loads(packed)
        METER.start(seconds, earned)
        try:
            result = function(argument)
        except CondorbusError as error:
            result = error
        except MemoryError:
            result = TooCostlyError(_TOO_COSTLY)
        except Exception:
            result = RuntimeError(f"the evaluator crashed:\n{traceback.format_exc()}")
        connection.send((result, METER.left))


_sandbox = _Sandbox()
atexit.register(_sandbox.close)
os.register_at_fork(after_in_child=_sandbox.forget)

if __name__ == "__main__":
    # Its parent decides what Ctrl-C means.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with suppress(EOFError, ConnectionError):
        _serve(Connection(int(sys.argv[1])))
