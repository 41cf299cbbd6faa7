"""The `slots` summary: what a pool has, what is claimed, and what is idle but of no use."""

from collections import defaultdict
from collections.abc import Iterable

from ...common.ads import Ad, date, flag, number, text
from ...common.derived import NONE, gpu_model, group
from .figures import TOTAL, rows_of, share

DIMENSIONS = ("state", "slot_type", "site", "resource", "user", "group", "project", "gpu_model", "os")
NEEDS = (
    *("MyType", "State", "SlotType", "PartitionableSlot", "DynamicSlot", "BackfillSlot", "Draining"),
    *(
        "Cpus",
        "Memory",
        "Disk",
        "GPUs",
        "SlotWeight",
        "GPUs_DeviceName",
        "CUDADeviceName",
        "OpSysAndVer",
        "OpSys",
    ),
    *("RemoteOwner", "RemoteGroup", "AcctGroup", "AccountingGroup", "ProjectName", "RemoteProject"),
    *("GLIDEIN_Site", "GLIDEIN_ResourceName", "GLIDEIN_ToRetire", "MyCurrentTime", "LastHeardFrom"),
)
MIN_MEMORY_MB = 500
MIN_DISK_KB = 1024 * 1024
REASONS = ("draining", "retiring", "memory", "disk")
_RESOURCES = ("slots", "cpus", "memory_mb", "disk_kb", "gpus", "weight")
_FIGURES = (
    *_RESOURCES,
    *(f"{use}_{name}" for use in ("claimed", "idle") for name in _RESOURCES),
    "unusable_cpus",
    *(f"unusable_{reason}_cpus" for reason in REASONS),
    *("backfill_slots", "backfill_cpus", "backfill_gpus", "backfill_claimed_cpus"),
)


def summarise_slots(ads: Iterable[Ad]) -> list[Ad]:
    tally = SlotTally()
    for ad in ads:
        tally.add(ad)
    return tally.rows()


class SlotTally:
    """Takes ads one at a time, so that no pool has to fit in memory."""

    def __init__(self) -> None:
        self._sums: defaultdict[tuple[str, str], defaultdict[str, float]] = defaultdict(
            lambda: defaultdict(float)
        )
        self._sums[TOTAL] = defaultdict(float)

    def add(self, ad: Ad) -> None:
        if (text(ad, "MyType") or "").lower() == "startd":
            return
        figures = _figures(ad).items()
        for place in (TOTAL, *_places(ad)):
            sums = self._sums[place]
            for name, value in figures:
                sums[name] += value

    def rows(self) -> list[Ad]:
        return rows_of({place: _with_shares(sums) for place, sums in self._sums.items()}, DIMENSIONS)


def unusable_reason(ad: Ad) -> str | None:
    """Why no job can use this idle slot's cores."""
    retires, now = date(ad, "GLIDEIN_ToRetire"), date(ad, "MyCurrentTime", "LastHeardFrom")
    memory, disk = number(ad, "Memory"), number(ad, "Disk")
    if flag(ad, "Draining") or _state(ad) == "Drained":
        return "draining"
    if retires and now and now > retires:
        return "retiring"
    if memory is not None and memory < MIN_MEMORY_MB:
        return "memory"
    return "disk" if disk is not None and disk < MIN_DISK_KB else None


def _state(ad: Ad) -> str:
    return (text(ad, "State") or NONE).capitalize()


def _figures(ad: Ad) -> dict[str, float]:
    # A partitionable slot's Cpus are what is left of it, so these sums count each core once.
    cpus, gpus, state = number(ad, "Cpus") or 0, number(ad, "GPUs") or 0, _state(ad)
    if flag(ad, "BackfillSlot"):
        # These offer the same hardware a second time.
        claimed = cpus if state == "Claimed" else 0
        return {
            "backfill_slots": 1,
            "backfill_cpus": cpus,
            "backfill_gpus": gpus,
            "backfill_claimed_cpus": claimed,
        }
    sizes = (number(ad, "Memory") or 0, number(ad, "Disk") or 0)
    own = dict(zip(_RESOURCES, (1, cpus, *sizes, gpus, number(ad, "SlotWeight", "Cpus") or 0), strict=True))
    use = "claimed" if state == "Claimed" else "idle" if state in ("Unclaimed", "Drained") else None
    figures = own | {f"{use}_{name}": value for name, value in own.items() if use}
    if use == "idle" and (reason := unusable_reason(ad)):
        figures["unusable_cpus"] = figures[f"unusable_{reason}_cpus"] = cpus
    return figures


def _places(ad: Ad) -> list[tuple[str, str]]:
    implied = (
        "Partitionable" if flag(ad, "PartitionableSlot") else "Dynamic" if flag(ad, "DynamicSlot") else None
    )
    keys = {
        "state": _state(ad),
        "slot_type": text(ad, "SlotType") or implied,
        "site": text(ad, "GLIDEIN_Site"),
        "resource": text(ad, "GLIDEIN_ResourceName"),
        "user": text(ad, "RemoteOwner"),
        "group": group(ad),
        "project": text(ad, "ProjectName", "RemoteProject"),
        "os": text(ad, "OpSysAndVer", "OpSys"),
    }
    if (number(ad, "GPUs") or 0) > 0:
        keys["gpu_model"] = gpu_model(ad)
    return [(by, key or NONE) for by, key in keys.items()]


def _with_shares(sums: dict[str, float]) -> Ad:
    figures: Ad = {name: sums.get(name, 0) for name in _FIGURES}
    for use in ("claimed", "idle"):
        figures[f"{use}_share"] = share(figures[f"{use}_cpus"], figures["cpus"])
        figures[f"{use}_gpu_share"] = share(figures[f"{use}_gpus"], figures["gpus"])
    return figures
