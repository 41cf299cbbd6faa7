"""A report as a person gets it: as HTML, as plain text, and its tables as CSV.

The HTML has only tables and inline styles, which is all that mail programs agree on. So its charts are table cells.
"""

import io
import re
import textwrap
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

import jinja2
from rich.cells import cell_len

from condorbus.common.ads.derived import NONE
from condorbus.common.ads.readable import with_commas
from condorbus.common.ads.values import Ad
from condorbus.common.controls import printable
from condorbus.common.units import parse_period
from condorbus.consumers.engine.result import Column, Result
from condorbus.consumers.engine.tables import write_csv
from condorbus.consumers.reports.capacity.parts import PARTS, WORDS, hours
from condorbus.consumers.reports.capacity.question import DETAIL, SHARE

from .gist import COLUMNS, FIGURES

MAX_ROWS = 8
"""Of a table. The others become one."""
MAX_CELL = 120
SMALLEST_SHARE = 0.001
"""A smaller part of the capacity is only in the CSV."""
WIDTH = 100
TEXT_BAR = 20
_HEADINGS = {
    "capacity": "How full the pool was",
    "parts": "What became of its hours",
    "groups": "Who used it",
    "users": "The largest users",
    "waits": "How long jobs waited to start",
    "failures": "Jobs that failed or were removed",
    "holds": "Jobs that were held",
    "waste": "The worst waste",
    "nodes": "Bad machines",
}
_BARS = {"groups": "core_hours", "users": "core_hours", "failures": "jobs", "holds": "jobs"}
"""The column that a table's bars show."""
_SUMS = ("core_hours", "gpu_hours", "cost", "jobs")
"""Main figures that are not shown while they are nothing."""
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__), autoescape=True, trim_blocks=True, lstrip_blocks=True
)


_Drawn = tuple[Ad, dict[str, float], str]
"""A row, with the bar and the style of its line."""


class Line(NamedTuple):
    cells: list[str]
    bar: dict[str, float]
    """Of each part, its share of the full width."""
    style: str = ""
    """`sum` for one that others add up to, `detail` for one of those."""


class Section(NamedTuple):
    heading: str
    remarks: list[str]
    columns: list[Column]
    lines: list[Line]
    legend: dict[str, str]


def subject(result: Result) -> str:
    about = result.parts["about"].rows[0]
    return printable(f"{about['title']}: {_period(result)}" + " (incomplete)" * (not result.complete))


def as_html(result: Result, *, is_whole: bool = True) -> str:
    """If not `is_whole`, it is for the body of another page."""
    return _TEMPLATES.get_template("report.html").render(is_whole=is_whole, **_laid_out(result))


def as_text(result: Result) -> str:
    page = _laid_out(result)

    def paragraph(text: str, start: str = "") -> str:
        indent = " " * len(start)
        return textwrap.fill(
            text, WIDTH, initial_indent=start, subsequent_indent=indent, break_on_hyphens=False
        )

    blocks = [
        "\n".join([page["title"], "=" * cell_len(page["title"]), *map(paragraph, page["about"])]),
        "\n".join(paragraph(each, "- ") for each in page["gist"]),
        _aligned([list(each) for each in page["figures"]], [True, False, False]),
    ]
    for section in page["sections"]:
        table = [[*(each.heading for each in section.columns), ""]] * bool(section.lines)
        for line in section.lines:
            filled = line.bar.get("claimed", sum(line.bar.values()) * (not section.legend))
            first = "  " * (line.style == "detail") + line.cells[0]
            table.append([first, *line.cells[1:], "#" * round(TEXT_BAR * filled)])
        drawn = _aligned(table, [*(each.is_figure for each in section.columns), False])
        texts = [section.heading, "-" * len(section.heading), *map(paragraph, section.remarks), drawn]
        blocks.append("\n".join(filter(None, texts)))
    return "\n\n".join(filter(None, blocks)) + "\n"


def as_csv_files(result: Result) -> dict[str, str]:
    """With all rows and columns, and the byte order mark without which Excel misreads accents."""
    files = {}
    for name, table in {"figures": result, **result.parts}.items():
        if table.rows and (names := [each.name for each in table.columns]):
            write_csv(text := io.StringIO(), names, (map(row.get, names) for row in table.rows))
            files[f"{name}.csv"] = "\ufeff" + text.getvalue()
    return files


def _laid_out(result: Result) -> Ad:
    """All as text, with control characters written out."""
    about = result.parts["about"].rows[0]
    whose = [", ".join(about["pools"]), *about["where"], result.when]
    before = f"“Before” is {about['before']}" + ", which is incomplete" * (not about["is_before_complete"])
    notices = [
        f"{before}.",
        *["Some figures are incomplete; the end of this report says which."] * (not result.complete),
    ]
    sections = [_section(name, result.parts[name]) for name in _HEADINGS]
    sections.append(
        Section(
            "Notes" if result.complete else "What is incomplete",
            list(map(printable, result.remarks)),
            [],
            [],
            {},
        )
    )
    return {
        "title": printable(f"{about['title']}: {_period(result)}"),
        "about": list(map(printable, [" · ".join(filter(None, whose)), *notices])),
        "gist": list(map(printable, result.parts["about"].remarks)),
        "figures": list(_figures(result, printable(about["currency"]))),
        "sections": [each for each in sections if each.lines or each.remarks],
    }


