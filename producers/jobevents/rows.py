"""From a job's ad, be it live, an epoch or a record of the history, to the events that are new in it."""

from collections.abc import Sequence

from condorbus.common.ads.holds import hold_fields
from condorbus.common.ads.jobevents import OF_THE_JOB
from condorbus.common.ads.jobs import COMPLETED, HELD, IDLE, REMOVED, RUNNING, SUSPENDED, outcome
from condorbus.common.ads.values import Ad, project

from .tally import Tally, is_stale, moment, tally_of
from .transitions import Change, Stage, changes_of

STATUS_AFTER = {
    "submitted": IDLE,
    "started": RUNNING,
    "suspended": SUSPENDED,
    "resumed": RUNNING,
    "evicted": IDLE,
    "held": HELD,
    "released": IDLE,
    "finished": COMPLETED,
    "removed": REMOVED,
}
"""In the order in which they follow each other."""
_RANKS = {event: rank for rank, event in enumerate(STATUS_AFTER)}


def events_of(job: str, ad: Ad, before: Tally, extra: Sequence[str] = ()) -> tuple[dict[str, Ad], Tally]:
    """The rows by their keys, oldest first, and the tally to give with the job's next ad.

    `job` is its `GlobalJobId`. Each row also gets the attributes in `extra`.
    """
    if is_stale(ad, before):
        return {}, before
    after = tally_of(ad, before)
    changes = sorted(
        changes_of(ad, before, after), key=lambda each: (each.stage, each.turn, _RANKS[each.event])
    )
    if not changes:
        return {}, after
    shared = (project(ad, extra) if extra else {}) | {name: ad[name] for name in OF_THE_JOB if name in ad}
    rows = {}
    for change, time in zip(changes, _times(ad, changes), strict=True):
        after.events += 1
        rows[f"{job}#{change.event}#{change.ordinal}"] = (
            shared | {"GlobalJobId": job, "sequence": after.events} | _row(change, time)
        )
    return rows, after


def _row(change: Change, time: int) -> Ad:
    details = change.details or {}
    row = {
        "event": change.event,
        "ordinal": change.ordinal,
        "time": time,
        "inferred": not change.time,
        "JobStatus": HELD if "HoldReason" in details else STATUS_AFTER[change.event],
        "EnteredCurrentStatus": time,
    } | details
    result = outcome(row)
    return row | hold_fields(row) | ({"Outcome": result} if result else {})


def _times(ad: Ad, changes: list[Change]) -> list[int]:
    """A change whose time is not known gets the latest that it can have been."""
    times: list[int] = []
    for change in reversed(changes):
        times.append(change.time or min([_no_later_than(ad, change), *times[-1:]]))
    return times[::-1]


def _no_later_than(ad: Ad, change: Change) -> int:
    entered = moment(ad, "EnteredCurrentStatus", "QDate")
    now = max(entered, moment(ad, "ServerTime", "EpochWriteDate"))
    if change.stage == Stage.START:
        return moment(ad, "JobCurrentStartExecutingDate") or now
    # Neither a suspension nor a late materialization shows in `EnteredCurrentStatus`.
    is_unchanged = change.stage == Stage.SUBMISSION and "LastJobStatus" not in ad
    return now if change.stage == Stage.RUN or is_unchanged else entered
