"""Keeps one connection to RabbitMQ: opens it when needed, sends its heartbeats, and drops it after an error."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NoReturn

import amqp

from condorbus.common.errors import CondorbusError, UnavailableError
from condorbus.common.messages.message import Envelope
from condorbus.common.system import clock

from .broker import FAILURES, REPLY_SECONDS, TICK_SECONDS, WRITE_SECONDS, Broker, discard


class Link:
    """A thread of its own sends the heartbeats, however long the caller's work takes between two calls."""

    def __init__(self, broker: Broker, *, is_second: bool = False) -> None:
        self.name = broker.name
        self.nodes = broker.nodes
        self.connection: Any = None
        self._broker = broker
        self._connect = broker.connect_again if is_second else broker.connect
        self._lock = threading.RLock()
        self._loss = ""
        """Why the last connection ended."""
        self._channel: Any = None
        self._spare: Any = None

    def second(self) -> "Link":
        """Another connection to the same host, opened when it is first used."""
        return Link(self._broker, is_second=True)

    @contextmanager
    def connected(self, same: Any = None) -> Iterator[Any]:
        """The connection, to this thread alone. With `same`, it must still be that one.

        Any error discards it, since a late confirm could pass for the next message's.
        """
        with self._lock:
            if same is not None and same is not self.connection:
                raise UnavailableError(self._loss)
            try:
                if self.connection is None:
                    self.connection = self._connect()
                    self._channel = self.connection.channel()
                    threading.Thread(
                        target=self._keep_alive, args=[self.connection], name="heartbeat", daemon=True
                    ).start()
                yield self.connection
            except FAILURES as error:
                explained = self._broker.explain(error)
                self._discard(str(explained))
                raise explained from error

    @contextmanager
    def spare_channel(self) -> Iterator[Any]:
        """For questions whose "no" is an error that closes the channel. The library then opens it again."""
        with self.connected() as connection:
            if self._spare is None or not self._spare.is_open:
                self._spare = connection.channel()
            with self.minding_refusal(self._spare):
                yield self._spare

    @contextmanager
    def minding_refusal(self, channel: Any) -> Iterator[None]:
        """A refusal ends the channel at most. The connection stays, and with it the locks that it holds."""
        try:
            yield
        except amqp.exceptions.MessageNacked as error:
            raise self._broker.explain(error) from error
        except amqp.exceptions.AccessRefused as error:
            channel.close()
            if channel is self._channel:
                self._channel = self.connection.channel()
            raise self._broker.explain(error) from error

    def send(
        self, exchange: str, envelope: Envelope, headers: dict[str, str] | None = None, queue: str = ""
    ) -> None:
        message = amqp.Message(
            envelope.body,
            content_type="application/json",
            content_encoding=envelope.encoding,
            delivery_mode=2,
            timestamp=int(clock.now()),
            application_headers=headers or {},
        )
        with self.connected(), self.minding_refusal(self._channel):
            self._channel.basic_publish_confirm(
                message,
                exchange=exchange,
                routing_key=queue or envelope.routing_key,
                timeout=WRITE_SECONDS,
                confirm_timeout=REPLY_SECONDS,
            )

    def wait(self, seconds: float) -> None:
        with self.connected() as connection, suppress(TimeoutError):
            connection.drain_events(timeout=seconds)

    def tick(self) -> None:
        if (connection := self.connection) is not None:
            with suppress(CondorbusError), self.connected(connection):
                with suppress(TimeoutError):
                    while True:
                        connection.drain_events(timeout=0.001)
                connection.heartbeat_check()

    def give_up(self, why: str) -> NoReturn:
        """Ends the connection. The next one leads to the next node."""
        with self._lock:
            self.close()
            self._loss = why
        raise UnavailableError(why)

    def close(self) -> None:
        with self._lock:
            if self.connection is not None:
                # A polite close frees locks and standbys at once, but a blocked broker never answers it.
                with suppress(*FAILURES):
                    self.connection.connection.sock.settimeout(2)
                    self.connection.connection.close()
            self._discard("the connection to the broker was closed")

    def _keep_alive(self, connection: Any) -> None:
        while connection is self.connection:
            time.sleep(TICK_SECONDS)
            self.tick()

    def _discard(self, why: str) -> None:
        self._loss = why
        connection, self.connection, self._spare = self.connection, None, None
        if connection is not None:
            discard(connection)
