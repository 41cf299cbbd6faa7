"""The store: Elasticsearch or OpenSearch with `search` set, else files in the data directory."""

from contextlib import AbstractContextManager, closing, nullcontext

from condorbus.common.config.settings import Config

from .aggregates import Order
from .base import Delete, Put, Store
from .conditions import Condition

__all__ = ["Condition", "Delete", "Order", "Put", "Store", "existing_store", "open_store"]


def open_store(config: Config) -> Store:
    if config.search:
        from .search.server import SearchStore

        return SearchStore(config.search, config.namespace, config.search_access)
    from .embedded import EmbeddedStore

    return EmbeddedStore(config.directory)


def existing_store(config: Config) -> AbstractContextManager[Store | None]:
    """For a reader that can do without one."""
    exists = config.search or (config.directory / "store.sqlite").exists()
    return closing(open_store(config)) if exists else nullcontext()
