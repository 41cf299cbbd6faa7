"""What a slot offers to a job: now, and if it were empty."""

import math

from condorbus.common.ads.catalogue import spelling
from condorbus.common.ads.values import Ad, flag, number, text
from condorbus.common.classad.matcher import lowered
from condorbus.common.classad.raw import RawAd, expression
from condorbus.consumers.summaries.slots import unusable_reason, use_of

RESOURCES = ("Cpus", "Memory", "GPUs", "Disk")
NEEDS = (
    *("Name", "Machine", "State", "SlotType", "PartitionableSlot", "DynamicSlot", "BackfillSlot", "Offline"),
    *("Absent", "SlotBrokenReason", "Draining", "GLIDEIN_ToRetire", "MyCurrentTime", "LastHeardFrom"),
    *RESOURCES,
    *(f"TotalSlot{name}" for name in RESOURCES),
)
DYNAMIC = {"slottype": "Dynamic", "dynamicslot": True, "partitionableslot": None}
"""A startd asks its policy a second time, of the dynamic slot that it has carved for the job."""
_STEPS = {"memory": 128, "disk": 1024}
_OF_A_CLAIM = ("globaljobid", "jobid", "remoteowner", "remoteuser")
_LOADS = ("loadavg", "condorloadavg", "totalloadavg", "totalcondorloadavg")


def attributes_for(named: set[str]) -> list[str]:
    """What to read of the slots, for jobs that have or mention these names in lower case."""
    names = {*named, *(name.removeprefix("request") for name in named)}
    # A slot's GPUs are nested ads, whose names are not known beforehand.
    gpus = ["AvailableGPUs", "GPUs_*"] if "requiregpus" in named else []
    totals = (f"TotalSlot{name}" for name in sorted(names))
    return [*NEEDS, "Requirements", "Start", *gpus, *map(spelling, sorted(names)), *totals]


def is_of_type(slot: Ad, slot_type: str) -> bool:
    return bool(flag(slot, f"{slot_type}Slot")) or (text(slot, "SlotType") or "").capitalize() == slot_type


def obstacle(slot: Ad) -> str | None:
    """What keeps every job from it now."""
    state = (text(slot, "State") or "unknown").lower()
    if (use := use_of(slot)) in ("offline", "broken"):
        return use
    if (reason := unusable_reason(slot)) in ("draining", "retiring"):
        return reason
    return None if state in ("unclaimed", "backfill") else f"state {state}"


def carved_size(resource: str, request: float) -> float:
    """By default a startd rounds each request up to a step."""
    step = _STEPS.get(resource.lower(), 1)
    return math.ceil(request / step) * step


def offers_of(slot: Ad) -> tuple[RawAd, RawAd]:
    """Now and when empty, in the form that is matched. Where it has an `obstacle`, both are as when empty."""
    now, is_shut = lowered(slot), bool(obstacle(slot))
    # Its GPUs are written out, since their names are its own.
    gpus = {name: now.pop(name) for name in list(now) if name[:5] == "gpus_" and type(now[name]) is dict}
    if isinstance(available := slot.get("AvailableGPUs"), list):
        now["availablegpus"] = available
    empty = now | {"state": "Unclaimed", "activity": "Idle"} | dict.fromkeys(_LOADS, 0.0)
    for name in _OF_A_CLAIM:
        empty.pop(name, None)
    if now.get("requirements") is False and is_shut:
        # That is how a slot that is busy or draining turns all jobs away. Its policy is in Start.
        empty["requirements"] = expression("Start") if "start" in now else True
    if is_of_type(slot, "Partitionable"):
        totals = (name for name in now if name[:9] == "totalslot" and number(now, name) is not None)
        empty |= {name[9:]: now[name] for name in totals}
        empty |= {"availablegpus": list(gpus.values())} if gpus else {}
    return dict(empty) if is_shut else now, empty
