"""Feeds one schedd's ads to `events_of`, and keeps each job's tally between them."""

from collections.abc import Callable, Iterable, Sequence
from itertools import islice

import msgspec

from condorbus.common.ads.derived import job_id as short_id
from condorbus.common.ads.jobevents import count
from condorbus.common.ads.jobs import is_data_slot, job_id
from condorbus.common.ads.values import Ad, Item
from condorbus.common.errors import UnavailableError

from .published import Position, Published
from .rows import events_of
from .tally import Tally, moment

MAX_DOUBTS = 2000
"""So many jobs are asked for by their ids in one look."""


class _Glance(msgspec.Struct):
    """Spares decoding the whole ad."""

    ClusterId: object = None
    ProcId: object = None
    JobStatus: object = None
    EnteredCurrentStatus: object = None
    NumJobStarts: object = None


class Follower:
    def __init__(self, published: Published, pool: str, schedd: str, extra: Sequence[str]) -> None:
        self.name = f"{pool}#{schedd}"
        self._published = published
        self._schedd = schedd
        self._extra = extra
        self._doubts: dict[str, None] = {}

    def follow(
        self, ads: Iterable[Ad], position: Position, publish: Callable[[list[Item]], None], *, since: int
    ) -> None:
        """A tally is saved once its events are published. Those from before `since` are only counted."""
        named = [(job, ad) for ad in ads if (job := job_id(ad, self._schedd)) and not is_data_slot(ad)]
        if not named:
            return
        tallies = self._published.tallies(self.name, (job for job, _ in named))
        items = []
        for job, ad in named:
            # What is inferred at the first sight of an old job may be of any age.
            has_past = not tallies[job].events and moment(ad, "QDate") < since and "ServerTime" in ad
            rows, tallies[job] = events_of(job, ad, tallies[job], self._extra)
            items += [
                Item(key, msgspec.json.encode(row))
                for key, row in rows.items()
                if row["time"] >= since and not (has_past and row["inferred"])
            ]
            self._doubts.pop(short_id(ad) or "", None)
        if items:
            publish(items)
        self._published.save_tallies(self.name, position.sweeps, tallies)

    def compare(self, live: Sequence[Item]) -> None:
        """Notes the jobs of a full poll that are not as they were last seen. Any thread may call this."""
        try:
            tallies = self._published.tallies(self.name, (item.key for item in live))
        except UnavailableError:
            # That is for the next look to report, and must not fail the poll.
            return
        for item in live:
            ad = msgspec.structs.asdict(msgspec.json.decode(item.body, type=_Glance))
            if _differs(ad, tallies[item.key]) and (name := short_id(ad)):
                self._doubts[name] = None

    def take_doubts(self) -> list[str]:
        """The ids of some of those jobs."""
        taken = list(islice(self._doubts.copy(), MAX_DOUBTS))
        for name in taken:
            self._doubts.pop(name, None)
        return taken


def _differs(ad: Ad, tally: Tally) -> bool:
    seen = (count(ad, "JobStatus"), moment(ad, "EnteredCurrentStatus"))
    return seen != (tally.status, tally.entered) or count(ad, "NumJobStarts") > tally.starts
