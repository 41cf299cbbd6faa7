"""Gives a pool's data its new name. It can be stopped and run again."""

import logging
from collections.abc import Collection, Iterator
from itertools import islice

import msgspec

from condorbus.common.ads.values import Ad
from condorbus.common.errors import UsageError
from condorbus.common.messages.events import Gap, Rename
from condorbus.common.messages.message import Message
from condorbus.common.system import clock
from condorbus.consumers.health.departures import Departure
from condorbus.consumers.health.freshness import last_polls
from condorbus.consumers.health.gaps import Balance, floor_of
from condorbus.consumers.health.spans import Span, note_spans
from condorbus.consumers.state.ownership import Owner
from condorbus.consumers.store import Condition, Delete, Put, Store, indices, latest

from .pools import ABOUT_RECORDS, BATCH, batches, forget_live, of_pool

log = logging.getLogger(__name__)


def follow_renames(store: Store, message: Message) -> None:
    """A producer may publish only as its own pools, so it must say it under both names."""
    for rename in msgspec.convert(message.ads, list[Rename]):
        if message.pool not in (rename.old, rename.new) or rename.old == rename.new:
            continue
        store.write([latest.put("rename", "", f"{message.pool}#{rename.key}", message.observed_at, rename)])
        said = latest.some(
            store, "rename", "", [f"{pool}#{rename.key}" for pool in (rename.old, rename.new)], Rename
        )
        if list(said.values()) != [rename, rename]:
            continue
        store.refresh(indices.STATE)
        since = [last for _, last in last_polls(store, [rename.old]) if last.observed_at > rename.at]
        if any(last.origin != message.origin or not last.is_overdue for last in since):
            # Someone else goes on under the old name.
            moved = move_documents(store, rename.old, rename.new, rename.origins or [message.origin])
        else:
            moved = move_pool(store, rename.old, rename.new, rename.origins)
        if count := sum(moved):
            log.info("moved %d records from the pool %s to %s", count, rename.old, rename.new)


def check_name(store: Store, pool: str) -> None:
    """Raises UsageError while what is stored under this name would be moved to another."""
    for new, old, at in latest.every(store, "former", float):
        if old == pool and clock.now() - at < Rename.SECONDS:
            raise UsageError(f"the pool {old} has lately been renamed to {new}; give that name, or another")


def move_pool(store: Store, old: str, new: str, origins: Collection[str] = ()) -> Iterator[int]:
    """Its live ads are forgotten, since the next poll brings them. Yields how many records each batch moved."""
    store.refresh()
    _move_state(store, old, new)
    forget_live(store, old)
    yield from move_documents(store, old, new, origins)


def move_documents(store: Store, old: str, new: str, origins: Collection[str]) -> Iterator[int]:
    """Records, samples, summaries and events. No `origins` means all."""

    def renamed(document: Ad) -> Ad:
        return document | {name: new for name in ("pool", "first_pool") if document.get(name) == old}

    store.refresh()
    where = [*of_pool(old), *([Condition("origin", "in", tuple(origins))] if origins else [])]
    for index in store.indices("records-*"):
        for batch in batches(store, index, where, None):
            store.write(Put(index, indices.document_id(each["key"]), renamed(each)) for each in batch)
            yield len(batch)
    dated = (index for pattern in ("samples-*", "summary-*", "events-*") for index in store.indices(pattern))
    for index in (each for each in dated if store.count(each, where)):
        own = (
            (name, each)
            for name, each in store.scan(index)
            if all(test.holds(each.get(test.field)) for test in where)
        )
        while found := dict(islice(own, BATCH)):
            store.write(
                Put(index, indices.document_id(new, name.removeprefix(f"{old}#")), renamed(each))
                for name, each in found.items()
            )
            store.write(Delete(index, name) for name in found)
    store.refresh()


def _move_state(store: Store, old: str, new: str) -> None:
    now = clock.now()
    puts = [latest.put("gap", new, key, now, gap) for _, key, gap in latest.every(store, "gap", Gap, old)]
    for _, key, balance in list(latest.every(store, "balance", Balance, old)):
        # The old name's producer knew the days that the daemon no longer holds.
        since = latest.get(store, "balance", new, key, Balance)
        balance.days = (since.days if since else {}) | balance.days
        puts.append(latest.put("balance", new, key, now, balance))
    for _, schedd, own in list(latest.every(store, "departures", list[Departure], old)):
        later = latest.get(store, "departures", new, schedd, list[Departure]) or []
        puts.append(latest.put("departures", new, schedd, now, own + later))
    # The record log goes on having the old name.
    formers = [*((name, at) for _, name, at in latest.every(store, "former", float, old)), (old, now)]
    puts += (latest.put("former", new, name, now, at) for name, at in formers if name != new)
    if floor := floor_of(store, old):
        puts.append(latest.put("floor", new, "", now, max(floor, floor_of(store, new))))
    store.write(puts)
    spans = [(key.removeprefix(span.key), span) for _, key, span in latest.every(store, "span", Span, old)]
    note_spans(store, new, spans)
    moved = [each for each in store.search(indices.STATE, of_pool(old)) if each["kind"] in ABOUT_RECORDS]
    store.write(latest.delete(each["kind"], old, each["key"]) for each in moved)

    # A schedd that was the old name's would otherwise stay so until that had been silent for long.
    claims = [key for _, key, owner in latest.every(store, "claim", Owner) if owner.pool == old]
    store.write(latest.delete("claim", "", key) for key in claims)
