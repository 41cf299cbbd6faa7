"""Chooses where a one-shot command reads: `--ads` files, a live pool, or else the store."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress

import typer

from condorbus.common.config.settings import Config
from condorbus.common.errors import CondorbusError
from condorbus.common.system import interpreter
from condorbus.consumers.engine.dataset import Dataset
from condorbus.consumers.health.freshness import last_polls
from condorbus.consumers.index.upgrade import upgrade_for_reading
from condorbus.consumers.store import existing_store, open_store

from .options import Options
from .output.printing import say


@contextmanager
def open_dataset(
    options: Options, config: Config, files: list[str] | None, *, live: bool, unwanted: Sequence[str] = ()
) -> Iterator[Dataset]:
    """The command exits 1 after its work if a pool did not answer, or some ads of a file could not be read.

    A question to the store needs none of the producers' code, which takes a while to load.
    """
    interpreter.tune()
    pools, problems = options.chosen_pools(config), list[str]()
    with ExitStack() as stack:
        if files:
            from condorbus.producers.sources.savedads import SavedAds

            saved = SavedAds(config, files, next(iter(pools), "file"), unwanted)
            data, problems = Dataset(config, None, saved), saved.problems
        elif live:
            from condorbus.producers.htcondor.workers import Workers
            from condorbus.producers.service.setup import resolve_config
            from condorbus.producers.sources.livepools import LivePools

            source = LivePools(resolve_config(config), stack.enter_context(closing(Workers(config.workers))))
            # It is not asked unless records are needed.
            data = Dataset(config, stack.enter_context(existing_store(config)), source, pools)
        else:
            store = stack.enter_context(closing(open_store(config)))
            store.check()
            upgrade_for_reading(store, config)
            data = Dataset(config, store, None, pools)
        for problem in problems:
            say(problem)
        yield data
    if problems:
        raise CondorbusError(f"{len(problems)} ads could not be read, and are left out")
    if data.has_failed:
        raise typer.Exit(1)


def has_only_local_pool(options: Options, config: Config) -> bool:
    """Whether nothing is stored and no pool is named, while `run` would find one."""
    with suppress(CondorbusError), existing_store(config) as store:
        if options.chosen_pools(config) or (
            store and (last_polls(store) or store.indices("current-*") or store.indices("records-*"))
        ):
            return False
        from condorbus.producers.service.setup import resolve_config

        if found := [name for name, pool in resolve_config(config).pools.items() if pool.collectors]:
            say(f"Nothing is stored, so this asks the pool {', '.join(found)}.")
        return bool(found)
    return False


def say_doubts(data: Dataset, kind: str) -> None:
    """For a command that has read these ads, and is no question."""
    if not data.ads.pools:
        say("Nothing is stored. Name a collector with --pool NAME=HOST, or a file with --ads.")
    for remark in data.coverage(kind).remarks():
        say(remark)