def _period(result: Result) -> str:
    """A month goes by its name."""
    assert result.period
    start, span = (
        datetime.fromtimestamp(result.period.since, result.zone),
        (result.period.since, result.period.until),
    )
    is_month = parse_period(f"{start:%Y-%m}", zone=result.zone) == span
    when = result.when.rpartition(" (")[0]
    days = re.sub(r" [\d:]{5,}", "", when) if span[1] - span[0] > 2 * 86400 else when
    return f"{start:%B %Y}" if is_month else days


def _figures(result: Result, currency: str) -> Iterator[tuple[str, str, str]]:
    """Each one's value, what it is, and its past."""
    for row in result.rows:
        if row["figure"] in _SUMS and not (row["value"] or row["previous"]):
            continue
        column = FIGURES[row["figure"]]
        value, before, changed = (
            _cell(row["value"], column),
            _cell(row["previous"], column),
            _cell(row["change"], COLUMNS[-1]),
        )
        what = f"cost, in {currency}" if row["figure"] == "cost" and currency else column.heading
        yield value, what, f"{changed} from {before}" if changed else f"before: {before}" if before else ""


def _section(name: str, table: Result) -> Section:
    columns, legend = [each for each in table.columns if each.heading], dict[str, str]()
    if name == "capacity":
        legend = {part: WORDS[part] for part in PARTS if any(row[hours(part, "core")] for row in table.rows)}
    drawn = (
        _over_time(table)
        if legend
        else _by_part(table)
        if name == "parts"
        else _largest(table, _BARS.get(name))
    )
    lines = []
    for row, bar, style in drawn if table.rows else ():
        label = str(row[columns[0].name] or NONE).removeprefix(DETAIL * (style == "detail"))
        cells = [_cell(label, columns[0]), *(_cell(row.get(each.name), each) for each in columns[1:])]
        lines.append(Line(cells, bar, style))
    return Section(_HEADINGS[name], list(map(printable, table.remarks)), columns, lines, legend)


def _over_time(table: Result) -> Iterator[_Drawn]:
    for row in table.rows:
        sizes = {part: row[hours(part, "core")] for part in PARTS}
        yield row, {part: size / row["capacity_core_hours"] for part, size in sizes.items() if size}, ""


def _by_part(table: Result) -> Iterator[_Drawn]:
    for row in table.rows:
        main = next(part for part, own in PARTS.items() if row["part"] in (part, *own))
        if max(row.get("core_share") or 0, row.get("gpu_share") or 0) >= SMALLEST_SHARE:
            yield row, {main: row.get("core_share") or 0}, "sum" if row["part"] == main else "detail"


def _largest(table: Result, size: str | None) -> Iterator[_Drawn]:
    """The first rows, the others as one, and the total."""
    first, shown = table.columns[0].name, table.rows[: MAX_ROWS + (len(table.rows) == MAX_ROWS + 1)]
    most = max(row[size] for row in shown) if size and len(shown) > 1 else 0
    yield from ((row, {"plain": row[size] / most} if size and most else {}, "") for row in shown)
    totals = {name: each for name, each in (table.totals or {}).items() if each is not None}
    if rest := table.rows[len(shown) :]:
        sums = {name: sum(row.get(name) or 0 for row in rest) for name in totals if name != "change"}
        yield sums | {first: f"{len(rest):,} others"}, {}, ""
    if totals and len(shown) > 1:
        yield totals | {first: "total"}, {}, "sum"


def _cell(value: object, column: Column) -> str:
    """Hours are headed as such. A director needs no decimals of large ones."""
    if column.unit and column.unit.of == "effort" and isinstance(value, int | float):
        return with_commas(round(value) if value >= 10 else round(value, 2))
    if column.unit == SHARE and isinstance(value, float) and 0 < value <= 0.005:
        return "<1%"
    if column.name == "unobserved_hours" and not value:
        return ""
    text = with_commas(value, column.unit) if not isinstance(value, str) else printable(value)
    return text if len(text) <= MAX_CELL else text[: MAX_CELL - 1] + "…"


def _aligned(rows: list[list[str]], to_the_right: list[bool]) -> str:
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]

    def padded(text: str, width: int, is_right: bool) -> str:
        return " " * (width - cell_len(text)) + text if is_right else text + " " * (width - cell_len(text))

    return "\n".join("  ".join(map(padded, row, widths, to_the_right)).rstrip() for row in rows)
