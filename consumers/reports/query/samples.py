"""Finds the samples that show each pool at a past time."""

from collections.abc import Collection, Sequence

from condorbus.common.units import LAST_DATE, brief, iso
from condorbus.consumers.store import Condition, Store
from condorbus.consumers.store.aggregates import TIME, Figure, Key
from condorbus.consumers.store.conditions import AllOf, AnyOf, Predicate

REACH_SECONDS = 86400
"""A sample that is further from the time that was asked for tells nothing about it."""
_POOL = Key("pool", "keyword")


def nearest_samples(
    store: Store, pattern: str, when: float, period: float, pools: Collection[str]
) -> tuple[Predicate, list[str], bool]:
    """A test for their documents, remarks on them, and whether all are complete.

    One snapshot of each scope is kept in each `period`.
    """
    near: list[Predicate] = [
        Condition(TIME.field, ">=", iso(max(0, when - REACH_SECONDS - period))),
        Condition(TIME.field, "<=", iso(min(LAST_DATE, when + REACH_SECONDS + period))),
    ]
    times: dict[str, list[float]] = {}
    for pool, time, _ in store.group(pattern, near, [_POOL, TIME], [Figure("count")]):
        if not pools or pool in pools:
            times.setdefault(pool, []).append(time)
    tests, remarks, are_complete = [], [], True
    for pool in sorted(times):
        nearest = min(times[pool], key=lambda time: (abs(time - when), time))
        same = [
            time
            for time in times[pool]
            if time == nearest or (period and time // period == nearest // period)
        ]
        test, is_complete = _latest_of_each_scope(store, pattern, pool, same)
        tests.append(test)
        are_complete &= is_complete
        away = f"{brief(abs(nearest - when))} {'later' if nearest > when else 'earlier'}"
        doubt = "" if is_complete else " It is incomplete."
        remarks.append(f"The sample of {pool} is of {iso(nearest)[:19]}Z, {away}.{doubt}")
    return AnyOf(tuple(tests)), remarks, are_complete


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
