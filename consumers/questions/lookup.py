"""Finds ads by conditions as people type them, with the same answer from a pool and from both stores."""

import math
import re
from collections.abc import Collection, Iterator, Mapping
from typing import cast

from condorbus.common.ads.catalogue import ATTRIBUTES, FieldType
from condorbus.common.ads.derived import OWN_FIELDS
from condorbus.common.ads.values import Ad
from condorbus.common.errors import UsageError
from condorbus.common.units import iso, parse_time
from condorbus.consumers.documents.fields import Field, Fields, safe_name
from condorbus.consumers.store import Condition, Order, Store
from condorbus.consumers.store.conditions import Operator

_CONDITION = re.compile(r"\s*(@?[\w.]+)\s*(=\?=|=!=|==|!=|<=|>=|=|<|>|~)\s*(.*?)\s*", re.DOTALL)
_ALIASES = {"==": "=", "=?=": "=", "=!=": "!="}
_BOOLEANS = {"true": True, "false": False}
_JOB = "ScheddName ClusterId ProcId Owner"
_COLUMNS = {
    "slot": "Name State Cpus Memory GPUs RemoteOwner",
    "startd": "Name TotalCpus TotalMemory TotalGPUs OpSysAndVer",
    "schedd": "Name TotalRunningJobs TotalIdleJobs TotalHeldJobs",
    "submitter": "Name ScheddName RunningJobs IdleJobs HeldJobs",
    "accounting": "Name Priority ResourcesUsed WeightedAccumulatedUsage",
    "generic": "MyType Name Machine",
    "job": f"{_JOB} Status WallClockHr",
    "history": f"@timestamp {_JOB} Outcome CoreHr",
    "epoch": f"@timestamp {_JOB} StartdName WallClockHr",
    "startd_history": f"@timestamp {_JOB} StartdName WallClockHr",
    "transfer": "@timestamp ClusterId ProcId TransferClass TransferUrl TransferSuccess",
    "events": "@timestamp kind ad_kind scope ok ads error",
}


def columns_of(kind: str) -> list[str]:
    return ["pool", *_COLUMNS.get(kind, "Name Machine MyAddress").split()]


class Filter:
    """Conditions on documents. Without `fields`, only well-known names have a type."""

    def __init__(self, fields: Fields | None = None, own: Mapping[str, FieldType] = OWN_FIELDS) -> None:
        self.indexed: list[Condition] = []
        """Those that a store can test."""
        self._fields = fields
        self._of_ads = own is OWN_FIELDS
        self._own = {name.lower(): Field(name, kind) for name, kind in own.items()}
        self._others: list[Condition] = []
        self._presence: dict[str, bool] = {}

    @property
    def names(self) -> list[str]:
        return [*(each.field for each in (*self.indexed, *self._others)), *self._presence]

    @property
    def is_for_the_store(self) -> bool:
        return not (self._others or self._presence)

    def field(self, name: str) -> Field | None:
        """The field that a name in any letter case means, if it is known."""
        if own := self._own.get(name.lower()):
            return own
        if self._fields is not None:
            return self._fields.find(safe_name(name))
        known = ATTRIBUTES.get(name.lower()) if self._of_ads else None
        return known and Field(known.name, known.type)

    def narrow(self, text: str) -> None:
        """Add a condition such as `Cpus>=4`."""
        found = _CONDITION.fullmatch(text)
        if found is None or (re.search(r"&&|\|\|", found[3]) and not re.fullmatch(r'"[^"]*"', found[3])):
            raise UsageError(
                f"--where {text!r} is not one Attr=value; the operators are = != < <= > >= ~, and --where repeats"
            )
        how, written = cast(Operator, _ALIASES.get(found[2], found[2])), found[3]
        quoted = len(written) > 1 and written[0] == written[-1] and written[0] in "\"'"
        value = written[1:-1] if quoted else written
        field = self.field(found[1])
        if not quoted and value.lower() == "undefined" and how in ("=", "!="):
            self._presence[(field.name if field else found[1]).lower()] = how == "!="
            return
        if field and field.type != "double" and not quoted and _number(value) is not None:
            numbers = self.field(f"{field.name}_NUMBER")
            # An order among numbers is never that of their text.
            if numbers and (how not in ("=", "!=", "~") or field.type == "boolean"):
                field = numbers
            elif how not in ("=", "!=", "~") and field.type in ("keyword", "text"):
                field = None
        if field is None or not field.indexed:
            guess = value if quoted or how == "~" else _BOOLEANS.get(value.lower(), _number(value))
            self._others.append(
                Condition(field.name if field else found[1], how, value if guess is None else guess)
            )
            return
        condition = Condition(field.name, how, _typed(field, how, value))
        # A server refuses to compare a whole number with a fraction or with one beyond its range.
        awkward = isinstance(condition.value, float) and field.type != "double"
        (self._others if awkward else self.indexed).append(condition)

    def passes(self, document: Ad, *, stored: bool = False) -> bool:
        """For a `stored` document, the store has made the tests that it can."""
        if stored and self.is_for_the_store:
            return True
        found = {name.lower(): value for name, value in document.items()}
        conditions = self._others if stored else self.indexed + self._others
        return all((name in found) == present for name, present in self._presence.items()) and all(
            each._replace(field=each.field.lower()).holds(found) for each in conditions
        )


class Lookup:
    """The documents of some pools, or of all, that pass a filter."""

    def __init__(self, store: Store, pattern: str, chosen: Filter, pools: Collection[str] = ()) -> None:
        self._store = store
        self._pattern = pattern
        self._filter = chosen
        self._pools = pools
        self._where = [*chosen.indexed, *(Condition("pool", "is", pool) for pool in pools if len(pools) == 1)]

    def documents(self, order: Order) -> Iterator[Ad]:
        for document in self._store.search(self._pattern, self._where, order=order):
            if (not self._pools or document.get("pool") in self._pools) and self._filter.passes(
                document, stored=True
            ):
                yield document

    def count(self) -> int:
        if self._filter.is_for_the_store and len(self._pools) <= 1:
            return self._store.count(self._pattern, self._where)
        return sum(1 for _ in self.documents("any"))


def _typed(field: Field, how: Operator, value: str) -> str | float | bool:
    if field.type in ("keyword", "text"):
        return value
    if field.type == "object":
        raise UsageError(f"{field.name} holds nested ads, which --where cannot test")
    if how == "~":
        raise UsageError(f"~ looks for text, and {field.name} is a {field.type} field")
    if field.type == "date":
        return iso(parse_time(value)) if field.name == "@timestamp" else int(parse_time(value))
    typed = _BOOLEANS.get(value.lower()) if field.type == "boolean" else _number(value)
    if typed is None:
        wanted = "true or false" if field.type == "boolean" else "a number"
        raise UsageError(
            f"{field.name} holds {wanted}, not {value!r}; other values are in {field.name}_STRING"
        )
    return typed


def _number(text: str) -> float | None:
    if re.fullmatch(r"[-+]?[0-9]{1,18}", text):
        return int(text)
    try:
        return float(text) if math.isfinite(float(text)) else None
    except ValueError:
        return None
