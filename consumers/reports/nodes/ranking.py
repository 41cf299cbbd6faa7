"""Tells a bad machine from a bad job, by comparing its runs with how the same batches did elsewhere."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple

from condorbus.common.ads.derived import SHORT_SECONDS
from condorbus.common.ads.holds import hold_name
from condorbus.common.ads.jobs import COMPLETED, HELD, REMOVED, as_it_ended
from condorbus.common.ads.values import Ad, amount, date, flag, number, text
from condorbus.common.classad.raw import unparse
from condorbus.consumers.reports.why.timeline import FIRST_VACATE_CODE, vacate_code
from condorbus.consumers.summaries.figures import tidy

NEEDS = (
    *("GlobalJobId", "StartdName", "ScheddName", "ClusterId", "EndUser", "JobBatchName", "Cmd", "JobStatus"),
    *(
        "JobCurrentStartDate",
        "CompletionDate",
        "EpochWriteDate",
        "LastRemoteWallClockTime",
        "ReservedCpus",
    ),
    *(
        "ExitCode",
        "ExitBySignal",
        "JobSuccessExitCode",
        "VacateReasonCode",
        "LastVacateTime",
        "HoldReasonCode",
    ),
    *("LastHoldReasonCode", "LastJobStatus"),
)
ENDINGS = ("failed", "held", "evicted", "short")
MIN_SPOILED = 5
MIN_EXCESS = 0.25
"""A suspect spoils at least this much more of its runs than the same batches lose elsewhere."""
CHANCE = 1e-4
"""Of so bad a record by luck alone."""
_NO_FAULT = (
    *("UserRequest", "UserVacateJob", "JobRemoved", "SuccessfulCheckpoint", "ScheddVacate"),
    *("StartdPreemptingClaimRank", "StartdPreemptingClaimUserPrio"),
)
"""Runs that someone ended on purpose say nothing of the machine."""


class Run(NamedTuple):
    ended_at: float
    job: str
    cluster: Hashable
    batch: Hashable
    ending: str
    """One of `ENDINGS`, or empty for a good run."""
    core_hours: float


def run_of(ad: Ad) -> Run | None:
    """An epoch's run, or the last one of a finished job. None where that says nothing."""
    ad = as_it_ended(ad)
    start, status = date(ad, "JobCurrentStartDate"), number(ad, "JobStatus")
    end = date(ad, "EpochWriteDate") or (date(ad, "CompletionDate") if status == COMPLETED else None)
    if start and end is None and (length := amount(ad, "LastRemoteWallClockTime")) is not None:
        end = start + length
    if not start or not end or (ending := _ending(ad, end - start)) is None:
        return None
    batch = (text(ad, "EndUser"), text(ad, "JobBatchName"), text(ad, "Cmd"))
    hours = max(0, end - start) * (amount(ad, "ReservedCpus") or 0) / 3600
    return Run(
        end,
        text(ad, "GlobalJobId") or "",
        (text(ad, "ScheddName"), number(ad, "ClusterId")),
        batch,
        ending,
        hours,
    )


def _ending(ad: Ad, seconds: float) -> str | None:
    status, code = number(ad, "JobStatus"), vacate_code(ad)
    if status == COMPLETED:
        code = None
    elif code is None and status in (HELD, REMOVED):
        code = int(number(ad, "HoldReasonCode", "LastHoldReasonCode") or 0) or None
    if code is not None:
        return None if hold_name(code) in _NO_FAULT else "held" if code < FIRST_VACATE_CODE else "evicted"
    exit_code = number(ad, "ExitCode")
    if status == REMOVED:
        return None
    if flag(ad, "ExitBySignal") or exit_code not in (None, number(ad, "JobSuccessExitCode") or 0):
        return "failed"
    if exit_code is None and status != COMPLETED:
        return "evicted"
    return "short" if seconds < SHORT_SECONDS else ""


