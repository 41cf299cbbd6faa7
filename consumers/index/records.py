"""Finds and files records in the store: each once, and none changed by another pool's producer."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime

import msgspec

from condorbus.common.ads.derived import Groups
from condorbus.common.ads.jobs import Comparison, distinct_key, filing_time, is_same_record, plain_key
from condorbus.common.ads.values import Ad
from condorbus.common.messages.message import Message, only
from condorbus.consumers.documents.builder import documents
from condorbus.consumers.documents.fitting import Fitter
from condorbus.consumers.health.gaps import floor_of
from condorbus.consumers.state.erased import Erased
from condorbus.consumers.state.ownership import UNNAMED, Owner
from condorbus.consumers.store import Delete, Put, Store, indices


def find_records(store: Store, kind: str, ads: Mapping[str, Ad]) -> dict[str, Ad]:
    """The stored documents that have these keys, or that had them before keys told more records apart."""
    ids: defaultdict[str, set[str]] = defaultdict(set)
    for key, ad in ads.items():
        keys = (key, plain_key(kind, key, ad))
        ids[_index_of(kind, ad)].update(map(indices.document_id, keys))
    found = (each for index in ids for each in store.get(index, sorted(ids[index])).values())
    return {distinct_key(kind, each["key"], each): each for each in found}


def compare_records(store: Store, erased: Erased, kind: str, ads: Iterable[tuple[str, Ad]]) -> Comparison:
    ads = [(key, ad) for key, ad in ads if not erased.covers(ad, kind)]
    stored = find_records(store, kind, dict(ads))
    return Comparison(
        missing=[key for key, _ in ads if key not in stored],
        different=[key for key, ad in ads if key in stored and not is_same_record(ad, stored[key])],
        pools=[stored[key]["pool"] for key in dict(ads) if key in stored],
    )


def file_records(store: Store, message: Message, fitter: Fitter, groups: Groups, owner: Owner) -> None:
    """Another site's copy is filed too, since the schedd's own site may be cut off. That one's then wins."""
    kind, message = message.kind, _above_floor(store, message, owner.pool)
    keys = [distinct_key(kind, key, ad) for key, ad in zip(message.keys, message.ads, strict=True)]
    rivals = owner.rivals if owner.pool == message.pool and owner.rank != UNNAMED else []
    # A job's record in the history is the bulk of all, and needs no look at the store.
    looks = message.replace or rivals or kind != "history"
    ads = {
        key: ad for key, ad in zip(keys, message.ads, strict=True) if looks or key != plain_key(kind, key, ad)
    }
    stored = find_records(store, kind, ads)
    _move_to_their_keys(store, stored)

    def puts() -> Iterator[Put]:
        keyed = msgspec.structs.replace(message, keys=keys, pool=owner.pool)
        targets = [_index_of(kind, ad) for ad in message.ads]
        for index, document in zip(
            targets, documents(keyed, fitter, groups, targets.__getitem__), strict=True
        ):
            if (old := stored.get(document["key"])) is None:
                yield _put(index, document, replace=False)
            elif (message.replace or rivals) and (new := _replacement(document, old, message.pool, rivals)):
                yield _put(index, new, replace=True)

    store.write(puts(), in_order=False)


def _above_floor(store: Store, message: Message, pool: str) -> Message:
    """What was deleted on purpose comes back only by an import."""
    if message.imported or not (floor := floor_of(store, pool)):
        return message
    return only(message, [at for at, ad in enumerate(message.ads) if filing_time(ad) >= floor])


def _move_to_their_keys(store: Store, stored: Mapping[str, Ad]) -> None:
    """What `find_records` found under an earlier key may be in another record's way."""
    moving = [(_index_holding(each), key, each) for key, each in stored.items() if each["key"] != key]
    if moving:
        store.write([_put(index, each | {"key": key}, replace=False) for index, key, each in moving])
        store.write([Delete(index, indices.document_id(each["key"])) for index, _, each in moving])


def _index_of(kind: str, ad: Ad) -> str:
    return indices.records(kind, filing_time(ad))


def _index_holding(document: Ad) -> str:
    return indices.records(document["kind"], datetime.fromisoformat(document["@timestamp"]).timestamp())


def _put(index: str, document: Ad, *, replace: bool) -> Put:
    return Put(index, indices.document_id(document["key"]), document, replace)


def _replacement(document: Ad, stored: Ad, sender: str, rivals: Iterable[str]) -> Ad | None:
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
