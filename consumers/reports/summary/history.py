"""Accounting: what finished jobs came to, from their stored documents."""

from collections import defaultdict
from collections.abc import Iterable

from condorbus.common.ads.values import Ad, number, text
from condorbus.common.units import iso
from condorbus.consumers.documents.jobfields import counts_as
from condorbus.consumers.summaries.figures import Sums, add_up, rows_for, rows_of

_KEYS = {"user": "Owner", "project": "ProjectName", "group": "group", "site": "site", "schedd": "ScheddName"}
DIMENSIONS = ("day", *_KEYS)
HOURS = {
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


def alike_in(dimensions: tuple[str, ...]) -> list[str]:
    """Jobs that have the same values in these count alike."""
    keys = (_KEYS.get(by, by) for by in dimensions)
    return ["pool", "JobUniverse", "CountsAs", "Uncounted", "Outcome", "RemoveReason", *keys]


def summarise_history(groups: Iterable[Ad], dimensions: tuple[str, ...]) -> dict[str, list[Ad]]:
    """Rows for each pool. A group has what its jobs are `alike_in`, the sums of their `HOURS`, and their `count`."""
    sums: defaultdict[str, Sums] = defaultdict(dict)
    for group in groups:
        keys = {by: iso(group["day"])[:10] if by == "day" else text(group, _KEYS[by]) for by in dimensions}
        add_up(sums[group["pool"]], rows_for(keys), _figures(group))
    return {
        pool: rows_of({place: _in_hours(each) for place, each in sums[pool].items()}, DIMENSIONS)
        for pool in sorted(sums)
    }


def _figures(group: Ad) -> dict[str, int]:
    role, count = group["CountsAs"] or counts_as(group), group["count"]
    figures = {name: round((number(group, field) or 0) * _PARTS_OF_AN_HOUR) for name, field in HOURS.items()}
    if role != "job":
        return {f"{role}_jobs": count, f"{role}_core_hours": figures["core_hours"]}
    # A document without CountsAs was made by rules that gave some jobs wrong hours, and awaits `rewrite`.
    figures.update(jobs=count, uncounted=count if group["Uncounted"] or not group["CountsAs"] else 0)
    if outcome := group["Outcome"]:
        figures[outcome] = count
    if outcome == "removed":
        reason = (text(group, "RemoveReason") or "").lower()
        who = next(
            (who for who, signs in _REMOVERS.items() if any(sign in reason for sign in signs)), "other"
        )
        figures[f"removed_by_{who}"] = count
    return figures


def _in_hours(sums: dict[str, float]) -> Ad:
    hours = {name: sums.get(name, 0) / _PARTS_OF_AN_HOUR for name in (*HOURS, "routed_core_hours")}
    return {name: sums.get(name, 0) for name in _COUNTS} | hours
