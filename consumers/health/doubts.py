"""What an answer rests on, and what it may lack. `coverage` works these out."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from datetime import UTC, tzinfo
from typing import Literal, NamedTuple

import msgspec

from condorbus.common.system import clock
from condorbus.common.units import LAST_DATE

from .departures import Reach

State = Literal["out of date", "incomplete"]
IsAsked = Callable[[str, str], bool]
"""Whether a question can be about this pool and schedd. The schedd is empty for a collector's ads."""
MAX_REMARKS = 5
NOW_SECONDS = 2
"""A period that ends within so long before now is one up to now."""


class Age(msgspec.Struct, kw_only=True):
    """How recent one source of a result is. `read_at` is in epoch seconds, and for imported ads their own date.

    `old` says why it is out of date, and is empty while it is current.
    """

    kind: str
    pool: str
    scope: str = ""
    read_at: float | None
    old: str = ""
    complete: bool = True
    imported: bool = False


class Doubt(msgspec.Struct, frozen=True):
    """Why an answer may lack something from `since` until `until`. No `pool` or no `schedd` means any."""

    state: State
    kind: str
    pool: str
    schedd: str
    subject: str
    cause: str
    since: float = 0
    until: float = LAST_DATE

    def __str__(self) -> str:
        return f"{self.state.capitalize()}: {self.subject}: {self.cause.rstrip('.')}."


class Coverage(NamedTuple):
    freshness: Sequence[Age] = ()
    doubts: Sequence[Doubt] = ()

    def is_whole(self, since: float = 0, until: float = LAST_DATE, pool: str = "", schedd: str = "") -> bool:
        return not any(
            each.since < until
            and since < each.until
            and (not pool or each.pool in ("", pool))
            and (not schedd or each.schedd in ("", schedd))
            for each in self.doubts
        )

    def only(self, is_kept: Callable[[Doubt], bool]) -> "Coverage":
        return Coverage(self.freshness, list(filter(is_kept, self.doubts)))

    def remarks(self) -> list[str]:
        said = list(dict.fromkeys(map(str, sorted(self.doubts, key=lambda each: each.state == "incomplete"))))
        if len(said) > MAX_REMARKS + 1:
            others = [each for each in self.doubts if str(each) in said[MAX_REMARKS:]]
            names = ", ".join(list(dict.fromkeys(each.schedd or each.pool for each in others))[:20])
            said[MAX_REMARKS:] = [f"Incomplete or out of date for {len(others)} more causes, as of {names}."]
        return said


def states_of(doubts: Iterable[Doubt]) -> str:
    """For the end of a title: ` (incomplete: ap1; out of date: ap2)`, or nothing."""
    schedds = defaultdict[State, set[str]](set)
    for each in doubts:
        schedds[each.state].add(each.schedd)
    states = (f"{state}: {', '.join(sorted(names - {''}))}" for state, names in sorted(schedds.items()))
    return f" ({'; '.join(each.removesuffix(': ') for each in states)})" if schedds else ""


def joined(parts: Iterable[Coverage]) -> Coverage:
    parts = list(parts)
    return Coverage(
        [age for each in parts for age in each.freshness], [d for each in parts for d in each.doubts]
    )


class Scope(NamedTuple):
    """What a question is about. No `pools` means all."""

    kind: str
    pools: Collection[str] = ()
    since: float = 0
    until: float = LAST_DATE
    zone: tzinfo = UTC
    is_asked: IsAsked = lambda pool, schedd: True
    is_optional: bool = False
    """The answer can do without this kind, where it is not kept."""
    reach: Reach | None = None
    """Set if it counts the jobs in the queues too, so that it loses those that leave until it has their records."""

    @property
    def is_up_to_now(self) -> bool:
        """Such a question can do without the last minutes. One with an end in the past cannot."""
        return self.until >= clock.now() - NOW_SECONDS
