"""Reads one queue on RabbitMQ, for as long as one connection lasts."""

import logging
import time
import uuid
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from condorbus.common.bus.base import FROM_LOG, Delivery
from condorbus.common.errors import CondorbusError, UnavailableError
from condorbus.common.messages.message import Envelope
from condorbus.common.messages.topics import DEAD, QUEUES, Queue

from .broker import NotPermittedError
from .link import Link
from .queues import Queues

log = logging.getLogger(__name__)


class AmqpInbox:
    def __init__(self, link: Link, queues: Queues, channel: Any, queue: Queue, hold: int) -> None:
        self._link = link
        self._queues = queues
        self._connection = link.connection
        self._channel = channel
        self._queue = queue
        self._name = queues.full(queue.name)
        self._arrived: deque[Any] = deque()
        self._held: dict[int, float] = {}
        """When each message came that is not acknowledged yet."""
        self._cancelled_after: float | None = None
        """For how long the oldest of them had been held when the broker cancelled this consumer."""
        # The broker counts only the active one of single consumers, so a standby must know from the start.
        self._behind_another: bool = channel.queue_declare(self._name, passive=True).consumer_count > 0
        # The raw channel hands over bytes; kombu's consumer would decompress without a bound first.
        channel.auto_decode = False
        channel.basic_qos(0, hold, False)
        consume(channel, self._name, self._on_message, on_cancel=self._on_cancel)

    def _on_message(self, message: Any) -> None:
        self._held[message.delivery_tag] = time.monotonic()
        self._arrived.append(message)

    def _on_cancel(self, _tag: str) -> None:
        now = time.monotonic()
        self._cancelled_after = now - min(self._held.values(), default=now)

    def check(self) -> None:
        with self._link.connected(self._connection):
            if self._cancelled_after is not None:
                raise UnavailableError(self._why_cancelled(self._cancelled_after))

    def _why_cancelled(self, held: float) -> str:
        """The broker gives no reason. It cancels for a deleted queue, and from 4.3 on for a time-out too."""
        if self._queues.depth(self._queue) is None:
            return f"the queue {self._name} was deleted"
        if held < 1:
            return f"the broker cancelled the consumer of {self._name}; the queue may have been deleted and made anew"
        return (
            f"the broker cancelled the consumer of {self._name}, which had held a message for {held:.0f} s;"
            " the queue exists, so the consumer most likely timed out (the broker's consumer_timeout)"
        )

    def get(self, timeout: float) -> Delivery | None:
        deadline = time.monotonic() + timeout
        self.check()
        with self._link.connected(self._connection) as connection:
            while not self._arrived and (left := deadline - time.monotonic()) > 0:
                with suppress(TimeoutError):
                    connection.drain_events(timeout=left)
            connection.heartbeat_check()
        if not self._arrived:
            return None
        message = self._arrived.popleft()
        self._behind_another = False
        return Delivery(envelope_of(message), message.delivery_tag)

    def ack(self, delivery: Delivery) -> None:
        self.check()
        with self._link.connected(self._connection):
            self._channel.basic_ack(delivery.tag)
            self._held.pop(delivery.tag, None)

    def dead_letter(self, delivery: Delivery, reason: str) -> None:
        self.check()
        headers = {"from_queue": self._queue.name, "reason": reason}
        try:
            if self._queues.depth(DEAD) is None:
                self._queues.declare_all()
            self._link.send(self._queues.full("dead"), delivery.envelope, headers)
        except NotPermittedError:
            if self._queue in QUEUES:
                raise
            # A subscriber that may only read would otherwise never get past this message.
            log.warning(
                "this account may not write dead letters, so a message on %s is dropped instead: %s",
                delivery.envelope.routing_key,
                reason,
            )
        if delivery.tag != FROM_LOG:
            self.ack(delivery)

    def has_company(self) -> bool:
        if not self._queue.shared:
            return self._behind_another
        depth = self._queues.depth(self._queue)
        return depth is not None and depth.consumers > 1

    def close(self) -> None:
        with suppress(CondorbusError), self._link.connected(self._connection):
            if self._queue.temporary:
                self._channel.queue_delete(self._name)
            self._channel.close()


def consume(channel: Any, queue: str, callback: Callable[[Any], None], **options: object) -> str:
    """Gives the consumer's tag.

    A stream can deliver before the broker has confirmed the consumer. `amqp` takes up the callback only
    then, and would reject that message, which a stream never sends again.
    """
    tag = uuid.uuid4().hex
    channel.callbacks[tag] = callback
    channel.basic_consume(queue, tag, callback=callback, **options)
    return tag


def envelope_of(message: Any) -> Envelope:
    body = message.body.encode() if isinstance(message.body, str) else bytes(message.body)
    key = message.delivery_info["routing_key"]
    # A replayed message comes by its queue's name. Any other could use the header to pass for another pool's.
    if not message.delivery_info["exchange"]:
        key = str((message.headers or {}).get("routing_key", key))
    return Envelope(key, body, message.properties.get("content_encoding") or "utf-8")
