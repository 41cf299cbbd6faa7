"""RabbitMQ through kombu: quorum queues, a confirm for every message, and no retries of its own."""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import amqp

from condorbus.common.config.settings import Access
from condorbus.common.errors import AccessDeniedError, CondorbusError, UnavailableError
from condorbus.common.messages.message import Envelope
from condorbus.common.messages.topics import ABANDONED_SECONDS, DEAD, QUEUES, RECORDS, Queue, matches

from .base import HOLD, DeadLetter, Delivery, Depth
from .connection import (
    FAILURES,
    REPLY_SECONDS,
    TICK_SECONDS,
    WRITE_SECONDS,
    Broker,
    NotPermittedError,
    discard,
)

log = logging.getLogger(__name__)
# By default a quorum queue drops a message after 20 deliveries, and every disconnect counts as one.
DELIVERY_LIMIT = 1_000_000_000
IN_A_ROW_SECONDS = 0.05
"""Within this time, the look at the records queue after one message serves as that before the next."""


class AmqpBus:
    """A thread of its own sends the heartbeats, however long the caller's work takes between two calls."""

    def __init__(self, url: str, namespace: str, access: Access | None = None) -> None:
        self._broker = Broker(url, access or Access())
        self._name = self._broker.name
        self._namespace = namespace
        self._lock = threading.RLock()
        self._loss = ""
        """Why the last connection ended."""
        self._connection: Any = None
        self._channel: Any = None
        self._spare: Any = None
        self._letters: Any = None
        self._declared_on: Any = None
        """The connection that `publish` last declared on. A new one may lead to a broker that was emptied."""
        self._may_declare = True
        self._records_seen_at = -math.inf

    def declare(self) -> None:
        try:
            with self._spare_channel() as channel:
                channel.exchange_declare(self._namespace, "topic", durable=True, auto_delete=False)
                channel.exchange_declare(self._full("dead"), "fanout", durable=True, auto_delete=False)
                for queue in QUEUES:
                    self._declare(channel, queue)
                channel.queue_bind(self._full(DEAD.name), self._full("dead"))
            self._may_declare = True
        except NotPermittedError as error:
            # A site's producer may be allowed to publish and no more, and a subscriber to read.
            self._may_declare = False
            if not self._is_declared():
                raise AccessDeniedError(
                    f"this account may not declare queues on {self._name};"
                    " run `condorbus init` with one that may"
                ) from error

    def _is_declared(self) -> bool:
        try:
            return self.depth(RECORDS) is not None
        except NotPermittedError:
            # Newer brokers tell an account nothing of a queue on which it has no permission.
            return self._has_exchange(self._namespace)

    def _has_exchange(self, name: str) -> bool:
        with self._spare_channel() as channel, suppress(amqp.exceptions.NotFound):
            channel.exchange_declare(name, "topic", passive=True)
            return True
        return False

    def _declare(self, channel: Any, queue: Queue) -> None:
        arguments: dict[str, object] = {
            "x-queue-type": "classic" if queue.temporary else "quorum",
            "x-max-length-bytes": queue.max_bytes,
            "x-overflow": "reject-publish" if queue.refuses else "drop-head",
        }
        if not queue.temporary:
            arguments["x-delivery-limit"] = DELIVERY_LIMIT
            if not queue.shared:
                arguments["x-single-active-consumer"] = True
        if queue.expires:
            arguments["x-expires"] = ABANDONED_SECONDS * 1000
        name = self._full(queue.name)
        channel.queue_declare(
            name,
            durable=not queue.temporary,
            exclusive=queue.temporary,
            auto_delete=False,
            arguments=arguments,
        )
        for pattern in queue.bindings:
            channel.queue_bind(name, self._namespace, pattern)

    def publish(self, envelope: Envelope) -> None:
        # The broker confirms a message that reached no queue, and `mandatory` is met by any subscriber.
        is_record = any(matches(pattern, envelope.routing_key) for pattern in RECORDS.bindings)
        if self._declared_on is None or self._declared_on is not self._connection:
            self.declare()
            self._declared_on = self._connection
        elif is_record and time.monotonic() - self._records_seen_at > IN_A_ROW_SECONDS:
            self._ensure_records()
        self.send(self._namespace, envelope)
        if is_record:
            self._records_seen_at = -math.inf
            if self.depth(RECORDS) is None:
                raise UnavailableError(f"the queue {self._full(RECORDS.name)} was deleted")
            self._records_seen_at = time.monotonic()

    def _ensure_records(self) -> None:
        """The queue may be gone, or a consumer that has just declared it anew may not have bound it yet."""
        if not self._may_declare:
            if self.depth(RECORDS) is None:
                self.declare()
            return
        try:
            with self._spare_channel() as channel, suppress(amqp.exceptions.NotFound):
                self._declare(channel, RECORDS)
                return
            # The exchange is gone too.
            self.declare()
        except NotPermittedError:
            self._may_declare = False

    def send(
        self, exchange: str, envelope: Envelope, headers: dict[str, str] | None = None, queue: str = ""
    ) -> None:
        message = amqp.Message(
            envelope.body,
            content_type="application/json",
            content_encoding=envelope.encoding,
            delivery_mode=2,
            application_headers=headers or {},
        )
        with self.connected(), self._minding_refusal(self._channel):
            self._channel.basic_publish_confirm(
                message,
                exchange=exchange,
                routing_key=queue or envelope.routing_key,
                timeout=WRITE_SECONDS,
                confirm_timeout=REPLY_SECONDS,
            )

    def listen(self, queue: Queue, hold: int = HOLD) -> "AmqpInbox":
        with self.connected() as connection:
            channel = connection.channel()
            with self._minding_refusal(channel):
                self._declare(channel, queue)
                return AmqpInbox(self, connection, channel, queue, self._namespace, hold)

    def depth(self, queue: Queue) -> Depth | None:
        with self._spare_channel() as channel, suppress(amqp.exceptions.NotFound):
            _, messages, consumers = channel.queue_declare(self._full(queue.name), passive=True)
            return Depth(messages, consumers)
        return None

    def dead_letters(self) -> Iterator[DeadLetter]:
        depth = self.depth(DEAD)
        # Closing the channel hands back, in order, all that was not removed.
        with self.connected() as connection:
            self._letters = connection.channel()
            self._letters.auto_decode = False
        try:
            for _ in range(depth.messages if depth else 0):
                with self.connected(connection):
                    message = self._letters.basic_get(self._full(DEAD.name))
                if message is None:
                    return
                from_queue, reason = (
                    str((message.headers or {}).get(n, "")) for n in ("from_queue", "reason")
                )
                yield DeadLetter(_envelope(message), from_queue, reason, message.delivery_tag)
        finally:
            if connection is self._connection:
                with self.connected(connection):
                    self._letters.close()

    def send_back(self, letter: DeadLetter) -> bool:
        if not letter.from_queue or self.depth(Queue(letter.from_queue, (), 0)) is None:
            return False
        self.send(
            "", letter.envelope, {"routing_key": letter.envelope.routing_key}, self._full(letter.from_queue)
        )
        return True

    def remove(self, letter: DeadLetter) -> None:
        with self.connected():
            self._letters.basic_ack(letter.tag)

    def revise(self, note: Queue, change: Callable[[bytes], bytes]) -> None:
        name, deadline = self._full(note.name), time.monotonic() + REPLY_SECONDS
        while not self.hold(f"{note.name}.turn"):
            if time.monotonic() > deadline:
                raise UnavailableError(f"another process keeps the queue {name} locked")
            time.sleep(0.02)
        with self._spare_channel() as channel:
            self._declare(channel, note)
            channel.exchange_declare(name, "fanout", durable=True, auto_delete=False)
            channel.queue_bind(name, name)
            # A crash after the new message and before the acknowledgement of the old one leaves both.
            taken = list(iter(partial(channel.basic_get, name), None))
            body = _envelope(taken[-1]).body if taken else b""
            try:
                body = change(body)
            finally:
                self.send(name, Envelope("", body))
                for message in taken:
                    channel.basic_ack(message.delivery_tag)
                channel.queue_delete(f"{name}.turn")

    def set_witness(self, name: str) -> bool:
        self.declare()
        try:
            # The broker deletes such an exchange with its last binding, and a binding with its queue.
            with self._spare_channel() as channel:
                channel.exchange_declare(self._full(name), "fanout", durable=True, auto_delete=True)
                channel.queue_bind(self._full(RECORDS.name), self._full(name))
        except NotPermittedError:
            return False
        return True

    def has_witness(self, name: str) -> bool:
        return self._has_exchange(self._full(name))

    def hold(self, lock: str) -> bool:
        with self._spare_channel() as channel, suppress(amqp.exceptions.ResourceLocked):
            channel.queue_declare(self._full(lock), exclusive=True, auto_delete=False)
            return True
        return False

    def tick(self) -> None:
        if (connection := self._connection) is not None:
            with suppress(CondorbusError), self.connected(connection):
                with suppress(TimeoutError):
                    while True:
                        connection.drain_events(timeout=0.001)
                connection.heartbeat_check()

    def close(self) -> None:
        with self._lock:
            if self._connection is not None:
                # A polite close frees locks and standbys at once, but a blocked broker never answers it.
                with suppress(*FAILURES):
                    self._connection.connection.sock.settimeout(2)
                    self._connection.connection.close()
            self._discard("the connection to the broker was closed")

    @contextmanager
    def connected(self, same: Any = None) -> Iterator[Any]:
        """The connection, to this thread alone. With `same`, it must still be that one.

        Any error discards it, since a late confirm could pass for the next message's.
        """
        with self._lock:
            if same is not None and same is not self._connection:
                raise UnavailableError(self._loss)
            try:
                if self._connection is None:
                    self._connection = self._broker.connect()
                    self._channel = self._connection.channel()
                    threading.Thread(
                        target=self._keep_alive, args=[self._connection], name="heartbeat", daemon=True
                    ).start()
                yield self._connection
            except FAILURES as error:
                explained = self._broker.explain(error)
                self._discard(str(explained))
                raise explained from error

    def _keep_alive(self, connection: Any) -> None:
        while connection is self._connection:
            time.sleep(TICK_SECONDS)
            self.tick()

    @contextmanager
    def _spare_channel(self) -> Iterator[Any]:
        """For questions whose "no" is an error that closes the channel. The library then opens it again."""
        with self.connected() as connection:
            if self._spare is None or not self._spare.is_open:
                self._spare = connection.channel()
            with self._minding_refusal(self._spare):
                yield self._spare

    @contextmanager
    def _minding_refusal(self, channel: Any) -> Iterator[None]:
        """A refusal ends the channel at most. The connection stays, and with it the locks that it holds."""
        try:
            yield
        except amqp.exceptions.MessageNacked as error:
            raise self._broker.explain(error) from error
        except amqp.exceptions.AccessRefused as error:
            channel.close()
            if channel is self._channel:
                self._channel = self._connection.channel()
            raise self._broker.explain(error) from error

    def _discard(self, why: str) -> None:
        self._loss = why
        connection, self._connection, self._spare = self._connection, None, None
        if connection is not None:
            discard(connection)

    def _full(self, name: str) -> str:
        return f"{self._namespace}.{name}"


