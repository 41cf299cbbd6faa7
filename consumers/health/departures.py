"""When jobs left each queue, and how far back they reach. Until their records are stored, that time lacks them."""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from condorbus.common.ads.jobs import COMPLETED, REMOVED, filing_time
from condorbus.common.ads.values import Ad, date, number
from condorbus.common.units import day_of
from condorbus.consumers.store import Store, latest

LATEST = 30
Reach = Literal["began", "ended"]
"""A job counts in a report from its first start on, or only at its end."""


class Departure(NamedTuple):
    """The jobs that were in a queue at one time and not at a later one, and the earliest of their dates."""

    seen_at: float
    missed_at: float
    began: float
    ended: float


def note_departure(
    store: Store, pool: str, schedd: str, jobs: Iterable[Ad], seen_at: float, missed_at: float
) -> None:
    """The latest are kept as they are, and the others as one for each day."""
    began = ended = seen_at
    for job in jobs:
        if number(job, "JobStatus") in (COMPLETED, REMOVED):
            ended = min(ended, filing_time(job) or ended)
        began = min(began, ended, date(job, "JobStartDate") or began)
    known = latest.get(store, "departures", pool, schedd, list[Departure]) or []
    known.append(Departure(seen_at, missed_at, began, ended))
    older = slice(-LATEST - 2, -LATEST)
    if len({day_of(each.missed_at) for each in known[older]}) == 1:
        seen, missed, starts, ends = zip(*known[older], strict=True)
        known[older] = [Departure(min(seen), max(missed), min(starts), min(ends))]
    store.write([latest.put("departures", pool, schedd, missed_at, known)])


def departures_of(store: Store) -> dict[tuple[str, str], list[Departure]]:
    """By pool and schedd."""
    found = latest.every(store, "departures", list[Departure])
    return {(pool, schedd): each for pool, schedd, each in found}


def earliest(departures: Sequence[Departure], reach: Reach, start: float, end: float) -> float:
    """How far back the jobs reach that may have left between these times."""
    own = (each for each in departures if each.seen_at < end and start < each.missed_at)
    return min([start, *(getattr(each, reach) for each in own)])
