"""Hands a subscriber messages or whole snapshots, and holds their batches until it is done with them."""

import logging
import time
from collections import Counter, deque

import msgspec

from condorbus.common.bus import Bus, Delivery, Inbox
from condorbus.common.bus.subscriber import Subscriber
from condorbus.common.errors import UnavailableError
from condorbus.common.messages.message import Message
from condorbus.consumers.runtime.batches import OpenSnapshots, Snapshot
from condorbus.consumers.runtime.receiver import Received, Receiver

log = logging.getLogger(__name__)
HOLD_BATCHES = 512
"""So many batches may be out at first. It doubles whenever unfinished snapshots hold them all."""
MAX_HOLD = 65535
"""The most that AMQP can ask for."""
UNFINISHED_SECONDS = 900
"""Less than the half hour for which RabbitMQ lets a message be held."""
SUPERSEDED, TIMED_OUT = "superseded", "timed out"


class _Batches(msgspec.Struct):
    messages: dict[int, Message] = {}
    deliveries: list[Delivery] = []

    def keep(self, batch: Message) -> None:
        self.messages[batch.batch] = batch


class Joiner:
    def __init__(self, bus: Bus, subscriber: Subscriber, whole: bool) -> None:
        self.receiver = Receiver(subscriber.queue, self._listen)
        self.heard_at = time.monotonic()
        self.is_idle = False
        """The last `get` found that nothing is waiting."""
        self.cursor = ""
        """That of the last message that `get` gave."""
        self.skipped: Counter[str] = Counter()
        """How many snapshots were never handed over, by cause."""
        self._bus = bus
        self._subscriber = subscriber
        self._whole = whole
        self._hold = HOLD_BATCHES if whole else 1
        self._given: list[Delivery] = []
        self._open = OpenSnapshots(lambda _: _Batches(), self._skip)
        self._counted: deque[tuple[str, str]] = deque(maxlen=1000)

    def connect(self) -> None:
        with self.receiver.connected():
            pass

    def get(self) -> Message | None:
        """Waits only briefly. Raises UnavailableError and MissedError."""
        self._make_room()
        received = self.receiver.get()
        self.is_idle = received is None and not self._subscriber.is_behind
        if not self.is_idle:
            self.heard_at = time.monotonic()
        if received is None:
            return None
        self.cursor = received.delivery.cursor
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
            self._count(str(message.topic), message.snapshot_id, SUPERSEDED, "a later one had begun")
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
        self.connect()
        for place, snapshot in list(self._open.items()):
            if time.monotonic() - snapshot.began > UNFINISHED_SECONDS:
                self._skip(place[0], self._open.pop(place), TIMED_OUT)
        held = [each.value.deliveries for each in self._open.values() if each.value.deliveries]
        if sum(map(len, held)) < self._hold:
            return
        if self._subscriber.queue.temporary:
            # This queue goes with its reader, so nothing in it could come again anyway.
            self.receiver.ack([held[0].pop(0)])
        elif self._hold < MAX_HOLD:
            # A broker sets a consumer's limit only when it begins.
            self._hold = min(2 * self._hold, MAX_HOLD)
            self.receiver.close()

    def _skip(self, topic: str, snapshot: Snapshot[_Batches], cause: str = SUPERSEDED) -> None:
        self._count(topic, snapshot.snapshot_id, cause, f"only {len(snapshot.batches)} batches came")
        self.receiver.ack(snapshot.value.deliveries)

    def _count(self, topic: str, snapshot_id: str, cause: str, detail: str) -> None:
        """Once for a snapshot, however many of its batches come late."""
        if (topic, snapshot_id) not in self._counted:
            self._counted.append((topic, snapshot_id))
            self.skipped[cause] += 1
            log.warning(
                "skipped a snapshot on %s: %s (%d %s so far)", topic, detail, self.skipped[cause], cause
            )

    def _listen(self) -> Inbox:
        """What was held comes again, unless the queue was temporary. For that case the batches are kept."""
        for snapshot in self._open.values():
            snapshot.value.deliveries = []
        return self._bus.once_made(self._enter) if self._subscriber.queue.temporary else self._enter()

    def _enter(self) -> Inbox:
        self._bus.declare()
        return self._subscriber.listen(self._bus, self._hold)
