"""Cuts ads into batches and publishes them. One publisher serves all the threads of a process."""

import threading
import uuid
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import cast

import msgspec

from condorbus.common.ads.values import Ad, Item
from condorbus.common.config.settings import Config
from condorbus.common.errors import AccessDeniedError, StoppedError, UnavailableError
from condorbus.common.messages.events import Gap
from condorbus.common.messages.message import Envelope, Message, encode
from condorbus.common.messages.topics import Queue
from condorbus.common.system.retry import persist

from . import open_bus

BATCH_BYTES = 900_000
BRIEF_PATIENCE = 10


class Publisher:
    """A message waits only briefly for the broker, since the next poll can send it again.

    One that is sent `patiently`, in the midst of long work, waits for `patience` seconds; None is for ever.
    """

    def __init__(self, config: Config, stop: threading.Event, patience: float | None = None) -> None:
        self.id = uuid.uuid4().hex
        self._config = config
        self._stop = stop
        self._patience = patience
        self._bus = open_bus(config)
        self._lock = threading.Lock()
        self._sent: Counter[str] = Counter()
        self._troubles: dict[str, str] = {}

    @property
    def trouble(self) -> str:
        """Why the last use of the bus failed, if it did. A lock can be had where no message gets through."""
        return self._troubles.get("publish") or self._troubles.get("lock", "")

    def publish(
        self, header: Message, items: Iterable[Item], gone: Iterable[str] = (), *, patiently: bool = False
    ) -> None:
        """Send all batches, at least one, and return when the bus has confirmed them."""
        batches = Batches(self, header, patiently=patiently)
        for item in items:
            batches.add(item)
        for key in gone:
            batches.add_gone(key)
        batches.finish()

    def publish_rows(self, header: Message, rows: Mapping[str, object]) -> None:
        self.publish(header, (Item(key, msgspec.json.encode(row)) for key, row in rows.items()))

    def publish_events(
        self, pool: str, kind: str, rows: Mapping[str, object], observed_at: float, scope: str = ""
    ) -> None:
        header = Message(
            stream="event", pool=pool, kind=kind, source=scope, scope=scope, observed_at=observed_at
        )
        self.publish_rows(header, rows)

    def publish_gap(self, pool: str, gap: Gap, observed_at: float) -> None:
        self.publish_events(pool, "gap", {gap.key: gap}, observed_at, gap.scope)

    def send(self, message: Message, *, patiently: bool = False) -> None:
        message.origin = message.origin or self._config.origin
        message.producer_id = self.id
        with self._lock:
            self._sent[str(message.topic)] += 1
            message.seq = self._sent[str(message.topic)]
        envelope = encode(message, compress=self._config.compress)

        def attempt() -> None:
            with self._turn():
                self._bus.publish(envelope)

        try:
            persist(attempt, self._stop, self._patience if patiently else BRIEF_PATIENCE)
        except UnavailableError:
            # One try on a connection that was lost in silence uses up all patience. A new one may work.
            attempt()

    def hold(self, lock: str) -> bool | None:
        with self._turn("lock"):
            is_held = self._bus.hold(lock)
            if not is_held:
                # A standby publishes nothing, so its last failure would stay for good.
                self._troubles.clear()
            return is_held

    def add_queue(self, queue: Queue) -> None:
        with self._lock:
            self._bus.add_queue(queue)

    def take(self, queue: Queue) -> list[Envelope]:
        with self._lock:
            return self._bus.take(queue)

    def backlog(self, queue: Queue) -> int:
        """How many messages wait for the queue's consumer. 0 if it has none, or this account may not ask."""
        with self._turn("lock"), suppress(AccessDeniedError):
            depth = self._bus.depth(queue)
            return depth.messages if depth and depth.consumers else 0
        return 0

    def counts(self) -> dict[str, int]:
        """How many messages were made, by routing key. It does not wait for a broker that hangs."""
        return dict(self._sent)

    def close(self) -> None:
        with self._lock:
            self._bus.close()

    @contextmanager
    def _turn(self, use: str = "publish") -> Iterator[None]:
        with self._lock:
            # Threads that queued up behind a hung broker must not each wait out a time-out of their own.
            if self._stop.is_set():
                raise StoppedError("stopped before all was published")
            try:
                yield
            except UnavailableError as error:
                self._troubles[use] = str(error)
                raise
            self._troubles[use] = ""


class Batches:
    """The batches of one poll. The last one says how many there were."""

    def __init__(self, publisher: Publisher, header: Message, *, patiently: bool = False) -> None:
        self._publisher = publisher
        self._patiently = patiently
        self._header = msgspec.structs.replace(header, snapshot_id=header.snapshot_id or uuid.uuid4().hex)
        self._items: list[Item] = []
        self._gone: list[str] = []
        self._bytes = 0
        self._count = 0

    def add(self, item: Item) -> None:
        self._make_room(len(item.body) + len(item.key) + len(item.digest) + 7)
        self._items.append(item)

    def add_gone(self, key: str) -> None:
        self._make_room(len(key) + 3)
        self._gone.append(key)

    def finish(self) -> None:
        self._send(batches=self._count + 1)

    def _make_room(self, size: int) -> None:
        if self._bytes and self._bytes + size > BATCH_BYTES:
            self._send(batches=None)
        self._bytes += size

    def _send(self, batches: int | None) -> None:
        items = self._items
        message = msgspec.structs.replace(
            self._header,
            batch=self._count,
            batches=batches,
            ads=cast(list[Ad], [msgspec.Raw(item.body) for item in items]),
            keys=[item.key for item in items],
            digests=[item.digest for item in items] if all(item.digest for item in items) else [],
            gone=self._gone,
        )
        self._publisher.send(message, patiently=self._patiently)
        self._items, self._gone, self._bytes = [], [], 0
        self._count += 1
