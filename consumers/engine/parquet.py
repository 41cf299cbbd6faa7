"""Rows as a Parquet file. A column's type is known only after the last row, so the rows wait on disk."""

import re
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import IO, Any

import msgspec

from condorbus.common.ads.catalogue import ATTRIBUTES
from condorbus.common.ads.derived import OWN_FIELDS
from condorbus.common.ads.measures import DATE, unit_of
from condorbus.common.ads.values import Ad
from condorbus.common.units import LAST_DATE, MIB
from condorbus.consumers.store.indices import PIPELINE_FIELDS
from condorbus.consumers.store.local import duck

from .result import Column
from .terms import figures_in

GROUP_BYTES = 32 * MIB
"""About so much of the rows is in memory at once."""
MAX_COLUMNS = 1000
"""Each takes memory. Any further attributes of whole ads, unless well known, share the column `OTHERS`."""
OTHERS = "other attributes"
_FORMS: dict[type, str] = {int: "BIGINT", float: "DOUBLE", bool: "BOOLEAN"}
_TYPES = {"long": "BIGINT", "double": "DOUBLE", "boolean": "BOOLEAN"}
_OURS = {name.lower(): kind for name, kind in (OWN_FIELDS | PIPELINE_FIELDS).items()}
_ISO = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z")
_OF_ATTRIBUTE = re.compile(r"(?:sum|min|max)\(([\w.@]+)\)", re.IGNORECASE)
_REAL = re.compile(r".*(hours|share|efficiency|_per_|seconds|duty_cycle|priority).*")
"""Among the names that our reports give their figures."""


class _Typing:
    """Finds one column's type. A figure that happens to be whole is still a real."""

    def __init__(self, column: Column, key: int) -> None:
        self.name, self.key, self._seen = column.name, str(key), set[str]()
        of = _OF_ATTRIBUTE.fullmatch(self.name)
        name = of[1] if of else self.name
        attribute = name.lower() if of or not column.is_figure else ""
        own, known = _OURS.get(attribute), ATTRIBUTES.get(attribute)
        is_ours = name.isidentifier() and name.islower()
        self._is_date = column.unit == DATE or (
            not of and (own == "date" or (is_ours and name.endswith("_at")))
        )
        is_count = name.lower().startswith(("count", "distinct")) and figures_in(name)[0] == "f0"
        is_calculated = column.is_figure and not (of or is_count or name.isidentifier())
        self._is_real = own == "double" or is_calculated or (is_ours and bool(_REAL.fullmatch(name)))
        if_empty = own or (known and known.type) or (column.is_figure and "long")
        self._if_empty = "DOUBLE" if self._is_real else _TYPES.get(if_empty or "", "VARCHAR")

    def noted(self, value: Any) -> Any:
        """As it is written to the disk."""
        kind = type(value)
        if self._is_date:
            is_seconds = kind in (int, float) and 0 <= value <= LAST_DATE
            self._is_date = is_seconds or (kind is str and bool(_ISO.fullmatch(value)))
        if kind in _FORMS and (kind is not int or -(2**63) <= value < 2**63):
            self._seen.add(_FORMS[kind])
            return value
        self._seen.add("VARCHAR")
        return value if isinstance(value, str) else msgspec.json.encode(value).decode()

    @property
    def read_as(self) -> str:
        if self._is_date:
            return "VARCHAR"
        if self._seen == {"BIGINT", "DOUBLE"} or (self._is_real and self._seen == {"BIGINT"}):
            return "DOUBLE"
        return "VARCHAR" if len(self._seen) > 1 else min(self._seen, default=self._if_empty)

    @property
    def sql(self) -> str:
        read = duck.name(self.key)
        if self._is_date:
            read = f"coalesce(to_timestamp(TRY_CAST({read} AS DOUBLE)), TRY_CAST({read} AS TIMESTAMPTZ))"
        return f"{read} AS {duck.name(self.name.replace(chr(0), ' ') or ' ')}"


def _admitted(ad: Ad, typings: dict[str, _Typing], kind: str) -> Ad:
    """Adds the columns that it needs."""
    others = {}
    for name in sorted(ad.keys() - typings.keys()):
        if len(typings) < MAX_COLUMNS or name.lower() in ATTRIBUTES or name.lower() in _OURS:
            typings[name] = _Typing(Column(name, unit=unit_of(name, kind)), len(typings))
        else:
            others[name] = ad[name]
    if others and OTHERS not in typings:
        typings[OTHERS] = _Typing(Column(OTHERS), len(typings))
    return ad | {OTHERS: others} if others else ad


def write_parquet(file: IO[bytes], columns: Sequence[Column], rows: Iterable[Ad], kind: str = "") -> None:
    """No `columns` means whole ads of that kind. DuckDB adds `_1` to a name that is another's in other case."""
    given = {each.name: each for each in columns or map(Column, ("pool", "key"))}
    typings = {each.name: _Typing(each, at) for at, each in enumerate(given.values())}
    first, count, longest, encode = len(typings), 0, MIB, msgspec.json.Encoder().encode
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as spool:
        for row in rows:
            cells = {
                own.key: own.noted(value)
                for name, value in (row if columns else _admitted(row, typings, kind)).items()
                if value is not None and (own := typings.get(name))
            }
            count, longest = count + 1, max(longest, spool.write(encode(cells) + b"\n"))
        row_bytes = spool.tell() // (count or 1) + 16 * len(typings)
        spool.flush()
        spool.seek(0)
        found = list(typings.values())
        found[first:] = sorted(found[first:], key=lambda each: (each.name.lower(), each.name))
        types = ", ".join(f"'{each.key}': '{each.read_as}'" for each in found)
        reading = f"format = 'newline_delimited', columns = {{{types}}}, maximum_object_size = {longest + 16}"
        duck.run(
            f"COPY (SELECT {', '.join(each.sql for each in found)}"
            f" FROM read_json('/dev/fd/{spool.fileno()}', {reading}))"
            f" TO {duck.literal(str(made := Path(folder, 'rows')))} (FORMAT parquet, COMPRESSION zstd,"
            f" PRESERVE_ORDER true, ROW_GROUP_SIZE {max(duck.FETCH, GROUP_BYTES // row_bytes)})"
        )
        with made.open("rb") as whole:
            shutil.copyfileobj(whole, file)
