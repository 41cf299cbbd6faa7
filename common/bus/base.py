"""What both buses do. Every method may raise UnavailableError; one thread uses a bus at a time."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol

from condorbus.common.errors import UnavailableError
from condorbus.common.messages.message import Envelope
from condorbus.common.messages.topics import Queue

HOLD = 8
FROM_LOG = 0
"""The tag of a delivery that is in no queue."""


class Delivery(NamedTuple):
    envelope: Envelope
    tag: int
    cursor: str = ""
    """A subscriber's place in the logs once it is done with this."""


class Entry(NamedTuple):
    """A message in a log. One with no routing key is only there so that the log is never empty."""

    offset: int
    """It grows with each entry, mostly by one: RabbitMQ uses some for itself."""
    at: float
    """When it was published."""
    envelope: Envelope


class NoLogError(UnavailableError):
    def __init__(self, name: str) -> None:
        super().__init__(f"there is no log {name}; run `condorbus init`, with a record_log.size above 0")


class Depth(NamedTuple):
    messages: int
    consumers: int


class DeadLetter(NamedTuple):
    envelope: Envelope
    from_queue: str
    reason: str
    tag: int

    @property
    def id(self) -> str:
        """Follows from the content, since a broker gives a message no lasting name."""
        place = f"{self.from_queue} {self.envelope.routing_key} ".encode()
        return hashlib.blake2b(place + self.envelope.body, digest_size=5).hexdigest()


Cleaner = Callable[[Envelope], Envelope | None]
"""Gives a message without the text that is to go, or None if it has none."""


class Erasure(NamedTuple):
    carry_out: Callable[[], None]
    losses: Sequence[str] = ()
    """Lines that say who would lose more than that text."""
    left: Sequence[str] = ()
    """Where the text will stay all the same, each with the remedy."""


class Inbox(Protocol):
    """A reader of one queue. After an UnavailableError it is dead: close it and listen again.

    A message that was not acknowledged by then is delivered again.
    """

    def get(self, timeout: float) -> Delivery | None:
        """The next message in order. None after `timeout` seconds, as always for a standby."""

    def ack(self, delivery: Delivery) -> None:
        """Remove the message for good."""

    def dead_letter(self, delivery: Delivery, reason: str) -> None:
        """Move the message to the dead letters."""

    def check(self) -> None:
        """Raises UnavailableError if what this reader holds may have gone to another."""

    def has_company(self) -> bool:
        """Whether another consumer may hold messages of this queue."""

    def close(self) -> None:
        """Never raises."""


class LogReader(Protocol):
    def get(self) -> Entry | None:
        """The next entry that the log still has, without waiting. `Bus.wait` lets more arrive."""

    def close(self) -> None:
        """Never raises."""


class Log(Protocol):
    """Messages in the order of their arrival, which stay when they are read. The oldest go at its limits."""

    name: str
    is_editable: bool
    """Whether an entry can be cleaned in its place. No other log of that name then has had its offset."""

    def first(self) -> Entry: ...

    def last(self) -> Entry: ...

    def find(self, since: float) -> tuple[Entry, bool]:
        """The first entry that arrived at that time or later, and True. Else the last one, and False."""

    def read(self, offset: int) -> LogReader: ...


class Bookmark(Protocol):
    """Where a named subscriber keeps its cursor, for good."""

    def load(self) -> str | None:
        """None if none was ever saved, and empty if it was lost."""

    def save(self, cursor: str) -> None:
        """Blocks until it is on disk. Fails once the name's lock is lost."""

    def close(self) -> None:
        """Never raises."""


class Bus(Protocol):
    def declare(self) -> None:
        """Create the exchange, the logs and the pipeline's queues where they are missing."""

    def add_queue(self, queue: Queue) -> None:
        """Create it if it is missing."""

    def publish(self, envelope: Envelope) -> None:
        """Block until the message is on disk in every queue that is bound to its key.

        Refuses a record unless the records queue exists and has room. After an error the message may
        have arrived all the same.
        """

    def listen(self, queue: Queue, hold: int = HOLD) -> Inbox:
        """Declare the queue and begin to read it, with at most `hold` messages not acknowledged."""

    def once_made(self, listen: Callable[[], Inbox]) -> Inbox:
        """For a reader that must not create the bus's file: the inbox is empty until someone else has."""

    def log(self, log: Queue) -> Log:
        """One of `LOGS`."""

    def bookmark(self, subscriber: str) -> Bookmark | None:
        """Holds that name's lock. None while another bus does."""

    def wait(self, seconds: float) -> None:
        """Return when a message may have arrived for any reader, or after that long."""

    def depth(self, queue: Queue) -> Depth | None:
        """How much is waiting, or None if the queue does not exist."""

    def dead_letters(self) -> Iterator[DeadLetter]:
        """Those that are there now, oldest first. They stay, unless `remove` is called before the next."""

    def send_back(self, letter: DeadLetter) -> bool:
        """Put a copy in the queue that it came from, and in no other. False if that queue is gone."""

    def remove(self, letter: DeadLetter) -> None: ...

    def revise(self, note: Queue, change: Callable[[bytes], bytes]) -> None:
        """Replace the one message that this queue keeps, at first empty. Callers take turns.

        If `change` raises, the message stays as it is.
        """

    def plan_erasure(self, clean: Cleaner, queues: Sequence[Queue]) -> Erasure:
        """How to take text out of the logs, the dead letters and at least these queues. It changes nothing yet."""

    def take(self, queue: Queue) -> list[Envelope]:
        """Remove and return all that waits in a shared queue. It needs only the right to read."""

    def hold(self, lock: str) -> bool | None:
        """Take or keep a named lock, without waiting. It is released when this bus closes or dies.

        None is no answer yet: its holder may be on a node that has died. Ask again.
        """

    def tick(self) -> None:
        """Read what the broker has sent, so that `check` is up to date. Never raises."""

    def close(self) -> None:
        """Never raises."""
