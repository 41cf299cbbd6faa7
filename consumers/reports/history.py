"""Accounting: what finished jobs came to, from their stored documents."""

from collections import defaultdict
from collections.abc import Iterable

from condorbus.common.ads.values import Ad, number, text

from .figures import Sums, add_up, rows_for, rows_of
from .jobfields import counts_as

_KEYS = {"user": "Owner", "project": "ProjectName", "group": "group", "site": "site", "schedd": "ScheddName"}
DIMENSIONS = ("day", *_KEYS)
_HOURS = {
    "wall_hours": "WallClockHr",
    "core_hours": "CoreHr",
    "gpu_hours": "GpuHr",
    "badput_hours": "BadputHr",
    "badput_core_hours": "BadputCoreHr",
}
FIELDS = (
    *("@timestamp", "pool", "JobUniverse", "CountsAs", "Uncounted", "Outcome", "RemoveReason"),
    *_KEYS.values(),
    *_HOURS.values(),
)
"""All that is needed of a document."""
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


def summarise_history(
    documents: Iterable[Ad], dimensions: tuple[str, ...] = DIMENSIONS
) -> dict[str, list[Ad]]:
    """Rows for each pool."""
    sums: defaultdict[str, Sums] = defaultdict(dict)
    for document in documents:
        keys = {
            by: document["@timestamp"][:10] if by == "day" else text(document, _KEYS[by]) for by in dimensions
        }
        add_up(sums[document["pool"]], rows_for(keys), _figures(document))
    return {
        pool: rows_of({place: _in_hours(each) for place, each in sums[pool].items()}, DIMENSIONS)
        for pool in sorted(sums)
    }


def _figures(document: Ad) -> dict[str, int]:
    role = text(document, "CountsAs") or counts_as(document)
    figures = {
        name: round((number(document, field) or 0) * _PARTS_OF_AN_HOUR) for name, field in _HOURS.items()
    }
    if role != "job":
        return {f"{role}_jobs": 1, f"{role}_core_hours": figures["core_hours"]}
    # A document without CountsAs was made by rules that gave some jobs wrong hours, and awaits `rewrite`.
    figures.update(jobs=1, uncounted="Uncounted" in document or "CountsAs" not in document)
    if outcome := text(document, "Outcome"):
        figures[outcome] = 1
    if outcome == "removed":
        reason = (text(document, "RemoveReason") or "").lower()
        who = next(
            (who for who, signs in _REMOVERS.items() if any(sign in reason for sign in signs)), "other"
        )
        figures[f"removed_by_{who}"] = 1
    return figures


def _in_hours(sums: dict[str, float]) -> Ad:
    hours = {name: sums.get(name, 0) / _PARTS_OF_AN_HOUR for name in (*_HOURS, "routed_core_hours")}
    return {name: sums.get(name, 0) for name in _COUNTS} | hours
