"""Gives a report the documents of any kind, from the store or from ads that are read for it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, tzinfo
from functools import cached_property
from itertools import islice

from condorbus.common.ads.kinds import KINDS
from condorbus.common.ads.source import AdSource, PoolAds
from condorbus.common.ads.values import Ad
from condorbus.common.config.settings import Config
from condorbus.consumers.documents.fields import Fields
from condorbus.consumers.documents.fitting import Fitter
from condorbus.consumers.health.freshness import old_ads
from condorbus.consumers.hostmap.entries import Entry
from condorbus.consumers.hostmap.stored import stored_entries
from condorbus.consumers.store import Condition, Store
from condorbus.consumers.store.conditions import Not, Predicate
from condorbus.consumers.store.indices import patterns_of

from .athand import documents_of, with_groups
from .filter import Filter
from .language.tree import Node
from .language.vocabulary import Vocabulary
from .selection import Selection, within
from .storedads import StoredAds

IDS_AT_ONCE = 20_000


class Dataset:
    """A `source` of files has all kinds. A live pool has what is alive, and its records come from the store.

    No `pools` means all.
    """

    def __init__(
        self,
        config: Config,
        store: Store | None,
        source: AdSource | None = None,
        pools: Sequence[str] = (),
        zone: tzinfo = UTC,
    ) -> None:
        self.store, self.source, self.pools, self.zone = store, source, pools, zone
        self.doubts: list[str] = []
        """Why the source may have more than it gave."""
        self._config = config
        self._fitter = Fitter(None, config.index)
        self._at_hand: dict[str, list[Ad]] = {}

    def is_stored(self, kind: str) -> bool:
        return self.source is None or (self.source.origin == "pool" and KINDS[kind].record)

    def vocabulary(self, kind: str) -> Vocabulary:
        return Vocabulary(kind, self._fields_of(kind))

    def as_ad(self, kind: str, document: Ad) -> Ad:
        return self._fields_of(kind).as_ad(document)

    def select(
        self,
        kind: str,
        tests: Sequence[Predicate] = (),
        where: Iterable[str] = (),
        jobs: Iterable[str] = (),
        expand: Callable[[Node], Node] = lambda tree: tree,
    ) -> Selection:
        chosen = Filter(self.vocabulary(kind), where, jobs, self.zone, expand)
        if self.is_stored(kind):
            return Selection(chosen, [*within(self.pools), *tests], self.store, patterns_of(KINDS[kind])[0])
        return Selection(chosen, tests, at_hand=self._at_hand[kind])

    def of_jobs(
        self, kind: str, ids: Iterable[str], since: float, fields: Sequence[str] | None
    ) -> Iterator[Ad]:
        """The records of the jobs with these `GlobalJobId`s."""
        waiting = iter(ids)
        while batch := tuple(islice(waiting, IDS_AT_ONCE)):
            tests = [*within((), since), Condition("GlobalJobId", "in", batch)]
            yield from self.select(kind, tests).documents(fields)

    def doubts_of(self, kind: str) -> list[str]:
        """Sentences on why the live ads that were selected may be old, or not all."""
        if self.store and self.is_stored(kind):
            return old_ads(self.store, kind, self.pools)
        return [f"There may be more: {doubt}" for doubt in self.doubts]

    def read(self, pool: str, kind: str, attributes: Sequence[str] = ()) -> PoolAds:
        """What is alive, as ads."""
        return (self.source or self._stored).read(pool, kind, attributes)

    def parent_slots(self, pool: str, attributes: Sequence[str]) -> PoolAds:
        """Without the dynamic slots, which are most of a busy pool."""
        if self.source:
            return self.source.read(pool, "slot", attributes, 'SlotType =!= "Dynamic"')
        return self._stored.read(
            pool, "slot", attributes, tests=[Not(Condition("SlotType", "is", "Dynamic"))]
        )

    @cached_property
    def hosts(self) -> dict[str, Entry]:
        """The host map, by the names of the schedds and of their machines, in lower case."""
        entries = stored_entries(self.store, self._config.hostmap).values() if self.store else ()
        return {name.lower(): entry for entry in entries for name in (entry.machine, *entry.names)}

    @cached_property
    def _stored(self) -> StoredAds:
        assert self.store is not None
        return StoredAds(self.store, self._config, [])

    @cached_property
    def _stored_fields(self) -> Fields:
        return Fields(self.store, self._config.index)

    def _fields_of(self, kind: str) -> Fields:
        """Reads the source first, since a name is known only once an ad has had it."""
        if self.source is None or self.is_stored(kind):
            return self._stored_fields
        if kind not in self._at_hand:
            found = [with_groups(self.source, self.source.read(pool, kind)) for pool in self.source.pools]
            self.doubts += [each.doubt for each in found if each.doubt and each.doubt not in self.doubts]
            self._at_hand[kind] = [
                made for each in found for made in documents_of(each, self._config, self._fitter)
            ]
        return self._fitter.fields
