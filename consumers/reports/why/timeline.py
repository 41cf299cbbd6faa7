"""A job's story in order of time, from its ad and from whatever epochs and events are stored."""

from collections.abc import Iterator, Sequence

import msgspec

from condorbus.common.ads.holds import hold_name
from condorbus.common.ads.jobs import COMPLETED, HELD, REMOVED, as_it_ended, is_running, record_time
from condorbus.common.ads.values import Ad, date, flag, number, text
from condorbus.consumers.documents.runs import FIRST_VACATE_CODE, vacate_code

_ORDER = ("submitted", "run", "held", "released", "finished", "removed")
_SAME_SECONDS = 2


class Moment(msgspec.Struct, omit_defaults=True):
    event: str
    time: int | None
    """None where the ad proves it and does not say when."""
    seconds: int | None = None
    host: str | None = None
    detail: str | None = None


def timeline(job: Ad, epochs: Sequence[Ad], events: Sequence[Ad]) -> list[Moment]:
    ended = as_it_ended(job)
    moments = [Moment("submitted", _time(job, "QDate")), *_runs(ended, epochs), *_holds(job, events)]
    if number(ended, "JobStatus") == COMPLETED:
        moments.append(Moment("finished", record_time(job), detail=exit_of(job)))
    if number(job, "JobStatus") == REMOVED:
        left = _time(job, "EnteredCurrentStatus") or record_time(job)
        moments.append(Moment("removed", left, detail=text(job, "RemoveReason")))
    submitted = moments[0].time or 0
    return sorted(moments, key=lambda each: (each.time or submitted, _ORDER.index(each.event)))


def exit_of(ad: Ad) -> str | None:
    if flag(ad, "ExitBySignal"):
        return f"signal {number(ad, 'ExitSignal') or '(unknown)'}"
    return None if (code := number(ad, "ExitCode")) is None else f"exit code {code}"


def _runs(job: Ad, epochs: Sequence[Ad]) -> Iterator[Moment]:
    runs = {_time(each, "JobCurrentStartDate"): each for each in epochs if each.get("CountsAs") != "data"}
    last = _time(job, "JobCurrentStartDate")
    if last and is_running(job):
        runs.pop(last, None)
        yield Moment("run", last, host=text(job, "RemoteHost"), detail="still running")
    elif last and last not in runs:
        ending = exit_of(job) if number(job, "JobStatus") == COMPLETED else _ending(job)
        yield Moment("run", last, _seconds(job), text(job, "LastRemoteHost"), ending)
    for start, run in runs.items():
        yield Moment("run", start, _seconds(run), text(run, "RemoteHost", "LastRemoteHost"), _ending(run))
    if (unknown := int(number(job, "NumJobStarts") or 0) - len({*runs, last} - {None})) > 0:
        first = _time(job, "JobStartDate")
        yield Moment(
            "run",
            None if first in (*runs, last) else first,
            detail=f"{unknown} more, of which no epoch is stored",
        )


def _seconds(run: Ad) -> int | None:
    return run["RunEndDate"] - run["RunStartDate"] if "RunEndDate" in run else None


def _ending(run: Ad) -> str | None:
    if (code := vacate_code(run)) is None:
        return exit_of(run) or "cut short"
    reason = text(run, "VacateReason")
    return f"{'held' if code < FIRST_VACATE_CODE else 'evicted'}: {reason or hold_name(code)}"


def _holds(job: Ad, events: Sequence[Ad]) -> Iterator[Moment]:
    is_held, since = number(job, "JobStatus") == HELD, _time(job, "EnteredCurrentStatus")
    known = [each for each in events if each.get("event") in ("held", "released")]
    holds = [each for each in known if each["event"] == "held"]
    for each in known:
        reason = text(each, "HoldReason", "HoldReasonName") if each in holds else text(each, "ReleaseReason")
        yield Moment(each["event"], _time(each, "time"), detail=reason)
    if is_held and not any(abs((_time(each, "time") or 0) - (since or 0)) <= _SAME_SECONDS for each in holds):
        yield Moment("held", since, detail=text(job, "HoldReason", "HoldReasonName"))
    if (earlier := text(job, "LastHoldReason")) and len(holds) <= is_held:
        yield Moment("held", None, detail=earlier)


def _time(ad: Ad, name: str) -> int | None:
    return int(when) if (when := date(ad, name)) else None
