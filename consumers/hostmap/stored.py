"""The host map, as it is stored."""

import msgspec

from condorbus.common.config.settings import HostMap
from condorbus.consumers.store import Store, latest
from condorbus.consumers.store.indices import HOSTMAP

from .entries import Entry, configure, resolve


class MappedPool(msgspec.Struct):
    collectors: list[str] = []


def stored_collectors(store: Store) -> dict[str, list[str]]:
    return {name: pool.collectors for name, _, pool in latest.every(store, "hostmap", MappedPool)}


def stored_entries(store: Store, config: HostMap) -> dict[str, Entry]:
    """The map by lower-case machine name, with this config's entries on top."""
    entries = {each["key"]: msgspec.convert(each, Entry) for each in store.search(HOSTMAP)}
    configure(entries, config)
    pools = stored_collectors(store)
    for entry in entries.values():
        resolve(entry, pools)
    return entries
