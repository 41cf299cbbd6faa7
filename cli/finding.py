"""Opens the dataset that `why`, `usage` and `nodes` read through."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, tzinfo

from condorbus.common.config.settings import Config
from condorbus.consumers.engine.dataset import Dataset
from condorbus.consumers.store import existing_store, open_store

from .options import Options


@contextmanager
def open_dataset(
    options: Options, config: Config, files: list[str] | None, *, live: bool = False, zone: tzinfo = UTC
) -> Iterator[Dataset]:
    with ExitStack() as stack:
        store = source = None
        if files or live:
            # A question to the store needs none of the producers' code, which takes a while to load.
            from .sources import open_source

            source = stack.enter_context(open_source(options, config, files, live=True))
        if not files:
            store = stack.enter_context(existing_store(config) if live else closing(open_store(config)))
        if store:
            store.check()
        yield Dataset(config, store, source, options.chosen_pools(config), zone)
