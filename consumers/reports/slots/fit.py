"""How many jobs of one shape a pool can run: now, and if it were empty."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec

from condorbus.common.ads.values import Ad, flag, number, text
from condorbus.common.classad.matcher import Matcher, chosen
from condorbus.common.classad.matching import named_by
from condorbus.common.classad.raw import RawAd, is_expression
from condorbus.consumers.summaries.slots import is_uncounted

from . import offers

MAX_PER_SLOT = 10_000
JOB_REFUSES = "the job's Requirements"
SLOT_REFUSES = "the slot's Requirements"


class Job(NamedTuple):
    ad: RawAd
    """With its names in lower case."""
    is_matched: bool = True
    """If not, it has only its requests, and no slot's policy is asked."""

    @classmethod
    def of_sizes(cls, sizes: dict[str, float]) -> "Job":
        return cls({f"request{name.lower()}": size for name, size in sizes.items()}, is_matched=False)

    @property
    def resources(self) -> list[str]:
        return [name[7:] for name in self.ad if re.fullmatch(r"request(?!ed)\w+", name)]

    @property
    def attributes(self) -> Sequence[str]:
        """What it needs of a slot."""
        own = {name for name in self.ad if name.startswith(("request", "requiregpus"))}
        return (
            offers.attributes_for(own.union(*map(named_by, self.ad.values())))
            if self.is_matched
            else offers.NEEDS
        )


class Machine(msgspec.Struct):
    machine: str
    now: int = 0
    empty: int = 0
    limit_now: str = ""
    limit_empty: str = ""


class Fit(msgspec.Struct):
    now: int
    empty: int
    machines: list[Machine]
    """Those that can run any, the most first."""
    limits_now: dict[str, int]
    limits_empty: dict[str, int]
    """For each thing that keeps more from fitting, on how many slots."""
    uncounted: int
    """Slots with a size that is not a number, where more might fit."""


def fit(slots: Iterable[Ad], job: Job, max_nodes: int | None = None) -> Fit:
    """For the sandbox to run, if the job is matched. Only such a job can choose a backfill slot."""
    own = [
        slot
        for slot in slots
        if not offers.is_of_type(slot, "Dynamic") and (job.is_matched or not flag(slot, "BackfillSlot"))
    ]
    pairs = [[_Carving(slot, offer) for offer in offers.offers_of(slot)] for slot in own]
    for slot, (now, _) in zip(own, pairs, strict=True):
        now.limit = offers.obstacle(slot) or ""
    _fill([each for pair in pairs for each in pair if not each.limit], job)
    sides: dict[tuple[str, bool], Machine] = {}
    for slot, (now, empty) in zip(own, pairs, strict=True):
        name = text(slot, "Machine", "Name") or ""
        machine = sides.setdefault((name, bool(flag(slot, "BackfillSlot"))), Machine(name))
        machine.now, machine.limit_now = machine.now + now.count, now.limit
        machine.empty, machine.limit_empty = machine.empty + empty.count, empty.limit
    # Backfill slots offer the same hardware a second time, so the better side of each machine counts.
    machines = {each.machine: each for each in sorted(sides.values(), key=lambda m: (m.now, m.empty))}
    limits_now, limits_empty = (Counter(pair[at].limit for pair in pairs) for at in (0, 1))
    found = sorted(
        (m for m in machines.values() if m.now or m.empty), key=lambda m: (-m.now, -m.empty, m.machine)
    )
    return Fit(
        now=sum(machine.now for machine in found[:max_nodes]),
        empty=sum(sorted((machine.empty for machine in found), reverse=True)[:max_nodes]),
        machines=found,
        limits_now=dict(limits_now.most_common()),
        limits_empty=dict(limits_empty.most_common()),
        uncounted=sum(map(is_uncounted, own)),
    )


def seconds_for(jobs: int, duration: float, at_once: int) -> float | None:
    """In waves of `at_once`. None if none fits."""
    return math.ceil(jobs / at_once) * duration if at_once else None


class _Carving:
    """A slot that is handed out job by job, as a startd would. `limit` is what stopped the next."""

    def __init__(self, slot: Ad, offer: RawAd) -> None:
        self.rest, self.count, self.limit = offer, 0, ""
        self.carves = offers.is_of_type(slot, "Partitionable")
        self.takes: dict[str, float] = {}
        self._free: dict[str, float] = {}

    def begin(self, requests: dict[str, object], usable_gpus: object) -> None:
        asked = {name: size for name, size in requests.items() if isinstance(size, int | float) and size > 0}
        for name, size in ({"cpus": 1, "memory": 1} | asked).items():
            # A request such as RequestVirtualMemory names nothing that a slot hands out.
            if (left := number(self.rest, name)) is not None or name in map(str.lower, offers.RESOURCES):
                self._free[name] = left or 0
                self.takes[name] = offers.carved_size(name, size) if self.carves else math.ceil(size)
        if "gpus" in self._free and usable_gpus is not True:
            self._free["gpus"] = min(self._free["gpus"], usable_gpus if isinstance(usable_gpus, int) else 0)

    def has_room(self) -> bool:
        self.limit = self.limit or next((n for n, size in self.takes.items() if self._free[n] < size), "")
        return not self.limit

    def take(self) -> None:
        self.count += 1
        self.limit = "one job to a static slot" if not self.carves else "cpus" * (self.count == MAX_PER_SLOT)
        for name, size in self.takes.items():
            self._free[name] -= size
            self.rest[name] = self._free[name]


def _fill(carvings: list[_Carving], job: Job) -> None:
    """Each round puts one more job into every slot that takes one."""
    matcher = Matcher([each.rest for each in carvings])

    def for_each(value: object, text: str) -> list[object]:
        return matcher.values(text, job.ad) if is_expression(value) else [value] * len(carvings)

    # A request can be an expression, even one about the slot.
    requests = {name: for_each(job.ad[f"request{name}"], f"request{name}") for name in job.resources}
    usable = for_each(job.ad.get("requiregpus", True), "countMatches(MY.RequireGPUs, TARGET.AvailableGPUs)")
    for at, each in enumerate(carvings):
        each.begin({name: sizes[at] for name, sizes in requests.items()}, usable[at])
    while carvings := [each for each in carvings if each.has_room()]:
        if job.is_matched:
            _refuse(carvings, job.ad)
        for each in carvings:
            if not each.limit:
                each.take()


def _refuse(carvings: list[_Carving], job: RawAd) -> None:
    partitionable = [each for each in carvings if each.carves]
    carved = [each.rest | each.takes | offers.DYNAMIC for each in partitionable]
    matcher = Matcher([*(each.rest for each in carvings), *carved])
    for each in chosen([*carvings, *partitionable], matcher.refusing(job)):
        each.limit = SLOT_REFUSES
    for each in chosen(carvings, matcher.unmet(job)):
        each.limit = JOB_REFUSES
