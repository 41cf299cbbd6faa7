"""How a process stops: SIGTERM and Ctrl-C set an event, which all its threads heed."""

import logging
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import TypeVar

log = logging.getLogger(__name__)
T = TypeVar("T")
STOP_SECONDS = 8


@contextmanager
def stopping_on_signals(stop: threading.Event, status: int) -> Iterator[None]:
    def end() -> None:
        stop.set()
        # A hung server can hold a thread for longer. Leaving it is safe, as a crash would be.
        time.sleep(STOP_SECONDS)
        log.warning("Stopping without waiting any longer for a server or for input.")
        os._exit(status)

    def handle(number: int, _frame: object) -> None:
        # A second signal ends the process at once.
        signal.signal(number, signal.SIG_DFL)
        # The interrupted code may hold the event's lock.
        threading.Thread(target=end, daemon=True).start()

    before = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def on_stop(stop: threading.Event, action: Callable[[], None]) -> None:
    def watch() -> None:
        stop.wait()
        action()

    threading.Thread(target=watch, daemon=True).start()


def aside(name: str, work: Callable[..., T], *arguments: object) -> Future[T]:
    """In a thread that, unlike an executor's, does not keep the process from ending."""
    outcome = Future[T]()

    def run() -> None:
        try:
            outcome.set_result(work(*arguments))
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, name=name, daemon=True).start()
    return outcome
