"""The stored summaries that are nearest to a time."""

import math
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import msgspec

from condorbus.common.ads.values import Ad
from condorbus.common.units import LAST_DATE, iso
from condorbus.consumers.reports import jobs, schedds, slots
from condorbus.consumers.reports.figures import in_order
from condorbus.consumers.state.freshness import usual_lifetime
from condorbus.consumers.store import Condition, Store, latest

DIMENSIONS = {"slots": slots.DIMENSIONS, "jobs": jobs.DIMENSIONS, "schedds": schedds.DIMENSIONS}
_FIRST_RADIUS = 300.0
_GROWTH = 8
_FEW = 30
"""No look reads more summaries' times than this."""
_PRECISION = 0.001
_TOTAL = Condition("key", "is", "total")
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
    if (found := _nearest_time(store, pool, kind, when)) is None:
        return Nearest(pool, kind, [])
    rows = [
        {name: value for name, value in document.items() if name not in _STORE_FIELDS}
        for document in _between(store, pool, kind, found, found)
    ]
    return Nearest(pool, kind, in_order(rows, DIMENSIONS[kind]), found - when)


def _nearest_time(store: Store, pool: str, kind: str, when: float) -> float | None:
    """Widens a window around `when` until it holds a summary, and narrows it until it holds only a few."""
    empty, crowded, radius = 0.0, math.inf, _FIRST_RADIUS
    nearest = None
    while empty < LAST_DATE and crowded - empty > _PRECISION:
        totals = _between(store, pool, kind, when - radius, when + radius, [_TOTAL], ["observed_at"])
        if times := [float(total["observed_at"]) for total in islice(totals, _FEW)]:
            nearest, crowded = min(times, key=lambda time: (abs(time - when), time)), radius
            if len(times) < _FEW:
                break
        else:
            empty = radius
        radius = min(radius * _GROWTH, (empty + crowded) / 2)
    return nearest


def _between(
    store: Store,
    pool: str,
    kind: str,
    start: float,
    end: float,
    more: Sequence[Condition] = (),
    fields: Sequence[str] | None = None,
) -> Iterator[Ad]:
    where = [
        Condition("pool", "is", pool),
        Condition("@timestamp", ">=", iso(min(max(start, 0), LAST_DATE))),
        Condition("@timestamp", "<=", iso(min(max(end, 0), LAST_DATE))),
    ]
    return store.search(f"summary-{kind}-*", [*where, *more], fields=fields)
