"""Tests, orders and groups in SQL, for the SQLite store and for rows that are put into a temporary table."""

import sqlite3
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import lru_cache, partial
from typing import Any

import msgspec

from condorbus.common.ads.derived import OWN_FIELDS
from condorbus.consumers.store.aggregates import (
    DAYS,
    TIME,
    Figure,
    Key,
    from_cell,
    percentile,
    period_start,
    period_step,
)
from condorbus.consumers.store.conditions import AllOf, Condition, Not, Predicate

NEVER_LISTS = {*OWN_FIELDS, "ClusterId"}
"""Their tests are plain, so that an index can answer them."""
_NUMBERS = msgspec.json.Decoder(list[float | None])
_TESTS = {
    "is": "{} = ?",
    "in": "{} IN (SELECT value FROM json_each(?))",
    "=": "{} = ? COLLATE NOCASE",
    "!=": "{} != ? COLLATE NOCASE",
    "~": "instr(lower({}), lower(?))",
    "exists": "{} IS NOT ?",
} | {each: f"{{}} {each} ?" for each in ("<", "<=", ">", ">=")}
_FIGURES = {
    "count": "count({cell})",
    "distinct": "count(DISTINCT {cell})",
    "numbers": "count({number})",
    "sum": "total({number})",
    "avg": "avg({number})",
    "min": "min({number})",
    "max": "max({number})",
    "percentile": "json_group_array({number})",
}


class Statement:
    """Builds the parts of one statement.

    `columns` gives each field's column, which holds its cells. Values travel as `parameters`.
    """

    def __init__(self, connection: sqlite3.Connection, columns: Mapping[str, str]) -> None:
        self.parameters: list[object] = []
        self._connection = connection
        self._columns = columns

    def test(self, test: Predicate) -> str:
        if isinstance(test, Condition):
            return self._condition(test)
        if isinstance(test, Not):
            return f"({self.test(test.test)}) IS NOT TRUE"
        word, if_none = (" AND ", "TRUE") if isinstance(test, AllOf) else (" OR ", "FALSE")
        return word.join(f"({self.test(each)})" for each in test.tests) or if_none

    def order(self, keys: Sequence[Key]) -> str:
        terms = [
            f"{self._columns[key.field]} {'DESC' if key.descending else 'ASC NULLS LAST'}" for key in keys
        ]
        return f" ORDER BY {', '.join(terms)}" if terms else ""

    def groups(
        self, source: str, keys: Sequence[Key], figures: Sequence[Figure], at: float | None = None
    ) -> Iterator[tuple[Any, ...]]:
        """Runs the statement. `source` is what follows FROM. With `at`, all its rows share that time's periods,
        minutes and hours apart. It then need not call Python for each row, so threads can run several at once.
        """
        in_order = lru_cache(maxsize=1)(_in_order)
        self._connection.create_function(
            "at_percent", 2, lambda numbers, percent: _at_percent(in_order(numbers), percent)
        )
        shown = [*(self._key(key, at) for key in keys), *map(self._figure, figures)]
        by = f" GROUP BY {', '.join(str(n + 1) for n in range(len(keys)))}" if keys else ""
        rows = self._connection.execute(f"SELECT {', '.join(shown)} FROM {source}{by}", self.parameters)
        return (tuple(map(from_cell, row)) for row in rows)

    def _condition(self, condition: Condition) -> str:
        column, value = self._columns[condition.field], condition.value
        if condition.field == TIME.field and value:
            value = list(map(_seconds, value)) if condition.operator == "in" else _seconds(value)
        self.parameters.append(msgspec.json.encode(value).decode() if condition.operator == "in" else value)
        plain = _TESTS[condition.operator].replace("?", f"?{len(self.parameters)}").format(column)
        if condition.field in NEVER_LISTS:
            return plain
        of_list = self._function(lambda cell: condition.holds(from_cell(cell)))
        return f"CASE WHEN {column} >= x'' THEN {of_list}({column}) ELSE {plain} END"

    def _key(self, key: Key, at: float | None) -> str:
        column = self._columns[key.field]
        if not key.period:
            return column
        start = partial(period_start, period=key.period, zone=key.zone)
        if at is not None and key.period in DAYS:
            return f"CAST({start(at)} AS INTEGER)"
        step = period_step(key.period)
        cached = self._function(lru_cache(maxsize=100_000)(lambda steps: start(steps * step)))
        return f"{cached}(CAST({column} AS INTEGER) / {step})"

    def _figure(self, figure: Figure) -> str:
        cell = self._columns[figure.of.field] if figure.of else "*"
        # SQLite puts all numbers before all text.
        is_ours = figure.of and OWN_FIELDS.get(figure.of.field) in ("double", "date")
        number = cell if is_ours else f"CASE WHEN {cell} < '' THEN {cell} END"
        call = _FIGURES[figure.function].format(cell=cell, number=number)
        call += "" if figure.only is None else f" FILTER (WHERE {self.test(figure.only)})"
        return f"at_percent({call}, {float(figure.percent)})" if figure.function == "percentile" else call

    def _function(self, function: Callable[[Any], Any]) -> str:
        name = f"python_{id(function)}"
        self._connection.create_function(name, 1, function, deterministic=True)
        return name


def _in_order(numbers: str) -> list[float]:
    return sorted([each for each in _NUMBERS.decode(numbers) if each is not None])


def _at_percent(values: list[float], percent: float) -> float | None:
    return percentile(percent, len(values), values.__getitem__)


def _seconds(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()
