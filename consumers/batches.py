"""Follows the batches of snapshots, to tell when one is whole and which are out of date."""

import time
from collections.abc import Callable
from typing import Generic, TypeVar

from condorbus.common.messages.message import Message

T = TypeVar("T")
CLOCK_SKEW = 300
MAX_IMPORTS = 100


def is_older(observed_at: float, applied_at: float) -> bool:
    """A mark from the future, left by a wrong clock, must not shut out all that follows."""
    return observed_at < applied_at <= time.time() + CLOCK_SKEW


def is_refilling(message: Message, complete_at: float) -> bool:
    """Whether a young collector started after the last complete snapshot, which only a consumer may know."""
    return message.young_since is not None and 0 < complete_at < message.young_since


class Assembly(Generic[T]):
    """One snapshot in the making. `value` is whatever the consumer gathers from it."""

    def __init__(self, first: Message, value: T) -> None:
        self.value = value
        self.snapshot_id = first.snapshot_id
        self.observed_at = first.observed_at
        self.complete = True
        self._batches: set[int] = set()
        self._expected: int | None = None

    def add(self, message: Message) -> bool:
        """False for a batch that was here already."""
        if message.batch in self._batches:
            return False
        self._batches.add(message.batch)
        self._expected = message.batches or self._expected
        self.complete = self.complete and message.complete
        return True

    @property
    def is_whole(self) -> bool:
        return len(self._batches) == self._expected


class Assemblies(Generic[T]):
    """One polled snapshot for each pool, kind and scope, which a newer one displaces, and any imports."""

    def __init__(self, start: Callable[[Message], T]) -> None:
        self._start = start
        self._open: dict[tuple[str, str, str, str], Assembly[T]] = {}

    def of(self, message: Message) -> Assembly[T] | None:
        """None if a newer snapshot has begun."""
        assembly = self._open.get(_place(message))
        if assembly is None or assembly.snapshot_id != message.snapshot_id:
            if assembly is not None and is_older(message.observed_at, assembly.observed_at):
                return None
            assembly = self._open[_place(message)] = Assembly(message, self._start(message))
            # An import that was stopped never ends.
            for place in [place for place in self._open if place[-1]][:-MAX_IMPORTS]:
                del self._open[place]
        return assembly

    def done(self, message: Message) -> None:
        del self._open[_place(message)]


def _place(message: Message) -> tuple[str, str, str, str]:
    return message.pool, message.kind, message.scope, message.snapshot_id if message.imported else ""
