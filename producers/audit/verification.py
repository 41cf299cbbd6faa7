"""Reads a daemon's whole history again, and finds the records that are not stored."""

import time
from collections import Counter
from collections.abc import Callable, Iterable

import msgspec

from condorbus.common.ads.jobs import Comparison, filing_time, identity_of
from condorbus.common.ads.values import Ad
from condorbus.common.errors import UnavailableError
from condorbus.common.messages.events import Gap, Poll
from condorbus.common.system import clock
from condorbus.common.units import iso
from condorbus.producers.pollers.history import RecordPoller
from condorbus.producers.sources.history.marks import Checkpoint

STORING_SECONDS = 10
Compare = Callable[[Iterable[tuple[str, Ad]]], Comparison]


class Verification:
    """One source against the store. Memory follows what is missing, not the history."""

    def __init__(
        self, source: RecordPoller, compare: Compare, start: float, end: float, warn: Callable[[str], None]
    ) -> None:
        self.source = source
        self.found: dict[str, Ad] = {}
        self.clashes: list[str] = []
        """Keys under which the store has a different record."""
        self.missing: list[str] = []
        self.pools: Counter[str] = Counter()
        """How many of the records are stored under each pool."""
        self.doubted = False
        self._compare = compare
        self._warn = warn
        self._start, self._end = start, end
        self._held: Counter[str] = Counter()
        self._oldest_at: int | None = None
        self._seen: set[str] = set()

    def compare(self, repair: bool, watch: frozenset[str]) -> None:
        source = self.source
        try:
            for page in source.read(Poll(ad_kind=source.kind), Checkpoint(), self._start, watch):
                self._seen |= page.seen
                ads = [(item.key, msgspec.json.decode(item.body)) for item in page.items]
                ads = [(key, ad) for key, ad in ads if filing_time(ad) < self._end]
                self._held.update(iso(filing_time(ad))[:10] for ad in dict(ads).values())
                lacking, different, pools = self._compare(ads)
                self.pools.update(pools)
                by_key = dict(ads)
                absent = {key: identity_of(by_key[key]) for key in lacking}
                self.found |= absent
                self.clashes += different
                if repair and absent:
                    items = [item for item in page.items if item.key in absent]
                    source.context.publisher.publish(
                        source.header("record", clock.now()), items, patiently=True
                    )
                if page.gap:
                    self._doubt(f"{page.gap.describe()}; {page.gap.remedy}")
                self._oldest_at = page.oldest_at
        except UnavailableError as error:
            self._doubt(str(error))

    def conclude(self, repair: bool) -> None:
        """Look again for what was missing, now that the queue is drained."""
        source = self.source
        deadline = time.monotonic() + (STORING_SECONDS if repair else 0)
        # Another indexer may still hold what was sent.
        while missing := self._compare(self.found.items()).missing:
            if time.monotonic() > deadline or source.context.stop.wait(1):
                break
        self.missing = missing
        if not repair:
            self.found = {key: self.found[key] for key in missing}

    def has_covered(self, pool: str, gap: Gap) -> bool:
        """Whether the daemon still held the gap's records, all of which are now stored."""
        ours = (pool, gap.ad_kind, gap.scope) == (self.source.pool, self.source.kind, self.source.scope)
        if not ours or self.missing or self.doubted or not self._oldest_at or gap.reason == "malformed":
            return False
        if gap.missing:
            return len(self._repaired(gap)) >= gap.missing
        return gap.after in self._seen if gap.after else self._oldest_at < (gap.start or gap.end)

    def _repaired(self, gap: Gap) -> list[str]:
        return [key for key, ad in self.found.items() if gap.start <= filing_time(ad) <= gap.end]

    def days(self) -> list[tuple[object, ...]]:
        missing = Counter(iso(filing_time(self.found[key]))[:10] for key in self.missing)
        place = (self.source.pool, self.source.kind, self.source.scope)
        return [(*place, day, held, missing[day]) for day, held in sorted(self._held.items())]

    def _doubt(self, why: str) -> None:
        self.doubted = True
        self._warn(f"pool {self.source.pool}: {why}")
