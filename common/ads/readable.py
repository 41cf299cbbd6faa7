"""Values as people read them: rounded, and with their units. A value that does not suit its unit stays as it is."""

import math
import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, tzinfo

import msgspec

from condorbus.common.units import LAST_DATE

from .measures import Unit

_HUGE = 1e15
"""From here on a float no longer holds every whole number, and a number is more likely a mark for "no limit"."""
_TINY = 1e-9
_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@]")
_SIZES = ("B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB")


def exact(value: object) -> str:
    if isinstance(value, list | dict):
        return msgspec.json.encode(value).decode()
    return "" if value is None else str(value)


def for_spreadsheet(value: object) -> str:
    """Exact, and never a formula."""
    return "'" + value if isinstance(value, str) and _FORMULA.match(value) else exact(value)


def with_commas(value: object, unit: Unit | None = None) -> str:
    """For a count or a sum, which unlike an id is easier to read so."""
    text = readable(value, unit)
    return (
        re.sub(r"^\d+", lambda digits: f"{int(digits[0]):,}", text)
        if isinstance(value, int | float)
        else text
    )


def readable(value: object, unit: Unit | None = None, zone: tzinfo = UTC) -> str:
    """`zone` is for a date. The unit of a list is that of its items."""
    if isinstance(value, list) and value:
        return ", ".join(_scalar(item, unit, zone) for item in value)
    if isinstance(value, dict) and value:
        return ", ".join(f"{name}={_scalar(item, None, zone)}" for name, item in value.items())
    return _scalar(value, unit, zone)


def _scalar(value: object, unit: Unit | None, zone: tzinfo) -> str:
    if unit and unit.of == "date":
        return _date(value, zone) or exact(value)
    if isinstance(value, bool) or not isinstance(value, int | float) or not abs(value) < _HUGE:
        return exact(value)
    if unit is None:
        return _number(value)
    if unit.of == "change":
        return f"{value:+,.0%}" if round(value, 2) else "0%"
    if unit.of == "money":
        return f"{value:.2f}"
    if value < 0:
        return exact(value)
    if unit.of == "share":
        return f"{value:.0%}"
    return {"size": _size, "duration": _duration, "effort": _hours}[unit.of](value * unit.worth)


def _number(value: float) -> str:
    """Every digit before the point, and after it enough for three in all."""
    if value == int(value):
        return str(int(value))
    if abs(value) < _TINY:
        return f"{value:.3g}"
    decimals = 2 - math.floor(math.log10(abs(value)))
    return f"{value:.{decimals}f}".rstrip("0").rstrip(".") if decimals > 0 else f"{value:.0f}"


def _size(count: float) -> str:
    power = 0
    while round(count) >= 1024 and power < len(_SIZES) - 1:
        count, power = count / 1024, power + 1
    return f"{_number(count)} {_SIZES[power]}"


def _duration(seconds: float) -> str:
    """In its two largest units, in a form that `parse_duration` reads."""
    if seconds < 10:
        return f"{_number(round(seconds, 3))}s"
    if (whole := round(seconds)) < 60:
        return f"{whole}s"
    if whole < 3600:
        return f"{whole // 60}m {whole % 60:02}s"
    if (minutes := round(seconds / 60)) < 24 * 60:
        return f"{minutes // 60}h {minutes % 60:02}m"
    hours = round(seconds / 3600)
    return f"{hours // 24}d {hours % 24:02}h"


def _hours(seconds: float) -> str:
    """Core hours are never counted in days."""
    hours = seconds / 3600
    return "<0.01 h" if 0 < hours < 0.01 else f"{_number(round(hours, 2))} h"


def _date(value: object, zone: tzinfo) -> str | None:
    """From epoch seconds, or from ISO text that names its zone. HTCondor writes 0 for "not yet"."""
    with suppress(ValueError, OverflowError):
        if isinstance(value, str) and (moment := datetime.fromisoformat(value)).tzinfo:
            value = moment.timestamp()
        if isinstance(value, int | float) and not isinstance(value, bool) and 0 < value <= LAST_DATE:
            return f"{datetime.fromtimestamp(value, zone):%Y-%m-%d %H:%M:%S %Z}"
    return None


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"


def some_of(names: Iterable[str], count: int = 0, most: int = 5) -> str:
    """The first few, and how many more there are. `count` is of all, where these are only some."""
    names = list(dict.fromkeys(names))
    more = max(count, len(names)) - len(names[:most])
    return ", ".join(names[:most]) + f" and {more:,} more" * bool(more)
