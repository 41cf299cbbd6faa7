"""Fits a table to the terminal. Nothing is cut off, and no number or date is broken."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

WIDE = 100
"""A terminal of this width has room for two spaces between columns."""
NARROWEST = 16
"""Text is not wrapped into a column narrower than this."""
MOST_LINES = 3
"""Text that would take more lines than this in a narrow column goes beneath its row."""
INDENT = "    "


@dataclass(eq=False)
class Cells:
    """Those of one column."""

    heading: str
    cells: Sequence[str]
    is_numeric: bool
    """Numbers and dates stand at the right, and are never wrapped."""

    def __post_init__(self) -> None:
        self.width = max(map(cell_len, (self.heading, *self.cells)))

    def wrap_heading(self) -> None:
        self.width = max(map(cell_len, (*self.heading.split(" "), *self.cells)))

    def can_wrap(self, room: int, screen: int) -> bool:
        """Whether it is still easy to read in this width: no name is broken, and no text is a thin strip."""
        longest_word = max(cell_len(word) for cell in (self.heading, *self.cells) for word in cell.split(" "))
        return room >= max(NARROWEST, min(max(longest_word, self.width / MOST_LINES), screen / 2))


def draw(title: str, columns: Sequence[Cells], *, has_total: bool = False) -> None:
    """In a pipe it takes the width that it needs."""
    is_piped = not sys.stdout.isatty()
    console = (
        Console(width=_width(columns, "  ") + len(title) + WIDE, force_terminal=False)
        if is_piped
        else Console()
    )
    if _width(columns, "  ") > console.width:
        for column in columns:
            column.wrap_heading()
    gap = "  " if console.width >= WIDE or _width(columns, "  ") <= console.width else " "
    beside = _fit(columns, console.width, gap)
    beneath = [column for column in columns if column not in beside]
    if title:
        console.print(Text(title, style="bold cyan"))
    for line in _row(console, beside, [column.heading for column in beside], gap):
        console.print(Text(line, style="bold"))
    print(rule := ("-" if is_piped or console.options.ascii_only else "─") * _width(beside, gap))
    for at in range(count := len(columns[0].cells) if columns else 0):
        if has_total and at == count - 1:
            print(rule)
        cells = [column.cells[at] for column in beside]
        if cell_len(cells[0]) > beside[0].width and len(beside) > 1:
            # As in `df`, a long name gets a line of its own.
            print(*_wrap(console, cells[0], console.width), sep="\n")
            cells[0] = ""
        print(*_row(console, beside, cells, gap), sep="\n")
        for column in beneath:
            if cell := column.cells[at]:
                for line in _wrap(console, f"{column.heading}: {cell}", console.width - len(INDENT)):
                    print(INDENT + line)
    print()


def _width(columns: Sequence[Cells], gap: str) -> int:
    return sum(column.width for column in columns) + len(gap) * (len(columns) - 1)


def _fit(columns: Sequence[Cells], screen: int, gap: str) -> list[Cells]:
    """The columns that stay side by side, of which some may have been narrowed. The first always stays."""
    beside = list(columns)
    while (excess := _width(beside, gap) - screen) > 0:
        texts = [column for column in beside if not column.is_numeric and column.width > NARROWEST]
        widest = max(texts, key=lambda column: column.width, default=beside[-1])
        room = widest.width - excess
        if len(beside) == 1 or (widest in texts and widest.can_wrap(room, screen)):
            widest.width = room
        elif widest is beside[0]:
            widest.width = max(room, NARROWEST)
        else:
            beside.remove(widest)
    return beside


def _row(console: Console, columns: Sequence[Cells], cells: Sequence[str], gap: str) -> Iterator[str]:
    wrapped = [_wrap(console, cell, column.width) for column, cell in zip(columns, cells, strict=True)]
    for parts in zip_longest(*wrapped, fillvalue=""):
        yield gap.join(_pad(part, column) for column, part in zip(columns, parts, strict=True)).rstrip()


def _pad(text: str, column: Cells) -> str:
    spaces = " " * (column.width - cell_len(text))
    return spaces + text if column.is_numeric else text + spaces


def _wrap(console: Console, text: str, width: int) -> list[str]:
    """Text that is indented, as the keys of a section are, stays so."""
    if cell_len(text) <= width:
        return [text]
    indent = "  " if text.startswith("  ") else ""
    lines = Text(text.removeprefix(indent)).wrap(console, max(width - len(indent), 2), overflow="fold")
    return [indent + line.plain.rstrip() for line in lines]
