"""The columns of `usage`: what is added up for a row, and the figures that come of those sums."""

from typing import Literal, NamedTuple

from condorbus.common.ads.measures import Unit
from condorbus.common.ads.values import Ad
from condorbus.common.units import MIB
from condorbus.consumers.engine.result import Column
from condorbus.consumers.store.conditions import Condition, Predicate
from condorbus.consumers.summaries.figures import share, tidy


class Hours(NamedTuple):
    field: str
    only: Predicate | None = None
    """Only these jobs count, so that an efficiency has both its sides from the same jobs."""
    part: Literal["all", "lost", "good"] = "all"
    """Of the job's time. The field of `lost` hours has only those."""


HOURS = {
    "core_hours": Hours("CoreHr"),
    "gpu_hours": Hours("GpuHr"),
    "memory_gb_hours": Hours("MemoryGBHr"),
    "badput_core_hours": Hours("BadputCoreHr", part="lost"),
    "job_unit_hours": Hours("JobUnitHr"),
    "cpu_used": Hours("UsedCoreHr"),
    "cpu_reserved": Hours("CoreHr", Condition("UsedCoreHr", "exists")),
    "memory_used": Hours("UsedMemoryGBHr"),
    "memory_reserved": Hours("MemoryGBHr", Condition("UsedMemoryGBHr", "exists")),
    "gpu_used": Hours("UsedGpuHr"),
    "gpu_reserved": Hours("GpuHr", Condition("UsedGpuHr", "exists")),
}
"""These fall on the time when they were used. All else counts when a job ends."""


def row_of(sums: Ad) -> Ad:
    """From the `HOURS`, the counts of jobs, `starts`, `holds`, and the two figures of waiting."""

    def total(name: str) -> float:
        # The last digits of a sum depend on its order, and must not decide a tie.
        return round(round(sums.get(name) or 0, 8), 6)

    jobs = sums.get("jobs") or 0
    figures = {
        **{name: sums.get(name) or 0 for name in ("jobs", "succeeded", "failed", "removed")},
        "core_hours": total("core_hours"),
        "gpu_hours": total("gpu_hours"),
        "memory_gb_hours": total("memory_gb_hours"),
        "good_core_hours": max(0, total("core_hours") - total("badput_core_hours")),
        "badput_core_hours": total("badput_core_hours"),
        "job_unit_hours": total("job_unit_hours"),
        **{
            f"{of}_efficiency": share(total(f"{of}_used"), total(f"{of}_reserved"))
            for of in ("cpu", "memory", "gpu")
        },
        "median_wait_hours": sums.get("median_wait_hours"),
        "p95_wait_hours": sums.get("p95_wait_hours"),
        "short_jobs": sums.get("short_jobs") or 0,
        "starts_per_job": share(total("starts"), jobs),
        "holds_per_job": share(total("holds"), jobs),
        "uncounted": sums.get("uncounted") or 0,
    }
    return {name: tidy(value) for name, value in figures.items()}


COLUMNS = tuple(row_of({}))
SHOWN = {
    "jobs": "jobs",
    "failed": "failed",
    "core_hours": "core h",
    "share": "share",
    "previous_core_hours": "before",
    "change": "change",
    "gpu_hours": "GPU h",
    "cost": "cost",
    "previous_cost": "cost before",
    "badput_core_hours": "badput",
    "cpu_efficiency": "CPU",
    "memory_efficiency": "memory",
    "gpu_efficiency": "GPU",
    "median_wait_hours": "wait",
    "unused_core_hours": "unused core h",
    "previous_unused_core_hours": "before",
    "requested_cpus": "cores asked",
    "enough_cpus": "enough",
    "unused_memory_gb_hours": "unused GB h",
    "requested_memory_mb": "memory asked",
    "enough_memory_mb": "enough",
    "unused_gpu_hours": "unused GPU h",
    "requested_gpus": "GPUs asked",
    "enough_gpus": "enough",
}
"""The columns of a table for people, where a row has a figure in them."""


def column_of(name: str) -> Column:
    unit = None
    if name.endswith(("efficiency", "share")):
        unit = Unit("share", 1)
    elif name.endswith("change"):
        unit = Unit("change", 1)
    elif name.endswith("cost"):
        unit = Unit("money", 1)
    elif name.endswith("_hours"):
        unit = Unit("duration" if name.endswith("wait_hours") else "effort", 3600)
    elif name.endswith("_mb"):
        unit = Unit("size", MIB)
    return Column(name, SHOWN.get(name, ""), unit, is_figure=True)
