"""The host-map consumer: keeps the map in the store, then publishes the entries that changed."""

import copy
import logging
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
from condorbus.common.system import clock
from condorbus.common.units import iso
from condorbus.consumers.runtime.runner import Handler
from condorbus.consumers.state.scopes import Scopes
from condorbus.consumers.store import Delete, Put, Store, latest
from condorbus.consumers.store.indices import HOSTMAP, STATE, document_id

from . import mapfile
from .entries import NEEDS, Entry, configure, observe, remember, resolve, unlist
from .stored import MappedPool, stored_collectors, stored_entries

log = logging.getLogger(__name__)


def import_entries(store: Store, hosts: Mapping[str, Collection[str]], origin: str) -> None:
    """Adds what the map lacks. The consumer announces the entries with its next snapshot."""
    store.refresh(HOSTMAP)
    entries = stored_entries(store, HostMap())
    advertised = {key for key, entry in entries.items() if any(each.collector_host for each in entry.schedds)}
    remember(entries, hosts)
    news = {machine.lower() for machine in hosts} - advertised
    for key in news:
        resolve(entries[key], {})
    store.write([_put(clock.now(), origin, key, entries[key], published=False) for key in news])
    store.refresh(HOSTMAP)


class HostMapper(Handler):
    def __init__(self, config: Config, store: Store, publisher: Publisher) -> None:
        self._config = config.hostmap
        self._store = store
        self._publisher = publisher
        self._complaint = ""

    def take_over(self) -> None:
        self._store.refresh(STATE)
        self._collectors = stored_collectors(self._store)
        self._scopes = Scopes[list[Ad]](self._store, "mapped", lambda _: [])

    def handle(self, message: Message) -> None:
        def gather(ads: list[Ad], batch: Message) -> None:
            ads.extend({name: ad.get(name) for name in NEEDS} for ad in batch.ads)

        if snapshot := self._scopes.receive(message, gather):
            self._apply(message, snapshot.value, snapshot.complete)
            self._scopes.commit(message, snapshot)

    def _apply(self, message: Message, ads: list[Ad], complete: bool) -> None:
        # The map is small and `hostmap import` writes it too, so it is read afresh each time.
        self._store.refresh(HOSTMAP)
        stored = {each["key"]: each for each in self._store.search(HOSTMAP)}
        before = {key: msgspec.convert(each, Entry) for key, each in stored.items()}
        pool = MappedPool(message.collectors or self._collectors.get(message.pool, []))
        entries = copy.deepcopy(before)
        others = {*self._collectors, *(name for entry in before.values() for name in entry.listed_by)} - {
            message.pool
        }
        # A pool that was forgotten or renamed lists no schedd any more.
        gone = {name for name in others if latest.get(self._store, "hostmap", name, "", MappedPool) is None}
        for name in gone:
            unlist(entries, name, ())
        pools = {name: each for name, each in self._collectors.items() if name not in gone}
        pools[message.pool] = pool.collectors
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
            resolve(entry, pools)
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
        self._collectors = pools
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
