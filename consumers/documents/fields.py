"""The registry that gives each custom attribute one spelling and one type in all indices."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import msgspec

from condorbus.common.ads.catalogue import ATTRIBUTES, FieldType
from condorbus.common.ads.derived import OWN_FIELDS
from condorbus.common.ads.values import Ad
from condorbus.common.config.settings import Index
from condorbus.common.units import LAST_DATE
from condorbus.consumers.store import Put, Store
from condorbus.consumers.store.indices import FIELDS

MAX_UNINDEXED = 10_000
"""Unindexed names are registered only to be counted, and only this many."""
MAX_NAME = 200
MAX_LIST_DEPTH = 19
"""OpenSearch refuses a document with deeper lists in lists, also where it does not index them."""
COMPANIONS = ("_EXPR", "_STRING", "_NUMBER")
_OURS = {name.lower() for name in OWN_FIELDS}
_GENERATED = re.compile(
    r"slot\d+_.*|(cuda|ocl)\d+\D.*|gpus_(gpu|mig)_.*|(recent)?(owner|user)_.+_.+|.*_(?=[a-f]*\d)[0-9a-f]{8}.*"
)


class Field(msgspec.Struct, frozen=True):
    name: str
    type: FieldType
    indexed: bool = True
    reason: str = ""
    """`companion` for a field outside the budget; `generated` or `budget` for one that is not indexed."""


def safe_name(name: str) -> str:
    """The name that an attribute has in documents, before its spelling is settled."""
    plain = re.sub(r"\W", "_", name, flags=re.ASCII)
    if plain == name and name and name.lower() not in _OURS and not _is_the_servers(name):
        return name
    return f"{plain}_AD"


def _is_the_servers(name: str) -> bool:
    """Servers keep adding fields such as `_id` and `_tier`, so every name of that form is left to them."""
    return bool(re.fullmatch(r"_[a-z_]*", name.lower())) and not name.lower().startswith("_condor")


def fits(kind: FieldType, value: Any) -> bool:
    """Whether a server would index the value as it is, without refusing the document or changing it."""
    if type(value) is list:
        return all(item is None or fits(kind, item) for item in value)
    if kind == "object":
        return type(value) is dict
    if kind in ("keyword", "text"):
        return type(value) is not dict
    if kind == "boolean":
        return type(value) is bool
    if type(value) not in (int, float) or not -(2**63) < value < 2**63:
        return kind == "double" and type(value) is float
    return kind == "double" or (value == int(value) and (kind == "long" or 0 <= value <= LAST_DATE))


def is_too_deep(value: Any, levels: int = MAX_LIST_DEPTH) -> bool:
    """Whether it has more levels of lists in lists."""
    if type(value) is not list:
        return False
    return levels == 0 or (list in map(type, value) and any(is_too_deep(item, levels - 1) for item in value))


def indexable(value: Any, members: Collection[str]) -> Any:
    """A well-known nested ad, or a list of them, without what a server would refuse the document for.

    HTCondor writes nothing of that kind. A server reads a dot in a name as a path, and passes over a
    value of the wrong type unless that is an ad.
    """
    if type(value) is list:
        return [indexable(item, members) for item in value if type(item) is not list]
    return value and {
        name: member
        for name, member in value.items()
        if "." not in name and name.strip() and (type(member) is int or _is_passable(member, name in members))
    }


def _is_passable(member: Any, is_mapped: bool) -> bool:
    return not is_too_deep(member, 1) and (not is_mapped or fits("keyword", member))


class Fields:
    def __init__(self, store: Store | None, config: Index) -> None:
        self._store = store
        self._budget = config.field_budget
        self._promoted = {name.lower() for name in config.promote}
        self._known = {lower: Field(known.name, known.type) for lower, known in ATTRIBUTES.items()}
        self._counts: Counter[str] = Counter()
        if store:
            for document in store.search(FIELDS):
                self._learn(msgspec.convert(document, Field))

    def find(self, name: str) -> Field | None:
        """The field for a name in any letter case."""
        return self._known.get(name.lower())

    @property
    def is_full(self) -> bool:
        """Whether documents may have names that are not registered."""
        return self._counts["generated"] + self._counts["budget"] >= MAX_UNINDEXED

    def is_custom(self, name: str) -> bool:
        return name.lower() not in ATTRIBUTES

    def as_ad(self, document: Ad) -> Ad:
        """Without our fields, and with values that did not fit their type back under their own names."""
        ad = {name.removesuffix("_AD"): value for name, value in document.items() if name not in OWN_FIELDS}
        for name in [name for name in ad if name.endswith(("_STRING", "_NUMBER"))]:
            if (field := self.find(name)) and field.reason == "companion":
                value, base = ad.pop(name), name.rpartition("_")[0]
                ad[base] = value if name.endswith("_NUMBER") else ad.get(base, value)
        return ad

    def promote(self) -> None:
        """Index the names that the config asks for, from now on."""
        fields = [
            Field(field.name, field.type, reason="promoted")
            for name in self._promoted
            if (field := self._known.get(name)) and not field.indexed
        ]
        if self._store:
            self._store.write([Put(FIELDS, f.name.lower(), msgspec.to_builtins(f)) for f in fields])
        self._known.update({field.name.lower(): field for field in fields})

    def admit(self, ads: Sequence[Ad], names: Iterable[str]) -> None:
        """Register those of `names` that are new, typed by their values in `ads`. The first writer wins."""
        new = {name for name in names if self.find(safe_name(name)) is None}
        values: defaultdict[str, list[Any]] = defaultdict(list)
        spellings: dict[str, str] = {}
        for ad in ads if new else ():
            for name in new.intersection(ad):
                field_name = safe_name(name)
                spellings.setdefault(field_name.lower(), field_name)
                values[field_name.lower()].append(ad[name])
        counts = self._counts.copy()
        proposed: dict[str, Field] = {}
        # The budget goes to the commonest names, and a name comes before its companions.
        for lower in sorted(values, key=lambda name: (name.endswith("_expr"), -len(values[name]), name)):
            if (kind := _type_of(values[lower])) and len(lower) <= MAX_NAME:
                field = self._propose(spellings[lower], kind, counts, proposed)
                if field.indexed or counts["generated"] + counts["budget"] < MAX_UNINDEXED:
                    counts[field.reason] += 1
                    proposed[lower] = field
        if proposed and self._store:
            self._store.write(
                [Put(FIELDS, lower, msgspec.to_builtins(f), replace=False) for lower, f in proposed.items()]
            )
            proposed = msgspec.convert(self._store.get(FIELDS, list(proposed)), dict[str, Field])
        for field in proposed.values():
            self._learn(field)

    def _propose(self, name: str, kind: FieldType, counts: Counter[str], proposed: dict[str, Field]) -> Field:
        if name.lower() in self._promoted:
            return Field(name, kind, reason="promoted")
        stem, _, suffix = name.rpartition("_")
        base = self.find(stem) or proposed.get(stem.lower())
        if base and base.indexed and base.reason != "companion" and f"_{suffix}" in COMPANIONS:
            return Field(f"{base.name}_{suffix}", kind, reason="companion")
        if _GENERATED.fullmatch(name.lower()):
            return Field(name, kind, indexed=False, reason="generated")
        if counts[""] >= self._budget:
            return Field(name, kind, indexed=False, reason="budget")
        return Field(name, kind)

    def _learn(self, field: Field) -> None:
        self._known[field.name.lower()] = field
        self._counts[field.reason] += 1


def _type_of(values: list[Any]) -> FieldType | None:
    """A number among the values decides, so that a placeholder such as "Unknown" does not. None for no sign."""
    types = set(map(type, values))
    if list in types:
        return _type_of([item for value in values for item in (value if type(value) is list else [value])])
    if int in types or float in types:
        return "double"
    if bool in types:
        return "boolean"
    return "object" if dict in types else "keyword" if str in types else None
