"""Finds and files records in the store: each once, and none changed by another pool's producer."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from condorbus.common.ads.jobs import distinct_key, filing_time, is_same_record, plain_key
from condorbus.common.ads.values import Ad
from condorbus.consumers.store import Delete, Put, Store, indices


def find_records(store: Store, kind: str, ads: Mapping[str, Ad]) -> dict[str, Ad]:
    """The stored documents that have these keys, or that had them before keys told more records apart."""
    ids: defaultdict[str, set[str]] = defaultdict(set)
    for key, ad in ads.items():
        keys = (key, plain_key(kind, key, ad))
        ids[indices.records(kind, filing_time(ad))].update(map(indices.document_id, keys))
    documents = (each for index in ids for each in store.get(index, sorted(ids[index])).values())
    return {distinct_key(kind, each["key"], each): each for each in documents}


def compare_records(store: Store, kind: str, ads: Iterable[tuple[str, Ad]]) -> tuple[list[str], list[str]]:
    """The keys that the store lacks, and those under which it has a different record."""
    ads = list(ads)
    stored = find_records(store, kind, dict(ads))
    missing = [key for key, _ in ads if key not in stored]
    return missing, [key for key, ad in ads if key in stored and not is_same_record(ad, stored[key])]


def make_room(store: Store, kind: str, stored: Mapping[str, Ad]) -> None:
    """Moves what `find_records` found under an earlier key, which may be another record's."""
    if moving := {key: each for key, each in stored.items() if each["key"] != key}:
        store.write([put_record(kind, each | {"key": key}) for key, each in moving.items()])
        store.write([Delete(*put_record(kind, each)[:2]) for each in moving.values()])


def put_record(kind: str, document: Ad, *, replace: bool = False) -> Put:
    index = indices.records(kind, filing_time(document))
    return Put(index, indices.document_id(document["key"]), document, replace)


def replacement(document: Ad, stored: Ad, sender: str, rivals: Iterable[str]) -> Ad | None:
    """What a producer of the pool `sender` may put in place of a stored record.

    A schedd's home pool can take a record over from its `rivals`, but only as it is. Anyone can say that
    it is the home, so `first_pool` keeps it from changing the record afterwards.
    """
    first = stored.get("first_pool", stored["pool"])
    if stored["pool"] == first == sender:
        return document
    if stored["pool"] in rivals and is_same_record(document, stored):
        return stored | {"key": document["key"], "pool": sender, "first_pool": first}
    return None
