"""The stored summaries that are nearest to a time, or spread over one."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import msgspec

from condorbus.common.ads.values import Ad
from condorbus.common.system import clock
from condorbus.common.units import iso
from condorbus.consumers.engine.selection import within
from condorbus.consumers.health.freshness import usual_lifetime
from condorbus.consumers.store import Condition, Order, Store, latest
from condorbus.consumers.store.aggregates import TIME, Figure
from condorbus.consumers.store.conditions import Operator
from condorbus.consumers.summaries import jobs, schedds, slots
from condorbus.consumers.summaries.figures import in_order

DIMENSIONS = {"slots": slots.DIMENSIONS, "jobs": jobs.DIMENSIONS, "schedds": schedds.DIMENSIONS}
_STORE_FIELDS = ("@timestamp", "origin", "interval")


class Nearest(NamedTuple):
    pool: str
    kind: str
    rows: list[Ad]
    """As they were published. Empty if the store no longer has any summary of this pool and kind."""
    offset: float = 0
    """By how many seconds it is later than the time that was asked for."""

    @property
    def is_far(self) -> bool:
        """Further off than figures stay current at the usual interval."""
        return abs(self.offset) > usual_lifetime(self.kind.removesuffix("s"))


class _Unread(msgspec.Struct):
    """Of the latest summaries, only which pools and kinds have one is needed."""


def nearest_summaries(store: Store, when: float, pools: Collection[str] = ()) -> list[Nearest]:
    """One for each pool and kind that was ever summarised. Of two that are equally near, the earlier."""
    known = [(pool, kind) for pool, kind, _ in latest.every(store, "summary", _Unread)]
    return [_nearest(store, pool, kind, when) for pool, kind in known if not pools or pool in pools]


def totals_over_time(
    store: Store, pool: str, kind: str, since: float, until: float, figures: Sequence[str], most: int
) -> list[Ad]:
    """`observed_at` and the figures of up to so many complete summaries, evenly spread, and ending in the last."""
    pattern, tests = f"summary-{kind}-*", [Condition("key", "is", "total"), *within([pool], since, until)]
    # A year has half a million, so the store first thins them.
    days = (min(until, clock.now()) - since) / 86400
    key = TIME._replace(period="day" if days > 200 else "hour" if days > 2 else "")
    times = sorted(last for _, last in store.group(pattern, tests, [key], [Figure("max", TIME)]))
    step = (times[-1] - times[0]) / (most - 1) if len(times) > most else 0.001
    chosen = {(time - times[0]) // step: iso(time) for time in times}
    tests.append(Condition(TIME.field, "in", tuple(chosen.values())))
    rows = store.search(pattern, tests, fields=("by", "complete", "observed_at", *figures), order=[TIME])
    return [
        {name: row.get(name, 0) for name in ("observed_at", *figures)}
        for row in rows
        if row["by"] == "total" and row["complete"]
    ]


def _nearest(store: Store, pool: str, kind: str, when: float) -> Nearest:
    pattern, of_pool = f"summary-{kind}-*", Condition("pool", "is", pool)
    sides: dict[Operator, Order] = {"<=": "newest", ">": [TIME]}
    near = [
        found
        for side, order in sides.items()
        for found in store.search(
            pattern, [of_pool, Condition(TIME.field, side, iso(max(0, when)))], order=order, limit=1
        )
    ]
    if (nearest := min(near, key=lambda row: abs(row["observed_at"] - when), default=None)) is None:
        return Nearest(pool, kind, [])
    rows = [
        {name: value for name, value in document.items() if name not in _STORE_FIELDS}
        for document in store.search(pattern, [of_pool, Condition(TIME.field, "=", nearest[TIME.field])])
    ]
    return Nearest(pool, kind, in_order(rows, DIMENSIONS[kind]), nearest["observed_at"] - when)