class _Elsewhere:
    """For each batch, the share of runs that it loses on other machines.

    Each machine has one vote, since a black hole takes most of a batch's runs.
    """

    def __init__(self, runs: dict[str, list[Run]], field: str) -> None:
        self._rates: defaultdict[Hashable, dict[str, float]] = defaultdict(dict)
        for machine, own in runs.items():
            counts = Counter(getattr(run, field) for run in own)
            spoiled = Counter(getattr(run, field) for run in own if run.ending)
            for batch, count in counts.items():
                self._rates[batch][machine] = spoiled[batch] / count
        self._sums = {batch: sum(rates.values()) for batch, rates in self._rates.items()}

    def rate(self, batch: Hashable, machine: str) -> float | None:
        """None if it ran nowhere else. With few others, it leans towards a half."""
        others = len(self._rates[batch]) - 1
        return (self._sums[batch] - self._rates[batch][machine] + 0.5) / (others + 1) if others else None


def rank(runs: dict[str, list[Run]]) -> list[Ad]:
    """A row for each machine, the worst first."""
    by_cluster, by_batch = _Elsewhere(runs, "cluster"), _Elsewhere(runs, "batch")

    def comparable(machine: str) -> Iterator[tuple[Run, float]]:
        """Newest first. A job counts once, and so does a cluster that ran only here, since it may be at fault."""
        seen: set[Hashable] = set()
        for run in sorted(runs[machine], key=lambda each: -each.ended_at):
            unit: Hashable = run.job
            rate = by_cluster.rate(run.cluster, machine)
            if rate is None:
                rate, unit = by_batch.rate(run.batch, machine), run.cluster
            if rate is not None and unit not in seen:
                seen.add(unit)
                yield run, rate

    rows = [_row(machine, own, list(comparable(machine))) for machine, own in runs.items()]
    return sorted(
        rows, key=lambda row: (not row["suspect"], -row["evidence"], -row["spoiled"], row["machine"])
    )


def _row(machine: str, runs: list[Run], compared: list[tuple[Run, float]]) -> Ad:
    evidence, since, spoiled_share, expected_share = _worst_stretch(compared)
    is_suspect = evidence > math.log10(max(1, len(compared)) / CHANCE)
    lost = [run for run in runs if run.ending and (not is_suspect or run.ended_at >= since)]
    counts = Counter(run.ending for run in runs)
    row = {"machine": machine, "suspect": is_suspect, "runs": len(runs), "spoiled": len(runs) - counts[""]}
    row |= {name: counts[name] for name in ENDINGS}
    row |= {
        "jobs_lost": len({run.job for run in lost}),
        "core_hours_lost": tidy(sum(run.core_hours for run in lost)),
    }
    row["evidence"] = round(evidence, 1)
    if is_suspect:
        row |= {
            "since": int(since),
            "spoiled_share": tidy(spoiled_share),
            "share_elsewhere": tidy(expected_share),
        }
        row["requirements"] = f"Machine != {unparse(machine)}"
    return row


def _worst_stretch(compared: Iterable[tuple[Run, float]]) -> tuple[float, float, float, float]:
    """Of those that reach to the newest run, so that a long good past hides nothing.

    Returns how unlikely it is in powers of ten, by Chernoff's bound, when it began, and the share of its runs that
    were spoiled and that were expected to be.
    """
    worst, spoiled, expected = (0.0, 0.0, 0.0, 0.0), 0, 0.0
    for count, (run, rate) in enumerate(compared, 1):
        spoiled, expected = spoiled + bool(run.ending), expected + rate
        seen, usual = spoiled / count, expected / count
        if run.ending and spoiled >= MIN_SPOILED and seen >= usual + MIN_EXCESS:
            good = (1 - seen) * math.log10((1 - seen) / (1 - usual)) if seen < 1 else 0
            worst = max(worst, (count * (seen * math.log10(seen / usual) + good), run.ended_at, seen, usual))
    return worst
