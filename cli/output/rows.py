"""Prints a command's rows in the form that `--format` asks for."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

from condorbus.common.ads.values import Ad

from .printing import Format, is_terminal, print_csv, print_json, print_table, value_of


class Table(NamedTuple):
    title: str
    headings: Sequence[str]
    rows: Iterable[Sequence[object]]


def is_for_people(output: Format | None) -> bool:
    return output is Format.table or (output is None and is_terminal())


def print_rows(
    output: Format | None,
    tables: Iterable[Table],
    records: Sequence[Ad] | None = None,
    names: Sequence[str] = (),
) -> None:
    """Prints the tables, or as CSV or JSON lines the `records`, which by default are the one table's rows.

    A CSV of records begins with the columns `names`, even when it has no rows.
    """
    if output is None or output is Format.table:
        for title, headings, rows in tables:
            print_table(title, headings, list(rows), for_people=is_for_people(output))
    elif records is None:
        [(_, headings, rows)] = tables
        if output is Format.csv:
            print_csv(headings, rows)
        else:
            for row in rows:
                print_json(dict(zip(headings, map(value_of, row), strict=True)))
    elif output is Format.csv:
        headings = list(dict.fromkeys(chain(names, *records)))
        print_csv(headings, ([record.get(name) for name in headings] for record in records))
    else:
        for record in records:
            print_json(record)
