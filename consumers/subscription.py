"""The API for subscribers: a loop over messages, which are acknowledged as the loop goes on."""

import math
import threading
import time
import weakref
from collections.abc import Iterable
from contextlib import AbstractContextManager, suppress
from typing import Self

from condorbus.common.bus import Bus, open_bus
from condorbus.common.config.loading import Place, config_of
from condorbus.common.config.settings import Config
from condorbus.common.errors import AccessDeniedError, StoppedError, UsageError
from condorbus.common.messages.message import Message
from condorbus.common.messages.topics import Queue, check_pattern, subscriber_queue
from condorbus.common.retry import persist

from .joiner import Joiner
from .questions.sieve import Sieve, sieve_for
from .receiver import Receiver


def subscribe(
    *patterns: str,
    name: str | None = None,
    where: str | Iterable[str] = (),
    whole: bool = False,
    timeout: float | None = None,
    broker: str | None = None,
    namespace: str | None = None,
    data_dir: Place | None = None,
    config: Place | Config | None = None,
) -> "Subscription":
    """Follow the topics that match any of the patterns, such as `snapshot.*.job`, from when this returns.

    With a `name`, messages wait in a durable queue while the program is not running. With `where`, a message
    has only the ads that pass that query. With `whole`, the batches of a snapshot come as one message. With a
    `timeout`, the loop ends after that many seconds without a message, and an outage that lasts as long raises
    UnavailableError; without one, both are waited out.

    The other arguments are the command's options of those names, and the `CONDORBUS_*` variables apply. A
    `Config` is taken as it is. Raises UsageError for a wrong argument, and AccessDeniedError for a wrong login.
    """
    if not patterns:
        raise UsageError("subscribe needs a pattern, such as 'snapshot.*.slot'")
    for pattern in patterns:
        check_pattern(pattern)
    if timeout is not None and not timeout > 0:
        raise UsageError(f"the timeout is {timeout}; give seconds above 0, or None")
    queue = subscriber_queue(patterns, name)
    config = config_of(config, broker=broker, namespace=namespace, data_dir=data_dir)
    return Subscription(config, queue, whole, timeout, sieve_for(patterns, where, config))


class Subscription:
    """An iterator of messages, made by `subscribe`. One thread reads it, and any may close it.

    A message is acknowledged when the next is asked for, or when a `with` block ends without an exception.
    Until then a named subscriber gets it again after a crash or an outage.
    """

    def __init__(
        self, config: Config, queue: Queue, whole: bool, timeout: float | None, sieve: Sieve
    ) -> None:
        self._sieve = sieve
        self._timeout = timeout
        self._closed = threading.Event()
        self._lock = threading.RLock()
        bus = open_bus(config)
        self._joiner = Joiner(bus, queue, whole)
        self._close = weakref.finalize(
            self, _close, self._closed, self._lock, self._joiner.receiver, bus, sieve
        )
        try:
            persist(self._joiner.connect, self._closed, timeout, unless=(AccessDeniedError,))
        except BaseException:
            self.close()
            raise

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Message:
        self.ack()
        self._joiner.heard_at = time.monotonic()
        with suppress(StoppedError):
            while time.monotonic() - self._joiner.heard_at <= (self._timeout or math.inf):
                if message := persist(self._receive, self._closed, self._timeout):
                    return message
        raise StopIteration

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        if error is None:
            self.ack()
        self.close()

    def ack(self) -> None:
        """The work on the last message is done."""
        with self._lock:
            self._joiner.release()

    def reject(self, reason: str) -> None:
        """The last message can never be used. That of a named subscriber goes to the dead letters."""
        with self._lock:
            self._joiner.release(reason or "its subscriber rejected it")

    def close(self) -> None:
        """Ends the loop, and acknowledges nothing."""
        self._close()

    def _receive(self) -> Message | None:
        with self._lock:
            if self._closed.is_set():
                raise StoppedError("the subscription is closed")
            if (message := self._joiner.get()) and not (message := self._sieve.sift(message)):
                self._joiner.release()
            return message


def _close(
    closed: threading.Event, lock: AbstractContextManager[bool], receiver: Receiver, bus: Bus, sieve: Sieve
) -> None:
    closed.set()
    with lock:
        receiver.close()
        bus.close()
        sieve.close()
