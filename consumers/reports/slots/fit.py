"""How many jobs of one shape a pool can run: now, and if it were empty."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import Protocol

import msgspec

from condorbus.common.ads.catalogue import spelling
from condorbus.common.ads.values import Ad, flag, number, text
from condorbus.consumers.summaries.slots import is_uncounted, unusable_reason, use_of

RESOURCES = ("Cpus", "Memory", "GPUs", "Disk")
NEEDS = (
    *("Name", "Machine", "State", "SlotType", "PartitionableSlot", "DynamicSlot", "BackfillSlot", "Offline"),
    *("Absent", "SlotBrokenReason", "Draining", "GLIDEIN_ToRetire", "MyCurrentTime", "LastHeardFrom"),
    *RESOURCES,
    *(f"TotalSlot{name}" for name in RESOURCES),
)
# By default a startd rounds each request up to these steps when it carves a slot.
_STEPS = {"Cpus": 1, "GPUs": 1, "Memory": 128, "Disk": 1024}
_DYNAMIC = {"SlotType": "Dynamic", "DynamicSlot": True, "PartitionableSlot": None}
_LOADS = ("LoadAvg", "CondorLoadAvg", "TotalLoadAvg", "TotalCondorLoadAvg")
MAX_PER_SLOT = 10_000


class Job(Protocol):
    def needs(self, slot: Ad) -> dict[str, float]:
        """What one job takes of each resource."""

    def usable_gpus(self, slot: Ad) -> float | None:
        """None if any will do."""

    def refusal(self, slot: Ad, carved: Ad | None) -> str | None:
        """Why the job and the slot, as it now is, would not match. `carved` is the dynamic slot to be."""


class Resources(msgspec.Struct):
    """A job that cares about nothing but its size."""

    sizes: dict[str, float]

    def needs(self, slot: Ad) -> dict[str, float]:
        return self.sizes

    def usable_gpus(self, slot: Ad) -> float | None:
        return None

    def refusal(self, slot: Ad, carved: Ad | None) -> str | None:
        return None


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
    machines: dict[str, Machine] = {}
    limits_now: Counter[str] = Counter()
    limits_empty: Counter[str] = Counter()
    uncounted = 0
    for slot in filter(is_offer, slots):
        name = text(slot, "Machine", "Name") or ""
        machine = machines.setdefault(name, Machine(name))
        uncounted += is_uncounted(slot)
        now, machine.limit_now = count_now(slot, job)
        empty, machine.limit_empty = count_in(emptied(slot), job)
        machine.now, machine.empty = machine.now + now, machine.empty + empty
        limits_now[machine.limit_now] += 1
        limits_empty[machine.limit_empty] += 1
    found = sorted(
        (m for m in machines.values() if m.now or m.empty), key=lambda m: (-m.now, -m.empty, m.machine)
    )
    return Fit(
        now=sum(machine.now for machine in found[:max_nodes]),
        empty=sum(sorted((machine.empty for machine in found), reverse=True)[:max_nodes]),
        machines=found,
        limits_now=dict(limits_now.most_common()),
        limits_empty=dict(limits_empty.most_common()),
        uncounted=uncounted,
    )


def seconds_for(jobs: int, duration: float, at_once: int) -> float | None:
    """In waves of `at_once`. None if none fits."""
    return math.ceil(jobs / at_once) * duration if at_once else None


def is_offer(slot: Ad) -> bool:
    """Dynamic and backfill slots offer hardware that another slot accounts for."""
    return not (_is(slot, "Dynamic") or flag(slot, "BackfillSlot"))


def count_now(slot: Ad, job: Job, most: int = MAX_PER_SLOT) -> tuple[int, str]:
    return (0, obstacle) if (obstacle := _obstacle(slot)) else count_in(slot, job, most)


def _is(slot: Ad, slot_type: str) -> bool:
    return bool(flag(slot, f"{slot_type}Slot")) or (text(slot, "SlotType") or "").capitalize() == slot_type


def _obstacle(slot: Ad) -> str | None:
    state = (text(slot, "State") or "unknown").lower()
    if (use := use_of(slot)) in ("offline", "broken"):
        return use
    if (reason := unusable_reason(slot)) in ("draining", "retiring"):
        return reason
    return None if state in ("unclaimed", "backfill") else f"state {state}"


def emptied(slot: Ad) -> Ad:
    whole = slot | {"State": "Unclaimed", "Activity": "Idle"} | dict.fromkeys(_LOADS, 0.0)
    if whole.get("Requirements") is False and _obstacle(slot):
        # That is how a slot that is busy or draining turns all jobs away. Its policy is in Start.
        del whole["Requirements"]
    if not _is(slot, "Partitionable"):
        return whole
    for name in slot:
        if name.lower().startswith("totalslot") and (total := number(slot, name)) is not None:
            whole[spelling(name[9:])] = total
    if gpus := [
        name for name, value in slot.items() if name.lower().startswith("gpus_") and isinstance(value, dict)
    ]:
        whole["AvailableGPUs_EXPR"] = "{" + ",".join(gpus) + "}"
    return whole


def count_in(slot: Ad, job: Job, most: int = MAX_PER_SLOT) -> tuple[int, str]:
    """Carves jobs out of the slot one by one, as a startd would. Returns how many, and what stopped the next."""
    carves = _is(slot, "Partitionable")
    needs: dict[str, float] = {"Cpus": 1, "Memory": 1}
    needs |= {spelling(name): size for name, size in job.needs(slot).items() if size > 0}
    have = {name.lower(): name for name in slot}
    left = {name: number(slot, have.get(name.lower(), name)) for name in needs}
    if "GPUs" in needs and (usable := job.usable_gpus(slot)) is not None:
        left["GPUs"] = min(usable, left["GPUs"] or 0)
    # A request such as RequestVirtualMemory names nothing that a slot hands out.
    free = {name: size or 0 for name, size in left.items() if size is not None or name in RESOURCES}
    steps = {name: _STEPS.get(name, 1) if carves else 1 for name in free}
    takes = {name: math.ceil(needs[name] / step) * step for name, step in steps.items()}
    rest = dict(slot)
    carved = slot | {have.get(name.lower(), name): size for name, size in takes.items()} | _DYNAMIC
    for count in range(most):
        if short := next((name for name in free if free[name] < takes[name]), None):
            return count, short.lower()
        if refusal := job.refusal(rest, carved if carves else None):
            return count, refusal
        if not carves:
            return 1, "one job to a static slot"
        for name in free:
            free[name] -= takes[name]
            rest[have.get(name.lower(), name)] = free[name]
    return most, "cpus"
