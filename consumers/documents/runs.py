"""A run of a job: the one of an epoch, or the last of a job. `usage`, `nodes` and the timeline all go by it."""

import signal
from typing import NamedTuple

from condorbus.common.ads.derived import SHORT_SECONDS
from condorbus.common.ads.holds import hold_name
from condorbus.common.ads.jobs import (
    COMPLETED,
    HELD,
    REMOVED,
    RUNS,
    is_removed_by_policy,
    is_running,
    record_time,
)
from condorbus.common.ads.values import Ad, amount, date, flag, number
from condorbus.common.units import LAST_DATE

FIRST_VACATE_CODE = 1000
"""Lower codes in `VacateReasonCode` are those of holds."""
SPOILED = ("failed", "held", "evicted", "removed", "short")
"""The endings but `good`."""
_BY_THE_SHADOW = (0, 1009)
"""All that HTCondor 23.9, and 25, say of a run whose job was held or removed by a policy. In 23.9, also by its user."""
_NO_FAULT = (
    *("UserRequest", "UserVacateJob", "JobRemoved", "SuccessfulCheckpoint", "ScheddVacate"),
    *("StartdPreemptingClaimRank", "StartdPreemptingClaimUserPrio", "StartdVacateCommand", "StartdShutdown"),
    *("StartdDraining", "StartdCoalesce", "StartdHibernate"),
    "1037",  # StartdRehoming, which is newer than our table of names.
    # HTCondor 23.9 has this one name for a drain, a preemption and `condor_vacate_job`.
    "JobShouldRequeue",
)
"""Runs that someone ended on purpose say nothing of the machine."""


class Run(NamedTuple):
    start: float
    end: float
    seconds: float
    """Of the job's wall time, which lie evenly between the two."""


def run_fields(ad: Ad, kind: str, total: float | None) -> Ad:
    """`total` is the wall time that the document stands for, in seconds."""
    started = date(ad, "JobCurrentStartDate")
    if total is None or not (total or started):
        return {}
    is_epoch = kind == "epoch" and started
    run = Run(started or 0, date(ad, "EpochWriteDate") or 0, total) if is_epoch else _last_run(ad, total)
    has_ended = started and (is_epoch or not is_running(ad))
    return {
        "RunStartDate": min(LAST_DATE, max(0, round(run.start))),
        "RunEndDate": min(LAST_DATE, max(0, round(run.end))),
        "RunEnding": _ending(ad, run.end - run.start) if has_ended else None,
        "EarlierRunsHr": (total - run.seconds) / 3600 if total - run.seconds > 1e-6 else None,
    }


def vacate_code(run: Ad) -> int | None:
    """Why this run was cut short, if it was and the ad tells. A job keeps the code of an earlier run."""
    code = number(run, "VacateReasonCode")
    # HTCondor 25 leaves the earlier date when it stops a job's next run.
    was_stopped = number(run, "ExitSignal") == signal.SIGTERM and number(run, "JobStatus") != COMPLETED
    if "LastVacateTime" in run and not (was_vacated(run) or was_stopped):
        return None
    return (_hold_code(run) if code in _BY_THE_SHADOW else None) or int(code or 0) or None


def was_vacated(run: Ad) -> bool:
    return (date(run, "LastVacateTime") or 0) >= (date(run, "JobCurrentStartDate") or 1)


def _hold_code(ad: Ad) -> int | None:
    """That of the hold that the job is in, or was removed from."""
    was_held = number(ad, "JobStatus") == REMOVED and number(ad, "LastJobStatus") in (HELD, None)
    return int(number(ad, "HoldReasonCode", "LastHoldReasonCode" if was_held else "") or 0) or None


def _last_run(job: Ad, total: float) -> Run:
    start = date(job, "JobCurrentStartDate", "JobStartDate")
    if is_running(job):
        seconds = max(0, total - (amount(job, "RemoteWallClockTime") or 0))
        start = start or date(job, "EnteredCurrentStatus") or 0
        return Run(start, start + seconds, seconds)
    left = record_time(job) or (start or 0) + total
    if start is None or start > left:
        return Run(left - total, left, total)
    is_retry = (date(job, "JobStartDate") or start) < start or (number(job, "NumJobStarts") or 0) > 1
    seconds = min(total, amount(job, "LastRemoteWallClockTime") or left - start) if is_retry else total
    # A job may have been held or idle for long before it left.
    return Run(start, left if number(job, "JobStatus") == COMPLETED else min(left, start + seconds), seconds)


def _ending(ad: Ad, seconds: float) -> str | None:
    """None where it says nothing."""
    status = number(ad, "JobStatus")
    if status != COMPLETED:
        if is_removed_by_policy(ad) and (is_running(ad) or number(ad, "LastJobStatus") in (*RUNS, None)):
            return "removed"
        if code := vacate_code(ad) or (None if is_running(ad) else _hold_code(ad)):
            return None if hold_name(code) in _NO_FAULT else "held" if code < FIRST_VACATE_CODE else "evicted"
        if status == REMOVED or (was_vacated(ad) and number(ad, "VacateReasonCode") == 0):
            return None
    exit_code = number(ad, "ExitCode")
    if flag(ad, "ExitBySignal") or exit_code not in (None, number(ad, "JobSuccessExitCode") or 0):
        return "failed"
    if exit_code is None and status != COMPLETED:
        return "evicted"
    return "short" if seconds < SHORT_SECONDS else "good"
