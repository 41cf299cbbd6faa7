"""Durations, times and sizes as people write them."""

import math
import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from zoneinfo import ZoneInfo

from .errors import UsageError
from .system import clock

MIB = 1 << 20
LAST_DATE = 253_402_300_799  # the end of the year 9999
_FIRST_DAY = date(1970, 1, 1).toordinal()
TIMES = "a date or month, 08:50, yesterday, last-month, epoch seconds, or an age such as 24h"
DAYS = ("today", "yesterday")
_YEAR, _MONTH = r"19[7-9]\d|20\d\d", r"\d{4}-\d\d"
_TIME_OF_DAY = r"([01]?\d|2[0-3]):([0-5]\d)(?::([0-5]\d))?"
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
    """Epoch seconds, from any form that `parse_period` takes."""
    return parse_period(value, now, zone)[0]


def time_text(given: Time) -> str | None:
    """A program's time as a person would write it."""
    if isinstance(given, int | float) and 0 <= given <= LAST_DATE:
        return iso(given)
    return None if given is None else str(given)


def parse_period(value: str, now: float | None = None, zone: tzinfo = UTC) -> tuple[float, float]:
    """When a day, week, month or year begins and ends. Any other time is a moment.

    It is in `zone` unless it says otherwise. A time of day is the last such.
    """
    words, now = value.strip(), clock.now() if now is None else now
    if words == "0" or re.fullmatch(r"\d{9,}(\.\d+)?", words):
        seconds = float(words) / (1000 if float(words) > LAST_DATE else 1)
        if seconds <= LAST_DATE:
            return seconds, seconds
    with suppress(ValueError, OverflowError):
        start, end = _on_calendar(words, datetime.fromtimestamp(now, zone))
        return _within_dates(start), _within_dates(end)
    # A bare small number could be an age or a date, so it needs a unit.
    if re.search("[a-zA-Z]", words):
        with suppress(UsageError):
            age = (
                0
                if words.lower() == "now"
                else parse_duration(words.lower().removeprefix("-").removesuffix("ago"))
            )
            return max(0.0, now - age), max(0.0, now - age)
    raise UsageError(
        f"{value!r} is not a time; write 2026-01, 2026-01-31, 2026-01-31T08:00Z, 08:50, yesterday, last-month,"
        " epoch seconds or 24h"
    )


def _on_calendar(words: str, now: datetime) -> tuple[datetime, datetime]:
    """Raises ValueError."""
    today, name = datetime.combine(now, time.min, now.tzinfo), words.lower()
    if of_day := re.fullmatch(_TIME_OF_DAY, words):
        moment = today.replace(hour=int(of_day[1]), minute=int(of_day[2]), second=int(of_day[3] or 0))
        moment -= timedelta(days=moment > now)
        return moment, moment
    if name in ("this-week", "last-week"):
        monday = today - timedelta(days=today.weekday(), weeks=name == "last-week")
        return monday, monday + timedelta(weeks=1)
    words = {
        **{day: f"{today - timedelta(days=back):%Y-%m-%d}" for back, day in enumerate(DAYS)},
        "this-month": f"{today:%Y-%m}",
        "last-month": f"{today - timedelta(days=today.day):%Y-%m}",
        "this-year": str(today.year),
        "last-year": str(today.year - 1),
    }.get(name, words)
    if re.fullmatch(_YEAR, words):
        return today.replace(int(words), 1, 1), today.replace(int(words) + 1, 1, 1)
    is_month = bool(re.fullmatch(_MONTH, words))
    start = datetime.fromisoformat(f"{words}-01" if is_month else words)
    start = start.replace(tzinfo=start.tzinfo or now.tzinfo)
    end = start + timedelta(days=31 if is_month else int(len(words) == len("2026-01-31")))
    return start, end.replace(day=1) if is_month else end


def _within_dates(moment: datetime) -> float:
    return max(0.0, min(moment.timestamp(), LAST_DATE))


def parse_range(
    since: str | None, until: str | None, zone: tzinfo = UTC, now: float | None = None
) -> tuple[float, float]:
    """An end that is not given is open."""
    start = parse_time(since or "0", now, zone)
    # `--since 03:00 --until 03:30` is one half hour, also while it lasts.
    is_pair = all(re.fullmatch(_TIME_OF_DAY, (each or "").strip()) for each in (since, until))
    now = (datetime.fromtimestamp(start, zone) + timedelta(days=1)).timestamp() if is_pair else now
    end = parse_time(until, now, zone) if until else LAST_DATE
    if start > end:
        raise UsageError(f"the period would end before it begins: since {since}, until {until}")
    return start, end


def parse_reported(since: str, until: str, zone: tzinfo, now: float | None = None) -> tuple[float, float]:
    """The period of a report. `last-week`, `last-month` and `last-year` end by themselves."""
    if not until and since.strip().lower().startswith("last-"):
        return parse_period(since, now, zone)
    return parse_range(since, until, zone, now)


def period_before(since: float, until: float, zone: tzinfo, written: str = "") -> tuple[float, float]:
    """As many months or days as this one has. One that is under way has the same part of the last month or week.

    `written` is how `since` was given: on a Monday, only that tells `today` from `this-week`.
    """
    from dateutil.relativedelta import relativedelta

    if until > 2 * since:
        return 0, since
    start, end = (datetime.fromtimestamp(each, zone) for each in (since, until))
    named = {"today": (0, 1), "this-week": (0, 7), "this-month": (1, 0), "this-year": (12, 0)}
    months, days = named.get(written.strip().lower()) or _step_back(start, end)
    if not (months or days):
        return 2 * since - until, since
    first, last = (each - relativedelta(months=months, days=days) for each in (start, end))
    if months and last.day < end.day:
        # That month has no such day, so all of it counts.
        last = datetime.combine(last, time.min, zone) + timedelta(days=1)
    return _within_dates(first), _within_dates(min(start, last))


def _step_back(start: datetime, end: datetime) -> tuple[int, int]:
    """In months and days. Neither, for a period that does not go by the calendar."""
    months, days = 12 * (end.year - start.year) + end.month - start.month, (end - start).days
    if start.time() != time.min:
        return 0, 0
    if end.time() == time.min:
        return (months, 0) if start.day == end.day == 1 else (0, days)
    if start.day == 1 and start.year == end.year and (start.month == 1 or not months):
        return 12 if months else 1, 0
    return 0, 0 if days >= 7 else 7 if days else 1


def range_text(since: float, until: float, zone: tzinfo) -> str:
    """For a person. Whole days are named by the first and the last."""
    bounds = [datetime.fromtimestamp(each, zone) for each in (since, until) if 0 < each < LAST_DATE - 86400]
    if len(bounds) == 2 and since < until and all(each.time() == time.min for each in bounds):
        days = dict.fromkeys(f"{each:%Y-%m-%d}" for each in (bounds[0], bounds[1] - timedelta(days=1)))
        return f"{' to '.join(days)} ({zone})"
    times = " to ".join(f"{each:%Y-%m-%d %H:%M:%S}".removesuffix(":00") for each in bounds)
    words = times if len(bounds) == 2 else f"all time {'since' if since > 0 else 'before'} {times}"
    return f"{words if bounds else 'all time'} ({zone})"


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
