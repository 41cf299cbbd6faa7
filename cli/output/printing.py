"""Tables for people and plain data for pipes. Text from ads stays text in all of them."""

import csv
import os
import sys
from collections.abc import Iterable, Sequence
from datetime import UTC, tzinfo
from enum import StrEnum
from typing import NamedTuple

import msgspec

from condorbus.common.ads.measures import DATE, Unit
from condorbus.common.ads.readable import exact, for_spreadsheet, readable

from . import controls, logs
from .controls import printable

BAR_WIDTH = 10


class Format(StrEnum):
    table = "table"
    jsonl = "jsonl"
    csv = "csv"


class Share(NamedTuple):
    """A fraction, shown as a bar in a terminal."""

    value: float


class Measure(NamedTuple):
    """A value with its unit, which a table for people writes out. `zone` is for a date."""

    value: object
    unit: Unit | None
    zone: tzinfo = UTC


def is_terminal() -> bool:
    return sys.stdout.isatty()


def discard_output() -> None:
    """After a failed write, about which Python would complain again when it exits."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def say(text: str) -> None:
    """A remark for the person, kept out of the results."""
    logs.write(text)


def print_json(value: object, *, indent: int = 0) -> None:
    """One line, unless indented. JSON is UTF-8 whatever the locale."""
    encoded = msgspec.json.encode(value)
    print_bytes((msgspec.json.format(encoded, indent=indent) if indent else encoded) + b"\n")


def print_bytes(lines: bytes) -> None:
    """UTF-8 that a pipe gets exactly, and a terminal with its control characters written out."""
    sys.stdout.flush()
    sys.stdout.buffer.write(controls.escape_lines(lines.decode()).encode() if is_terminal() else lines)


def print_lines(lines: Iterable[str]) -> None:
    """At once, for a reader that is waiting."""
    print_bytes("".join(f"{line}\n" for line in lines).encode())
    sys.stdout.buffer.flush()


def print_csv(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    is_shown = is_terminal()

    def field(cell: object) -> str:
        text = for_spreadsheet(value_of(cell))
        return printable(text) if is_shown else text

    writer = csv.writer(sys.stdout)
    writer.writerow(name if name == "@timestamp" else field(name) for name in headings)
    writer.writerows(map(field, row) for row in rows)


def print_table(
    title: str, headings: Sequence[str], rows: Sequence[Sequence[object]], *, for_people: bool = False
) -> None:
    """In a pipe, a `#` line for the title and then tab-separated values, which are exact unless `for_people`."""
    if not is_terminal():
        if title:
            print(f"# {printable(title)}")
        for row in (headings, *rows):
            print("\t".join(printable((_readable if for_people else _plain)(value)) for value in row))
        return
    from .layout import Column, draw

    columns = []
    for at, heading in enumerate(headings):
        cells = [row[at] for row in rows]
        texts = [printable(_readable(cell)) for cell in cells]
        columns.append(Column(printable(heading), texts, _is_numeric(cells)))
    draw(printable(title), columns)


def _is_numeric(cells: Sequence[object]) -> bool:
    """Whether most are numbers or dates, so that one odd value does not move a column to the left."""

    def is_figure(cell: object) -> bool:
        is_date = isinstance(cell, Measure) and cell.unit == DATE and _readable(cell) != cell.value
        return is_date or type(value_of(cell)) in (int, float)

    figures = [is_figure(cell) for cell in cells if value_of(cell) not in (None, "")]
    return 2 * sum(figures) > len(figures)


def value_of(cell: object) -> object:
    return cell.value if isinstance(cell, Share | Measure) else cell


def _plain(cell: object) -> str:
    return exact(value_of(cell))


def _readable(cell: object) -> str:
    if isinstance(cell, Share):
        if not is_terminal():
            return f"{cell.value:.0%}"
        filled = round(max(0, min(1, cell.value)) * BAR_WIDTH)
        full, empty = "█░" if "utf" in sys.stdout.encoding.lower() else "#."
        return f"{full * filled}{empty * (BAR_WIDTH - filled)} {cell.value:4.0%}"
    return readable(*cell) if isinstance(cell, Measure) else readable(cell)
