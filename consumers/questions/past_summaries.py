"""The stored summaries that are nearest to a time."""

from collections.abc import Collection
from typing import NamedTuple

import msgspec

from condorbus.common.ads.values import Ad
from condorbus.common.units import iso
from condorbus.consumers.reports import jobs, schedds, slots
from condorbus.consumers.reports.figures import in_order
from condorbus.consumers.state.freshness import usual_lifetime
from condorbus.consumers.store import Condition, Order, Store, latest
from condorbus.consumers.store.arranging import TIME
from condorbus.consumers.store.conditions import Operator

DIMENSIONS = {"slots": slots.DIMENSIONS, "jobs": jobs.DIMENSIONS, "schedds": schedds.DIMENSIONS}
_STORE_FIELDS = ("@timestamp", "origin")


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
