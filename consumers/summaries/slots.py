"""The `slots` summary: what a pool has, what is claimed, and what is idle but of no use."""

from operator import add
from typing import NamedTuple

from condorbus.common.ads.derived import NONE, Groups, gpu_model, slot_fields
from condorbus.common.ads.values import Ad, amount, date, flag, number, text, unusable

from .figures import TOTAL, Sums, add_up, rows_for, rows_of, share

DIMENSIONS = ("state", "slot_type", "site", "resource", "user", "group", "project", "gpu_model", "os")
_PLACING = (
    *("MyType", "State", "SlotType", "PartitionableSlot", "DynamicSlot", "BackfillSlot"),
    *("GLIDEIN_Site", "GLIDEIN_ResourceName", "ProjectName", "RemoteProject", "OpSysAndVer", "OpSys"),
    *("RemoteOwner", "RemoteGroup", "AcctGroup", "AccountingGroup"),
)
NEEDS = (
    *_PLACING,
    *("Cpus", "Memory", "Disk", "GPUs", "SlotWeight", "GPUs_DeviceName", "CUDADeviceName"),
    *("Draining", "Offline", "Absent", "SlotBrokenReason"),
    *("GLIDEIN_ToRetire", "MyCurrentTime", "LastHeardFrom"),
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
    *("unusable_draining_gpus", "unusable_retiring_gpus"),
    *(f"{use}_{name}" for use in ("offline", "broken", "changing") for name in ("slots", "cpus", "gpus")),
    "uncounted",
    *("backfill_slots", "backfill_cpus", "backfill_gpus", "backfill_claimed_cpus"),
)
# Only a whole ad has the last two, which `group` also reads.
_LABELS = (*_PLACING, "AcctGroupUser", "Owner")
_USES = {"Unclaimed": "idle", "Drained": "idle", "Matched": "changing", "Preempting": "changing"}
_MAX_SORTS = 10_000


class _Sort(NamedTuple):
    """All that decides which rows and figures a slot counts in."""

    labels: tuple[object, ...]
    """Its values of `_LABELS`."""
    gpu_model: str | None
    use: str | None
    unusable: str | None
    is_uncounted: bool


class SlotTally:
    """A slot counts in a hundred figures, so slots of one sort are added up before they are spread over the rows."""

    def __init__(self, groups: Groups) -> None:
        self._groups = groups
        self._sorts: dict[_Sort, tuple[float, ...]] = {}
        self._sums: Sums = {TOTAL: {}}

    def add(self, ad: Ad) -> None:
        sort, resources = _sort(ad), _resources(ad)
        before = self._sorts.get(sort)
        self._sorts[sort] = tuple(map(add, before, resources)) if before else resources
        if len(self._sorts) >= _MAX_SORTS:
            self._spread()

    def rows(self) -> list[Ad]:
        self._spread()
        return rows_of({place: _with_shares(sums) for place, sums in self._sums.items()}, DIMENSIONS)

    def _spread(self) -> None:
        for sort, resources in self._sorts.items():
            labels: Ad = dict(zip(_LABELS, sort.labels, strict=True))
            if (text(labels, "MyType") or "").lower() == "startd":
                continue
            figures = _figures(labels, dict(zip(_RESOURCES, resources, strict=True)), sort)
            add_up(self._sums, rows_for(_keys(labels, sort.gpu_model, self._groups)), figures)
        self._sorts.clear()


def places_of(slot: Ad) -> list[str]:
    """Its rows in the dimensions that `capacity` has."""
    model, site = gpu_model(slot), slot_fields(slot, Groups()).get("site")
    return rows_for({"site": site} | ({"gpu_model": model} if model else {}))


def use_of(ad: Ad) -> str | None:
    """`claimed`, `changing`, `idle`, `offline` or `broken`. The last two go on saying that they are Unclaimed."""
    state = _state(ad)
    if flag(ad, "Offline") or flag(ad, "Absent"):
        return "offline"
    if state == "Claimed":
        return "claimed"
    return "broken" if "SlotBrokenReason" in ad else _USES.get(state)


def is_uncounted(ad: Ad) -> bool:
    """Whether one of the slot's sizes cannot be added up."""
    return "Cpus" not in ad or unusable(ad, "Cpus", "Memory", "Disk", "GPUs") is not None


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


def _sort(ad: Ad) -> _Sort:
    labels = tuple(map(ad.get, _LABELS))
    if not {list, dict}.isdisjoint(map(type, labels)):
        labels = tuple(None if isinstance(value, list | dict) else value for value in labels)
    model = (gpu_model(ad) or NONE) if (number(ad, "GPUs") or 0) > 0 else None
    use = use_of(ad)
    return _Sort(labels, model, use, unusable_reason(ad) if use == "idle" else None, is_uncounted(ad))


def _resources(ad: Ad) -> tuple[float, ...]:
    # A partitionable slot's Cpus are what is left of it, so sums of these count each core once.
    cpus, gpus = amount(ad, "Cpus") or 0, amount(ad, "GPUs") or 0
    memory, disk, weight = amount(ad, "Memory") or 0, amount(ad, "Disk") or 0, amount(ad, "SlotWeight")
    return 1, cpus, memory, disk, gpus, cpus if weight is None else weight


def _figures(labels: Ad, own: dict[str, float], sort: _Sort) -> dict[str, float]:
    figures = {"uncounted": own["slots"] * sort.is_uncounted}
    if flag(labels, "BackfillSlot"):
        # These offer the same hardware a second time.
        figures |= {f"backfill_{name}": own[name] for name in ("slots", "cpus", "gpus")}
        return figures | {"backfill_claimed_cpus": own["cpus"] * (sort.use == "claimed")}
    figures |= own | {f"{sort.use}_{name}": value for name, value in own.items() if sort.use}
    if sort.unusable:
        figures["unusable_cpus"] = figures[f"unusable_{sort.unusable}_cpus"] = own["cpus"]
        figures[f"unusable_{sort.unusable}_gpus"] = own["gpus"]
    return figures


def _keys(labels: Ad, model: str | None, groups: Groups) -> dict[str, str | None]:
    implied = next((each for each in ("Partitionable", "Dynamic") if flag(labels, f"{each}Slot")), None)
    fields = slot_fields(labels, groups)
    keys = {
        "state": _state(labels),
        "slot_type": text(labels, "SlotType") or implied,
        "site": fields.get("site"),
        "resource": fields.get("GlideinResource"),
        "user": fields.get("EndUser"),
        "group": fields["group"],
        "project": text(labels, "ProjectName", "RemoteProject"),
        "os": text(labels, "OpSysAndVer", "OpSys"),
    }
    return keys | {"gpu_model": model} if model else keys


def _with_shares(sums: dict[str, float]) -> Ad:
    figures: Ad = {name: sums.get(name, 0) for name in _FIGURES}
    for use in ("claimed", "idle"):
        figures[f"{use}_share"] = share(figures[f"{use}_cpus"], figures["cpus"])
        figures[f"{use}_gpu_share"] = share(figures[f"{use}_gpus"], figures["gpus"])
    return figures
