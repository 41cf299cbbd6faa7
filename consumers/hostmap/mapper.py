"""The host-map consumer: keeps the map in the store, then publishes the entries that changed."""

import copy
import logging
import time
from collections.abc import Collection, Mapping
from functools import partial
from pathlib import Path

import msgspec

from condorbus.common.ads.values import Ad
from condorbus.common.bus.publisher import Publisher
from condorbus.common.config.settings import Config, HostMap
from condorbus.common.errors import CondorbusError
from condorbus.common.messages.message import Message
from condorbus.common.messages.rows import HostRow
from condorbus.common.units import iso
from condorbus.consumers.batches import Assemblies, is_older
from condorbus.consumers.reports.hostmap import NEEDS, Entry, configure, observe, remember, resolve, unlist
from condorbus.consumers.store import Delete, Put, Store, latest
from condorbus.consumers.store.indices import HOSTMAP, STATE, document_id

from . import mapfile

log = logging.getLogger(__name__)


class _Pool(msgspec.Struct):
    applied_at: float = 0
    collectors: list[str] = []


def stored_entries(store: Store, config: HostMap) -> dict[str, Entry]:
    """The map by lower-case machine name, with this config's entries on top."""
    entries = {each["key"]: msgspec.convert(each, Entry) for each in store.search(HOSTMAP)}
    configure(entries, config)
    pools = {name: pool.collectors for name, _, pool in latest.every(store, "hostmap", _Pool)}
    for entry in entries.values():
        resolve(entry, pools)
    return entries


def import_entries(store: Store, hosts: Mapping[str, Collection[str]], origin: str) -> None:
    """Adds what the map lacks. The consumer announces the entries with its next snapshot."""
    store.refresh(HOSTMAP)
    entries = stored_entries(store, HostMap())
    advertised = {key for key, entry in entries.items() if any(each.collector_host for each in entry.schedds)}
    remember(entries, hosts)
    news = {machine.lower() for machine in hosts} - advertised
    for key in news:
        resolve(entries[key], {})
    store.write([_put(time.time(), origin, key, entries[key], published=False) for key in news])
    store.refresh(HOSTMAP)


class HostMapper:
    def __init__(self, config: Config, store: Store, publisher: Publisher) -> None:
        self._config = config.hostmap
        self._store = store
        self._publisher = publisher
        self._complaint = ""

    def take_over(self) -> None:
        self._store.refresh(STATE)
        self._pools = {name: pool for name, _, pool in latest.every(self._store, "hostmap", _Pool)}
        self._assemblies = Assemblies[list[Ad]](lambda _: [])

    def handle(self, message: Message) -> None:
        if (assembly := self._assemblies.of(message)) is None:
            return
        if assembly.add(message):
            assembly.value.extend({name: ad.get(name) for name in NEEDS} for ad in message.ads)
        if assembly.is_whole:
            applied_at = self._pools.get(message.pool, _Pool()).applied_at
            if message.imported or not is_older(message.observed_at, applied_at):
                self._apply(message, assembly.value, assembly.complete)
            self._assemblies.done(message)

    def finish(self) -> None:
        pass

    def _apply(self, message: Message, ads: list[Ad], complete: bool) -> None:
        # The map is small and `hostmap import` writes it too, so it is read afresh each time.
        self._store.refresh(HOSTMAP)
        stored = {each["key"]: each for each in self._store.search(HOSTMAP)}
        before = {key: msgspec.convert(each, Entry) for key, each in stored.items()}
        known = self._pools.get(message.pool, _Pool())
        pool = (
            known if message.imported else _Pool(message.observed_at, message.collectors or known.collectors)
        )
        pools = self._pools | {message.pool: pool}
        entries = copy.deepcopy(before)
        observe(entries, message.pool, ads, message.observed_at)
        if complete:
            unlist(entries, message.pool, {str(ad.get("Name")) for ad in ads})
        for entry in entries.values():
            entry.pinned, entry.default = [], []
        configure(entries, self._config)
        entries = {
            key: e
            for key, e in entries.items()
            if e.schedds or e.pinned or e.default or e.imported is not None
        }
        for entry in entries.values():
            resolve(entry, {name: each.collectors for name, each in pools.items()})
        news = {
            key: entry
            for key, entry in entries.items()
            if key not in stored or not stored[key]["published"] or _gist(before[key]) != _gist(entry)
        }
        put = partial(_put, message.observed_at, message.origin)
        self._store.write(
            [
                *(
                    put(key, e, published=key not in news)
                    for key, e in entries.items()
                    if before.get(key) != e
                ),
                *(Delete(HOSTMAP, document_id(key)) for key in before.keys() - entries.keys()),
                latest.put("hostmap", message.pool, "", message.observed_at, pool),
            ]
        )
        self._pools = pools
        self._keep_file(entries)
        if news:
            header = Message(
                stream="hostmap", pool=message.pool, kind="schedd", observed_at=message.observed_at
            )
            self._publisher.publish_rows(header, {entry.machine: _row(entry) for entry in news.values()})
            self._store.write([put(key, entry, published=True) for key, entry in news.items()])

    def _keep_file(self, entries: dict[str, Entry]) -> None:
        """Trouble with the file must not hold up the map in the store."""
        try:
            if self._config.file:
                mapfile.merge_entries(Path(self._config.file), entries.values())
            self._complaint = ""
        except CondorbusError as error:
            if str(error) != self._complaint:
                self._complaint = str(error)
                log.error("%s", error)


def _gist(entry: Entry) -> HostRow:
    """What subscribers are told about when it changes."""
    return msgspec.convert(_row(entry) | {"first_seen": None, "last_seen": None}, HostRow)


def _row(entry: Entry) -> Ad:
    return {name: getattr(entry, name) for name in HostRow.__struct_fields__}


def _put(when: float, origin: str, key: str, entry: Entry, *, published: bool) -> Put:
    """`published` lets the next consumer announce a change that this one died too soon for."""
    ours = {"@timestamp": iso(when), "pool": entry.home_pool, "origin": origin, "key": key}
    return Put(HOSTMAP, document_id(key), msgspec.to_builtins(entry) | ours | {"published": published})
