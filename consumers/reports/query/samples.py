"""Finds the samples that show each pool at a past time."""

from collections.abc import Sequence

from condorbus.common.ads.measures import DATE
from condorbus.common.ads.readable import readable
from condorbus.common.units import LAST_DATE, brief, iso
from condorbus.consumers.engine.dataset import Dataset
from condorbus.consumers.health.doubts import Coverage, Doubt
from condorbus.consumers.store import Condition, Store
from condorbus.consumers.store.aggregates import TIME, Figure, Key
from condorbus.consumers.store.conditions import AllOf, AnyOf, Predicate

from .options import QueryOptions

REACH_SECONDS = 86400
"""A sample that is further from the time that was asked for tells nothing about it."""
_POOL = Key("pool", "keyword")


def nearest_samples(
    data: Dataset, store: Store, question: QueryOptions, when: float
) -> tuple[Predicate, list[str], Coverage]:
    """A test for their documents, and remarks on them. One snapshot of each scope is kept in each interval."""
    pattern, period, pools = question.pattern, data.config.index.sample_interval, data.pools
    near: list[Predicate] = [
        Condition(TIME.field, ">=", iso(max(0, when - REACH_SECONDS - period))),
        Condition(TIME.field, "<=", iso(min(LAST_DATE, when + REACH_SECONDS + period))),
    ]
    times: dict[str, list[float]] = {}
    for pool, time, _ in store.group(pattern, near, [_POOL, TIME], [Figure("count")]):
        if not pools or pool in pools:
            times.setdefault(pool, []).append(time)
    tests, remarks, doubts = [], [], []
    for pool in sorted(times):
        nearest = min(times[pool], key=lambda time: (abs(time - when), time))
        same = [
            time
            for time in times[pool]
            if time == nearest or (period and time // period == nearest // period)
        ]
        test, is_complete = _latest_of_each_scope(store, pattern, pool, same)
        tests.append(test)
        away = f"{brief(abs(nearest - when))} {'later' if nearest > when else 'earlier'}"
        remarks.append(f"The sample of {pool} is of {readable(nearest, DATE, data.zone)}, {away}.")
        if not is_complete:
            cause = "its poll got only a part of the ads"
            doubts.append(Doubt("incomplete", question.kind, pool, "", f"the sample of {pool}", cause))
    return AnyOf(tuple(tests)), remarks, Coverage((), doubts)


def _latest_of_each_scope(
    store: Store, pattern: str, pool: str, times: Sequence[float]
) -> tuple[Predicate, bool]:
    """An earlier one is left from a snapshot that stayed unfinished."""
    of_pool = Condition("pool", "is", pool)
    where = [of_pool, Condition(TIME.field, "in", tuple(map(iso, times)))]
    latest: dict[str, tuple[str, bool]] = {}
    for each in store.search(pattern, where, fields=("scope", TIME.field, "complete")):
        latest[each["scope"]] = max(
            latest.get(each["scope"], ("", False)), (each[TIME.field], each["complete"])
        )
    chosen = Condition(TIME.field, "in", tuple(sorted({time for time, _ in latest.values()})))
    return AllOf((of_pool, chosen)), all(is_complete for _, is_complete in latest.values())
