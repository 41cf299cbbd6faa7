"""What documents are sorted and grouped by, and the figures of a group, with one meaning in both stores."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache
from typing import Any, Literal, NamedTuple

import msgspec

from condorbus.common.ads.catalogue import FieldType
from condorbus.common.units import LAST_DATE, iso

from .conditions import ORDERINGS, AllOf, AnyOf, Condition, Not, Operator, Predicate, as_text

_SECONDS = {"minute": 60, "hour": 3600, "day": 86400, "week": 604_800, "month": 2_628_000, "year": 31_536_000}
"""The usual length of each period."""
PERIODS = tuple(_SECONDS)
DAYS = PERIODS[2:]
"""Those that begin at midnight."""
Cell = str | float | bytes | None
"""A value as it is sorted and grouped. Bytes are the JSON of a boolean, a list or a nested ad."""
Function = Literal["count", "numbers", "sum", "avg", "min", "max", "distinct", "percentile"]


class Key(NamedTuple):
    """Documents that lack it come last. A date is in epoch seconds; with a `period`, those of its start."""

    field: str
    type: FieldType | None = None
    descending: bool = False
    period: str = ""
    zone: tzinfo = UTC

    @property
    def is_text(self) -> bool:
        return self.type in ("keyword", "text")


class Figure(NamedTuple):
    """`count` counts the documents, or those that have `of`, and `numbers` those where it is a number."""

    function: Function
    of: Key | None = None
    percent: float = 0
    only: Predicate | None = None
    """It is of the documents that pass this."""


TIME = Key("@timestamp", "date")
NEWEST = TIME._replace(descending=True)
Order = Literal["any", "key", "newest"] | Sequence[Key]
_BY_KEY = (Key("pool", "keyword"), Key("key", "keyword"))
_ORDERS = {"any": (), "key": _BY_KEY, "newest": (NEWEST, *_BY_KEY)}


def keys_of(order: Order) -> Sequence[Key]:
    return _ORDERS[order] if isinstance(order, str) else order


def later_than(keys: Sequence[Key], values: Sequence[Any]) -> Predicate:
    """The documents that sort after one with these values, where each field has values of its own type only.

    The values need not: the document that had them may be gone.
    """
    alternatives, same = list[Predicate](), list[Predicate]()
    for key, value in zip(keys, values, strict=True):
        lacks = Not(Condition(key.field, "exists"))
        if (cell := to_cell(value, key)) is None:
            same.append(lacks)
            continue
        later, equal = _beside(key, cell)
        alternatives.append(AllOf((*same, AnyOf((*later, lacks)))))
        same.append(AnyOf(equal))
    return AnyOf(tuple(alternatives))


def _beside(key: Key, cell: Any) -> tuple[tuple[Predicate, ...], tuple[Predicate, ...]]:
    """The alternatives for a value that sorts later than this cell, and for an equal one."""
    forms = (int | float, str, bytes)
    how: Operator = "<" if key.descending else ">"
    own, is_later = 2 if key.type == "boolean" else int(key.is_text), ORDERINGS[how]
    if own != (form := next(at for at, each in enumerate(forms) if isinstance(cell, each))):
        return (Condition(key.field, "exists"),) * is_later(own, form), ()
    if key.type == "boolean":
        both = {msgspec.json.encode(each): Condition(key.field, "is", each) for each in (False, True)}
        return tuple(both[b] for b in both if is_later(b, cell)), tuple(both[b] for b in both if b == cell)
    value = iso(cell) if key.field == TIME.field else cell
    return (Condition(key.field, how, value),), (Condition(key.field, "is", value),)


def period_step(period: str) -> int:
    """In every time zone, the period begins at a multiple of so many seconds."""
    return 60 if period == "minute" else 900


def period_start(seconds: float, period: str, zone: tzinfo) -> int:
    """A week begins on Monday."""
    return _start_at(seconds - seconds % period_step(period), period, zone)


@lru_cache(maxsize=100_000)
def _start_at(seconds: float, period: str, zone: tzinfo) -> int:
    start = datetime.fromtimestamp(seconds, zone)
    if period in DAYS:
        days = {"day": 1, "week": start.isoweekday(), "month": start.day, "year": start.timetuple().tm_yday}
        start = start.replace(hour=0, fold=0) - timedelta(days=days[period] - 1)
    return int((start if period == "minute" else start.replace(minute=0, second=0)).timestamp())


def period_end(seconds: float, period: str, zone: tzinfo) -> int:
    """Half a period more than its usual length is in the next, whatever the clocks do."""
    later = period_start(seconds, period, zone) + _SECONDS[period] * 1.5
    return period_start(later, period, zone) if later < LAST_DATE - 86400 else LAST_DATE + 1


def period_label(start: float, period: str, zone: tzinfo) -> str:
    moment = datetime.fromtimestamp(start, zone)
    if period not in DAYS:
        return moment.isoformat(timespec="minutes")
    return moment.strftime({"month": "%Y-%m", "year": "%Y"}.get(period, "%Y-%m-%d"))


def percentile(percent: float, count: int, value_at: Callable[[int], float]) -> float | None:
    """Of `count` values in order. Between two of them it lies on the straight line from one to the other."""
    if not count:
        return None
    below, part = divmod((count - 1) * percent / 100, 1)
    low, high = value_at(int(below)), value_at(min(int(below) + 1, count - 1))
    return low + (high - low) * part


def to_cell(value: Any, key: Key) -> Cell:
    """As a search server sees it: a field of text holds numbers as text, and a list of one is its item."""
    if type(value) is str:
        return datetime.fromisoformat(value).timestamp() if key.field == TIME.field else value
    if value is None or value == []:
        return None
    if type(value) is list and len(value) == 1 and not isinstance(value[0], dict):
        return to_cell(value[0], key)
    if key.is_text and isinstance(value, int | float):
        return as_text(value)
    if type(value) is float or (type(value) is int and -(2**63) <= value < 2**63):
        return value
    return msgspec.json.encode(value)


def from_cell(cell: Cell) -> Any:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**63:
        return int(cell)
    return msgspec.json.decode(cell) if isinstance(cell, bytes) else cell
