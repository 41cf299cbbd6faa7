"""The `state` index: one document for the latest of each thing, such as a source's last poll."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

import msgspec

from condorbus.common.units import iso

from . import Condition, Delete, Put, Store
from .indices import STATE, document_id

T = TypeVar("T")


def put(kind: str, pool: str, key: str, when: float, value: object) -> Put:
    """`value` is stored and not indexed."""
    document = {"@timestamp": iso(when), "kind": kind, "pool": pool, "key": key}
    return Put(STATE, document_id(kind, pool, key), document | {"value": msgspec.to_builtins(value)})


def get(store: Store, kind: str, pool: str, key: str, struct: type[T]) -> T | None:
    found = store.get(STATE, [document_id(kind, pool, key)])
    return next((msgspec.convert(document["value"], struct) for document in found.values()), None)


def delete(kind: str, pool: str, key: str) -> Delete:
    return Delete(STATE, document_id(kind, pool, key))


def every(store: Store, kind: str, struct: type[T], pool: str | None = None) -> Iterator[tuple[str, str, T]]:
    """The pool, key and value of each, in that order."""
    where = [Condition("kind", "is", kind), *([Condition("pool", "is", pool)] if pool else [])]
    for document in store.search(STATE, where, order="key"):
        yield document["pool"], document["key"], msgspec.convert(document["value"], struct)


def some(store: Store, kind: str, pool: str, keys: Iterable[str], struct: type[T]) -> dict[str, T]:
    """Those that exist, by key."""
    found = store.get(STATE, [document_id(kind, pool, key) for key in keys])
    return {document["key"]: msgspec.convert(document["value"], struct) for document in found.values()}
