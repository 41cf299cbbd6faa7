"""What jobs used against what they asked for, and the request that would have served them."""

import math
from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence

from condorbus.common.ads.values import Ad, amount
from condorbus.consumers.documents.jobfields import nodes_of, request
from condorbus.consumers.summaries.figures import tidy

NEEDS = (
    *(
        "WallClockHr",
        "CoreHr",
        "GpuHr",
        "UsedCoreHr",
        "UsedGpuHr",
        "MemoryGBHr",
        "UsedMemoryGBHr",
        "MemoryMB",
    ),
    *("DiskUsage_RAW", "DiskUsage", "JobStatus", "JobUniverse", "OrigMaxHosts", "MaxHosts", "MinHosts"),
    *(
        name
        for each in ("Cpus", "Memory", "GPUs", "Disk")
        for name in (f"Request{each}", f"Request{each}_EXPR", f"{each}Provisioned", f"MachineAttr{each}0")
    ),
)
COVERED = 0.95
HEADROOM = 1.2
"""For advice from a single job."""
_STEPS = {"Cpus": 1, "GPUs": 1, "Memory": 128, "Disk": 1 << 20}
_JITTER = 0.05
"""A job that keeps one core busy measures a little over one."""
_WASTED = {
    "Cpus": ("unused_core_hours", "CoreHr", "UsedCoreHr", "cpus"),
    "Memory": ("unused_memory_gb_hours", "MemoryGBHr", "UsedMemoryGBHr", "memory_mb"),
    "GPUs": ("unused_gpu_hours", "GpuHr", "UsedGpuHr", "gpus"),
}


def used_by(job: Ad) -> dict[str, float]:
    """On one node, of each resource that was measured: cores and GPUs on average, the others at their peak."""
    hours = (amount(job, "WallClockHr") or 0) * (nodes_of(job) or 1)
    busy = {"Cpus": amount(job, "UsedCoreHr"), "GPUs": amount(job, "UsedGpuHr")}
    found = {name: each / hours for name, each in busy.items() if each is not None and hours}
    peaks = {
        "Memory": amount(job, "MemoryMB"),
        "Disk": amount(job, "DiskUsage_RAW") or amount(job, "DiskUsage"),
    }
    return found | {name: each for name, each in peaks.items() if each and hours}


def request_for(resource: str, used: float) -> int:
    """The smallest request, in the steps that a startd hands out, that covers this use."""
    step = _STEPS[resource]
    return max(resource != "GPUs" or used > 0, math.ceil(used / step - _JITTER * (step == 1))) * step


def comparison(job: Ad) -> list[Ad]:
    """A row for each resource. It has `better` where the request was too small, or twice what was needed."""
    rows, used = [], used_by(job)
    for resource, step in _STEPS.items():
        if asked := request(job, resource):
            rows.append({"resource": resource, "requested": tidy(asked), "used": tidy(used.get(resource))})
            if resource in used:
                enough = request_for(resource, used[resource] * (1 if step == 1 else HEADROOM))
                if request_for(resource, used[resource]) > max(asked, step) or 2 * enough <= asked:
                    rows[-1]["better"] = enough
    return rows


class Waste:
    """Of one group of jobs. A job that used more than it asked for makes up for no other."""

    def __init__(self) -> None:
        self._jobs = 0
        self._hours: defaultdict[str, float] = defaultdict(float)
        self._asked: defaultdict[str, array[float]] = defaultdict(lambda: array("f"))
        self._used: defaultdict[str, array[float]] = defaultdict(lambda: array("f"))

    def add(self, job: Ad) -> None:
        self._jobs += 1
        self._hours["core_hours"] += amount(job, "CoreHr") or 0
        for resource, used in used_by(job).items():
            if resource in _WASTED and (asked := request(job, resource)):
                column, reserved, busy, _ = _WASTED[resource]
                self._hours[column] += max(0, (amount(job, reserved) or 0) - (amount(job, busy) or 0))
                self._asked[resource].append(asked)
                self._used[resource].append(used)

    def row(self) -> Ad:
        row: Ad = {"jobs": self._jobs, "core_hours": self._hours["core_hours"]}
        for resource, (column, _, _, name) in _WASTED.items():
            used = _at_rank(self._used[resource], COVERED)
            row[column] = self._hours[column]
            row[f"requested_{name}"] = _at_rank(self._asked[resource], 0.5)
            row[f"enough_{name}"] = None if used is None else request_for(resource, used)
        return {name: tidy(value) for name, value in row.items()}


def _at_rank(values: Iterable[float], part: float) -> float | None:
    """The smallest of them that at least this part do not exceed."""
    ordered: Sequence[float] = sorted(values)
    return ordered[math.ceil(len(ordered) * part) - 1] if ordered else None


WASTE_COLUMNS = tuple(Waste().row())
