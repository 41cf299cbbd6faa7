"""Documents as typed columns, and back again exactly.

A field has one column for each form that its values take, so 4, 4.0 and "4" stay apart. Lists, nested ads, null and
integers past 64 bits are JSON text. Three more columns have a document's entry, its id and its time.
"""

import zlib
from collections.abc import Callable, Collection, Iterable, Sequence
from datetime import datetime
from functools import lru_cache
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
Stored = tuple[int, str, Ad]
"""A document with its entry and its id."""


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
    return datetime.fromisoformat(text).timestamp() if isinstance(text, str) else None


class _Keys(dict[tuple[str, type], str]):
    """The short key that a field of some type has in the spool. The empty one is for those that are rare."""

    def __init__(self) -> None:
        self.columns: dict[str, str] = {}
        self.of_json: set[str] = set()

    def __missing__(self, found: tuple[str, type]) -> str:
        column, key = column_of(found[0], FORMS.get(found[1], "json")), ""
        has_room = len(self.columns) < MAX_COLUMNS and len(column) <= MAX_NAME and column.isprintable()
        if has_room or column in self.columns:
            key = self.columns.setdefault(column, str(len(self.columns)))
            self.of_json.update(() if found[1] in FORMS else [key])
        self[found] = key
        return key


def spool(documents: Iterable[Stored], file: IO[bytes]) -> tuple[str, Layout]:
    """Writes them to an open file. Returns the SELECT that reads them from there, and what it has."""
    keys, rare, longest, encode = _Keys(), set[str](), 1 << 20, msgspec.json.Encoder().encode
    for entry, name, document in documents:
        values = document.values()
        types: Iterable[type] = map(type, values)
        if (whole := [each for each in values if type(each) is int]) and not _fit(min(whole), max(whole)):
            types = [object if type(each) is int and not _fit(each, each) else type(each) for each in values]
        places = list(map(keys.__getitem__, zip(document, types, strict=True)))
        row = dict(zip(places, values, strict=True))
        for key in keys.of_json.intersection(row):
            row[key] = encode(row[key]).decode()
        if "" in row:
            rest = {
                n: encode(document[n]).decode() for n, key in zip(document, places, strict=True) if not key
            }
            row["rare"], row[""] = encode(rest).decode(), None
            rare.update(rest)
        row["entry"], row["id"], row["time"] = entry, name, time_of(document)
        longest = max(longest, file.write(encode(row) + b"\n"))
    file.flush()
    file.seek(0)
    read = {name: name for name in OWN} | keys.columns
    types_ = ", ".join(f"'{key}': '{type_of(column)}'" for column, key in read.items())
    shown = ", ".join(f'"{key}" AS {duck.name(column)}' for column, key in read.items())
    options = f"format = 'newline_delimited', columns = {{{types_}}}, maximum_object_size = {longest + 16}"
    return f"SELECT {shown} FROM read_json('/dev/fd/{file.fileno()}', {options})", Layout(
        list(keys.columns), sorted(rare)
    )


def _fit(least: int, most: int) -> bool:
    return least >= -(2**63) and most < 2**63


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
