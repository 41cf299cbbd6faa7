"""The accounts file: the department, or whatever else a site lists, of each user, group or project over time."""

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, time, tzinfo
from pathlib import Path

from condorbus.common.ads.catalogue import ATTRIBUTES
from condorbus.common.ads.derived import OWN_FIELDS, WORDS
from condorbus.common.config import settings
from condorbus.common.errors import UsageError
from condorbus.consumers.store.aggregates import PERIODS

from .spreadsheet import read_dates, read_rows

Values = Mapping[str, str | None]
_Listed = dict[str, dict[float, Values]]
"""By name in lower case, and then by `since`."""
_KEY = r"(?:user|(?:accounting[ _]?)?group|project|login)(?:s|[ _-]?(?:name|id))?"
_END = re.compile(r"(valid_|effective_)?(until|till|to|end|ends|through|expires|expiry)(_date)?")
_START = re.compile(r"(valid_|effective_)?(since|from|start)(_date)?|(effective_)?date")
_LETTERS = str.maketrans({"æ": "ae", "œ": "oe", "ø": "o", "ł": "l", "đ": "d", "ð": "d", "\u0131": "i"})
"""Latin letters that Unicode does not split into a plain letter and an accent."""
_TAKEN = {
    *map(str.lower, (*WORDS, *PERIODS, *OWN_FIELDS, *ATTRIBUTES)),
    *("ran_in", "cost", "share", "change", "jobs", "succeeded", "failed", "removed", "uncounted"),
    *("and", "or", "not", "in", "is", "isnt", "true", "false", "undefined", "error", "my", "target"),
}
_FIGURE = re.compile(
    r"\w+_(hours|efficiency|jobs|per_job)|previous_\w+|(requested|enough)_(cpus|gpus|memory_mb)"
)
"""The other figures of `usage`."""


class Accounts:
    def __init__(self, name: str, key: str, columns: tuple[str, ...], listed: _Listed) -> None:
        self.name = name
        """The file's name, for messages."""
        self.key = key
        """What the first column lists: user, group or project."""
        self.field = WORDS.get(key, key)
        """The job's field for that."""
        self.columns = columns
        """The other columns but `since`."""
        self.dates = tuple(sorted({since for rows in listed.values() for since in rows if since}))
        """Every `since`, in epoch seconds."""
        self._listed = {name: tuple(sorted(rows.items())) for name, rows in listed.items()}
        self._histories = self._listed | _with_domains(listed) if key == "user" else self._listed

    def history(self, name: object) -> Sequence[tuple[float, Values]]:
        """Each `since` with its values, in time order. A row whose values are all None ends a membership."""
        if not isinstance(name, str):
            return ()
        name = name.strip().casefold()
        if found := self._histories.get(name):
            return found
        if self.key == "user":
            return self._listed.get(name.partition("@")[0], ())
        while self.key == "group" and name and name not in self._listed:
            name = name.rpartition(".")[0]
        return self._listed.get(name, ())

    def values(self, column: str) -> set[str]:
        return {value for rows in self._listed.values() for _, row in rows if (value := row[column])}

    def at(self, name: object, when: float) -> Values | None:
        """None if the name is not listed at that time."""
        for since, values in reversed(self.history(name)):
            if since <= when:
                return values if any(values.values()) else None
        return None


def _with_domains(listed: _Listed) -> dict[str, tuple[tuple[float, Values], ...]]:
    """The histories that come of the rows of both `ann` and `ann@a.org`, and a bare `ann` if she has one domain."""
    namesakes: dict[str, list[str]] = {}
    for name in listed:
        if "@" in name:
            namesakes.setdefault(name.partition("@")[0], []).append(name)
    merged = {}
    for login, names in namesakes.items():
        for name in names:
            merged[name] = tuple(sorted((listed.get(login, {}) | listed[name]).items()))
        if len(names) == 1:
            merged[login] = merged[names[0]]
    return merged


def read_accounts(settings: settings.Accounts, zone: tzinfo) -> Accounts:
    """Raises UsageError, which names the file, the line, the value and the fix."""
    path = Path(settings.file)
    try:
        rows = read_rows(path, _KEY)
        line, header = next(rows, (0, []))
        key, headings = _headings(line, header)
        columns = {name: index for name, index in headings.items() if name not in (key, "since")}
        if not columns:
            raise UsageError(f"line {line} has no column to group by; add one, as in {key},department")
        table = list(_filled(rows, header, headings[key]))
        starts = _starts(table, headings.get("since"), settings.day_first, zone)
        return Accounts(path.name, key, tuple(columns), _listed(table, starts, headings[key], columns))
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}; check accounts.file") from error
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from error


