"""Counts what has happened to a job, from its ad and the counts at the last sight of it.

One ad is not enough. A running job's `NumJobStarts` lags by up to a quarter of an hour, and a policy that
holds a running job can add several to `NumHolds`.
"""

import msgspec

from condorbus.common.ads.jobevents import POLICIES, count, holds_for, runs_of
from condorbus.common.ads.jobs import (
    COMPLETED,
    HELD,
    REMOVED,
    RUNNING,
    RUNS,
    SUSPENDED,
    is_removed_by_policy,
    is_running,
)
from condorbus.common.ads.values import Ad, date, number

_SUBMITTED_ON_HOLD, _SPOOLING_INPUT = 15, 16


class Tally(msgspec.Struct, array_like=True):
    """It is saved as a list, so a new field goes last."""

    status: int = 0
    entered: int = 0
    """`JobStatus` and `EnteredCurrentStatus`."""
    events: int = 0
    """How many it has had. 0 for a job that has not been seen."""
    finished: bool = False
    runs: int = 0
    """How often it was given a slot."""
    misfires: int = 0
    """The runs that are known to have ended before the job's program began."""
    run_ended_at: int = 0
    """Where the last sight was an epoch."""
    starts: int = 0
    started_at: int = 0
    stops: int = 0
    """The starts that are over and did not finish the job."""
    policy_stops: int = 0
    """The runs that a policy of the job or the schedd has ended."""
    evictions: int = 0
    holds: int = 0
    policy_holds: int = 0
    input_holds: int = 0
    open_hold: int = 0
    """The ordinal of the hold that has not been released."""
    suspensions: int = 0

    @property
    def lost_runs(self) -> int:
        return max(0, self.runs - (self.status in RUNS or self.finished))


def is_stale(ad: Ad, before: Tally) -> bool:
    """Whether the ad is of an earlier moment than the last sight."""
    if before.finished or before.status == REMOVED:
        return number(ad, "JobStatus") not in (REMOVED, before.status)
    return is_epoch(ad) and count(ad, "JobRunCount") <= before.lost_runs


def tally_of(ad: Ad, before: Tally) -> Tally:
    """`events` stays as it was."""
    status = count(ad, "JobStatus")
    was_completed = status == REMOVED and number(ad, "LastJobStatus") == COMPLETED
    after = msgspec.structs.replace(
        before,
        status=status,
        entered=moment(ad, "EnteredCurrentStatus"),
        finished=before.finished or status == COMPLETED or was_completed,
        runs=max(runs_of(ad), before.runs),
        run_ended_at=moment(ad, "EpochWriteDate") if is_epoch(ad) else 0,
    )
    after.suspensions = max(
        count(ad, "TotalSuspensions"), before.suspensions + _enters(SUSPENDED, before, after)
    )
    _count_starts(ad, before, after)
    _count_holds(ad, before, after)
    if (
        after.lost_runs > before.lost_runs
        and number(ad, "LastJobStatus") in RUNS
        and is_removed_by_policy(ad)
    ):
        after.policy_stops += 1
    after.evictions = max(before.evictions, max(0, after.stops - after.policy_stops) + after.input_holds)
    return after


def new_holds(before: Tally, after: Tally) -> int:
    """How many of the holds that were counted since the last sight did happen."""
    lost, by_policy = after.lost_runs - before.lost_runs, after.policy_holds - before.policy_holds
    is_same_hold = before.status == after.status == HELD and before.entered == after.entered
    repeats = max(0, by_policy - lost) if lost or is_same_hold else 0
    return max(0, after.holds - before.holds - repeats)


def new_resumes(ad: Ad, before: Tally, after: Tally) -> int:
    """A suspension that may have ended with its run is not counted."""
    over = after.suspensions - before.suspensions + (before.status == SUSPENDED) - (after.status == SUSPENDED)
    ended_running = not is_running(ad) and not after.finished and number(ad, "LastJobStatus") == RUNNING
    return max(0, over - max(0, after.lost_runs - before.lost_runs - ended_running))


def has_executed(ad: Ad) -> bool:
    """Whether the program began in the job's latest run. Only a job with a shadow has a date for that."""
    if executed := moment(ad, "JobCurrentStartExecutingDate"):
        return executed >= moment(ad, "JobCurrentStartDate")
    return count(ad, "NumJobStarts") >= max(1, count(ad, "JobRunCount"))


def are_starts_sure(ad: Ad, after: Tally) -> bool:
    """If not, the last start that is counted may be that of the run before the present one."""
    is_counted = not is_running(ad) or is_epoch(ad) or after.starts > count(ad, "NumJobStarts")
    return is_counted or not has_executed(ad) or after.runs - after.starts <= after.misfires


def is_epoch(ad: Ad) -> bool:
    """An epoch is the ad of a job that is still running, at the end of that run."""
    return is_running(ad) and "EpochWriteDate" in ad and "ServerTime" not in ad


def began_held(ad: Ad) -> bool:
    """The job's own log has no event for that hold, only for its release."""
    codes = (number(ad, "HoldReasonCode"), number(ad, "LastHoldReasonCode"))
    return _SUBMITTED_ON_HOLD in codes or holds_for(ad, "SubmittedOnHold") > 0


def moment(ad: Ad, name: str, otherwise: str = "") -> int:
    return int(date(ad, name, otherwise) or 0)


def _count_starts(ad: Ad, before: Tally, after: Tally) -> None:
    executed = has_executed(ad)
    is_new = executed and before.starts < after.runs and moment(ad, "JobCurrentStartDate") > before.started_at
    after.starts = max(count(ad, "NumJobStarts"), before.starts + is_new)
    if executed:
        after.started_at = moment(ad, "JobCurrentStartExecutingDate", "JobCurrentStartDate")
    if are_starts_sure(ad, after):
        after.misfires = max(0, after.runs - after.starts - (is_running(ad) and not executed))
    may_be_executing = is_running(ad) and (executed or "JobCurrentStartExecutingDate" not in ad)
    after.stops = max(before.stops, after.starts - (may_be_executing or after.finished))


def _count_holds(ad: Ad, before: Tally, after: Tally) -> None:
    """To wait for spooled input is no hold, neither to `NumHolds` nor in the job's log."""
    is_new = _enters(HELD, before, after) and number(ad, "HoldReasonCode") != _SPOOLING_INPUT
    if not _is_about_to_be_held(ad):
        after.holds = max(count(ad, "NumHolds"), before.holds + is_new)
        after.policy_holds = max(before.policy_holds, holds_for(ad, *POLICIES))
        after.input_holds = max(before.input_holds, holds_for(ad, "TransferInputError"))
    lost = max(0, after.lost_runs - before.lost_runs)
    after.policy_stops += min(after.policy_holds - before.policy_holds, lost)
    if after.status != HELD:
        after.open_hold = 0
    elif new_holds(before, after):
        after.open_hold = after.holds


def _is_about_to_be_held(ad: Ad) -> bool:
    """A shadow writes its hold, which the schedd counts at once. The status changes when the shadow has exited."""
    return is_running(ad) and "HoldReasonCode" in ad and not is_epoch(ad)


def _enters(status: int, before: Tally, after: Tally) -> bool:
    return after.status == status != before.status
