"""`verify`."""

import time
from collections import Counter
from contextlib import closing
from typing import Annotated

import msgspec
import typer

from condorbus.cli.options import Kinds, Options, Since, Timeout, Until, command
from condorbus.cli.output import print_table, say
from condorbus.cli.producing import open_producer
from condorbus.common import clock
from condorbus.common.ads.jobs import filing_time, identity_of
from condorbus.common.ads.kinds import KINDS
from condorbus.common.ads.values import Ad
from condorbus.common.errors import CondorbusError, UnavailableError, UsageError
from condorbus.common.messages.events import Gap, Poll
from condorbus.common.units import iso, parse_range
from condorbus.consumers.index.records import compare_records
from condorbus.consumers.state.health import open_gaps
from condorbus.consumers.store import Store, open_store
from condorbus.consumers.supervisor import running
from condorbus.producers.pollers.history import RecordPoller
from condorbus.producers.setup import resolve_config
from condorbus.producers.sources.history.marks import Checkpoint

STORING_SECONDS = 10


@command("verify")
def verify(
    options: Options,
    since: Since = None,
    until: Until = None,
    repair: Annotated[bool, typer.Option("--repair", help="Send what is missing again.")] = False,
    close_gaps: Annotated[
        bool, typer.Option("--close-gaps", help="Also close the gaps that cannot be shown to be filled.")
    ] = False,
    kinds: Kinds = None,
    timeout: Timeout = None,
) -> None:
    """Compare each daemon's history with the store. Exits 1 if anything is missing."""
    start, end = parse_range(since, until)
    config = resolve_config(options.load(kinds=kinds, timeout=timeout))
    if config.index.keep_records:
        start = max(start, clock.now() - config.index.keep_records)
    if not any(KINDS[kind].record for pool in config.pools.values() for kind in config.kinds_of(pool)):
        raise UsageError("no kind of record is read; name one, as in --kinds history")
    with running(config, ["index"]) as pipeline, closing(open_store(config)) as store:
        producer = open_producer(pipeline)
        sources, all_answered = producer.record_sources()
        checks = [_Check(source, store, start, end) for source in sorted(sources, key=lambda each: each.name)]
        watch = frozenset(gap.after for _, gap in open_gaps(store, config.pools))
        for check in checks:
            check.compare(repair, watch)
        pipeline.drain()
        gaps = [
            (pool, gap) for pool, gap in open_gaps(store, config.pools) if start <= gap.start <= gap.end < end
        ]
        for check in checks:
            check.conclude(repair)
        if closed := [
            each for each in gaps if close_gaps or any(check.has_covered(*each) for check in checks)
        ]:
            pipeline.start_consumers(["index"])
            for pool, gap in closed:
                pipeline.publisher.publish_gap(pool, msgspec.structs.replace(gap, closed=True), clock.now())
                say(f"Closed the {gap.describe()}")
            pipeline.drain()
    print_table(
        "", ("pool", "kind", "daemon", "day", "held", "missing"), [r for c in checks for r in c.days()]
    )
    if named := [
        (c.source.pool, c.source.kind, iso(filing_time(ad)), key)
        for c in checks
        for key, ad in c.found.items()
    ]:
        print_table("sent again" if repair else "missing", ("pool", "kind", "time", "key"), named)
    if clashes := [(c.source.pool, c.source.kind, key) for c in checks for key in c.clashes]:
        print_table("stored with other content", ("pool", "kind", "key"), clashes)
    if not sources:
        say("No schedd was found.")
    if missing := sum(len(check.missing) for check in checks):
        hint = "they were sent and are not stored yet" if repair else "--repair sends them again"
        raise CondorbusError(f"{missing} records are missing; {hint}")
    if clashes:
        raise CondorbusError(
            f"{len(clashes)} records are not stored, since a different one has their key;"
            " see whether two schedds have one name"
        )
    if not all_answered or any(check.doubted for check in checks):
        raise CondorbusError("nothing is missing of what could be read, but not all could be")


class _Check:
    """One source against the store. Memory follows what is missing, not the history."""

    def __init__(self, source: RecordPoller, store: Store, start: float, end: float) -> None:
        self.source = source
        self.found: dict[str, Ad] = {}
        self.clashes: list[str] = []
        """Keys under which the store has a different record."""
        self.missing: list[str] = []
        self.doubted = False
        self._store = store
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
                lacking, different = compare_records(self._store, source.kind, ads)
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
        while missing := compare_records(self._store, source.kind, self.found.items())[0]:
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
        return gap.after in self._seen if gap.after else self._oldest_at < (gap.start or gap.end)

    def days(self) -> list[tuple[object, ...]]:
        missing = Counter(iso(filing_time(self.found[key]))[:10] for key in self.missing)
        place = (self.source.pool, self.source.kind, self.source.scope)
        return [(*place, day, held, missing[day]) for day, held in sorted(self._held.items())]

    def _doubt(self, why: str) -> None:
        self.doubted = True
        say(f"pool {self.source.pool}: {why}")
