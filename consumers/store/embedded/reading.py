"""One question to the store: the columns answer what they can, and the documents the rest."""

import sqlite3
from collections.abc import Iterator, Sequence
from itertools import groupby, islice, pairwise
from operator import itemgetter
from typing import Any, Literal, cast

from condorbus.common.ads.values import Ad
from condorbus.consumers.store.aggregates import NEWEST, TIME, Figure, Key, Order, keys_of
from condorbus.consumers.store.conditions import (
    AllOf,
    Condition,
    Predicate,
    PythonPredicate,
    conditions_in,
    in_python,
)

from .blocks import Blocks, decoder
from .schema import table_of
from .sql import Statement

MAX_CHUNK = 65_536


class Reading:
    def __init__(
        self, connection: sqlite3.Connection, pattern: str, where: Sequence[Predicate | PythonPredicate]
    ) -> None:
        self._connection = connection
        self._table = table_of(pattern)
        self._blocks = Blocks(connection)
        found = connection.execute("SELECT number, name FROM indices WHERE name GLOB ?", [pattern]).fetchall()
        assert all(table_of(name) is self._table for _, name in found), pattern
        self._indices = [number for number, _ in found]
        self._tests: list[Predicate] = []
        self._checks: list[PythonPredicate] = []
        for each in where:
            if isinstance(each, PythonPredicate):
                self._checks.append(each)
            elif {condition.field for condition in conditions_in(each)} <= self._table.columns.keys():
                self._tests.append(each)
            else:
                self._checks.append(in_python(each))

    def documents(self, fields: Sequence[str] | None, order: Order, limit: int | None) -> Iterator[Ad]:
        if self._checks and order == "newest":
            # An index gives this order, and only the few that pass need the rest of it.
            entries = self._untied(self._passing(self._entries(keys_of(order)[:1], None)))
        else:
            entries = self._passing(self._entries(keys_of(order), None if self._checks else limit))
        return map(decoder(fields), map(self._blocks.read, islice(entries, limit)))

    def count(self) -> int:
        if self._checks:
            return sum(1 for _ in self._passing(self._entries((), None)))
        [(count,)] = self.groups((), [Figure("count")])
        return int(count)

    def groups(
        self, keys: Sequence[Key], figures: Sequence[Figure], at: float | None = None
    ) -> Iterator[tuple[Any, ...]]:
        assert not self._checks
        statement, source = self._source(self._indices)
        return statement.groups(source, keys, figures, at)

    def time(self, which: Literal["min", "max"]) -> float | None:
        [(found,)] = self.groups((), [Figure(which, TIME)])
        return cast(float | None, found)

    def _source(self, indices: list[int]) -> tuple[Statement, str]:
        statement = Statement(self._connection, self._table.columns)
        # SQLite would rather take the index that is in order, and pass over every job.
        by_id = any(
            isinstance(t, Condition) and (t.field, t.operator) == ("ClusterId", "=") for t in self._tests
        )
        source = f"{self._table.name}{' INDEXED BY jobs_by_id' if by_id else ''}"
        numbers = ", ".join(map(str, indices))
        return (
            statement,
            f"{source} WHERE index_number IN ({numbers}) AND {statement.test(AllOf((*self._tests,)))}",
        )

    def _entries(self, order: Sequence[Key], limit: int | None) -> Iterator[int]:
        for indices in self._newest_first() if [*order[:1]] == [NEWEST] else [self._indices]:
            statement, source = self._source(indices)
            select = f"SELECT entry FROM {source}{statement.order(order)} LIMIT ?"
            for (entry,) in self._connection.execute(select, [*statement.parameters, limit or -1]):
                yield entry

    def _untied(self, entries: Iterator[int]) -> Iterator[int]:
        """Puts those of one time in the order of their pools and keys."""
        select = f'SELECT "@timestamp", pool, key, entry FROM {self._table.name} WHERE entry = ?'
        rows = (self._connection.execute(select, [entry]).fetchone() for entry in entries)
        return (row[-1] for _, tied in groupby(rows, itemgetter(0)) for row in sorted(tied))

    def _newest_first(self) -> list[list[int]]:
        """Indices whose times do not overlap are read in turn, so that the first rows wait for no sort."""
        end = f'(SELECT {{}}("@timestamp") FROM {self._table.name} WHERE index_number = ?1)'
        select = f"SELECT {end.format('min')} AS first, {end.format('max')}, ?1 WHERE first IS NOT NULL"
        spans = sorted(row for number in self._indices for row in self._connection.execute(select, [number]))
        if all(earlier[1] < later[0] for earlier, later in pairwise(spans)):
            return [[number] for *_, number in reversed(spans)]
        return [self._indices]

    def _passing(self, entries: Iterator[int]) -> Iterator[int]:
        """Checks ever larger chunks, each in the order of its blocks, so that few are unpacked twice."""
        if not self._checks:
            yield from entries
        size, read, whole = 256, self._blocks.read, decoder()
        decode = decoder([field for check in self._checks for field in check.fields])
        while chunk := list(islice(entries, size)):
            failed = set()
            for entry in sorted(chunk):
                part = decode(read(entry))
                for check in self._checks:
                    passes = check.by_fields(part)
                    if not (check.by_whole(whole(read(entry))) if passes is None else passes):
                        failed.add(entry)
                        break
            yield from (entry for entry in chunk if entry not in failed)
            size = min(4 * size, MAX_CHUNK)
