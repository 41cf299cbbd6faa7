"""Reads a table and its dates as a spreadsheet saves them. Errors name the line; the caller names the file."""

import csv
import io
import json
import re
import unicodedata
from collections.abc import Iterator, Mapping
from datetime import date, datetime, timedelta
from itertools import islice
from pathlib import Path

from condorbus.common.classad.raw import LENIENT
from condorbus.common.errors import UsageError
from condorbus.common.units import MIB

MAX_FILE_BYTES = 16 * MIB
MAX_TITLE_LINES = 100
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
"""How .xlsx and .ods begin, and .xls."""
_INVISIBLE = re.compile("[\0\xad\u200b\u200e\u200f\u2060\ufeff]")
"""These come with pasted text, and would make two names of what looks like one."""
_SERIAL_ZERO = date(1899, 12, 30)
_MIDNIGHT = re.compile(r"(,? |T)(0?0:00(:00(\.0+)?)?|12:00(:00)? ?AM) ?(Z|UTC|[+-]\d\d:?\d\d)?$", re.I)
_EITHER_ORDER = re.compile(r"(\d\d?)[/-](\d\d?)(?:/|-(?=\d{4}))(\d{4}|\d\d)")


def read_rows(path: Path, first_heading: str) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not empty, with its line, from the header on. `first_heading` is a pattern that finds that."""
    with path.open("rb") as file:
        data = file.read(MAX_FILE_BYTES + 1)
    if data.startswith(_WORKBOOKS):
        raise UsageError(
            "it is a workbook or an archive; save the sheet as CSV, and name that in accounts.file"
        )
    if len(data) > MAX_FILE_BYTES:
        raise UsageError(
            f"it may have at most {MAX_FILE_BYTES // MIB} MiB; leave out the columns that you do not need"
        )
    text = data.decode(json.detect_encoding(data), LENIENT)
    lines = io.StringIO(unicodedata.normalize("NFC", _INVISIBLE.sub("", text)), newline=None)
    # A title may be the same word, so a line with more headings goes before one without.
    start = rf'[\s,;|"]*+(?:{first_heading})"?[ \xa0]*+'
    top = list(islice(lines, MAX_TITLE_LINES + 1))
    headers = (
        (index, found[1] or ",")
        for rest in (r"([,;|\t])\W*+\w", r"([,;|\t]|$)")
        for index, line in enumerate(top)
        if (found := re.match(start + rest, line, re.I))
    )
    if not (header := next(headers, None)):
        return
    titles, delimiter = header
    lines.seek(0)
    # Without `strict`, a quote that is left open would swallow the rows after it.
    reader = csv.reader(islice(lines, titles, None), delimiter=delimiter, skipinitialspace=True, strict=True)
    line = titles + 1
    try:
        for row in reader:
            if any(cells := [" ".join(cell.split()) for cell in row]):
                yield line, cells
            line = titles + reader.line_num + 1
    except csv.Error as error:
        raise UsageError(f"line {line} is not valid CSV ({error}); check its quotes") from error


def read_dates(lines: Mapping[str, int], day_first: bool | None) -> dict[str, date]:
    """The date for each text of one column. `lines` has the line that each is first in."""
    bare = {text: _MIDNIGHT.sub("", text) for text in lines}
    pairs = {text: (int(m[1]), int(m[2])) for text in lines if (m := _EITHER_ORDER.fullmatch(bare[text]))}
    orders = {text: first > 12 for text, (first, second) in pairs.items() if max(first, second) > 12}
    if day_first is None and len(shown := set(orders.values())) == 1:
        [day_first] = shown
    dates = {}
    for text, line in lines.items():
        order = orders.get(text, day_first)
        if order is None and text in pairs and pairs[text][0] != pairs[text][1]:
            raise UsageError(
                f"line {line}: {text!r} may have the day or the month first;"
                " set accounts.day_first to true or false, or write it as in 2026-01-31"
            )
        try:
            dates[text] = _date(bare[text], bool(order))
        except (ValueError, ArithmeticError):
            raise UsageError(
                f"line {line}: {text[:60]!r} is not a date; write it as in 2026-01-31, with no time of day"
            ) from None
    return dates


def _date(text: str, day_first: bool) -> date:
    """Raises ValueError. Only a month's name is left to `dateutil`, which would find a date in any numbers."""
    if re.fullmatch(r"[2-7]\d{4}([.,]0+)?", text):
        return _SERIAL_ZERO + timedelta(days=int(text[:5]))
    if found := re.fullmatch(r"(\d{4})[-/.](\d\d?)(?:[-/.](\d\d?))?", text) or re.fullmatch(
        r"(\d{4})(\d\d)(\d\d)", text
    ):
        year, month, day = found.groups("1")
    elif found := re.fullmatch(r"(\d\d?)\. ?(\d\d?)\. ?(\d{4}|\d\d)", text):
        day, month, year = found.groups()
    elif found := _EITHER_ORDER.fullmatch(text):
        day, month, year = found.group(1, 2, 3) if day_first else found.group(2, 1, 3)
    else:
        return _with_month_name(text)
    # A year of two digits is one from 1950 to 2049.
    return date(int(year) if len(year) == 4 else 1950 + (int(year) + 50) % 100, int(month), int(day))


def _with_month_name(text: str) -> date:
    from dateutil import parser

    if (
        len(text) > 40
        or ":" in text
        or not re.search("jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec", text, re.I)
    ):
        raise ValueError(text)
    found = parser.parse(text, default=datetime.min, ignoretz=True)
    if found.year == datetime.min.year:
        raise ValueError(text)
    return found.date()
