"""The one reader of a queue: it connects, decodes and acknowledges. The roles and `subscribe` stand on it."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from condorbus.common.bus import Delivery, Inbox
from condorbus.common.errors import RejectedError, UnavailableError
from condorbus.common.messages.message import Message, decode
from condorbus.common.messages.topics import Queue

log = logging.getLogger(__name__)
WAIT_SECONDS = 0.2


class Received(NamedTuple):
    message: Message
    delivery: Delivery


class Receiver:
    """After an UnavailableError, all that was not acknowledged comes again, and the next call connects anew.

    `connect` gives the inbox for each connection, and may raise.
    """

    def __init__(self, queue: Queue, connect: Callable[[], Inbox]) -> None:
        self.dead_letters = 0
        self._queue = queue
        self._connect = connect
        self._inbox: Inbox | None = None

    @contextmanager
    def connected(self) -> Iterator[Inbox]:
        try:
            if self._inbox is None:
                self._inbox = self._connect()
            yield self._inbox
        except UnavailableError:
            self.close()
            raise

    def get(self, timeout: float = WAIT_SECONDS) -> Received | None:
        """None when nothing has come for `timeout` seconds. A message that cannot be decoded is given up."""
        with self.connected() as inbox:
            while delivery := inbox.get(timeout):
                # A broker keeps the bindings of patterns that a subscriber's name had before.
                if self._queue.expires and not self._queue.takes(delivery.envelope.routing_key):
                    inbox.ack(delivery)
                    continue
                try:
                    return Received(decode(delivery.envelope), delivery)
                except RejectedError as error:
                    self.give_up([delivery], str(error))
        return None

    def ack(self, deliveries: Iterable[Delivery]) -> None:
        for delivery in deliveries:
            with self.connected() as inbox:
                inbox.ack(delivery)

    def give_up(self, deliveries: Iterable[Delivery], reason: str) -> None:
        """To the dead letters. A queue that leaves with its reader has none, since they could not be sent back."""
        for delivery in deliveries:
            key = delivery.envelope.routing_key
            with self.connected() as inbox:
                if self._queue.temporary:
                    log.warning("skipped a message on %s: %s", key, reason)
                    inbox.ack(delivery)
                else:
                    inbox.dead_letter(delivery, reason[:1000])
                    log.error("a message on %s went to the dead letters: %s", key, reason)
                    self.dead_letters += 1

    @property
    def is_connected(self) -> bool:
        return self._inbox is not None

    def close(self) -> None:
        inbox, self._inbox = self._inbox, None
        if inbox is not None:
            inbox.close()
