"""When a job used its hours: its runs, and their parts in each period."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import add, mul
from typing import NamedTuple

from condorbus.common.ads.jobs import COMPLETED, is_running, record_time
from condorbus.common.ads.values import Ad, amount, date, number
from condorbus.consumers.documents.jobfields import HOUR, STEP_SECONDS

NEEDS = (
    *("WallClockHr", "JobStatus", "NumJobStarts", "JobStartDate", "JobCurrentStartDate", "CompletionDate"),
    *("EnteredCurrentStatus", "EpochWriteDate", "RemoteWallClockTime", "LastRemoteWallClockTime", "BadputHr"),
)


class Run(NamedTuple):
    start: float
    end: float
    seconds: float
    """Of the job's wall time, which lie evenly between the two."""
    epoch: Ad | None = None
    """For an earlier run that has a record of its own."""


class Part(NamedTuple):
    at: float
    share: float
    """Of the job's wall time."""
    lost_share: float
    """Of its badput."""
    epoch: Ad | None


def has_earlier_runs(job: Ad) -> bool:
    return (date(job, "JobStartDate") or 0) < (
        date(job, "JobCurrentStartDate") or 0
    ) and "JobStartDate" in job


def runs_of(job: Ad, epochs: Sequence[Ad] = ()) -> list[Run]:
    """Oldest first. Together they have the job's own wall time, whatever its dates and epochs say."""
    total = (number(job, "WallClockHr") or 0) * HOUR
    if total <= 0:
        return []
    last = _last_run(job, total)
    if (rest := total - last.seconds) <= 0:
        return [last]
    dated = ((date(each, "JobCurrentStartDate"), date(each, "EpochWriteDate"), each) for each in epochs)
    runs = sorted(
        (
            Run(start, end, end - start, each)
            for start, end, each in dated
            if start and end and start < min(end, last.start)
        ),
        key=lambda run: run.start,
    )
    known, first = sum(run.seconds for run in runs), date(job, "JobStartDate")
    before = runs[0].start if runs else last.start
    if not runs or (first and first < before - STEP_SECONDS and rest > known):
        start = first if first and first < before else before - rest
        return [Run(start, before, rest - known), *runs, last]
    return [*(run._replace(seconds=run.seconds * rest / known) for run in runs), last]


def parts_of(job: Ad, runs: Sequence[Run], next_cut: Callable[[float], float]) -> Iterator[Part]:
    """The runs, cut wherever `next_cut` says. What a job lost, it lost first."""
    total, lost = sum(run.seconds for run in runs), (number(job, "BadputHr") or 0) * HOUR
    to_lose = lost
    for run in runs:
        at = run.start
        while True:
            end = min(run.end, next_cut(at))
            seconds = run.seconds * (end - at) / (run.end - run.start) if run.end > run.start else run.seconds
            loses = min(seconds, to_lose)
            to_lose -= loses
            yield Part(at, seconds / total, loses / min(lost, total) if lost else 0, run.epoch)
            if (at := end) >= run.end:
                break


def even_parts(
    runs: Iterable[tuple[float, ...]], next_cut: Callable[[float], float]
) -> Iterator[tuple[float, list[float]]]:
    """Each run is its start, its seconds, and amounts that lie evenly on those. Gives their sums between cuts."""
    starts, lengths, *amounts = zip(*sorted(runs), strict=True)
    at, last = starts[0], max(map(add, starts, lengths))
    while at < last and (cut := next_cut(at)) > at:
        begun = zip(starts[: bisect_left(starts, cut)], lengths, strict=False)
        shares = [max(0, min(length, cut - start) - max(0, at - start)) / length for start, length in begun]
        yield at, [sum(map(mul, shares, each)) for each in amounts]
        at = cut


def _last_run(job: Ad, total: float) -> Run:
    start = date(job, "JobCurrentStartDate", "JobStartDate")
    if is_running(job):
        seconds = max(0, total - (amount(job, "RemoteWallClockTime") or 0))
        start = start or date(job, "EnteredCurrentStatus") or 0
        return Run(start, start + seconds, seconds)
    left = record_time(job) or (start or 0) + total
    if start is None or start > left:
        return Run(left - total, left, total)
    length = amount(job, "LastRemoteWallClockTime") or left - start
    seconds = min(total, length) if has_earlier_runs(job) or (number(job, "NumJobStarts") or 0) > 1 else total
    # A job may have been held or idle for long before it left.
    return Run(start, left if number(job, "JobStatus") == COMPLETED else min(left, start + seconds), seconds)
