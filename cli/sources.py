"""Chooses where a one-shot command reads: `--ads` files, a live `--pool`, or else the store."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from typing import TypeVar

import typer

from condorbus.common.ads.source import AdSource, PoolAds
from condorbus.common.config.settings import Config
from condorbus.common.errors import CondorbusError, UnavailableError
from condorbus.consumers.engine.storedads import StoredAds
from condorbus.consumers.store import open_store
from condorbus.producers.htcondor.workers import Workers
from condorbus.producers.service.setup import resolve_config
from condorbus.producers.sources.livepools import LivePools
from condorbus.producers.sources.savedads import SavedAds

from .options import Options
from .output.printing import say

T = TypeVar("T")


@contextmanager
def open_source(options: Options, config: Config, files: list[str] | None, live: bool) -> Iterator[AdSource]:
    """With files, the command exits 1 after its work if some of their ads could not be read."""
    if files:
        saved = SavedAds(config, files, next(iter(options.chosen_pools(config)), "file"))
        for problem in saved.problems:
            say(problem)
        yield saved
        if saved.problems:
            raise CondorbusError(f"{len(saved.problems)} ads could not be read, and are left out")
    elif live:
        with closing(Workers(config.workers)) as workers:
            yield LivePools(resolve_config(config), workers)
    else:
        with closing(open_store(config)) as store:
            store.check()
            source = StoredAds(store, config, options.chosen_pools(config))
            if not source.pools:
                say("Nothing is stored. Name a collector with --pool NAME=HOST, or a file with --ads.")
            yield source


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
