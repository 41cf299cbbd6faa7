"""Groups and sorts the rows of a frame, by the cells that `to_cell` would make of their values."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, islice
from typing import Any

from condorbus.common.ads.values import Ad
from condorbus.consumers.store.aggregates import (
    Cell,
    Figure,
    Key,
    from_cell,
    period_start,
    period_step,
    to_cell,
)

from . import duck
from .frame import Frame, Value, is_set, number
from .predicates import passes
from .segments import Segments

FEW_ROWS = 20_000
"""Python sorts so many."""
Cells = Mapping[Key, Value]
"""The cell of each key. See `cell_of`."""
_FIGURES = {"numbers": "count({})", "sum": "sum({})", "avg": "avg({})", "min": "min({})", "max": "max({})"}


def cell_of(
    frame: Frame,
    key: Key,
    value: Value,
    doubts: Sequence[str],
    fields: Iterable[str] | None,
    function: Callable[[Ad], Any],
) -> Value:
    """The arguments are those of `Frame.settled`."""
    if key.period:
        step = period_step(key.period)
        steps = f"floor(time / {step})::BIGINT"
        return frame.mapped(steps, lambda count: period_start(count * step, key.period, key.zone))
    plain = {f: sql for f, sql in value.items() if f == "text" or not (key.is_text or f == "json")}
    odd = [f"{sql} IS NOT NULL" for form, sql in value.items() if form not in plain]
    return frame.settled(plain, [*doubts, *odd], fields, lambda part: from_cell(to_cell(function(part), key)))


def stored_cells(frame: Frame, keys: Iterable[Key]) -> Cells:
    def cell(key: Key) -> Value:
        return cell_of(frame, key, frame.value(key.field), (), [key.field], lambda part: part.get(key.field))

    return {key: cell(key) for key in dict.fromkeys(keys)}


def slots(cell: Value) -> Value:
    """Columns that are equal for equal cells, and in order are those of numbers, of text and of JSON.

    A real cannot tell large integers apart, so those come a second time.
    """
    found = {"number": number(cell)} if "real" in cell or "int" in cell else {}
    if found:
        whole = duck.first_of(
            [cell.get("int"), ("real" in cell and f"TRY_CAST({cell['real']} AS BIGINT)") or None]
        )
        found["large"] = f"CASE WHEN abs({found['number']}) >= {2**53} THEN {whole} END"
    found |= {"text": cell["text"]} if "text" in cell else {}
    if "bool" in cell or "json" in cell:
        found["json"] = duck.first_of(
            [cell.get("json"), ("bool" in cell and f"{cell['bool']}::VARCHAR") or None]
        )
    return found


def reader(shapes: Sequence[Iterable[str]]) -> Callable[[Sequence[Any]], tuple[Any, ...]]:
    """For rows that begin with the `slots` of some cells. Gives each cell's value, and the rest as it is."""
    places = [(at, slot) for at, shape in enumerate(shapes) for slot in shape]

    def read(row: Sequence[Any]) -> tuple[Any, ...]:
        cells: list[Cell] = [None] * len(shapes)
        for (at, slot), found in zip(places, row, strict=False):
            if found is not None:
                cells[at] = found.encode() if slot == "json" else found
        return tuple(map(from_cell, chain(cells, row[len(places) :])))

    return read


def groups(
    frame: Frame, cells: Cells, keys: Sequence[Key], figures: Sequence[Figure]
) -> Iterator[tuple[Any, ...]]:
    """As `Store.group` gives them."""
    return grouped(frame, [cells[key] for key in keys], [_figure(frame, cells, each) for each in figures])


def grouped(frame: Frame, cells: Sequence[Value], figures: Sequence[str]) -> Iterator[tuple[Any, ...]]:
    """For figures in SQL."""
    shapes = list(map(slots, cells))
    by = [sql for shape in shapes for sql in shape.values()]
    groups = f" GROUP BY {', '.join(str(at + 1) for at in range(len(by)))}" if by else ""
    having = " HAVING count(*) > 0" if cells else ""
    return map(
        reader(shapes), frame.rows(f"SELECT {', '.join([*by, *figures])} FROM {frame}{groups}{having}")
    )


