"""Gives each request a process of its own, which can be ended whatever it waits for or works on."""

import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing.connection import Connection, wait
from typing import Any, TypeVar, cast

from condorbus.common.config.settings import Config
from condorbus.common.errors import CondorbusError, UnavailableError

from .replies import store_trouble

T = TypeVar("T")
QUICK_SECONDS = 2
"""After this a request counts as costly and gives way to others, and the store is asked whether it still answers."""
STORE_SECONDS = 6
MAX_COSTLY = 6
NICENESS = 5
_CONTEXT = multiprocessing.get_context("forkserver")
_SLOW_TO_LOAD = ("condorbus.consumers.engine.language.parser", "classad2", "duckdb")


class Workers:
    """They are forked from one process that has loaded all the code, so each starts within milliseconds."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._costly = threading.Semaphore(MAX_COSTLY)
        # Otherwise that process would import from the working directory first.
        os.environ["PYTHONSAFEPATH"] = "1"
        _CONTEXT.set_forkserver_preload(
            [*(n for n in sys.modules if n.startswith("condorbus.")), *_SLOW_TO_LOAD]
        )
        self.run(int)

    def run(self, function: Callable[..., T], *arguments: object) -> T:
        """Raises what the function does, and UnavailableError if it takes too long, or the store has stalled."""
        seconds = self._config.page_timeout
        with self._started(function, *arguments) as (work, pid), ExitStack() as place:
            deadline = time.monotonic() + seconds
            if not work.poll(min(QUICK_SECONDS, seconds)):
                if not self._costly.acquire(blocking=False):
                    raise UnavailableError(
                        f"{MAX_COSTLY} costly questions are being answered; try again later"
                    )
                place.callback(self._costly.release)
                with suppress(OSError):
                    os.setpriority(os.PRIO_PROCESS, pid, NICENESS)
            while not work.poll():
                if time.monotonic() >= deadline:
                    raise UnavailableError(
                        f"this took over {seconds:g} s, and was stopped; narrow it, or use the command"
                    )
                if trouble := self.store_trouble(work):
                    raise UnavailableError(trouble)
                work.poll(max(0, min(QUICK_SECONDS, deadline - time.monotonic())))
            answer: T = _received(work)
            return answer

    def store_trouble(self, *unless: Connection) -> str:
        """Empty if the store answers in time, or one of `unless` does."""
        with self._started(store_trouble, self._config) as (probe, _):
            ready = wait([probe, *unless], STORE_SECONDS)
            if not ready:
                return f"the store did not answer within {STORE_SECONDS} s"
            return str(_received(probe)) if ready == [probe] else ""

    @contextmanager
    def _started(
        self, function: Callable[..., object], *arguments: object
    ) -> Iterator[tuple[Connection, int]]:
        ours, theirs = _CONTEXT.Pipe(duplex=False)
        lifetime = self._config.page_timeout + 2 * STORE_SECONDS
        process = _CONTEXT.Process(target=_work, args=(theirs, lifetime, function, arguments), daemon=True)
        with ours:
            with theirs:
                process.start()
            try:
                yield ours, cast(int, process.pid)
            finally:
                process.kill()
                process.join()


def _received(connection: Connection) -> Any:
    try:
        answer = connection.recv()
    except (EOFError, OSError) as error:
        raise ChildProcessError("a worker ended without an answer") from error
    if isinstance(answer, CondorbusError):
        raise answer
    return answer


def _work(connection: Connection, lifetime: float, function: Callable[..., object], arguments: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # It ends by itself if the server has been killed.
    signal.setitimer(signal.ITIMER_REAL, lifetime)
    try:
        connection.send(function(*arguments))
    except CondorbusError as error:
        connection.send(error)
