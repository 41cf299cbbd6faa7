"""A result as a person reads it, in any width, and as CSV."""

import csv
from collections.abc import Callable, Iterable, Sequence
from typing import IO, NamedTuple

from condorbus.common.ads.derived import NONE
from condorbus.common.ads.readable import for_spreadsheet
from condorbus.common.ads.values import Ad

from .result import Column


class Table(NamedTuple):
    title: str
    columns: Sequence[Column | str]
    rows: Iterable[Sequence[object]]
    totals: Sequence[object] = ()

    @property
    def described(self) -> list[Column]:
        return [Column(each) if isinstance(each, str) else each for each in self.columns]

    @property
    def names(self) -> list[str]:
        return [each.name for each in self.described]


class Paragraph(NamedTuple):
    """`start` stands before its first line, and indents the others."""

    text: str
    start: str = ""


class Remark(NamedTuple):
    """On what the tables leave out."""

    text: str


Block = Table | Paragraph | Remark


def table_of(
    title: str,
    columns: Sequence[Column],
    rows: Iterable[Ad],
    totals: Ad | None = None,
    keys: Sequence[str] = (),
) -> Table:
    """`keys` are the columns that name a row. The first says `total` in that row."""
    cells = [
        [NONE if row.get(c.name) is None and c.name in keys else row.get(c.name) for c in columns]
        for row in rows
    ]
    last = ["total", *(totals.get(each.name) for each in columns[1:])] if totals and cells else ()
    return Table(title, columns, cells, last)


def write_csv(
    file: IO[str], names: Sequence[str], rows: Iterable[Iterable[object]], shown: Callable[[str], str] = str
) -> None:
    """Values are exact, and never a formula."""
    writer = csv.writer(file)
    writer.writerow(name if name == "@timestamp" else shown(for_spreadsheet(name)) for name in names)
    writer.writerows((shown(for_spreadsheet(value)) for value in row) for row in rows)
