"""A job's story in order of time, from its ad and from whatever epochs and events are stored."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import msgspec

from condorbus.common.ads.holds import hold_name
from condorbus.common.ads.jobs import COMPLETED, HELD, REMOVED, as_it_ended, is_running, record_time
from condorbus.common.ads.values import Ad, date, flag, number, text
from condorbus.consumers.documents.runs import FIRST_VACATE_CODE, vacate_code

_ORDER = ("submitted", "before a run", "run", "held", "finished", "removed")
"""Within a second. A release goes as a hold does, and they keep the order of their events."""
_SAME_SECONDS = 2


class Moment(msgspec.Struct, omit_defaults=True):
    event: str
    time: int | None
    """None where the ad proves it and does not say when."""
    seconds: int | None = None
    host: str | None = None
    detail: str | None = None


def timeline(job: Ad, epochs: Sequence[Ad], events: Sequence[Ad]) -> list[Moment]:
    ended, epochs = as_it_ended(job), [each for each in epochs if each.get("CountsAs") != "data"]
    moments = [Moment("submitted", _time(job, "QDate")), *_runs(ended, epochs)]
    if number(ended, "JobStatus") == COMPLETED:
        moments.append(Moment("finished", record_time(job), detail=exit_of(job)))
    if number(job, "JobStatus") == REMOVED:
        left = _time(job, "EnteredCurrentStatus") or record_time(job)
        moments.append(Moment("removed", left, detail=text(job, "RemoveReason")))
    placed = [*((each.time, each.event, each) for each in moments), *_holds(job, epochs, events)]
    placed.sort(key=lambda each: (each[0] or moments[0].time or 0, _ORDER.index(each[1])))
    return [moment for _, _, moment in placed]


def exit_of(ad: Ad) -> str | None:
    if flag(ad, "ExitBySignal"):
        return f"signal {number(ad, 'ExitSignal') or '(unknown)'}"
    return None if (code := number(ad, "ExitCode")) is None else f"exit code {code}"


def _runs(job: Ad, epochs: Sequence[Ad]) -> Iterator[Moment]:
    runs = {_time(each, "JobCurrentStartDate"): each for each in epochs}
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
    is_told = code == number(run, "VacateReasonCode")
    reason = text(run, "VacateReason") if is_told else text(run, "HoldReason", "LastHoldReason")
    return f"{'held' if code < FIRST_VACATE_CODE else 'evicted'}: {reason or hold_name(code)}"


def _holds(job: Ad, epochs: Sequence[Ad], events: Sequence[Ad]) -> Iterator[tuple[int | None, str, Moment]]:
    """And the releases, each with the time and the place in `_ORDER` by which it is sorted."""
    is_held, since = number(job, "JobStatus") == HELD, _time(job, "EnteredCurrentStatus")
    events = sorted(events, key=lambda each: number(each, "sequence") or 0)
    holds = [each for each in events if each.get("event") == "held"]
    for at, each in enumerate(events):
        if (event := each.get("event")) in ("held", "released"):
            reason = (
                text(each, "HoldReason", "HoldReasonName") if event == "held" else text(each, "ReleaseReason")
            )
            time, limit = _time(each, "time"), _next_run(job, epochs, islice(events, at, None))
            # An inferred time is the latest that it can have been, which may be after the next run was given its slot.
            time = min(time, limit) if time and limit and flag(each, "inferred") else time
            yield time, "before a run" if time == limit else "held", Moment(event, time, detail=reason)
    if is_held and not any(abs((_time(each, "time") or 0) - (since or 0)) <= _SAME_SECONDS for each in holds):
        yield since, "held", Moment("held", since, detail=text(job, "HoldReason", "HoldReasonName"))
    if (earlier := text(job, "LastHoldReason")) and len(holds) <= is_held:
        before = (_time(run, "JobCurrentStartDate") or 0 for run in epochs if "LastHoldReason" not in run)
        yield max(before, default=None), "held", Moment("held", None, detail=earlier)


def _next_run(job: Ad, epochs: Sequence[Ad], later: Iterable[Ad]) -> int | None:
    """When the first run began that is known to have come after an event. `later` are the events that follow it."""
    start = next((number(each, "ordinal") for each in later if each.get("event") == "started"), None)
    runs = [run for run in (job, *epochs) if start and (number(run, "NumJobStarts") or 0) >= start]
    # A running job's `NumJobStarts` lags.
    times = (_time(run, "JobCurrentStartDate") for run in runs + [job] * is_running(job))
    return min(filter(None, times), default=None)


def _time(ad: Ad, name: str) -> int | None:
    return int(when) if (when := date(ad, name)) else None
