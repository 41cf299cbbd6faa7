"""Which records the store lacks: the gaps that were reported, and the days on which it has fewer than were sent."""

from collections.abc import Collection, Iterator
from datetime import date
from itertools import groupby

import msgspec

from condorbus.common.messages.events import Gap
from condorbus.common.units import start_of
from condorbus.consumers.store import Put, Store, latest

from .damage import gaps_of

MISSING = "missing"
"""The reason of a gap that follows from a balance."""


class Day(msgspec.Struct):
    sent: int
    difference: int
    """What the store has beyond that. Below 0, records are missing."""
    found_at: float
    """By the producer's clock: when the day last came to need a second read."""
    is_reread: bool = False


class Balance(msgspec.Struct):
    """One row of a producer's counts against the store. Days that agree are left out."""

    ad_kind: str
    scope: str
    observed_at: float = 0
    days: dict[date, Day] = {}

    @property
    def differences(self) -> dict[date, int]:
        return {day: each.difference for day, each in self.days.items() if each.difference}

    def gaps(self) -> Iterator[Gap]:
        """One for each run of days."""
        short = sorted(day for day, each in self.days.items() if each.difference < 0)
        for _, run in groupby(enumerate(short), lambda each: each[1].toordinal() - each[0]):
            days = [day for _, day in run]
            missing = -sum(self.days[day].difference for day in days)
            yield Gap(
                ad_kind=self.ad_kind,
                scope=self.scope,
                reason=MISSING,
                start=start_of(days[0]),
                end=start_of(days[-1]) + 86399,
                missing=missing,
                detail=f"the store lacks {missing:,} of the records that were sent",
                remedy=_LOST if all(self.days[day].is_reread for day in days) else _ASKED.format(days[0]),
            )


_ASKED = (
    "wait: the producer is asked to send them again. If it cannot be reached, run"
    " `condorbus produce --once --since {}` at its site"
)
_LOST = (
    "`condorbus import` a backup of the history files, since a second read of the daemon did not bring them;"
    " or accept the loss with `condorbus verify --close-gaps`"
)


def is_being_refilled(gap: Gap) -> bool:
    return gap.reason == MISSING and gap.remedy != _LOST


def open_gaps(store: Store, pools: Collection[str] = ()) -> list[tuple[str, Gap]]:
    gaps = {
        (pool, gap.key): gap
        for pool, _, each in latest.every(store, "balance", Balance)
        for gap in each.gaps()
    }
    gaps |= {(pool, gap.key): gap for lost in store.damage() for pool, gap in gaps_of(lost)}
    gaps |= {(pool, key): gap for pool, key, gap in latest.every(store, "gap", Gap)}
    return [
        (pool, gap)
        for (pool, _), gap in sorted(gaps.items())
        if not gap.closed and (not (pools and pool) or pool in pools)
    ]


def note_gap(pool: str, gap: Gap, when: float) -> list[Put]:
    """A repeat opens no gap again that has been closed. Of a balance's gap, only that it was accepted is news."""
    if gap.reason == MISSING and not (gap.closed and gap.missing):
        return []
    return [latest.put("gap", pool, gap.key, when, gap)._replace(replace=gap.closed)]


def floor_of(store: Store, pool: str) -> float:
    """The pool's records before this time were deleted on purpose."""
    return latest.get(store, "floor", pool, "", float) or 0
