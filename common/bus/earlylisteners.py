"""Lets a listener that started before `bus.sqlite` was there hear the first message.

It may create nothing, so it shows itself by a shared lock on the nearest folder that exists. Whoever creates the bus
waits until that lock is gone, which is once the listener has declared its queue.
"""

import fcntl
import os
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from condorbus.common.errors import CondorbusError
from condorbus.common.system.database import Database

from .base import Delivery, Inbox

POLL_SECONDS = 0.05
PATIENCE_SECONDS = 2
"""The lock may be another program's, or that of a listener to another namespace."""


class EarlyInbox:
    """Stands for a temporary queue until the bus is there. A thread joins it then, whatever the reader is doing."""

    def __init__(self, database: Database, listen: Callable[[], Inbox]) -> None:
        self._closed, self._inbox = threading.Event(), Future[Inbox]()
        shown = ExitStack()
        with suppress(OSError):
            nearest = next(each for each in database.path.resolve().parents if each.exists())
            shown.enter_context(_locked(nearest, fcntl.LOCK_SH))

        def join() -> None:
            with shown:
                try:
                    while not database.exists():
                        if self._closed.wait(POLL_SECONDS):
                            return
                    self._inbox.set_result(listen())
                except CondorbusError as error:
                    self._inbox.set_exception(error)

        self._thread = threading.Thread(target=join, name="early listener", daemon=True)
        self._thread.start()

    def get(self, timeout: float) -> Delivery | None:
        return self._inbox.result().get(timeout) if wait([self._inbox], timeout).done else None

    def ack(self, delivery: Delivery) -> None:
        self._inbox.result().ack(delivery)

    def dead_letter(self, delivery: Delivery, reason: str) -> None:
        self._inbox.result().dead_letter(delivery, reason)

    def check(self) -> None:
        pass

    def has_company(self) -> bool:
        return False

    def close(self) -> None:
        self._closed.set()
        self._thread.join()
        if self._inbox.done() and not self._inbox.exception():
            self._inbox.result().close()


def wait_for_listeners(path: Path) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while any(map(is_awaited, path.resolve().parents)) and time.monotonic() < deadline:
        time.sleep(0.02)


def is_awaited(folder: Path) -> bool:
    try:
        with _locked(folder, fcntl.LOCK_EX):
            return False
    except OSError as error:
        return isinstance(error, BlockingIOError)


@contextmanager
def _locked(folder: Path, kind: int) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)
