"""Hands a subscriber messages or whole snapshots, and holds their batches until it is done with them."""

import logging
import time

import msgspec

from condorbus.common.bus import Bus, Delivery
from condorbus.common.errors import UnavailableError
from condorbus.common.messages.message import Message
from condorbus.common.messages.topics import Queue

from .batches import OpenSnapshots, Snapshot
from .receiver import Received, Receiver

log = logging.getLogger(__name__)
HOLD_BATCHES = 512
"""Past this many, the batches of unfinished snapshots are acknowledged early, or no more would come."""
UNFINISHED_SECONDS = 900
"""Less than the half hour for which RabbitMQ lets a message be held."""


class _Batches(msgspec.Struct):
    messages: dict[int, Message] = {}
    deliveries: list[Delivery] = []

    def keep(self, batch: Message) -> None:
        self.messages[batch.batch] = batch


class Joiner:
    def __init__(self, bus: Bus, queue: Queue, whole: bool) -> None:
        self.receiver = Receiver(bus, queue, HOLD_BATCHES if whole else 1, self._start_afresh)
        self.heard_at = time.monotonic()
        self._bus = bus
        self._whole = whole
        self._given: list[Delivery] = []
        self._open = OpenSnapshots(lambda _: _Batches(), self._skip)

    def connect(self) -> None:
        with self.receiver.connected():
            pass

    def get(self) -> Message | None:
        """Waits only briefly. Raises UnavailableError."""
        with self.receiver.connected():
            self._make_room()
            if (received := self.receiver.get()) is None:
                return None
            self.heard_at = time.monotonic()
            # Records need no joining, and must not be dropped with a batch that is late.
            if self._whole and received.message.stream != "record":
                return self._join(received)
            self._given = [received.delivery]
            return received.message

    def release(self, reason: str = "") -> None:
        """Acknowledges the last message, or gives it up for a reason. After an outage it comes again."""
        given, self._given = self._given if self.receiver.is_connected else [], []
        try:
            self.receiver.give_up(given, reason) if reason else self.receiver.ack(given)
        except UnavailableError as error:
            log.warning("could not acknowledge a message, which may come again: %s", error)

    def _join(self, received: Received) -> Message | None:
        message, delivery = received
        if (snapshot := self._open.receive(message, _Batches.keep)) is None:
            log.warning("skipped a batch on %s, since a later snapshot has begun", message.topic)
            self.receiver.ack([delivery])
            return None
        snapshot.value.deliveries.append(delivery)
        if not snapshot.is_whole:
            return None
        self._open.done(message)
        self._given = snapshot.value.deliveries
        ordered = [batch for _, batch in sorted(snapshot.value.messages.items())]
        lists = {
            name: [item for batch in ordered for item in getattr(batch, name)]
            for name in ("ads", "keys", "digests", "gone")
        }
        return msgspec.structs.replace(ordered[-1], batch=0, batches=1, complete=snapshot.complete, **lists)

    def _make_room(self) -> None:
        for place, snapshot in list(self._open.items()):
            if time.monotonic() - snapshot.began > UNFINISHED_SECONDS:
                self._open.drop(place)
        held = [each.value.deliveries for each in self._open.values() if each.value.deliveries]
        if sum(map(len, held)) >= HOLD_BATCHES:
            self.receiver.ack([held[0].pop(0)])

    def _skip(self, topic: str, snapshot: Snapshot[_Batches]) -> None:
        log.warning("skipped a snapshot on %s of which only %d batches came", topic, len(snapshot.batches))
        self.receiver.ack(snapshot.value.deliveries)

    def _start_afresh(self) -> None:
        """What was held comes again. The batches are kept, since those acknowledged early do not."""
        self._bus.declare()
        for snapshot in self._open.values():
            snapshot.value.deliveries = []
