"""How many records the store has for each kind, daemon and day. Only what may have changed is counted again."""

import math
import time
from collections import defaultdict
from datetime import date, timedelta

from condorbus.common.ads.kinds import KINDS
from condorbus.common.system import clock
from condorbus.common.units import day_of, iso, start_of
from condorbus.consumers.store import Condition, Store, indices, latest
from condorbus.consumers.store.aggregates import TIME, Figure, Key

TRUST_SECONDS = 30
"""For this long, a figure that is as expected is not checked."""
_Days = dict[date, dict[str, int]]
_NAMED_IN = {"schedd": "ScheddName", "startd": "StartdName"}


class StoredCounts:
    """Pools are not told apart, since a record is stored once, under whichever pool sent it first.

    The figures of each index are kept in the store, so that a short run need not count everything.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._known: dict[str, _Days] = {}
        self._checked_at: defaultdict[str, float] = defaultdict(lambda: -math.inf)
        self.begin()

    def begin(self, *, thoroughly: bool = False) -> None:
        """A comparison begins. `thoroughly` also finds changes that leave an index with as many records."""
        self._began = time.monotonic()
        self._is_thorough = thoroughly

    def count(self, kind: str, name: str, day: date, expected: int) -> int:
        index = indices.records(kind, start_of(day))
        age = self._began - self._checked_at[index]
        if age >= TRUST_SECONDS or (age > 0 and self._of(index, name, day) != expected):
            self._check(kind, index)
        return self._of(index, name, day)

    def count_after(self, kind: str, name: str, when: float) -> int:
        """Those of the same day that are later."""
        named = [Condition(_NAMED_IN[KINDS[kind].daemon], "is", name)]
        end = start_of(day_of(when)) + 86399
        times = [Condition(TIME.field, ">", iso(when)), Condition(TIME.field, "<=", iso(end))]
        return self._store.count(indices.records(kind, when), named + times)

    def _of(self, index: str, name: str, day: date) -> int:
        return self._known[index].get(day, {}).get(name, 0)

    def _check(self, kind: str, index: str) -> None:
        store, now = self._store, time.monotonic()
        store.refresh(index)
        known = self._known.get(index) or latest.get(store, "stock", "", index, _Days) or {}
        days = self._grouped(kind, index, []) if self._is_thorough else self._updated(kind, index, known)
        if days != known:
            store.write([latest.put("stock", "", index, clock.now(), days)])
        self._known[index], self._checked_at[index] = days, now

    def _updated(self, kind: str, index: str, known: _Days) -> _Days:
        """As a rule only the last two days have changed."""
        if self._store.count(index) == _total(known):
            return known
        cut = max(known, default=day_of(86400)) - timedelta(days=1)
        older, at_cut = {day: names for day, names in known.items() if day < cut}, iso(start_of(cut))
        if self._store.count(index, [Condition(TIME.field, "<", at_cut)]) != _total(older):
            return self._grouped(kind, index, [])
        return older | self._grouped(kind, index, [Condition(TIME.field, ">=", at_cut)])

    def _grouped(self, kind: str, index: str, where: list[Condition]) -> _Days:
        keys = [TIME._replace(period="day"), Key(_NAMED_IN[KINDS[kind].daemon], "keyword")]
        days: _Days = {}
        for start, name, count in self._store.group(index, where, keys, [Figure("count")]):
            days.setdefault(day_of(start), {})[str(name or "")] = count
        return days


def _total(days: _Days) -> int:
    return sum(sum(names.values()) for names in days.values())
