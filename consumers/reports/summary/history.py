"""`summary --history`: the sums of `usage --finished`, in the rows of a summary."""

from collections import defaultdict
from collections.abc import Sequence

from condorbus.common.ads.values import Ad, text
from condorbus.consumers.engine.dataset import Dataset
from condorbus.consumers.health.doubts import Coverage
from condorbus.consumers.reports.usage.hours import Asked
from condorbus.consumers.reports.usage.sums import Sums as Usage
from condorbus.consumers.store.aggregates import Figure, from_cell, period_label
from condorbus.consumers.summaries.figures import Sums, add_up, rows_for, rows_of

DIMENSIONS = ("day", "user", "owner", "project", "group", "site", "resource", "schedd")
_HOURS = {
    "wall_hours": "WallClockHr",
    "core_hours": "CoreHr",
    "gpu_hours": "GpuHr",
    "badput_hours": "BadputHr",
    "badput_core_hours": "BadputCoreHr",
}
# By what the schedd writes in RemoveReason. The first that fits counts.
_REMOVERS = {
    "dagman": ("dagman", "dag abort", "otherjobremoverequirements"),
    "policy": ("periodic", "onexit", "expression", "allowed"),
    "user": ("condor_rm", "by user"),
}
_COUNTS = (
    *("jobs", "succeeded", "failed", "removed"),
    *(f"removed_by_{who}" for who in (*_REMOVERS, "other")),
    *("local_jobs", "routed_jobs", "uncounted"),
)
# Whole numbers add up alike in any order, so both stores give the same figures.
_PARTS_OF_AN_HOUR = 3_600_000
_ALIKE = ("pool", "CountsAs", "Uncounted", "Outcome", "RemoveReason")
"""Jobs that have the same values in these count alike."""
_FIGURES = {"count": (Figure("count"), "")} | {name: (Figure("sum"), field) for name, field in _HOURS.items()}


def history_rows(data: Dataset, by: Sequence[str], since: float, until: float) -> tuple[list[Ad], Coverage]:
    names = (*_ALIKE, *by)
    with data.at_one_moment():
        usage = Usage(data, names, Asked(since=since, until=until, tests=()))
        coverage, found, rows = usage.jobs.coverage("ended"), usage.counted(_FIGURES), list[Ad]()
    sums: defaultdict[str, Sums] = defaultdict(dict)
    days: dict[str, tuple[float, float]] = {}
    for place, figures in found.items():
        group = dict(zip(names, map(from_cell, place), strict=True)) | figures
        if "day" in by:
            group["day"] = period_label(group["day"], "day", data.zone)
            days[group["day"]] = usage.span(place)
        add_up(sums[group["pool"]], rows_for({name: text(group, name) for name in by}), _figures(group))
    for pool in sorted(sums):
        for row in rows_of({place: _in_hours(each) for place, each in sums[pool].items()}, DIMENSIONS):
            span = days[row["key"]] if row["by"] == "day" else (since, until)
            is_whole = coverage.is_whole(*span, pool, row["key"] if row["by"] == "schedd" else "")
            rows.append({"pool": pool, "kind": "history", "complete": is_whole} | row)
            if row["by"] == "total":
                rows[-1]["missing"] = sorted(
                    {each.schedd for each in coverage.doubts if each.pool == pool} - {""}
                )
    return rows, coverage


def _figures(group: Ad) -> dict[str, int]:
    role, count = group["CountsAs"] or "job", group["count"]
    figures = {name: round((group[name] or 0) * _PARTS_OF_AN_HOUR) for name in _HOURS}
    if role != "job":
        return {f"{role}_jobs": count, f"{role}_core_hours": figures["core_hours"]}
    figures.update(jobs=count, uncounted=count if group["Uncounted"] else 0)
    if outcome := group["Outcome"]:
        figures[outcome] = count
    if outcome == "removed":
        figures[f"removed_by_{remover_of(group['RemoveReason'])}"] = count
    return figures


def remover_of(reason: object) -> str:
    words = reason.lower() if isinstance(reason, str) else ""
    return next((who for who, signs in _REMOVERS.items() if any(sign in words for sign in signs)), "other")


def _in_hours(sums: dict[str, float]) -> Ad:
    hours = {name: sums.get(name, 0) / _PARTS_OF_AN_HOUR for name in (*_HOURS, "routed_core_hours")}
    return {name: sums.get(name, 0) for name in _COUNTS} | hours
