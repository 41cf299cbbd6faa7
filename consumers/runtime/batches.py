"""Joins the batches that belong together, which may repeat, come out of order or never come."""

import time
from collections.abc import Callable
from typing import Generic, TypeVar

from condorbus.common.messages.message import Message
from condorbus.common.system.clock import is_older

T = TypeVar("T")
MAX_SIDE_BY_SIDE = 100


class Snapshot(Generic[T]):
    """The batches with one `snapshot_id`. `value` is whatever the reader gathers from them."""

    def __init__(self, first: Message, value: T) -> None:
        self.value = value
        self.snapshot_id = first.snapshot_id
        self.observed_at = first.observed_at
        self.began = time.monotonic()
        self.complete = True
        self.batches: set[int] = set()
        self._expected: int | None = None

    def add(self, message: Message, gather: Callable[[T, Message], object]) -> None:
        """A batch that comes again is not gathered again."""
        if message.batch not in self.batches:
            gather(self.value, message)
            self.batches.add(message.batch)
        self._expected = message.batches or self._expected
        self.complete = self.complete and message.complete

    @property
    def is_whole(self) -> bool:
        return len(self.batches) == self._expected


class OpenSnapshots(dict[tuple[str, str, str], Snapshot[T]]):
    """A poll's snapshot displaces an unfinished one of the same scope. All else can arrive side by side."""

    def __init__(
        self, start: Callable[[Message], T], on_drop: Callable[[str, Snapshot[T]], None] | None = None
    ):
        self._start = start
        self._on_drop = on_drop

    def receive(self, message: Message, gather: Callable[[T, Message], object]) -> Snapshot[T] | None:
        """Adds a batch to its snapshot, and returns that. None if a newer snapshot has begun."""
        place = _place(message)
        if (snapshot := self.get(place)) and snapshot.snapshot_id != message.snapshot_id:
            if is_older(message.observed_at, snapshot.observed_at):
                return None
            self.drop(place)
        if place not in self:
            self[place] = Snapshot(message, self._start(message))
            # An import that was stopped never ends.
            for oldest in [place for place in self if place[-1]][:-MAX_SIDE_BY_SIDE]:
                self.drop(oldest)
        self[place].add(message, gather)
        return self[place]

    def done(self, message: Message) -> None:
        del self[_place(message)]

    def drop(self, place: tuple[str, str, str]) -> None:
        snapshot = self.pop(place)
        if self._on_drop:
            self._on_drop(place[0], snapshot)


def _place(message: Message) -> tuple[str, str, str]:
    is_polled = message.stream == "snapshot" and not message.imported
    return str(message.topic), message.scope, "" if is_polled else f"#{message.snapshot_id}"
