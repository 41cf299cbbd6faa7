"""Gives a queue's messages to a handler, and acknowledges each once its effect is durable."""

import logging
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import closing

from condorbus.common.bus import HOLD, Bus, Inbox, open_bus
from condorbus.common.bus.subscriber import Subscriber
from condorbus.common.config.settings import Config
from condorbus.common.errors import CondorbusError, RejectedError
from condorbus.common.messages.message import Message, join_records
from condorbus.common.messages.topics import RECORDS, Queue
from condorbus.common.system.database import ReplacedError
from condorbus.common.system.retry import persist

from .receiver import WAIT_SECONDS, Received, Receiver

log = logging.getLogger(__name__)
STALL_SECONDS = 10
JOIN_SECONDS = 0.03
MAX_JOINED = 12
"""A backlog of records is handled this many messages at a time, so that the store always has work."""


class Handler(ABC):
    """Any method may raise UnavailableError; it is then called again, with the same message."""

    @abstractmethod
    def handle(self, message: Message) -> None:
        """Return once the effect is durable. Any other exception sends the message to the dead letters."""

    def take_over(self) -> None:  # noqa: B027
        """Forget what is cached: another consumer may have been at work."""

    def tick(self, is_caught_up: Callable[[], bool], *, is_last: bool = False) -> None:  # noqa: B027
        """Called between messages. `is_caught_up` says that none waits, and that no other consumer holds one."""

    def finish(self) -> None:  # noqa: B027
        """The queue is drained and the runner is about to end."""


class Runner:
    """`patience` is how long an outage may last before it ends the runner; None is for ever."""

    def __init__(
        self,
        config: Config,
        source: Queue | Subscriber,
        handler: Handler,
        stop: threading.Event,
        patience: float | None = None,
    ) -> None:
        self.queue = source.queue if isinstance(source, Subscriber) else source
        self._source = source
        self.listening = threading.Event()
        self.handled = self.dead_letters = 0
        self.shared = False
        """Whether other consumers had a part in the queue when this one ended."""
        self.on_reconnect: Callable[[Bus], None] = lambda _: None
        """May raise, to keep this runner from a queue that has become another's."""
        self._config = config
        self._handler = handler
        self._stop = stop
        self._patience = patience
        self._at_once = MAX_JOINED if source == RECORDS else 1
        self._draining = threading.Event()
        self._on_empty: Callable[[], object] = tuple
        self._must_take_over = True
        self._is_alone = False
        self._progress = (0, time.monotonic())

    def drain(self, on_empty: Callable[[], object] = tuple) -> None:
        """Have `run` return once nothing is waiting. `on_empty` is called before a last wait for stragglers."""
        self._on_empty = on_empty
        self._progress = (0, time.monotonic())
        self._draining.set()

    def run(self) -> None:
        """Blocks until stopped or drained. Raises StoppedError if it was stopped during an outage."""
        self._bus = persist(lambda: open_bus(self._config), self._stop, self._patience)
        self._receiver = Receiver(self.queue, self._connect)
        with closing(self._bus), closing(self._receiver):
            while not self._stop.is_set() and persist(self._step, self._stop, self._patience):
                pass
            self.dead_letters = self._receiver.dead_letters

    def _connect(self) -> Inbox:
        self._must_take_over = True
        if self.listening.is_set():
            self.on_reconnect(self._bus)
        if isinstance(self._source, Subscriber):
            return self._source.listen(self._bus, HOLD)
        return self._bus.listen(self.queue, HOLD + self._at_once - 1)

    def _step(self) -> bool:
        """False once the queue is drained."""
        with self._receiver.connected() as inbox:
            self.listening.set()
            # Read first, so that a message that was published before the request to drain is not missed.
            draining = self._draining.is_set()
            first = self._receiver.get(JOIN_SECONDS if draining else WAIT_SECONDS)
            if first is None and draining and self._is_drained(inbox):
                self._on_empty()
                if (first := self._receiver.get()) is None:
                    self.shared = inbox.has_company()
                    self._handler.tick(lambda: not self.shared, is_last=True)
                    self._handler.finish()
                    return False
            if first is not None:
                group = [first]
                while len(group) < self._at_once and (more := self._receiver.get(JOIN_SECONDS)):
                    group.append(more)
                self._deliver(inbox, group)
            self._tick(inbox, is_idle=first is None and not draining)
            return True

    def _tick(self, inbox: Inbox, *, is_idle: bool) -> None:
        """A consumer that died during the wait had not given its messages back, so we must have been alone before."""
        was_alone, self._is_alone = self._is_alone, False

        def is_caught_up() -> bool:
            self._is_alone = is_idle and not inbox.has_company()
            return was_alone and self._is_alone

        self._handler.tick(is_caught_up)

    def _deliver(self, inbox: Inbox, group: list[Received]) -> None:
        try:
            for message in join_records(each.message for each in group):
                self._handle(inbox, message)
        except RejectedError as error:
            reason = str(error)
        except (CondorbusError, OSError):
            raise
        except Exception as error:
            log.exception("the handler of %s crashed", self.queue.name)
            reason = f"the handler crashed: {type(error).__name__}: {error}"
        else:
            self._receiver.ack(each.delivery for each in group)
            self.handled += len(group)
            return
        if len(group) == 1:
            self._receiver.give_up([group[0].delivery], reason)
            return
        # One of them is at fault. Records can be stored twice, so each gets a try of its own.
        for each in group:
            self._deliver(inbox, [each])

    def _handle(self, inbox: Inbox, message: Message) -> None:
        def check_inbox() -> None:
            self._bus.tick()
            # Once the message may be another consumer's, a late write of ours could undo that one's work.
            inbox.check()

        def handle() -> None:
            # A standby gets no message until it is active, so this is the moment to look at the store.
            if self._must_take_over:
                log.debug("taking over the queue %s", self.queue.name)
                self._handler.take_over()
                self._must_take_over = False
            try:
                self._handler.handle(message)
            except ReplacedError:
                self._must_take_over = True
                raise

        # The message is held through an outage of the store. Handing it back would reorder the queue.
        persist(handle, self._stop, self._patience, between=check_inbox)

    def _is_drained(self, inbox: Inbox) -> bool:
        depth = self._bus.depth(self.queue)
        if depth is None or depth.messages == 0:
            return True
        if depth.messages != self._progress[0]:
            self._progress = (depth.messages, time.monotonic())
        # A command with a deadline does not wait for another consumer that has stalled.
        stalled = time.monotonic() - self._progress[1] > STALL_SECONDS
        return stalled and self._patience is not None and inbox.has_company()
