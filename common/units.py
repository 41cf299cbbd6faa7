"""Durations, times and sizes as people write them."""

import math
import re
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo

from .errors import UsageError
from .system import clock

MIB = 1 << 20
LAST_DATE = 253_402_300_799  # the end of the year 9999
_FIRST_DAY = date(1970, 1, 1).toordinal()
DAYS = ("today", "yesterday")
_SECONDS = {
    name: seconds
    for seconds, names in (
        (0.001, "ms"),
        (1, "s sec secs second seconds"),
        (60, "m min mins minute minutes"),
        (3600, "h hr hrs hour hours"),
        (86400, "d day days"),
        (604800, "w week weeks"),
    )
    for name in names.split()
}
Time = str | float | datetime | None
_NUMBER = r"\d+(?:\.\d+)?|\.\d+"
_PART = rf"({_NUMBER})\s*([a-z]+)\s*"


def parse_duration(value: str | float) -> float:
    """Seconds, from a number, `90s`, `1h30m`, `2 days` or HTCondor's `1+02:00:00`."""
    if not isinstance(value, str):
        if math.isfinite(value) and value >= 0:
            return float(value)
    elif re.fullmatch(_NUMBER, words := value.strip().lower()):
        return float(words)
    elif clock := re.fullmatch(r"(?:(\d+)\+)?(\d+):([0-5]\d):([0-5]\d)", words):
        return sum(int(n or 0) * unit for n, unit in zip(clock.groups(), (86400, 3600, 60, 1), strict=True))
    elif re.fullmatch(f"(?:{_PART})+", words):
        parts = re.findall(_PART, words)
        if all(unit in _SECONDS for _, unit in parts):
            return sum(float(count) * _SECONDS[unit] for count, unit in parts)
    raise UsageError(f"{value!r} is not a duration; write seconds, or 90s, 15m, 2h, 30d")


def parse_time(value: str, now: float | None = None, zone: tzinfo = UTC) -> float:
    """Epoch seconds, from an ISO date or month, `today`, `yesterday`, epoch seconds, or an age such as 2h."""
    return parse_period(value, now, zone)[0]


def time_text(given: Time) -> str | None:
    """A program's time as a person would write it."""
    if isinstance(given, int | float) and 0 <= given <= LAST_DATE:
        return iso(given)
    return None if given is None else str(given)


def parse_period(value: str, now: float | None = None, zone: tzinfo = UTC) -> tuple[float, float]:
    """When a day or a month begins and ends. Any other time is a moment. It is in `zone` unless it says otherwise."""
    words, now = value.strip(), clock.now() if now is None else now
    if words == "0" or (re.fullmatch(r"\d{9,}(\.\d+)?", words) and float(words) <= LAST_DATE):
        return float(words), float(words)
    if words.lower() in DAYS:
        words = str(datetime.fromtimestamp(now, zone).date() - timedelta(days=DAYS.index(words.lower())))
    with suppress(ValueError, OverflowError):
        is_month = bool(re.fullmatch(r"\d{4}-\d\d", words))
        start = datetime.fromisoformat(f"{words}-01" if is_month else words)
        start = start.replace(tzinfo=start.tzinfo or zone)
        end = start + timedelta(days=31 if is_month else int(len(words) == len("2026-01-31")))
        return _within_dates(start), _within_dates(end.replace(day=1) if is_month else end)
    # A bare small number could be an age, a year or a date, so it needs a unit.
    if re.search("[a-zA-Z]", words):
        with suppress(UsageError):
            age = (
                0
                if words.lower() == "now"
                else parse_duration(words.lower().removeprefix("-").removesuffix("ago"))
            )
            return max(0.0, now - age), max(0.0, now - age)
    raise UsageError(
        f"{value!r} is not a time; write 2026-01, 2026-01-31, 2026-01-31T08:00Z, yesterday, epoch seconds or 24h"
    )


def _within_dates(moment: datetime) -> float:
    return max(0.0, min(moment.timestamp(), LAST_DATE))


def parse_range(since: str | None, until: str | None, zone: tzinfo = UTC) -> tuple[float, float]:
    """An end that is not given is open."""
    return parse_time(since or "0", zone=zone), parse_time(until, zone=zone) if until else LAST_DATE


def parse_zone(name: str) -> tzinfo:
    try:
        return UTC if name.upper() == "UTC" else ZoneInfo(name)
    except (ValueError, KeyError, OSError) as error:
        raise UsageError(f"{name!r} is not a time zone; write UTC, or one such as America/Chicago") from error


def parse_size(value: str, unit: str) -> int:
    """In `unit`, which is B, K or M and is also what a bare number means. As in HTCondor, 1 GB is 1024 MB."""
    found = re.fullmatch(rf"({_NUMBER})\s*(?:([kmgtp])i?b?|(b))?", value.strip().lower())
    if found is None or len(found[1]) > 18:
        raise UsageError(f"{value!r} is not a size; write 8G, 8 GiB, 500MB, or a number of {unit}iB")
    powers = "bkmgtp".index(found[2] or found[3] or unit.lower()) - "bkmgtp".index(unit.lower())
    return math.ceil(float(found[1]) * 1024.0**powers)


def iso(seconds: float) -> str:
    """UTC to the millisecond and of fixed width, so that text order is time order."""
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def brief(seconds: float) -> str:
    """A duration in its one largest useful unit."""
    for size, unit in ((86400, "d"), (3600, "h"), (60, "min")):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.0f} s"


def ago(when: float | None) -> str:
    return "never" if when is None else f"{brief(max(0, clock.now() - when))} ago"


def day_of(seconds: float) -> date:
    """In UTC."""
    return date.fromordinal(_FIRST_DAY + int(seconds // 86400))


def start_of(day: date) -> int:
    return (day.toordinal() - _FIRST_DAY) * 86400
