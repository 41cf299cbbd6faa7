"""Documents as typed columns, and back again exactly.

A field has one column for each form that its values take, so 4, 4.0 and "4" stay apart. Lists, nested ads, null and
integers past 64 bits are JSON text. Three more columns have a document's entry, its id and its time.
"""

import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from datetime import datetime
from functools import lru_cache
from itertools import chain, islice
from types import NoneType
from typing import IO, Any, NamedTuple

import msgspec

from condorbus.common.ads.values import Ad

from . import duck

TYPES = {"int": "BIGINT", "real": "DOUBLE", "text": "VARCHAR", "bool": "BOOLEAN", "json": "VARCHAR"}
FORMS: dict[type, str] = {int: "int", float: "real", str: "text", bool: "bool"}
OWN = {"entry": "BIGINT", "id": "VARCHAR", "time": "DOUBLE", "rare": "VARCHAR"}
MAX_COLUMNS = 1000
"""Any further fields share the column `rare`, as the JSON texts of a JSON object."""
MAX_NAME = 300
CHUNK = 256
_INTEGERS = range(-(2**63), 2**63)
_NULL = msgspec.Raw(b"null")
Columns = dict[str, list[Any]]
"""The values of each field, with None where a document lacks it."""
Stored = tuple[int, str, Ad]
"""A document with its entry and its id."""


class Chunk(NamedTuple):
    entries: Sequence[int]
    ids: Sequence[str]
    """May be empty."""
    fields: Columns


class Layout(NamedTuple):
    columns: list[str]
    rare: list[str]


@lru_cache(maxsize=20_000)
def column_of(field: str, form: str) -> str:
    """DuckDB ignores the case of a name, so a checksum of the spelling is part of it."""
    return f"{form} {zlib.crc32(field.encode()):08x} {field}"


def type_of(column: str) -> str:
    return OWN.get(column) or TYPES[column.partition(" ")[0]]


def time_of(document: Ad) -> float | None:
    text = document.get("@timestamp")
    return _seconds(text) if isinstance(text, str) else None


@lru_cache(maxsize=256)
def _seconds(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()


def chunks_of(documents: Iterable[Stored]) -> Iterator[Chunk]:
    waiting = iter(documents)
    while batch := list(islice(waiting, CHUNK)):
        entries, ids, own = zip(*batch, strict=True)
        own = tuple(_with_nulls(each) if None in each.values() else each for each in own)
        names = dict.fromkeys(chain.from_iterable(own))
        yield Chunk(entries, ids, {name: [each.get(name) for each in own] for name in names})


def _with_nulls(document: Ad) -> Ad:
    return {name: _NULL if value is None else value for name, value in document.items()}


def spool(chunks: Iterable[Chunk], file: IO[bytes]) -> tuple[str, Layout]:
    """Writes them to an open file, a line of JSON for each. Returns the SELECT that reads them, and what it has."""
    keys, rare, longest = {name: name for name in OWN}, set[str](), 1 << 20
    for entries, ids, fields in chunks:
        times = [_seconds(each) if type(each) is str else None for each in fields.get("@timestamp", ())]
        line, others = {"entry": entries, "id": ids, "time": times}, [Ad() for _ in entries]
        for field, values in fields.items():
            for form, own in _by_form(values):
                column = column_of(field, form)
                if column in keys or (
                    len(keys) < MAX_COLUMNS and len(column) <= MAX_NAME and column.isprintable()
                ):
                    line[keys.setdefault(column, str(len(keys)))] = own
                    continue
                rare.add(field)
                for other, value, each in zip(others, values, own, strict=True):
                    other.update({} if each is None else {field: _json(value)})
        line["rare"] = [_json(each) if each else None for each in others] if any(others) else []
        longest = max(longest, file.write(msgspec.json.encode(line) + b"\n"))
    file.flush()
    file.seek(0)
    types = ", ".join(f"'{key}': '{type_of(column)}[]'" for column, key in keys.items())
    shown = ", ".join(f'unnest("{key}") AS {duck.name(column)}' for column, key in keys.items())
    options = f"format = 'newline_delimited', columns = {{{types}}}, maximum_object_size = {longest + 16}"
    layout = Layout([each for each in keys if each not in OWN], sorted(rare))
    return f"SELECT {shown} FROM read_json('/dev/fd/{file.fileno()}', {options})", layout


def _by_form(values: list[Any]) -> Iterator[tuple[str, list[Any]]]:
    """Each form that they have, with None in the place of the others."""
    types = set(map(type, values))
    whole = (
        values if types == {int} else [each for each in values if type(each) is int] if int in types else [0]
    )
    types.discard(NoneType)
    if (
        len(types) == 1
        and (form := FORMS.get(next(iter(types))))
        and min(whole) in _INTEGERS
        and max(whole) in _INTEGERS
    ):
        yield form, values
    elif types:
        forms = [None if each is None else _form_of(each) for each in values]
        for form in filter(None, dict.fromkeys(forms)):
            own = (value if each == form else None for value, each in zip(values, forms, strict=True))
            yield form, [_json(each) if form == "json" and each is not None else each for each in own]


def _form_of(value: object) -> str:
    return "json" if type(value) is int and value not in _INTEGERS else FORMS.get(type(value), "json")


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def read_parquet(paths: Sequence[str], columns: Collection[str]) -> str:
    """With these columns, which a file need not have. Told them, DuckDB opens each file only when it reads it."""
    schema = ", ".join(
        f"{(name := duck.literal(each))}: {{name: {name}, type: '{type_of(each)}', default_value: NULL}}"
        for each in columns
    )
    files = ", ".join(map(path_literal, paths))
    return f"read_parquet([{files}], schema = MAP {{{schema}}}, hive_partitioning = FALSE)"


def path_literal(path: str) -> str:
    """DuckDB reads a path as a pattern."""
    return duck.literal("".join(f"[{each}]" if each in "*?[" else each for each in path))


def maker(columns: Sequence[str]) -> Callable[[Sequence[Any]], Ad]:
    """Makes a document of a row that begins with these columns."""
    fields = [each if each in OWN else each.split(" ", 2)[2] for each in columns]
    in_json = [(at, fields[at]) for at, each in enumerate(columns) if each.startswith("json ")]
    rare = [at for at, each in enumerate(columns) if each == "rare"]
    names, decode = (
        [None if each in OWN else fields[at] for at, each in enumerate(columns)],
        msgspec.json.decode,
    )

    def make(row: Sequence[Any]) -> Ad:
        document = {name: value for name, value in zip(names, row, strict=False) if value is not None}
        document.pop(None, None)
        for at, name in in_json:
            if row[at] is not None:
                document[name] = decode(row[at])
        for at in rare:
            document.update({name: decode(text) for name, text in decode(row[at] or "{}").items()})
        return document  # type: ignore[return-value]

    return make