class AmqpInbox:
    def __init__(
        self, bus: AmqpBus, connection: Any, channel: Any, queue: Queue, namespace: str, hold: int
    ) -> None:
        self._bus = bus
        self._connection = connection
        self._channel = channel
        self._queue = queue
        self._namespace = namespace
        self._arrived: deque[Any] = deque()
        self._held: dict[int, float] = {}
        """When each message came that is not acknowledged yet."""
        self._cancelled_after: float | None = None
        """For how long the oldest of them had been held when the broker cancelled this consumer."""
        # The broker counts only the active one of single consumers, so a standby must know from the start.
        self._behind_another: bool = (
            channel.queue_declare(f"{namespace}.{queue.name}", passive=True).consumer_count > 0
        )
        # The raw channel hands over bytes; kombu's consumer would decompress without a bound first.
        channel.auto_decode = False
        channel.basic_qos(0, hold, False)
        channel.basic_consume(
            f"{namespace}.{queue.name}", callback=self._on_message, on_cancel=self._on_cancel
        )

    def _on_message(self, message: Any) -> None:
        self._held[message.delivery_tag] = time.monotonic()
        self._arrived.append(message)

    def _on_cancel(self, _tag: str) -> None:
        now = time.monotonic()
        self._cancelled_after = now - min(self._held.values(), default=now)

    def check(self) -> None:
        with self._bus.connected(self._connection):
            if self._cancelled_after is not None:
                raise UnavailableError(self._why_cancelled(self._cancelled_after))

    def _why_cancelled(self, held: float) -> str:
        """The broker gives no reason. It cancels for a deleted queue, and from 4.3 on for a time-out too."""
        name = f"{self._namespace}.{self._queue.name}"
        if self._bus.depth(self._queue) is None:
            return f"the queue {name} was deleted"
        if held < 1:
            return (
                f"the broker cancelled the consumer of {name}; the queue may have been deleted and made anew"
            )
        return (
            f"the broker cancelled the consumer of {name}, which had held a message for {held:.0f} s;"
            " the queue exists, so the consumer most likely timed out (the broker's consumer_timeout)"
        )

    def get(self, timeout: float) -> Delivery | None:
        deadline = time.monotonic() + timeout
        self.check()
        with self._bus.connected(self._connection) as connection:
            while not self._arrived and (left := deadline - time.monotonic()) > 0:
                with suppress(TimeoutError):
                    connection.drain_events(timeout=left)
            connection.heartbeat_check()
        if not self._arrived:
            return None
        message = self._arrived.popleft()
        self._behind_another = False
        return Delivery(_envelope(message), message.delivery_tag)

    def ack(self, delivery: Delivery) -> None:
        self.check()
        with self._bus.connected(self._connection):
            self._channel.basic_ack(delivery.tag)
            self._held.pop(delivery.tag, None)

    def dead_letter(self, delivery: Delivery, reason: str) -> None:
        self.check()
        headers = {"from_queue": self._queue.name, "reason": reason}
        try:
            if self._bus.depth(DEAD) is None:
                self._bus.declare()
            self._bus.send(f"{self._namespace}.dead", delivery.envelope, headers)
        except NotPermittedError:
            if self._queue in QUEUES:
                raise
            # A subscriber that may only read would otherwise never get past this message.
            log.warning(
                "this account may not write dead letters, so a message on %s is dropped instead: %s",
                delivery.envelope.routing_key,
                reason,
            )
        self.ack(delivery)

    def has_company(self) -> bool:
        if not self._queue.shared:
            return self._behind_another
        depth = self._bus.depth(self._queue)
        return depth is not None and depth.consumers > 1

    def close(self) -> None:
        with suppress(CondorbusError), self._bus.connected(self._connection):
            if self._queue.temporary:
                self._channel.queue_delete(f"{self._namespace}.{self._queue.name}")
            self._channel.close()


def _envelope(message: Any) -> Envelope:
    body = message.body.encode() if isinstance(message.body, str) else bytes(message.body)
    key = message.delivery_info["routing_key"]
    # A replayed message comes by its queue's name. Any other could use the header to pass for another pool's.
    if not message.delivery_info["exchange"]:
        key = str((message.headers or {}).get("routing_key", key))
    return Envelope(key, body, message.properties.get("content_encoding") or "utf-8")
