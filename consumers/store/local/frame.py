"""Some fields of some documents as a relation in DuckDB.

A value in SQL is an expression for each form that it can take, of which at most one is not NULL in any row. SQL is
used only where it gives exactly what Python would. In the other rows, its *doubts*, Python works the value out, once
for each distinct combination of the inputs.
"""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import tee
from typing import Any

from condorbus.common.ads.values import Ad
from condorbus.consumers.store.aggregates import TIME

from . import duck
from .columns import TYPES, Chunk, Layout, chunks_of, column_of, maker, read_parquet, spool
from .segments import Segments

Value = dict[str, str]


def number(value: Value) -> str:
    """As a real. NULL where it is no number."""
    return duck.first_of(
        [value.get("real"), ("int" in value and f"{value['int']}::DOUBLE") or None], "NULL::DOUBLE"
    )


def text(value: Value) -> str:
    return value.get("text", "NULL::VARCHAR")


def is_set(value: Value) -> str:
    return duck.any_of(f"{each} IS NOT NULL" for each in value.values())


def folded(sql: str) -> str:
    """`lower` alone would fold other letters than ASCII's too."""
    letters = "abcdefghijklmnopqrstuvwxyz"
    slowly = f"translate({sql}, '{letters.upper()}', '{letters}')"
    return f"CASE WHEN strlen({sql}) = length({sql}) THEN lower({sql}) ELSE {slowly} END"


def table_of(chunks: Iterable[Chunk]) -> tuple[duck.Table, Layout]:
    try:
        with tempfile.TemporaryFile() as file:
            select, layout = spool(chunks, file)
            return duck.Table(select), layout
    except OSError as error:
        raise duck.EngineError(f"cannot use a temporary file: {error}") from error


class Frame:
    """In SQL it is written as what follows FROM, with its WHERE. Its rows have `entry` and `time` too."""

    def __init__(self, segments: Segments, fields: Iterable[str]) -> None:
        self.segments, self.fields = segments, list(dict.fromkeys([TIME.field, *fields]))
        self._joins: list[str] = []
        self._tests: list[str] = []
        files = [each for each in segments.segments if each.file]
        layouts, sources, self._tables = [Layout(each.columns, each.rare) for each in files], [], []
        if len(files) < len(segments.segments):
            wanted = frozenset(self.fields)
            if (
                loaded := next((each for each in segments.loaded if each >= wanted), wanted)
            ) not in segments.loaded:
                segments.loaded[loaded] = table_of(segments.chunks(wanted))
            table, layout = segments.loaded[loaded]
            layouts, sources, self._tables = [*layouts, layout], [f"SELECT * FROM {table}"], [table]
        known, self._rare = (set[str]().union(*(each[at] for each in layouts)) for at in (0, 1))
        self._columns = {c: None for f in self.fields for form in TYPES if (c := column_of(f, form)) in known}
        if files:
            paths = [str(segments.folder / each.file) for each in files]
            dead = [entry for each in files for entry in each.dead]
            alive = f" WHERE NOT {duck.among('entry', dead, 'BIGINT')}" if dead else ""
            segments.check(columns := ["entry", "time", "rare", *self._columns])
            sources.append(f"SELECT * FROM {read_parquet(paths, columns)}{alive}")
        self._source = " UNION ALL BY NAME ".join(sources) or "SELECT 0 AS entry, 0.0::DOUBLE AS time LIMIT 0"

    def __str__(self) -> str:
        return f"({self._source}) {' '.join(self._joins)} WHERE {duck.all_of(self._tests)}"

    def keep(self, test: str) -> None:
        self._tests.append(test)

    def value(self, field: str) -> Value:
        """As it is stored, but the time in seconds."""
        return {"real": "time"} if field == TIME.field else self.stored(field)

    def stored(self, field: str) -> Value:
        assert field in self.fields, field
        value = {form: duck.name(c) for form in TYPES if (c := column_of(field, form)) in self._columns}
        if field in self._rare:
            pointer = duck.literal("/" + field.replace("~", "~0").replace("/", "~1"))
            value["json"] = duck.first_of([value.get("json"), f"json_extract_string(rare, {pointer})"])
        return value

    def inputs(self, fields: Iterable[str]) -> tuple[list[str], Callable[[Sequence[Any]], Ad]]:
        """What to select for these fields, and what makes a document of a row that begins with that."""
        found = {column_of(f, form): sql for f in fields for form, sql in self.stored(f).items()}
        return list(found.values()), maker(list(found))

    def settled(
        self, value: Value, doubts: Sequence[str], fields: Iterable[str] | None, function: Callable[[Ad], Any]
    ) -> Value:
        """In the rows of `doubts`, what the function gives for a document with `fields`, or for the whole one."""
        if not doubts:
            return value
        if fields is None:
            inputs = ["entry"]

            def results(rows: Iterator[Sequence[Any]]) -> Iterator[Any]:
                return map(function, self.segments.fetch(row[0] for row in rows))
        else:
            inputs, make = self.inputs(fields)

            def results(rows: Iterator[Sequence[Any]]) -> Iterator[Any]:
                return map(function, map(make, rows))

        found, is_found = self._looked_up(inputs, duck.any_of(doubts), results)
        if is_found is None:
            return value
        return {
            form: f"CASE WHEN {is_found} THEN {found.get(form, 'NULL')} ELSE {value.get(form, 'NULL')} END"
            for form in TYPES
            if form in value or form in found
        }

    def mapped(self, sql: str, function: Callable[[Any], Any]) -> Value:
        """The function of each value of this expression that is not NULL."""
        return self._looked_up([sql], f"{sql} IS NOT NULL", lambda rows: (function(row[0]) for row in rows))[
            0
        ]

    def rows(self, statement: str) -> Iterator[tuple[Any, ...]]:
        """The frame, with its tables and files, lives until they are read."""
        yield from duck.rows(statement)

    def table(self, select: str) -> duck.Table:
        """It lives as long as the frame."""
        self._tables.append(duck.Table(select))
        return self._tables[-1]

    def _looked_up(
        self, inputs: list[str], where: str, results: Callable[[Iterator[Sequence[Any]]], Iterator[Any]]
    ) -> tuple[Value, str | None]:
        """The results, and a test for the rows that have one. None if no row has."""
        inputs = inputs or ["0"]
        shown = ", ".join(f"{sql} AS i{at}" for at, sql in enumerate(inputs))
        seen = self.table(
            f"SELECT *, row_number() OVER () AS n FROM (SELECT DISTINCT {shown} FROM {self} AND {where})"
        )
        if not seen.rows:
            return {}, None
        rows, numbered = tee(duck.rows(f"SELECT * FROM {seen} ORDER BY i0"))
        table, layout = table_of(
            chunks_of(
                (row[-1], "", {} if found is None else {"v": found})
                for found, row in zip(results(rows), numbered, strict=True)
            )
        )
        forms = {form: duck.name(c) for form in TYPES if (c := column_of("v", form)) in layout.columns}
        shown = "".join(f', {sql} AS "{form}"' for form, sql in forms.items())
        joined = self.table(f"SELECT {seen}.*{shown} FROM {seen} JOIN {table} ON n = entry")
        same = (f"({sql}) IS NOT DISTINCT FROM {joined}.i{at}" for at, sql in enumerate(inputs))
        self._joins.append(f"LEFT JOIN {joined} ON {duck.all_of(same)}")
        return {form: f'{joined}."{form}"' for form in forms}, f"{joined}.n IS NOT NULL"
