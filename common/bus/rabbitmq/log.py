"""Reads a record log, which is a stream, through AMQP 0-9-1."""

import re
import shlex
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import Any

import amqp

from condorbus.common.bus.base import Entry, NoLogError
from condorbus.common.errors import AccessDeniedError, CondorbusError, RejectedError, UnavailableError
from condorbus.common.messages.message import decode
from condorbus.common.system import clock

from .broker import REPLY_SECONDS, NoReplicaError, NotPermittedError
from .inbox import consume, envelope_of
from .link import Link

AHEAD = 32
"""So many entries are fetched before they are asked for."""
_OFFSET = "x-stream-offset"


class AmqpLog:
    is_editable = False

    def __init__(self, link: Link, name: str) -> None:
        self.name = name
        self._link = link

    def first(self) -> Entry:
        return self._look("first")[0]

    def last(self) -> Entry:
        return self._look()[0]

    def find(self, since: float) -> tuple[Entry, bool]:
        return self._look(datetime.fromtimestamp(since, UTC))

    def read(self, offset: int) -> "AmqpLogReader":
        with self._channel() as channel:
            return AmqpLogReader(self._link, channel, self.name, offset)

    def _look(self, start: object = None) -> tuple[Entry, bool]:
        """The first entry from `start` on, else the last of all."""
        for _ in range(self._link.nodes - 1):
            # The error ends the connection, and the next leads to the next node.
            with suppress(NoReplicaError):
                return self._look_here(start)
        return self._look_here(start)

    def _look_here(self, start: object) -> tuple[Entry, bool]:
        """A broker never says that there is none.

        But the log is never empty, and by the time that its last
        entries have come, so has what was asked for before them on the same channel.
        """
        found: list[Any] = []
        newest: list[Any] = []
        with self._channel() as channel:
            if start is not None:
                channel.basic_qos(0, 1, False)
                consume(channel, self.name, found.append, arguments={_OFFSET: start})
            # "last" is the last chunk that was written, which can have many entries.
            channel.basic_qos(0, 65535, False)
            tag = consume(channel, self.name, newest.append, arguments={_OFFSET: "last"})
            deadline = time.monotonic() + REPLY_SECONDS
            while not newest and time.monotonic() < deadline:
                with suppress(TimeoutError):
                    channel.connection.drain_events(timeout=1)
            channel.basic_cancel(tag)
            channel.close()
        if not newest:
            raise UnavailableError(f"the log {self.name} gives nothing; run `condorbus init`")
        return _entry_of(found[0] if found else newest[-1]), bool(found)

    @contextmanager
    def _channel(self) -> Iterator[Any]:
        try:
            with self._link.connected() as connection:
                channel = connection.channel()
                channel.auto_decode = False
                try:
                    with self._link.minding_refusal(channel):
                        yield channel
                except amqp.exceptions.NotFound as error:
                    channel.close()
                    raise NoLogError(self.name) from error
        except NotPermittedError as error:
            raise AccessDeniedError(self._how_to_permit(str(error))) from error

    def _how_to_permit(self, refusal: str) -> str:
        # With a login by certificate, only the broker knows the account's name.
        named = re.search(r"in vhost '(.*)' refused for user '(.*)'", refusal)
        vhost, user = named.groups() if named else ("VHOST", "USER")
        namespace = self.name.partition(".")[0]
        own = rf"tail\.[0-9a-f]+|sub\.{re.escape(user)}(\..+)?"
        rights = [rf"^{namespace}\.({own})$"] * 2 + [rf"^{namespace}(\.({own}|v1\.log\.[a-z]+))?$"]
        return (
            f"this account may not read the log {self.name} on {self._link.name}. If its subscribers' names"
            f" begin with its own, run there: rabbitmqctl set_permissions -p {shlex.join([vhost, user, *rights])}"
        )


class AmqpLogReader:
    def __init__(self, link: Link, channel: Any, name: str, offset: int) -> None:
        self._link = link
        self._connection = link.connection
        self._channel = channel
        self._name = name
        self._arrived: deque[Any] = deque()
        self._is_cancelled = False
        channel.basic_qos(0, AHEAD, False)
        consume(channel, name, self._arrived.append, on_cancel=self._on_cancel, arguments={_OFFSET: offset})

    def _on_cancel(self, _tag: str) -> None:
        self._is_cancelled = True

    def get(self) -> Entry | None:
        with self._link.connected(self._connection):
            if not self._arrived:
                if self._is_cancelled:
                    raise UnavailableError(f"the broker cancelled the reader of the log {self._name}")
                return None
            message = self._arrived.popleft()
            # To a stream this means only that it may send another.
            self._channel.basic_ack(message.delivery_tag)
        return _entry_of(message)

    def close(self) -> None:
        with suppress(CondorbusError), self._link.connected(self._connection):
            self._channel.close()


def _entry_of(message: Any) -> Entry:
    envelope, at = envelope_of(message), message.properties.get("timestamp")
    if at is None:
        # A log can still have messages of 0.1.0, which do not say when they were published.
        at = clock.now()
        with suppress(RejectedError):
            at = decode(envelope).observed_at
    return Entry(message.headers[_OFFSET], min(at, clock.now()), envelope)
