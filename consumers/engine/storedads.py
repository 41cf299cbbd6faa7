"""The store as a source of ads, for the commands that can also read a pool or a file."""

from collections.abc import Sequence
from copy import copy

from condorbus.common.ads.kinds import KINDS
from condorbus.common.ads.source import PoolAds
from condorbus.common.classad.matching import Narrower, holds, names_in
from condorbus.common.config.settings import Config
from condorbus.common.errors import UsageError
from condorbus.common.system import clock
from condorbus.consumers.documents.fields import Fields
from condorbus.consumers.health.coverage import of_live_ads
from condorbus.consumers.health.freshness import LastPoll
from condorbus.consumers.state.groups import stored_groups
from condorbus.consumers.store import Condition, Store, latest
from condorbus.consumers.store.conditions import Predicate
from condorbus.consumers.store.indices import STATE, current


class StoredAds:
    """What the indexer keeps in `current`."""

    origin = "store"

    def __init__(self, store: Store, config: Config) -> None:
        self.store = store
        self.pools = sorted({each["pool"] for each in store.search(STATE, fields=["pool"])} - {""})
        self._fields = Fields(store, config.index)

    def of_pools(self, chosen: Sequence[str]) -> "StoredAds":
        """No pools means all."""
        if strangers := [pool for pool in chosen if pool not in self.pools]:
            raise UsageError(
                f"nothing is stored of a pool {strangers[0]!r}; to read a collector, write --pool NAME=HOST"
            )
        narrower = copy(self)
        narrower.pools = list(chosen or self.pools)
        return narrower

    def read(
        self,
        pool: str,
        kind: str,
        attributes: Sequence[str] = (),
        constraint: str = "",
        tests: Sequence[Predicate] = (),
    ) -> PoolAds:
        narrowed = Narrower((*KINDS[kind].key, *attributes, *names_in(constraint)) if attributes else ())
        # Asked for in order, documents would come from all over the store.
        by_key = {
            document["key"]: (ad, bool(document.get("partial")))
            for document in self.store.search(current(kind), [Condition("pool", "is", pool), *tests])
            if (ad := self._fields.as_ad(narrowed(document))) and (not constraint or holds(constraint, ad))
        }
        found = PoolAds(pool=pool, kind=kind, ads=[], observed_at=clock.now())
        found.groups = stored_groups(self.store, pool)
        for _, (ad, is_lean) in sorted(by_key.items()):
            found.ads.append(ad)
            found.lean.append(is_lean)
        if last := latest.get(self.store, "poll", pool, f"{kind}#", LastPoll):
            found.collector, found.observed_at = last.poll.source, last.ok_at or last.observed_at
            if doubt := of_live_ads(pool, last):
                found.doubt = f"its {kind} ads are {doubt.state}: {doubt.cause}"
        return found
