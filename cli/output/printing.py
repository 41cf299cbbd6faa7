"""Tables for people and plain data for pipes. Text from ads stays text in all of them."""

import os
import re
import shutil
import sys
import textwrap
from collections.abc import Iterable, Sequence
from datetime import UTC, tzinfo
from enum import StrEnum

import msgspec

from condorbus.common import controls
from condorbus.common.ads.measures import DATE
from condorbus.common.ads.readable import exact
from condorbus.common.controls import printable
from condorbus.consumers.engine.result import Column
from condorbus.consumers.engine.tables import Table, write_csv

from . import logs

BAR_WIDTH = 10


class Format(StrEnum):
    table = "table"
    jsonl = "jsonl"
    csv = "csv"
    parquet = "parquet"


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


def print_csv(names: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    write_csv(sys.stdout, names, rows, printable if is_terminal() else str)


def print_paragraph(text: str, start: str = "") -> None:
    text = printable(text)
    if is_terminal():
        width, indent = shutil.get_terminal_size().columns, " " * len(start)
        # A command in backticks stays on one line, so that it can be pasted.
        joined = re.sub(r"`[^`]*`", lambda found: found[0].replace(" ", "\0"), text)
        lines = textwrap.fill(
            joined,
            width,
            initial_indent=start,
            subsequent_indent=indent,
            break_on_hyphens=False,
            break_long_words=False,
        )
        print(lines.replace("\0", " "))
    else:
        print(start + text)


def print_table(table: Table, zone: tzinfo = UTC, *, for_people: bool) -> None:
    """Aligned, with units and the total; or else a `#` line for the title and then tab-separated values."""
    columns, rows = table.described, list(table.rows)
    headings = [printable(each.heading or each.name) for each in columns]
    if not for_people:
        if table.title:
            print(f"# {printable(table.title)}")
        print(*headings, sep="\t")
        for row in rows:
            print(*map(printable, map(_plain, row)), sep="\t")
        return
    from .layout import Cells, draw

    rows += [table.totals] if table.totals else []
    drawn = []
    for at, (column, heading) in enumerate(zip(columns, headings, strict=True)):
        values = [row[at] for row in rows]
        texts = [printable(_readable(value, column, zone)) for value in values]
        drawn.append(Cells(heading, texts, _is_numeric(values, texts, column)))
    draw(printable(table.title), drawn, has_total=bool(table.totals))


def _is_numeric(values: Sequence[object], texts: Sequence[str], column: Column) -> bool:
    """Whether most are numbers or dates, so that one odd value does not move a column to the left."""
    figures = [
        type(value) in (int, float) or (column.unit == DATE and text != value)
        for value, text in zip(values, texts, strict=True)
        if text
    ]
    return column.is_figure or 2 * sum(figures) > len(figures)


def _plain(value: object) -> str:
    return exact(round(value, 6) if isinstance(value, float) and abs(value) >= 1e-6 else value)


def _readable(value: object, column: Column, zone: tzinfo) -> str:
    if not (column.has_bar and isinstance(value, int | float) and is_terminal()):
        return column.text(value, zone)
    filled = round(max(0, min(1, value)) * BAR_WIDTH)
    full, empty = "█░" if "utf" in sys.stdout.encoding.lower() else "#."
    return f"{full * filled}{empty * (BAR_WIDTH - filled)} {value:4.0%}"
