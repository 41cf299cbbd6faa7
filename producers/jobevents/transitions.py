"""What happened to a job between two sights of it: each change with its time, its details and its place."""

from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple

from condorbus.common.ads.jobevents import OF_A_DAG, OF_A_HOLD, OF_AN_EXIT
from condorbus.common.ads.jobs import HELD, REMOVED, RUNS, SUSPENDED, is_running
from condorbus.common.ads.values import Ad, number, text

from .tally import Tally, are_starts_sure, began_held, has_executed, moment, new_holds, new_resumes

MAX_REPEATS = 100
"""Of one event at one sight. A job's owner can write any count into its ad."""


class Stage(IntEnum):
    """An ad tells most of the latest run. Other changes are placed before or after it."""

    SUBMISSION, EARLIER, START, RUN, STOP, LATER, END = range(7)


class Change(NamedTuple):
    event: str
    ordinal: int
    stage: Stage
    turn: int = 0
    """Orders the changes of one stage, where events go round: the first hold, its release, the second hold."""
    time: int = 0
    """0 where the ad does not tell."""
    details: Ad | None = None


def changes_of(ad: Ad, before: Tally, after: Tally) -> Iterator[Change]:
    if not before.events:
        # A job from a factory has the `QDate` of its cluster.
        time = moment(ad, "JobMaterializeDate" if "JobMaterializeNextProcId" in ad else "QDate")
        hold = _hold_of(ad) if after.holds == 1 and began_held(ad) else {}
        yield Change("submitted", 1, Stage.SUBMISSION, time=time, details=hold)
    yield from _starts(ad, before, after)
    yield from _suspensions(ad, before, after)
    yield from _evictions(ad, before, after)
    yield from _holds(ad, before, after)
    if after.finished and not before.finished:
        time = moment(ad, "CompletionDate", "" if after.status == REMOVED else "EnteredCurrentStatus")
        yield Change("finished", 1, Stage.END, 0, time, _host(ad) | _some(ad, *OF_AN_EXIT, *OF_A_DAG))
    if after.status == REMOVED != before.status:
        yield Change("removed", 1, Stage.END, 1, after.entered, _some(ad, "RemoveReason"))


def _starts(ad: Ad, before: Tally, after: Tally) -> Iterator[Change]:
    for turn, ordinal in enumerate(_last(after.starts - before.starts, after.starts)):
        if ordinal < after.starts:
            yield Change("started", ordinal, Stage.EARLIER, turn)
        elif not has_executed(ad):
            yield Change("started", ordinal, Stage.EARLIER, turn, moment(ad, "JobCurrentStartExecutingDate"))
        elif are_starts_sure(ad, after):
            yield Change("started", ordinal, Stage.START, 0, after.started_at, _host(ad))
        else:
            yield Change("started", ordinal, Stage.START)


def _suspensions(ad: Ad, before: Tally, after: Tally) -> Iterator[Change]:
    is_suspended = after.status == SUSPENDED
    for ordinal in _last(after.suspensions - before.suspensions, after.suspensions):
        time = moment(ad, "LastSuspensionTime") if is_suspended and ordinal == after.suspensions else 0
        yield Change("suspended", ordinal, Stage.RUN, ordinal, time, _host(ad) if time else None)
    resumes, first = new_resumes(ad, before, after), before.suspensions + (before.status != SUSPENDED)
    for ordinal in _last(resumes, first + resumes - 1):
        yield Change("resumed", ordinal, Stage.RUN, ordinal)


def _evictions(ad: Ad, before: Tally, after: Tally) -> Iterator[Change]:
    ordinals = _last(after.evictions - before.evictions, after.evictions)
    is_between_runs = not (is_running(ad) or after.finished)
    # The ad tells of the last run that was lost, which may have ended by a policy or before the program began.
    began = after.misfires == before.misfires or (is_between_runs and has_executed(ad))
    are_all_evictions = len(ordinals) == after.lost_runs - before.lost_runs
    is_told = are_all_evictions or (began and after.policy_stops == before.policy_stops)
    for turn, ordinal in enumerate(ordinals, -(before.status in RUNS)):
        change = Change("evicted", ordinal, Stage.EARLIER, turn, before.run_ended_at if turn < 0 else 0)
        if ordinal == after.evictions and is_told and is_between_runs:
            change = _of_latest_run(change, ad, after)
        elif ordinal == after.evictions and is_told and are_starts_sure(ad, after):
            change = _of_previous_run(change, ad, before)
        yield change


def _of_latest_run(eviction: Change, ad: Ad, after: Tally) -> Change:
    vacated = _vacated_at(ad, moment(ad, "JobCurrentStartDate"))
    return eviction._replace(
        stage=Stage.STOP,
        time=after.entered if number(ad, "LastJobStatus") in RUNS else vacated,
        details=_host(ad) | (_some(ad, "VacateReason") if vacated else {}),
    )


def _of_previous_run(eviction: Change, ad: Ad, before: Tally) -> Change:
    host = text(ad, "LastRemoteHost") if is_running(ad) else None
    return eviction._replace(
        time=eviction.time or _vacated_at(ad, before.started_at, moment(ad, "JobCurrentStartDate")),
        details={"RemoteHost": host} if host else None,
    )


def _holds(ad: Ad, before: Tally, after: Tally) -> Iterator[Change]:
    """And their releases. A job that is removed while it is held was not released."""
    ordinals = [*filter(None, [before.open_hold]), *_last(new_holds(before, after), after.holds)]
    was_held = number(ad, "LastJobStatus") == HELD and not is_running(ad)
    ends_held = after.status == HELD or (was_held and after.status == REMOVED)
    is_idle_since = not (is_running(ad) or after.finished) and after.runs == before.runs
    for turn, ordinal in enumerate(ordinals, -(before.status in RUNS or before.open_hold > 0)):
        is_last = ordinal == ordinals[-1]
        stage = Stage.LATER if is_idle_since or (is_last and (ends_held or was_held)) else Stage.EARLIER
        if ordinal != before.open_hold and not (ordinal == 1 and began_held(ad)):
            time = after.entered if is_last and after.status == HELD else 0
            # While a job is held, its ad also tells of the hold before.
            is_told = is_last or (after.status == HELD and ordinal == ordinals[-2])
            details = _hold_of(ad, is_earlier=not is_last) if is_told else {}
            is_from_run = time and number(ad, "LastJobStatus") in RUNS
            yield Change("held", ordinal, stage, turn, time, details | (_host(ad) if is_from_run else {}))
        if not (is_last and ends_held):
            time = after.entered if is_last and was_held else 0
            yield Change(
                "released", ordinal, stage, turn, time, _some(ad, "ReleaseReason") if is_last else None
            )


def _hold_of(ad: Ad, *, is_earlier: bool = False) -> Ad:
    if number(ad, "JobStatus") == HELD and not is_earlier:
        return _some(ad, *OF_A_HOLD)
    return {name: ad[f"Last{name}"] for name in OF_A_HOLD if f"Last{name}" in ad}


def _vacated_at(ad: Ad, earliest: int, latest: int = 0) -> int:
    """The date stays in the ad when a later run ends in another way."""
    time = moment(ad, "LastVacateTime")
    return time if earliest <= time <= (latest or time) else 0


def _host(ad: Ad) -> Ad:
    host = text(ad, "RemoteHost", "LastRemoteHost")
    return {"RemoteHost": host} if host else {}


def _some(ad: Ad, *names: str) -> Ad:
    return {name: ad[name] for name in names if name in ad}


def _last(count: int, newest: int) -> Sequence[int]:
    return range(newest - min(count, MAX_REPEATS) + 1, newest + 1)
