"""The one consumer loop: connect, decode, handle, acknowledge after the effect, and bury what cannot work."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import closing
from typing import Protocol

from condorbus.common.bus import Bus, Delivery, Inbox, open_bus
from condorbus.common.config.settings import Config
from condorbus.common.errors import CondorbusError, RejectedError, UnavailableError
from condorbus.common.messages.message import Message, decode, join_records
from condorbus.common.messages.topics import Queue
from condorbus.common.retry import persist

log = logging.getLogger(__name__)
WAIT_SECONDS = 0.2
STALL_SECONDS = 10
JOIN_SECONDS = 0.03
MAX_JOINED = 6
"""A backlog of records is stored this many messages at a time, since small bulks cost the server more."""


class Handler(Protocol):
    """Any method may raise UnavailableError; it is then called again, with the same message."""

    def take_over(self) -> None:
        """Forget what is cached: another consumer may have been at work."""

    def handle(self, message: Message) -> None:
        """Return once the effect is durable. Any other exception sends the message to the dead letters."""

    def finish(self) -> None:
        """The queue is drained and the runner is about to end."""


def give_up(inbox: Inbox, queue: Queue, delivery: Delivery, reason: str) -> None:
    """A queue that leaves with its reader has no dead letters, since they could never be sent back."""
    if queue.temporary:
        log.warning("skipped a message on %s: %s", delivery.envelope.routing_key, reason)
        inbox.ack(delivery)
    else:
        inbox.bury(delivery, reason[:1000])
        log.error("a message on %s went to the dead letters: %s", delivery.envelope.routing_key, reason)


class Runner:
    """`patience` is how long an outage may last before it ends the runner; None is for ever.

    `lanes` is how many runners of this process read the queue. Where there are several, they join batches of
    records, and the handler must take their ads through `part_of`.
    """

    def __init__(
        self,
        config: Config,
        queue: Queue,
        handler: Handler,
        stop: threading.Event,
        patience: float | None = None,
        lanes: int = 1,
    ) -> None:
        self.queue = queue
        self.listening = threading.Event()
        self.handled = 0
        self.buried = 0
        self.shared = False
        """Whether other consumers had a part in the queue when this one ended."""
        self.on_reconnect: Callable[[Bus], None] = lambda _: None
        """May raise, to keep this runner from a queue that has become another's."""
        self._config = config
        self._handler = handler
        self._stop = stop
        self._patience = patience
        self._lanes = lanes
        self._draining = threading.Event()
        self._on_empty: Callable[[], object] = tuple
        self._inbox: Inbox | None = None
        self._fresh = True
        self._progress = (0, time.monotonic())

    def drain(self, on_empty: Callable[[], object] = tuple) -> None:
        """Have `run` return once nothing is waiting. `on_empty` is called before a last wait for stragglers."""
        self._on_empty = on_empty
        self._progress = (0, time.monotonic())
        self._draining.set()

    def run(self) -> None:
        """Blocks until stopped or drained. Raises StoppedError if it was stopped during an outage."""
        with closing(persist(lambda: open_bus(self._config), self._stop, self._patience)) as self._bus:
            try:
                while not self._stop.is_set() and persist(self._step, self._stop, self._patience):
                    pass
            finally:
                self._disconnect()

    def _step(self) -> bool:
        try:
            if self._inbox is None:
                if self.listening.is_set():
                    self.on_reconnect(self._bus)
                self._inbox = self._bus.listen(self.queue)
                self._fresh = True
                self.listening.set()
            # Read first, so that a message that was published before the request to drain is not missed.
            draining = self._draining.is_set()
            delivery = self._inbox.get(JOIN_SECONDS if draining else WAIT_SECONDS)
            if delivery is None and draining and self._is_drained(self._inbox):
                self._on_empty()
                delivery = self._inbox.get(WAIT_SECONDS)
                if delivery is None:
                    self.shared = self._inbox.has_company(self._lanes)
                    self._handler.finish()
                    return False
            if delivery is not None:
                deliveries = [delivery]
                while (
                    self._lanes > 1
                    and len(deliveries) < MAX_JOINED
                    and (more := self._inbox.get(JOIN_SECONDS))
                ):
                    deliveries.append(more)
                self._deliver(self._inbox, deliveries)
            return True
        except UnavailableError:
            self._disconnect()
            raise

    def _handle(self, inbox: Inbox, message: Message) -> None:
        def check_inbox() -> None:
            self._bus.tick()
            # Once the message may be another consumer's, a late write of ours could undo that one's work.
            inbox.check()

        def handle() -> None:
            # A standby gets no message until it is active, so this is the moment to look at the store.
            if self._fresh:
                log.debug("taking over the queue %s", self.queue.name)
                self._handler.take_over()
                self._fresh = False
            self._handler.handle(message)

        # The message is held through an outage of the store. Handing it back would reorder the queue.
        persist(handle, self._stop, self._patience, between=check_inbox)

    def _deliver(self, inbox: Inbox, deliveries: list[Delivery]) -> None:
        try:
            messages = (decode(each.envelope, lazily=self._lanes > 1) for each in deliveries)
            for message in join_records(messages):
                self._handle(inbox, message)
        except RejectedError as error:
            reason = str(error)
        except (CondorbusError, OSError):
            raise
        except Exception as error:
            log.exception("the handler of %s crashed", self.queue.name)
            reason = f"the handler crashed: {type(error).__name__}: {error}"
        else:
            for each in deliveries:
                inbox.ack(each)
            self.handled += len(deliveries)
            return
        if len(deliveries) > 1:
            # One of them is at fault. Records can be stored twice, so each gets a try of its own.
            self._fresh = True
            for each in deliveries:
                self._deliver(inbox, [each])
            return
        give_up(inbox, self.queue, deliveries[0], reason)
        if not self.queue.temporary:
            self.buried += 1
            self._fresh = True

    def _is_drained(self, inbox: Inbox) -> bool:
        depth = self._bus.depth(self.queue)
        if depth is None or depth.messages == 0:
            return True
        if depth.messages != self._progress[0]:
            self._progress = (depth.messages, time.monotonic())
        # A command with a deadline does not wait for another consumer that has stalled.
        stalled = time.monotonic() - self._progress[1] > STALL_SECONDS
        return stalled and self._patience is not None and inbox.has_company(self._lanes)

    def _disconnect(self) -> None:
        inbox, self._inbox = self._inbox, None
        if inbox is not None:
            inbox.close()
