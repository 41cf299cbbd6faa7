"""The jobs of a period that failed, were removed or were held, by cause and user."""

import re
from collections.abc import Iterator

from condorbus.common.ads.holds import hold_name
from condorbus.common.ads.jobs import HELD
from condorbus.consumers.engine.dataset import Dataset
from condorbus.consumers.engine.question import Texts
from condorbus.consumers.reports.summary.history import remover_of
from condorbus.consumers.reports.usage.dimensions import dimension, expander
from condorbus.consumers.reports.usage.hours import IS_JOB, Asked, Span
from condorbus.consumers.reports.usage.sums import Sums
from condorbus.consumers.store.aggregates import Figure, from_cell
from condorbus.consumers.store.conditions import AnyOf, Condition, Predicate

Counts = tuple[str, object, int, float]
"""A cause in words, a user, her jobs, and their core hours."""
_FIGURES = {"jobs": (Figure("count"), ""), "hours": (Figure("sum"), "CoreHr")}
_REMOVERS = {
    "user": "by a user",
    "policy": "by a policy",
    "dagman": "by DAGMan",
    "other": "for another reason",
}
_EXITS = ("ExitBySignal", "ExitSignal", "ExitCode")
_CODES = ("HoldReasonCode", "LastHoldReasonCode")
_ROUTINE = ("SubmittedOnHold", "SpoolingInput")


def failures(data: Dataset, where: Texts, span: Span) -> Iterator[Counts]:
    failed, removed = (Condition("Outcome", "is", each) for each in ("failed", "removed"))
    for (by_signal, signal, code), counts in _ended(data, where, span, failed, *_EXITS):
        yield (f"killed by signal {signal or 'unknown'}" if by_signal else f"exit code {code}"), *counts
    for (reason,), counts in _ended(data, where, span, removed, "RemoveReason"):
        yield f"removed {_REMOVERS[remover_of(reason)]}", *counts


def holds(data: Dataset, where: Texts, span: Span) -> Iterator[Counts]:
    """Each job by its last hold: those that ended in the period, and those that were held in it and still are."""
    found = list(_ended(data, where, span, AnyOf(tuple(Condition(e, "exists") for e in _CODES)), *_CODES))
    tests: list[Predicate] = [IS_JOB, Condition("JobStatus", "is", HELD), *_held_during(*span)]
    if members := data.membership(data.vocabulary("job"), where):
        tests.append(members.at_its_time(_held_during))
    held = data.select("job", tests, where, (), expander(data), as_ever=True)
    *by, hours = (dimension(data, name) for name in (_CODES[0], "user", "CoreHr"))
    for code, user, jobs, lost in held.groups(
        by, [(Figure("count"), None), (Figure("sum", hours.key), hours)]
    ):
        found.append(([code], (user, jobs, lost or 0)))
    for codes, counts in found:
        name = hold_name(int(next((each for each in codes if isinstance(each, int | float)), 0)))
        if name not in _ROUTINE:
            yield re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower(), *counts


def _held_during(since: float, until: float) -> list[Predicate]:
    return [
        Condition("EnteredCurrentStatus", ">=", int(since)),
        Condition("EnteredCurrentStatus", "<", int(until)),
    ]


def _ended(
    data: Dataset, where: Texts, span: Span, test: Predicate, *by: str
) -> Iterator[tuple[list[object], tuple[object, int, float]]]:
    asked = Asked(where=where, since=span[0], until=span[1], tests=(IS_JOB, test))
    for place, sums in Sums(data, [*by, "user"], asked).counted(_FIGURES).items():
        *values, user = map(from_cell, place)
        yield values, (user, sums["jobs"], sums["hours"] or 0)
