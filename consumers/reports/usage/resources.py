"""What jobs used against what they asked for, and the request that would have served them."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from condorbus.common.ads.values import LARGEST, Ad, amount
from condorbus.consumers.documents.jobfields import nodes_of, request
from condorbus.consumers.engine.selection import Selection
from condorbus.consumers.engine.terms import Term
from condorbus.consumers.store.local.frame import number
from condorbus.consumers.store.local.grouping import grouped
from condorbus.consumers.summaries.figures import tidy

COVERED = 0.95
HEADROOM = 1.2
"""For advice from a single job."""
_STEPS = {"Cpus": 1, "GPUs": 1, "Memory": 128, "Disk": 1 << 20}
_JITTER = 0.05
"""A job that keeps one core busy measures a little over one."""
_WASTED = {
    "Cpus": ("unused_core_hours", "cpus", "TotalRequestCpus", "CoreHr", "UsedCoreHr"),
    "Memory": ("unused_memory_gb_hours", "memory_mb", "ReservedMemoryMB", "MemoryGBHr", "UsedMemoryGBHr"),
    "GPUs": ("unused_gpu_hours", "gpus", "TotalRequestGPUs", "GpuHr", "UsedGpuHr"),
}
"""The names in its columns, and the fields of the request, of the hours reserved and of those used."""
WASTE_COLUMNS = (
    *("jobs", "core_hours"),
    *(
        each
        for hours, name, *_ in _WASTED.values()
        for each in (hours, f"requested_{name}", f"enough_{name}")
    ),
)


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


def waste(jobs: Selection, by: Sequence[Term]) -> Iterator[tuple[Sequence[Any], Ad]]:
    """Each group's values and its row. A job that used more than it asked for makes up for no other."""
    fields = ["ParallelNodes", "WallClockHr", "MemoryMB", *(f for each in _WASTED.values() for f in each[2:])]
    frame, cells = jobs.frame(fields, by)
    of = {field: number(frame.value(field)) for field in fields}
    nodes, figures = f"coalesce({of['ParallelNodes']}, 1)", ["count(*)", f"coalesce(sum({of['CoreHr']}), 0)"]
    for resource, (_, _, asked, reserved, busy) in _WASTED.items():
        used = of["MemoryMB"] if resource == "Memory" else f"{of[busy]} / {of['WallClockHr']} / {nodes}"
        counts = f"FILTER ({of[asked]} > 0 AND {used} {'>' if resource == 'Memory' else '>='} 0)"
        figures += [
            f"coalesce(sum(greatest(0, {of[reserved]} - coalesce({of[busy]}, 0))) {counts}, 0)",
            f"quantile_disc(({of[asked]} / {nodes})::FLOAT, 0.5) {counts}",
            f"quantile_disc(least({used}, {LARGEST})::FLOAT, {COVERED}) {counts}",
        ]
    for found in grouped(frame, [cells[term.key] for term in by], figures):
        row = dict(zip(WASTE_COLUMNS, found[len(by) :], strict=True))
        for resource, (_, name, *_) in _WASTED.items():
            if (used := row[f"enough_{name}"]) is not None:
                enough, asked_for = request_for(resource, float(used)), row[f"requested_{name}"]
                row[f"enough_{name}"] = min(enough, asked_for) if used <= asked_for else enough
        yield found[: len(by)], {name: tidy(value) for name, value in row.items()}