def _figure(frame: Frame, cells: Cells, figure: Figure) -> str:
    cell, tests = cells[figure.of] if figure.of else {}, [passes(frame, figure.only)] if figure.only else []
    if figure.function in ("count", "distinct"):
        tests += [is_set(cell)] if figure.of else []
        call = (
            "count(*)"
            if figure.function == "count"
            else f"count(DISTINCT ({', '.join(slots(cell).values()) or 0}))"
        )
    elif figure.function == "percentile":
        call = f"quantile_cont({number(cell)}, {figure.percent / 100})"
    else:
        is_exact = figure.function in ("min", "max") and "int" in cell and "real" not in cell
        call = _FIGURES[figure.function].format(cell["int"] if is_exact else number(cell))
    call += f" FILTER ({duck.all_of(tests)})" if tests else ""
    return f"coalesce({call}, 0)" if figure.function == "sum" else call


def documents(
    frame: Frame, cells: Cells, keys: Sequence[Key], fields: Sequence[str] | None, limit: int | None
) -> Iterator[Ad]:
    """With `fields`, or whole. Those that lack a key come last."""
    order = []
    for key in keys:
        own = slots(cells[key])
        forms = ("json", "text", "number", "large") if key.descending else own
        order += [
            f"{own[form]} {'DESC' if key.descending else 'ASC'} NULLS LAST" for form in forms if form in own
        ]
    order += ["entry"] if order or (fields is None and limit is None) else []
    rest = f"{frame}{' ORDER BY ' * bool(order)}{', '.join(order)}" + (
        "" if limit is None else f" LIMIT {limit}"
    )
    if fields is None or not set(fields).issubset(frame.fields):
        return frame.segments.fetch((entry for (entry,) in frame.rows(f"SELECT entry FROM {rest}")), fields)
    inputs, make = frame.inputs(fields)
    return map(make, frame.rows(f"SELECT {', '.join([*inputs, '0'])} FROM {rest}"))


def is_after(cells: Cells, keys: Sequence[Key], values: Sequence[Any]) -> str:
    """A test for the rows that `documents` puts after one with these values."""
    test = "FALSE"
    for key, value in reversed(list(zip(keys, values, strict=True))):
        own, cell = slots(cells[key]), to_cell(value, key)
        lacks = f"NOT {is_set(own)}"
        if cell is None:
            test = f"({lacks} AND {test})"
            continue
        form = "json" if isinstance(cell, bytes) else "text" if isinstance(cell, str) else "number"
        forms = ["json", "text", "number"][:: 1 if key.descending else -1]
        later = [lacks, is_set({each: own[each] for each in forms[forms.index(form) + 1 :] if each in own})]
        mine, theirs = own.get(form, "NULL"), duck.literal(cell.decode() if isinstance(cell, bytes) else cell)
        if type(cell) is int and abs(cell) >= 2**53:
            mine = f"coalesce({own.get('large', 'NULL')}::HUGEINT, TRY_CAST({mine} AS HUGEINT))"
        later += [f"{mine} {'<' if key.descending else '>'} {theirs}", f"{mine} = {theirs} AND {test}"]
        test = duck.any_of(later)
    return test


def sort(rows: Iterable[tuple[Any, Sequence[Any]]], keys: Sequence[Key], limit: int | None) -> Iterator[Any]:
    """Any number of rows in little memory. Each comes with its value for each key."""
    rest = iter(rows)
    if len(first := list(islice(rest, FEW_ROWS))) < FEW_ROWS:
        return iter(sorted_here(first, keys)[:limit])
    keys = [key._replace(field=str(at)) for at, key in enumerate(keys)]
    made = (
        {"row": row} | {str(at): each for at, each in enumerate(values)} for row, values in chain(first, rest)
    )
    frame = Frame(Segments().plus(made), [key.field for key in keys])
    return (each["row"] for each in documents(frame, stored_cells(frame, keys), keys, None, limit))


def sorted_here(keyed: Iterable[tuple[Any, Sequence[Any]]], keys: Sequence[Key]) -> list[Any]:
    rows = list(keyed)
    for at, key in reversed(list(enumerate(keys))):
        rows.sort(key=partial(_rank, at, key), reverse=key.descending)
    return [row for row, _ in rows]


def _rank(at: int, key: Key, row: tuple[Any, Sequence[Any]]) -> tuple[int, Any]:
    cell = to_cell(row[1][at], key)
    if cell is None:
        return -1 if key.descending else 3, 0
    return 2 if isinstance(cell, bytes) else isinstance(cell, str), cell
