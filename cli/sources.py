"""Chooses where a one-shot command reads: `--ads` files, a live `--pool`, or else the store."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from condorbus.common.ads.kinds import KINDS
from condorbus.common.ads.source import AdSource, PoolAds
from condorbus.common.config.settings import Config
from condorbus.common.errors import CondorbusError, UnavailableError, UsageError

from .options import Options
from .output import say

if TYPE_CHECKING:
    from condorbus.consumers.store import Store

T = TypeVar("T")
AdFiles = Annotated[
    list[str] | None,
    typer.Option("--ads", metavar="FILE", help="Read saved ads; - is standard input. Repeats."),
]
Stored = Annotated[
    bool, typer.Option("--stored", help="Read the store, even though --pool names collectors.")
]


@contextmanager
def open_source(options: Options, config: Config, files: list[str] | None, live: bool) -> Iterator[AdSource]:
    """With files, the command exits 1 after its work if some of their ads could not be read."""
    if files:
        from condorbus.producers.direct import SavedAds

        saved = SavedAds(config, files, next(iter(options.chosen_pools(config)), "file"))
        for problem in saved.problems:
            say(problem)
        yield saved
        if saved.problems:
            raise CondorbusError(f"{len(saved.problems)} ads could not be read, and are left out")
    elif live:
        from condorbus.producers.direct import LivePools
        from condorbus.producers.htcondor.workers import Workers
        from condorbus.producers.setup import settle

        with closing(Workers(config.workers)) as workers:
            yield LivePools(settle(config), workers)
    else:
        from condorbus.consumers.store import open_store

        with closing(open_store(config)) as store:
            store.check()
            yield StoredAds(store, config, options.chosen_pools(config))


class Failures:
    """Lets the other pools answer when one does not, and fails the command afterwards."""

    def __init__(self) -> None:
        self._count = 0

    def each_pool(self, source: AdSource, work: Callable[[str], T]) -> list[T]:
        """In parallel."""
        threads = ThreadPoolExecutor(len(source.pools) or 1)
        results = []
        try:
            for pool, answer in [(pool, threads.submit(work, pool)) for pool in source.pools]:
                try:
                    results.append(answer.result())
                except UnavailableError as error:
                    self.note(pool, str(error))
        finally:
            # After Ctrl-C the threads end only when their workers do.
            threads.shutdown(wait=False)
        return results

    def read(
        self, source: AdSource, kind: str, attributes: Sequence[str] = (), constraint: str = ""
    ) -> list[PoolAds]:
        found = self.each_pool(source, lambda pool: source.read(pool, kind, attributes, constraint))
        for each in found:
            if each.missing:
                self.note(each.pool, each.doubt)
            elif each.doubt:
                say(f"pool {each.pool} may have more: {each.doubt}")
        if self._count and not found:
            raise typer.Exit(1)
        return found

    def note(self, pool: str, why: str) -> None:
        self._count += 1
        say(f"condorbus: pool {pool}: {why}")

    def finish(self) -> None:
        if self._count:
            raise typer.Exit(1)


class StoredAds:
    """What the indexer keeps in `current`."""

    def __init__(self, store: "Store", config: Config, chosen: list[str]) -> None:
        from condorbus.consumers.store.fields import Fields
        from condorbus.consumers.store.indices import STATE

        self.store = store
        self._fields = Fields(store, config.index)
        known = sorted({each["pool"] for each in store.search(STATE, fields=["pool"])} - {""})
        if strangers := [pool for pool in chosen if pool not in known]:
            raise UsageError(
                f"nothing is stored of a pool {strangers[0]!r}; to read a collector, write --pool NAME=HOST"
            )
        self.pools = chosen or known
        if not self.pools:
            say("Nothing is stored. Name a collector with --pool NAME=HOST, or a file with --ads.")

    def read(self, pool: str, kind: str, attributes: Sequence[str] = (), constraint: str = "") -> PoolAds:
        from condorbus.common.classad.matching import holds, narrowed
        from condorbus.consumers.state.polls import LastPoll
        from condorbus.consumers.store import Condition, latest
        from condorbus.consumers.store.indices import current

        documents = self.store.search(current(kind), [Condition("pool", "is", pool)], order="key")
        ads = map(self._fields.as_ad, documents)
        names = (*KINDS[kind].key, *attributes) if attributes else ()
        found = PoolAds(pool=pool, kind=kind, ads=[], observed_at=time.time())
        found.ads = [narrowed(ad, names) for ad in ads if not constraint or holds(constraint, ad)]
        if last := latest.get(self.store, "poll", pool, f"{kind}#", LastPoll):
            found.collector, found.observed_at = last.poll.source, last.ok_at or last.observed_at
            found.doubt = last.poll.error or ("it is no longer being polled" if last.is_stale else "")
        return found
