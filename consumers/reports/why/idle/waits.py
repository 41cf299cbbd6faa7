"""How long jobs like this one have lately waited for their first start."""

import msgspec

from condorbus.common.ads.measures import Unit
from condorbus.common.ads.readable import readable
from condorbus.common.ads.values import Ad, amount, text
from condorbus.common.system import clock
from condorbus.common.units import iso
from condorbus.consumers.engine.dataset import Dataset
from condorbus.consumers.engine.selection import within
from condorbus.consumers.engine.terms import attribute
from condorbus.consumers.reports.usage.hours import IS_JOB
from condorbus.consumers.reports.why.lookup import endings
from condorbus.consumers.store.aggregates import Figure
from condorbus.consumers.store.conditions import Condition, Not, Predicate, fields_in

DAYS = 7
MIN_CASES = 5
"""With fewer of its user's own, everyone's count."""


class Waits(msgspec.Struct):
    """Eight in ten of the cases waited between these times."""

    cases: int
    low_seconds: int
    high_seconds: int
    is_own: bool
    """Whether the cases are all of the same user."""

    def describe(self) -> str:
        low, high = (readable(each, Unit("duration", 1)) for each in (self.low_seconds, self.high_seconds))
        cases = f"{self.cases:,} similar job{'s' * (self.cases > 1)}{' of the same user' * self.is_own}"
        span = low if low == high else f"{low} to {high}"
        mostly = "mostly " * (self.cases >= 10)
        return f"In the last {DAYS} days here, {cases} {mostly}waited {span}. That is no promise."


def recent_waits(data: Dataset, job: Ad) -> Waits | None:
    """Similar jobs asked for half to twice its cores and memory, and like it for GPUs or for none."""
    since, with_gpus = int(clock.now()) - DAYS * 86400, Condition("RequestGPUs", ">", 0)
    tests: list[Predicate] = [
        *(IS_JOB, Condition("JobStartDate", ">=", since), Condition("WaitHr", "exists")),
        *within([job["pool"]]),
        with_gpus if amount(job, "RequestGPUs") else Not(with_gpus),
    ]
    for name in ("RequestCpus", "RequestMemory"):
        if size := amount(job, name):
            tests += [Condition(name, ">=", size / 2), Condition(name, "<=", size * 2.0)]
    live = list(data.select("job", tests).documents(["EndUser", "key", *fields_in(tests)]))
    started = data.select("history", [*within((), since), *tests])
    # One that has just ended can be in both.
    ended = endings(data)
    more = [each | {"@timestamp": iso(clock.now())} for each in live if each["key"] not in ended]
    term = attribute(started.filter.vocabulary, "WaitHr")
    figures = [
        (Figure("count"), None),
        *((Figure("percentile", term.key, percent=p), term) for p in (10, 90)),
    ]
    for own in [[Condition("EndUser", "is", text(job, "EndUser") or "")], []]:
        cases, low, high = next(started.narrowed(*own).plus(more).groups((), figures))
        if cases >= (MIN_CASES if own else 1):
            return Waits(int(cases), round(low * 3600), round(high * 3600), bool(own))
    return None
