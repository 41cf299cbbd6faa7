"""A subscriber's side of the bus: it stays connected, joins batches, and holds them until they are settled."""

import logging
import math
import threading
import time
from contextlib import suppress

import msgspec

from condorbus.common.bus import Delivery, Inbox, open_bus
from condorbus.common.config.settings import Config
from condorbus.common.errors import AccessDeniedError, RejectedError, StoppedError, UnavailableError
from condorbus.common.messages.message import Message, decode
from condorbus.common.messages.topics import Queue, matches
from condorbus.common.retry import persist

from .runner import WAIT_SECONDS, give_up

log = logging.getLogger(__name__)
HOLD_BATCHES = 512
"""Past this many, the batches of unfinished snapshots are acknowledged early, or no more would come."""
UNFINISHED_SECONDS = 900
"""Less than the half hour for which RabbitMQ lets a message be held."""


class _Parts(msgspec.Struct):
    """What has come of one snapshot."""

    began: float
    batches: dict[int, Message] = {}
    deliveries: list[Delivery] = []

    def joined(self) -> Message | None:
        last = self.batches[max(self.batches)]
        if last.batches != len(self.batches):
            return None
        ordered = [batch for _, batch in sorted(self.batches.items())]
        lists = {
            name: [item for batch in ordered for item in getattr(batch, name)]
            for name in ("ads", "keys", "digests", "gone")
        }
        complete = all(batch.complete for batch in ordered)
        return msgspec.structs.replace(last, batch=0, batches=1, complete=complete, **lists)


class Reader:
    def __init__(self, config: Config, queue: Queue, whole: bool, timeout: float | None) -> None:
        self._queue = queue
        self._whole = whole
        self._timeout = timeout
        self._closed = threading.Event()
        self._lock = threading.RLock()
        self._inbox: Inbox | None = None
        self._given: list[Delivery] = []
        self._unfinished: dict[tuple[str, str, str], _Parts] = {}
        self._bus = open_bus(config)
        try:
            persist(self._listen, self._closed, timeout, unless=(AccessDeniedError,))
        except BaseException:
            self._bus.close()
            raise

    def get(self) -> Message | None:
        """None once it is closed, or when nothing has come for the time-out."""
        deadline = time.monotonic() + (self._timeout or math.inf)
        with suppress(StoppedError):
            while True:
                has_come, message = persist(self._receive, self._closed, self._timeout)
                if message is not None:
                    return message
                if has_come:
                    deadline = time.monotonic() + (self._timeout or math.inf)
                elif time.monotonic() > deadline:
                    break
        return None

    def settle(self, reason: str = "") -> None:
        """Acknowledges the last message, or gives it up for a reason. After an outage it comes again."""
        with self._lock:
            given, self._given = self._given, []
            if self._inbox is None:
                return
            try:
                for delivery in given:
                    if reason:
                        give_up(self._inbox, self._queue, delivery, reason)
                    else:
                        self._inbox.ack(delivery)
            except UnavailableError as error:
                log.warning("could not acknowledge a message, which may come again: %s", error)
                self._hang_up()

    def close(self) -> None:
        self._closed.set()
        with self._lock:
            self._hang_up()
            self._bus.close()

    def _listen(self) -> Inbox:
        if self._inbox is None:
            self._bus.declare()
            self._inbox = self._bus.listen(self._queue, HOLD_BATCHES if self._whole else 1)
        return self._inbox

    def _receive(self) -> tuple[bool, Message | None]:
        """Whether anything came, and a message if there is one to give."""
        with self._lock:
            if self._closed.is_set():
                raise StoppedError("the subscription is closed")
            try:
                inbox = self._listen()
                self._make_room(inbox)
                delivery = inbox.get(WAIT_SECONDS)
                return delivery is not None, delivery and self._take(inbox, delivery)
            except UnavailableError:
                self._hang_up()
                raise

    def _take(self, inbox: Inbox, delivery: Delivery) -> Message | None:
        # A broker keeps the bindings of patterns that this name had before.
        if not any(matches(pattern, delivery.envelope.routing_key) for pattern in self._queue.bindings):
            inbox.ack(delivery)
            return None
        try:
            message = decode(delivery.envelope)
        except RejectedError as error:
            give_up(inbox, self._queue, delivery, str(error))
            return None
        # Records need no joining, and must not be dropped with a batch that is late.
        if not self._whole or message.stream == "record":
            self._given = [delivery]
            return message
        place = (delivery.envelope.routing_key, message.scope, message.snapshot_id)
        parts = self._unfinished.setdefault(place, _Parts(time.monotonic()))
        parts.batches[message.batch] = message
        parts.deliveries.append(delivery)
        if joined := parts.joined():
            self._given = self._unfinished.pop(place).deliveries
            if message.stream == "snapshot" and not message.imported:
                for other in [other for other in self._unfinished if other[:2] == place[:2]]:
                    if not any(batch.imported for batch in self._unfinished[other].batches.values()):
                        self._drop(inbox, other)
        return joined

    def _make_room(self, inbox: Inbox) -> None:
        for place, parts in list(self._unfinished.items()):
            if time.monotonic() - parts.began > UNFINISHED_SECONDS:
                self._drop(inbox, place)
        holders = [parts for parts in self._unfinished.values() if parts.deliveries]
        if sum(len(parts.deliveries) for parts in holders) >= HOLD_BATCHES:
            inbox.ack(holders[0].deliveries.pop(0))

    def _drop(self, inbox: Inbox, place: tuple[str, str, str]) -> None:
        parts = self._unfinished.pop(place)
        log.warning("skipped a snapshot on %s of which only %d batches came", place[0], len(parts.batches))
        for delivery in parts.deliveries:
            inbox.ack(delivery)

    def _hang_up(self) -> None:
        """The batches are kept, since those that were acknowledged early do not come again."""
        inbox, self._inbox, self._given = self._inbox, None, []
        for parts in self._unfinished.values():
            parts.deliveries = []
        if inbox is not None:
            inbox.close()