def _headings(line: int, header: list[str]) -> tuple[str, dict[str, int]]:
    """The key, and the place of each column that has a heading."""
    if not header:
        raise UsageError(
            "it has no header whose first column is user, group or project; begin it as in user,department"
        )
    [(first, heading), *others] = [(index, heading) for index, heading in enumerate(header) if heading]
    key = next((word for word in ("group", "project") if word in heading.lower()), "user")
    headings = {key: first}
    words = [_word(heading) for _, heading in others]
    for (index, heading), word in zip(others, words, strict=True):
        where = f"line {line}: the column {heading[:60]!r}"
        if _END.fullmatch(word):
            raise UsageError(
                f"{where} cannot end a row; remove it, and give the later row a `since`,"
                " with its other cells empty to end a membership"
            )
        if _START.fullmatch(word) and "since" not in words:
            raise UsageError(
                f"{where} looks like the date from which a row holds; call it `since`, or rename it"
            )
        if not word or not word.isascii():
            raise UsageError(f"{where} cannot be named in a query; rename it with the letters a to z")
        is_free = word == key or not (word in _TAKEN or _FIGURE.fullmatch(word))
        name = word if is_free and re.match("[a-z]", word) else f"account_{word}"
        if headings.setdefault(name, index) != index:
            raise UsageError(
                f"{where} has the same name as {header[headings[name]][:60]!r}; rename or remove one"
            )
    return key, headings


def _word(heading: str) -> str:
    """Such as `cost_center` for "Cost Center", and `departement` for "Département"."""
    plain = re.sub(r"[\u0300-\u036f]", "", unicodedata.normalize("NFKD", heading).casefold())
    return re.sub(r"[\W_]+", "_", plain.translate(_LETTERS)).strip("_")


def _filled(
    rows: Iterator[tuple[int, list[str]]], header: list[str], key: int
) -> Iterator[tuple[int, list[str]]]:
    """The rows, each with a name and a cell for every heading."""
    unnamed = [index for index, heading in enumerate(header) if not heading]
    for line, cells in rows:
        cells += [""] * (len(header) - len(cells))
        if stray := next(filter(None, [cells[index] for index in unnamed] + cells[len(header) :]), None):
            raise UsageError(
                f"line {line}: {stray[:60]!r} is in a column with no heading;"
                " name the column, or put quotes around a value that has the separator in it"
            )
        if not cells[key]:
            value = next(filter(None, cells))
            raise UsageError(
                f"line {line} has {value[:60]!r} but no {header[key]}; fill it in, or remove the row"
            )
        if cells != header:
            yield line, cells


def _starts(
    table: list[tuple[int, list[str]]], column: int | None, day_first: bool | None, zone: tzinfo
) -> list[float]:
    """The `since` of each row."""
    if column is None:
        return [0.0] * len(table)
    lines: dict[str, int] = {}
    for line, cells in table:
        if cells[column]:
            lines.setdefault(cells[column], line)
    dates = read_dates(lines, day_first)
    seconds = {
        text: max(0.0, datetime.combine(day, time.min, zone).timestamp()) for text, day in dates.items()
    }
    return [seconds.get(cells[column], 0.0) for _, cells in table]


def _listed(
    table: list[tuple[int, list[str]]], starts: list[float], key: int, columns: dict[str, int]
) -> _Listed:
    listed: _Listed = {}
    lines: dict[tuple[str, float], int] = {}
    spellings: dict[tuple[int, str], str] = {}
    for (line, cells), since in zip(table, starts, strict=True):
        values = {
            column: spellings.setdefault((index, cells[index].casefold()), cells[index]) or None
            for column, index in columns.items()
        }
        name = unicodedata.normalize("NFKC", cells[key]).casefold()
        first = lines.setdefault((name, since), line)
        if (before := listed.setdefault(name, {}).setdefault(since, values)) != values:
            column = next(column for column in columns if before[column] != values[column])
            raise UsageError(
                f"lines {first} and {line} give {cells[key][:60]!r} the {column} {before[column] or ''!r} and"
                f" {values[column] or ''!r} from the same date; remove one, or give the later one its own `since`"
            )
    return listed
