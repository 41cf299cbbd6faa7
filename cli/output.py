"""Tables for people and plain data for pipes. Text from ads stays text in all of them."""

import csv
import os
import re
import sys
from collections.abc import Iterable, Sequence
from datetime import UTC, tzinfo
from enum import StrEnum
from typing import NamedTuple

import msgspec

from condorbus.common.ads.measures import Unit

from . import controls, logs
from .controls import printable

_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@]")
BAR_WIDTH = 10
WIDE = 100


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

    def cell(value: object) -> str:
        text = "'" + value if isinstance(value, str) and _FORMULA.match(value) else _plain(value)
        return printable(text) if is_shown else text

    writer = csv.writer(sys.stdout)
    writer.writerow(name if name == "@timestamp" else cell(name) for name in headings)
    writer.writerows(map(cell, row) for row in rows)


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
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    console = Console()
    gap = int(console.width >= WIDE)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, padding=(0, gap, 0, 0), pad_edge=False)
    for at, heading in enumerate(headings):
        values = [row[at] for row in rows if row[at] is not None]
        numeric = bool(values) and all(type(value) in (int, float, Share) for value in values)
        table.add_column(
            Text(printable(heading)), justify="right" if numeric else "left", overflow="fold", no_wrap=numeric
        )
    for row in rows:
        table.add_row(*(Text(printable(_readable(value))) for value in row))
    if title:
        console.print(Text(printable(title), style="bold cyan"))
    console.print(table)
    console.print()


def _plain(value: object) -> str:
    if isinstance(value, Share | Measure):
        return _plain(value.value)
    if isinstance(value, list | dict):
        return msgspec.json.encode(value).decode()
    return "" if value is None else str(value)


def _readable(value: object) -> str:
    if isinstance(value, Share):
        filled = round(max(0, min(1, value.value)) * BAR_WIDTH)
        full, empty = "█░" if "utf" in sys.stdout.encoding.lower() else "#."
        return f"{full * filled}{empty * (BAR_WIDTH - filled)} {value.value:4.0%}"
    if isinstance(value, float):
        return f"{value:.0f}" if abs(value) >= 100 or value.is_integer() else f"{value:.3g}"
    return _plain(value)
