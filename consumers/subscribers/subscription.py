"""The API for subscribers: a loop over messages, which are acknowledged as the loop goes on."""

import math
import threading
import time
import weakref
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, suppress
from functools import cached_property
from typing import Self

import msgspec

from condorbus.common.ads.values import Ad
from condorbus.common.bus import Bus, open_bus
from condorbus.common.bus.subscriber import Subscriber
from condorbus.common.config.loading import Place, config_of
from condorbus.common.config.settings import Config
from condorbus.common.errors import AccessDeniedError, StoppedError, UsageError
from condorbus.common.messages import message as wire
from condorbus.common.messages.patterns import check_pattern
from condorbus.common.system.retry import persist
from condorbus.common.units import Time, parse_time, time_text
from condorbus.consumers.runtime.receiver import Receiver

from .joiner import SUPERSEDED, TIMED_OUT, Joiner
from .messagefilter import MessageFilter, message_filter


class Message(wire.Message, kw_only=True, dict=True):
    """A message as a subscriber gets it."""

    cursor: str = ""
    """Give it as `after` to go on with the records that follow. Empty where no pattern matches records."""

    @classmethod
    def of(cls, message: wire.Message, cursor: str, build: Callable[[wire.Message], list[Ad]]) -> Self:
        made = cls(**msgspec.structs.asdict(message), cursor=cursor)
        vars(made)["_build"] = build
        return made

    @cached_property
    def documents(self) -> list[Ad]:
        """One for each ad, as the store has it: with the derived fields. They are made when first asked for."""
        build = vars(self).get("_build") or MessageFilter((), Config()).documents
        return build(self)


def subscribe(
    *patterns: str,
    name: str | None = None,
    since: Time = None,
    after: str | None = None,
    where: str | Iterable[str] = (),
    whole: bool = False,
    timeout: float | None = None,
    broker: str | None = None,
    namespace: str | None = None,
    data_dir: Place | None = None,
    config: Place | Config | None = None,
) -> "Subscription":
    """Follow the topics that match any of the patterns, such as `snapshot.*.job`, from when this returns.

    With a `name`, it goes on where the last program of that name stopped. Records come from a log: a subscriber
    with no place in it begins `since` that time, and `after` a message's `cursor` moves any. The loop raises
    MissedError if records have left the log unread.

    With `where`, a message has only the ads that pass that query. With `whole`, the batches of a snapshot come
    as one message. With a `timeout`, the loop ends after that many seconds without a message, and an outage
    that lasts as long raises UnavailableError; without one, both are waited out.

    The other arguments are the command's options of those names, and the `CONDORBUS_*` variables apply. A
    `Config` is taken as it is. Raises UsageError for a wrong argument, and AccessDeniedError for a wrong login.
    """
    if not patterns:
        raise UsageError("subscribe needs a pattern, such as 'snapshot.*.slot'")
    for pattern in patterns:
        check_pattern(pattern)
    if timeout is not None and not timeout > 0:
        raise UsageError(f"the timeout is {timeout}; give seconds above 0, or None")
    config = config_of(config, broker=broker, namespace=namespace, data_dir=data_dir)
    start = None if (text := time_text(since)) is None else parse_time(text, zone=config.zone)
    subscriber = Subscriber(patterns, name, start, after)
    return Subscription(config, subscriber, whole, timeout, message_filter(patterns, where, config))


class Subscription:
    """An iterator of messages, made by `subscribe`. One thread reads it, and any may close it.

    A message is acknowledged when the next is asked for, or when a `with` block ends without an exception.
    Until then a named subscriber gets it again after a crash or an outage.
    """

    def __init__(
        self,
        config: Config,
        subscriber: Subscriber,
        whole: bool,
        timeout: float | None,
        chosen: MessageFilter,
    ) -> None:
        self._filter = chosen
        self._timeout = timeout
        self._closed = threading.Event()
        self._lock = threading.RLock()
        bus = open_bus(config)
        self._joiner = Joiner(bus, subscriber, whole)
        self._close = weakref.finalize(self, _close, self._closed, self._lock, self._joiner.receiver, bus)
        try:
            persist(self._joiner.connect, self._closed, timeout, unless=(AccessDeniedError,))
        except BaseException:
            self.close()
            raise

    @property
    def superseded(self) -> int:
        """With `whole`, how many snapshots were skipped since a later one began before they were whole."""
        return self._joiner.skipped[SUPERSEDED]

    @property
    def timed_out(self) -> int:
        """With `whole`, how many snapshots were skipped since the rest of them never came."""
        return self._joiner.skipped[TIMED_OUT]

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Message:
        self.ack()
        self._joiner.heard_at = time.monotonic()
        with suppress(StoppedError):
            while not (message := persist(self._receive, self._closed, self._timeout)):
                silence = time.monotonic() - self._joiner.heard_at
                if self._joiner.is_idle and silence > (self._timeout or math.inf):
                    raise StopIteration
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
            if (message := self._joiner.get()) and not (message := self._filter.apply(message)):
                self._joiner.release()
            return Message.of(message, self._joiner.cursor, self._filter.documents) if message else None


def _close(closed: threading.Event, lock: AbstractContextManager[bool], receiver: Receiver, bus: Bus) -> None:
    closed.set()
    with lock:
        receiver.close()
        bus.close()
