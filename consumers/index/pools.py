"""Takes a pool out of the store, or gives its records another pool's name. Each can be stopped and run again."""

from collections.abc import Iterator, Sequence
from itertools import islice

from condorbus.common import clock
from condorbus.common.ads.kinds import KINDS
from condorbus.common.ads.values import Ad
from condorbus.common.messages.events import Gap
from condorbus.common.units import day_of, iso
from condorbus.consumers.state.gaps import Balance, floor_of
from condorbus.consumers.store import Condition, Delete, Put, Store, indices, latest
from condorbus.consumers.store.arranging import Figure, Key

BATCH = 500
_ABOUT_RECORDS = ("gap", "balance", "floor")
"""The kinds in the `state` index that stay and go with a pool's records."""


def stored_pools(store: Store) -> set[str]:
    store.refresh()
    names = [indices.STATE, *store.indices("records-*"), *store.indices("current-*")]
    groups = (store.group(index, [], [Key("pool", "keyword")], [Figure("count")]) for index in names)
    return {pool for each in groups for pool, _ in each if pool}


def count_records(store: Store, pool: str, before: float | None = None) -> int:
    return sum(store.count(index, _of(pool, before)) for index in store.indices("records-*"))


def forget_live(store: Store, pool: str) -> None:
    """Deletes the pool's live ads, polls and latest summaries."""
    store.refresh()
    for index in (indices.current(kind.name) for kind in KINDS.values() if not kind.record):
        for batch in _batches(store, index, _of(pool), ["key"]):
            store.write(Delete(index, indices.document_id(pool, each["key"])) for each in batch)
    state = [each for each in store.search(indices.STATE, _of(pool)) if each["kind"] not in _ABOUT_RECORDS]
    store.write(latest.delete(each["kind"], pool, each["key"]) for each in state)
    store.refresh()


def forget_records(store: Store, pool: str, before: float | None) -> Iterator[int]:
    """Yields how many each batch deleted. The floor comes first, so that none is missed and read again."""
    floor = max(before or clock.now(), floor_of(store, pool))
    store.write([latest.put("floor", pool, "", clock.now(), floor)])
    store.refresh()
    for _, key, gap in list(latest.every(store, "gap", Gap, pool)):
        if gap.end < floor:
            store.write([latest.delete("gap", pool, key)])
    for _, key, balance in list(latest.every(store, "balance", Balance, pool)):
        balance.days = {day: each for day, each in balance.days.items() if day >= day_of(floor + 86399)}
        store.write([latest.put("balance", pool, key, balance.observed_at, balance)])
    for index in store.indices("records-*"):
        for batch in _batches(store, index, _of(pool, before), ["key"]):
            store.write(Delete(index, indices.document_id(each["key"])) for each in batch)
            yield len(batch)
    store.refresh()


def move_records(store: Store, old: str, new: str) -> Iterator[int]:
    """With their gaps and their floor. Yields how many each batch moved."""

    def renamed(document: Ad) -> Ad:
        return document | {name: new for name in ("pool", "first_pool") if document.get(name) == old}

    store.refresh()
    _move_state(store, old, new)
    for index in store.indices("records-*"):
        for batch in _batches(store, index, _of(old), None):
            store.write(Put(index, indices.document_id(each["key"]), renamed(each)) for each in batch)
            yield len(batch)
    store.refresh()


def _move_state(store: Store, old: str, new: str) -> None:
    now = clock.now()
    puts = [latest.put("gap", new, key, now, gap) for _, key, gap in latest.every(store, "gap", Gap, old)]
    for _, key, balance in list(latest.every(store, "balance", Balance, old)):
        # The old name's producer knew the days that the daemon no longer holds.
        since = latest.get(store, "balance", new, key, Balance)
        balance.days = (since.days if since else {}) | balance.days
        puts.append(latest.put("balance", new, key, now, balance))
    if floor := floor_of(store, old):
        puts.append(latest.put("floor", new, "", now, max(floor, floor_of(store, new))))
    store.write(puts)
    moved = [each for each in store.search(indices.STATE, _of(old)) if each["kind"] in _ABOUT_RECORDS]
    store.write(latest.delete(each["kind"], old, each["key"]) for each in moved)


def _of(pool: str, before: float | None = None) -> list[Condition]:
    return [Condition("pool", "is", pool), *([Condition("@timestamp", "<", iso(before))] if before else [])]


def _batches(
    store: Store, index: str, where: list[Condition], fields: Sequence[str] | None
) -> Iterator[list[Ad]]:
    found = store.search(index, where, fields=fields)
    while batch := list(islice(found, BATCH)):
        yield batch
