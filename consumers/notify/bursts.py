"""Finds the minutes in which far more jobs than usual were submitted, held or evicted."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from condorbus.common.ads.jobevents import JOB_EVENT
from condorbus.common.messages.findings import Happening
from condorbus.consumers.engine.selection import within
from condorbus.consumers.reports.findings.timeline import LONGEST_BURST
from condorbus.consumers.store import Condition, Put, latest
from condorbus.consumers.store.conditions import Predicate

from .census import MAX_NAMES
from .watch import Watch

KIND = "bursts"
DAY = 86400
MIN_JOBS = 20
MIN_A_MINUTE = 3
TIMES_USUAL = 3
LATE_SECONDS = 300
"""Events can be stored so late, so those minutes are counted again."""
_CAUSES = {"submitted": "", "held": "HoldCause", "evicted": "VacateReason"}


def usual_rate(watch: Watch, kind: str, tests: list[Predicate], before: float) -> float:
    """Such records a second, in the day before that time or in as much of it as is stored."""
    day = within((), before - DAY, before)
    [(count,)] = watch.groups(kind, [*day, *tests], "")
    [(first,)] = watch.groups(kind, day, "", "min(@timestamp)") if count else [(before,)]
    return float(count / max(3600, before - first))


def find_bursts(watch: Watch) -> Iterator[Put | Happening]:
    """One that still grows is given again, with the same beginning."""
    if not any(last.poll.ad_kind == JOB_EVENT and not last.why_old() for last in watch.polls):
        return
    settled = (watch.now - LATE_SECONDS) // 60 * 60
    since = max(latest.get(watch.store, KIND, watch.pool, "", float) or settled, settled - DAY)
    tests = [*within((), since), Condition("event", "in", tuple(_CAUSES))]
    counts: dict[str, dict[int, int]] = {event: {} for event in _CAUSES}
    for event, minute, count in watch.groups(JOB_EVENT, tests, "event minute"):
        counts[event][minute] = count
    again_from = settled
    for event, minutes in counts.items():
        for start, end in _bursts(watch, event, minutes, since):
            again_from = min(again_from, start) if end >= settled else again_from
            burst = _described(watch, event, start, end)
            if event != "evicted" or burst.count - _held_in_runs(watch, start, end) >= MIN_JOBS:
                yield burst
    yield latest.put(KIND, watch.pool, "", watch.now, again_from)


def _bursts(watch: Watch, event: str, minutes: dict[int, int], since: float) -> Iterator[tuple[int, int]]:
    if sum(minutes.values()) < MIN_JOBS:
        return
    usual = 60 * usual_rate(watch, JOB_EVENT, [Condition("event", "is", event)], since)
    runs: list[list[int]] = []
    for at in sorted(at for at, count in minutes.items() if count >= TIMES_USUAL * usual):
        if not (runs and at == runs[-1][-1] + 60 < runs[-1][0] + LONGEST_BURST):
            runs.append([])
        runs[-1].append(at)
    for run in runs:
        if sum(minutes[at] for at in run) >= max(MIN_JOBS, MIN_A_MINUTE * len(run)):
            yield run[0], run[-1] + 60


def _held_in_runs(watch: Watch, start: int, end: int) -> int:
    """Such a hold is an eviction too, and is told once."""
    tests = [*within((), start, end), Condition("event", "is", "held"), Condition("RemoteHost", "exists")]
    return int(watch.groups(JOB_EVENT, tests, "")[0][0])


def _described(watch: Watch, event: Any, start: int, end: int) -> Happening:
    tests = [*within((), start, end), Condition("event", "is", event)]
    rows = watch.groups(JOB_EVENT, tests, f"user {_CAUSES[event]}", "count min(@timestamp) max(@timestamp)")
    users, causes = Counter[str](), Counter[str]()
    for user, *told, count, _, _ in rows:
        users[str(user)] += count
        causes[str(told[0]) if any(told) else ""] += count
    [(cause, most)] = causes.most_common(1)
    return Happening(
        time=min(row[-2] for row in rows),
        until=max(row[-1] for row in rows),
        what=event,
        of="job",
        count=users.total(),
        names=[name for name, _ in users.most_common(MAX_NAMES)],
        detail=cause[:300] if 2 * most > users.total() else "",
    )
