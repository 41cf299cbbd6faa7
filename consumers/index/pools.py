"""Takes a pool out of the store. Each step can be stopped and run again."""

from collections.abc import Iterator, Sequence
from itertools import islice

from condorbus.common.ads.kinds import KINDS
from condorbus.common.ads.values import Ad
from condorbus.common.messages.events import Gap
from condorbus.common.system import clock
from condorbus.common.units import day_of, iso
from condorbus.consumers.health.gaps import Balance, floor_of
from condorbus.consumers.health.spans import Span
from condorbus.consumers.store import Condition, Delete, Store, indices, latest
from condorbus.consumers.store.aggregates import Figure, Key

BATCH = 500
ABOUT_RECORDS = ("gap", "balance", "floor", "former", "span", "departures", "retired", "erased")
"""The kinds in the `state` index that stay and go with a pool's records."""


def stored_pools(store: Store) -> set[str]:
    store.refresh()
    names = [indices.STATE, *store.indices("records-*"), *store.indices("current-*")]
    groups = (store.group(index, [], [Key("pool", "keyword")], [Figure("count")]) for index in names)
    return {pool for each in groups for pool, _ in each if pool}


def count_records(store: Store, pool: str, before: float | None = None) -> int:
    return sum(store.count(index, of_pool(pool, before)) for index in store.indices("records-*"))


def forget_live(store: Store, pool: str) -> None:
    """Deletes the pool's live ads, polls and latest summaries."""
    store.refresh()
    for index in (indices.current(kind.name) for kind in KINDS.values() if not kind.record):
        for batch in batches(store, index, of_pool(pool), ["key"]):
            store.write(Delete(index, indices.document_id(pool, each["key"])) for each in batch)
    state = [each for each in store.search(indices.STATE, of_pool(pool)) if each["kind"] not in ABOUT_RECORDS]
    store.write(latest.delete(each["kind"], pool, each["key"]) for each in state)
    store.refresh()


def forget_records(store: Store, pool: str, before: float | None) -> Iterator[int]:
    """Yields how many each batch deleted. The floor comes first, so that none is missed and read again."""
    floor = max(before or clock.now(), floor_of(store, pool))
    store.write(
        latest.put("floor", pool, key, clock.now(), each) for key, each in (("", floor), ("at", clock.now()))
    )
    store.refresh()
    for _, key, gap in list(latest.every(store, "gap", Gap, pool)):
        if gap.end < floor:
            store.write([latest.delete("gap", pool, key)])
    for _, key, balance in list(latest.every(store, "balance", Balance, pool)):
        balance.days = {day: each for day, each in balance.days.items() if day >= day_of(floor + 86399)}
        store.write([latest.put("balance", pool, key, balance.observed_at, balance)])
    if before is None:
        store.write(
            [latest.delete("span", pool, key) for _, key, _ in latest.every(store, "span", Span, pool)]
        )
    for index in store.indices("records-*"):
        for batch in batches(store, index, of_pool(pool, before), ["key"]):
            store.write(Delete(index, indices.document_id(each["key"])) for each in batch)
            yield len(batch)
    store.refresh()


def of_pool(pool: str, before: float | None = None) -> list[Condition]:
    return [Condition("pool", "is", pool), *([Condition("@timestamp", "<", iso(before))] if before else [])]


def batches(
    store: Store, index: str, where: list[Condition], fields: Sequence[str] | None
) -> Iterator[list[Ad]]:
    found = store.search(index, where, fields=fields)
    while batch := list(islice(found, BATCH)):
        yield batch
