"""A named subscriber's place on RabbitMQ: the newest message of a small queue."""

from functools import partial

from condorbus.common.messages.message import Envelope
from condorbus.common.messages.topics import Queue

from .inbox import envelope_of
from .link import Link
from .locks import AmqpLocks
from .queues import Queues

KEPT_BYTES = 1024
"""Room for a few cursors. The broker drops the oldest, so saving one is a single publish."""


class AmqpBookmark:
    """Works only on the connection that it was made on, since that one holds the name's lock."""

    def __init__(self, link: Link, queues: Queues, locks: AmqpLocks, subscriber: str) -> None:
        self._link = link
        self._connection = link.connection
        self._queues = queues
        self._locks = locks
        self._queue = Queue(f"{subscriber}.PLACE", (), KEPT_BYTES, shared=True)
        self._name = queues.full(self._queue.name)
        self._is_declared = False

    def load(self) -> str | None:
        with self._link.connected(self._connection) as connection:
            if self._queues.depth(self._queue) is None:
                return None
            channel = connection.channel()
            with self._link.minding_refusal(channel):
                taken = list(iter(partial(channel.basic_get, self._name), None))
                cursor = envelope_of(taken[-1]).body.decode(errors="replace") if taken else ""
                # Handed back, they could come before or after newer ones.
                if taken:
                    self.save(cursor)
                    channel.basic_ack(taken[-1].delivery_tag, multiple=True)
                channel.close()
        return cursor

    def save(self, cursor: str) -> None:
        with self._link.connected(self._connection):
            self._locks.check()
            if not self._is_declared:
                with self._link.spare_channel() as channel:
                    self._queues.declare(channel, self._queue)
                    self._queues.declare_inlet(channel, self._queue)
                self._is_declared = True
            self._link.send(self._name, Envelope("", cursor.encode()))

    def close(self) -> None:
        pass
