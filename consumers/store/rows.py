"""Stores rows of summaries and events as flat documents."""

from collections.abc import Iterable, Mapping

from condorbus.common.ads.catalogue import FieldType
from condorbus.common.ads.values import Ad
from condorbus.common.messages.message import Message
from condorbus.common.units import iso

from . import Put, Store
from .indices import PIPELINE_FIELDS, document_id

_TYPES: dict[type, FieldType] = {
    bool: "boolean",
    int: "double",
    float: "double",
    str: "keyword",
    list: "keyword",
}


def row_documents(header: Message, rows: Mapping[str, Ad]) -> dict[str, Ad]:
    shared = {"@timestamp": iso(header.observed_at), "pool": header.pool, "origin": header.origin}
    return {key: {"key": key} | row | shared | {"kind": header.kind} for key, row in rows.items()}


def types_in(documents: Iterable[Ad]) -> dict[str, FieldType]:
    return {
        name: PIPELINE_FIELDS.get(name) or _TYPES[type(value)]
        for document in documents
        for name, value in document.items()
        if type(value) in _TYPES
    }


def map_rows(store: Store, index: str, documents: Iterable[Ad]) -> None:
    store.map_fields(index, types_in(documents))


def row_puts(store: Store, index: str, header: Message, rows: Mapping[str, Ad]) -> list[Put]:
    """Maps the rows' fields, and returns the writes. Writing them twice changes nothing."""
    documents = row_documents(header, rows)
    map_rows(store, index, documents.values())
    return [
        Put(index, document_id(header.pool, header.kind, header.observed_at, key), document)
        for key, document in documents.items()
    ]
