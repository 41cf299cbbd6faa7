"""What is free in each slot, as jobs are given it one by one."""

import math
from collections import deque
from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeVar

from condorbus.common.ads.values import Ad, amount
from condorbus.common.classad.matcher import Mask, chosen
from condorbus.consumers.reports.slots import offers

T = TypeVar("T")
Sizes = dict[str, float]
ALL = 1e30
"""As a size: all that the slot has."""


class Share(NamedTuple, Generic[T]):
    slot: int
    sizes: Sizes
    label: T


class Room(Generic[T]):
    def __init__(self, slots: Sequence[Ad]) -> None:
        self._slots = slots
        self.free = [{name: amount(slot, name) or 0 for name in offers.RESOURCES} for slot in slots]
        self.shares: list[Share[T]] = []
        self._carves = [offers.is_of_type(slot, "Partitionable") for slot in slots]
        self._full: set[int] = set()
        self._candidates: dict[object, deque[int]] = {}

    def take(self, mask: Mask, sizes: Sizes, jobs: int, label: T) -> int:
        """In slots that such a job fitted before any was given. Returns for how many of them there was room."""
        if (key := (mask, *sizes.values())) not in self._candidates:
            self._candidates[key] = deque(
                at for at in chosen(range(len(self.free)), mask) if at not in self._full
            )
        candidates, taken = self._candidates[key], 0
        while candidates and taken < jobs:
            at, free = candidates[0], self.free[candidates[0]]
            if at in self._full or any(free[name] < size < ALL for name, size in sizes.items()):
                candidates.popleft()
                continue
            given = {
                n: min(free[n], offers.carved_size(n, s if self._carves[at] else ALL))
                for n, s in sizes.items()
            }
            self.free[at] = {name: free[name] - size for name, size in given.items()}
            self._full.update([at] * (not self.free[at]["Cpus"]))
            self.shares.append(Share(at, given, label))
            taken += 1
        return taken

    def holds(self, mask: Mask, sizes: Sizes, *, when_empty: bool = False) -> int:
        """How many jobs these slots have room for, when each is known to have it for one."""

        def count(at: int) -> int:
            start, asked = "TotalSlot" * when_empty, filter(sizes.__getitem__, sizes)
            fitting = (
                (amount(self._slots[at], start + n) or 0) / offers.carved_size(n, sizes[n]) for n in asked
            )
            return max(1, math.floor(min(fitting))) if self._carves[at] else 1

        return sum(map(count, chosen(range(len(self._slots)), mask)))
