"""RabbitMQ through kombu: quorum queues, a confirm for every message, and no retries of its own."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import amqp

from condorbus.common.bus.base import HOLD, Cleaner, DeadLetter, Depth, Erasure, Inbox
from condorbus.common.config.settings import Access, RecordLog
from condorbus.common.errors import UnavailableError
from condorbus.common.messages.message import Envelope
from condorbus.common.messages.topics import DEAD, RECORDS, SUBSCRIBERS, Queue

from .bookmark import AmqpBookmark
from .broker import REPLY_SECONDS, Broker, NotPermittedError
from .erasure import plan_erasure
from .inbox import AmqpInbox, envelope_of
from .link import Link
from .locks import AmqpLocks
from .log import AmqpLog
from .queues import Queues

IN_A_ROW_SECONDS = 0.05
"""Within this time, the look at the records queue after one message serves as that before the next."""


class AmqpBus:
    def __init__(self, url: str, namespace: str, access: Access, limits: RecordLog | None = None) -> None:
        self._link = Link(Broker(url, access))
        self._queues = Queues(self._link, namespace, limits)
        self._locks = AmqpLocks(self._link)
        self._namespace = namespace
        self._letters: Any = None
        self._listed: list[str] = []
        self._declared_on: Any = None
        """The connection that `publish` last declared on. A new one may lead to a broker that was emptied."""
        self._records_seen_at = -math.inf

    def declare(self) -> None:
        self._queues.declare_all()

    def add_queue(self, queue: Queue) -> None:
        with self._link.spare_channel() as channel:
            self._queues.declare(channel, queue)

    def publish(self, envelope: Envelope) -> None:
        # The broker confirms a message that reached no queue, and `mandatory` is met by any subscriber.
        is_record = RECORDS.takes(envelope.routing_key)
        if self._declared_on is None or self._declared_on is not self._link.connection:
            self.declare()
            self._declared_on = self._link.connection
        elif is_record and time.monotonic() - self._records_seen_at > IN_A_ROW_SECONDS:
            self._queues.ensure_records()
        self._link.send(self._namespace, envelope)
        if is_record:
            self._records_seen_at = -math.inf
            if self.depth(RECORDS) is None:
                raise UnavailableError(f"the queue {self._queues.full(RECORDS.name)} was deleted")
            self._records_seen_at = time.monotonic()

    def once_made(self, listen: Callable[[], Inbox]) -> Inbox:
        return listen()

    def listen(self, queue: Queue, hold: int = HOLD) -> AmqpInbox:
        with self._link.connected() as connection:
            channel = connection.channel()
            with self._link.minding_refusal(channel):
                self._queues.declare(channel, queue)
                return AmqpInbox(self._link, self._queues, channel, queue, hold)

    def log(self, log: Queue) -> AmqpLog:
        return AmqpLog(self._link, self._queues.full(log.name))

    def bookmark(self, subscriber: str) -> AmqpBookmark | None:
        if subscriber not in self._listed:
            self._listed = self._subscribers(subscriber)
        # No other thread may drop the connection between the two.
        with self._link.connected():
            is_held = self.hold(f"{subscriber}.LOCK")
            return AmqpBookmark(self._link, self._queues, self._locks, subscriber) if is_held else None

    def wait(self, seconds: float) -> None:
        self._locks.check()
        self._link.wait(seconds)

    def depth(self, queue: Queue) -> Depth | None:
        return self._queues.depth(queue)

    def dead_letters(self) -> Iterator[DeadLetter]:
        depth = self.depth(DEAD)
        # Closing the channel hands back, in order, all that was not removed.
        with self._link.connected() as connection:
            self._letters = connection.channel()
            self._letters.auto_decode = False
        try:
            for _ in range(depth.messages if depth else 0):
                with self._link.connected(connection):
                    message = self._letters.basic_get(self._queues.full(DEAD.name))
                if message is None:
                    return
                from_queue, reason = (
                    str((message.headers or {}).get(n, "")) for n in ("from_queue", "reason")
                )
                yield DeadLetter(envelope_of(message), from_queue, reason, message.delivery_tag)
        finally:
            if connection is self._link.connection:
                with self._link.connected(connection):
                    self._letters.close()

    def send_back(self, letter: DeadLetter) -> bool:
        if not letter.from_queue or self.depth(Queue(letter.from_queue, (), 0)) is None:
            return False
        headers = {"routing_key": letter.envelope.routing_key}
        self._link.send("", letter.envelope, headers, self._queues.full(letter.from_queue))
        return True

    def remove(self, letter: DeadLetter) -> None:
        with self._link.connected():
            self._letters.basic_ack(letter.tag)

    def revise(self, note: Queue, change: Callable[[bytes], bytes]) -> None:
        name, deadline = self._queues.full(note.name), time.monotonic() + REPLY_SECONDS
        while not self.hold(f"{note.name}.turn"):
            if time.monotonic() > deadline:
                raise UnavailableError(f"another process keeps the queue {name} locked")
            time.sleep(0.02)
        with self._link.spare_channel() as channel:
            self._queues.declare(channel, note)
            self._queues.declare_inlet(channel, note)
            # A crash after the new message and before the acknowledgement of the old one leaves both.
            taken = list(iter(partial(channel.basic_get, name), None))
            body = envelope_of(taken[-1]).body if taken else b""
            try:
                body = change(body)
            finally:
                self._link.send(name, Envelope("", body))
                for message in taken:
                    channel.basic_ack(message.delivery_tag)
                self._locks.release(f"{name}.turn")

    def plan_erasure(self, clean: Cleaner, queues: Sequence[Queue]) -> Erasure:
        return plan_erasure(self, clean, queues, self._subscribers(), self._queues.renew_log)

    def _subscribers(self, *new: str) -> list[str]:
        """Those that have an account of their own can neither read the list nor get on it."""
        names = set(new)

        def add(noted: bytes) -> bytes:
            names.update(noted.decode().split())
            return " ".join(sorted(names)).encode()

        with suppress(NotPermittedError):
            self.revise(SUBSCRIBERS, add)
        return sorted(names)

    def take(self, queue: Queue) -> list[Envelope]:
        with self._link.spare_channel() as channel, suppress(amqp.exceptions.NotFound):
            get = partial(channel.basic_get, self._queues.full(queue.name), no_ack=True)
            return list(map(envelope_of, iter(get, None)))
        return []

    def hold(self, lock: str) -> bool | None:
        return self._locks.hold(self._queues.full(lock))

    def tick(self) -> None:
        self._link.tick()

    def close(self) -> None:
        self._link.close()
        self._locks.close()
