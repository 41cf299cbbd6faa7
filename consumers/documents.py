"""Turns ads into documents that no server will reject."""

from collections.abc import Sequence
from itertools import compress
from typing import Any

import msgspec

from ..common.ads import LAST_DATE, Ad
from ..common.catalogue import FieldType
from ..common.config import Index
from .fields import Field, Fields, fits, safe_name
from .indices import FIELDS
from .stores import Store

_MAX_CACHED_NAMES = 50_000
_MAX_CACHED_CHARACTERS = 5_000_000
_ALWAYS_FITS: dict[FieldType, type] = {"keyword": str, "text": str, "boolean": bool, "double": float}
_LARGEST_INTEGER: dict[FieldType, int] = {"long": 2**63 - 1, "double": 2**63 - 1, "date": LAST_DATE}


class Documents:
    def __init__(self, store: Store, config: Index) -> None:
        store.refresh(FIELDS)
        self._store = store
        self._fields = Fields(store, config)
        self._fields.promote()
        self._plans: dict[str, tuple[str, Field | None, type | None, int]] = {}
        self._characters = 0

    def build(self, ads: Sequence[Ad], indices: Sequence[str]) -> list[Ad]:
        """A document for each ad. Their fields are registered, and mapped in the indices they are meant for."""
        if len(self._plans) > _MAX_CACHED_NAMES or self._characters > _MAX_CACHED_CHARACTERS:
            self._plans, self._characters = {}, 0
        documents: list[Ad] = [{} for _ in ads]
        used: dict[str, FieldType] = {}
        # What does not fit its field comes round again under a companion's name.
        unfinished = documents
        while ads:
            names = set[str]().union(*ads)
            self._plan(ads, {name for name in names if self._plans.get(name, ("", None))[1] is None})
            rests = [self._fill(document, ad) for document, ad in zip(unfinished, ads, strict=True)]
            unfinished, ads = list(compress(unfinished, rests)), list(filter(None, rests))
            for name in names:
                if (field := self._plans[name][1]) and field.indexed:
                    used[field.name] = field.type
        for index in set(indices):
            self._store.map_fields(index, used)
        return documents

    def _plan(self, ads: Sequence[Ad], names: set[str]) -> None:
        self._fields.admit(ads, names)
        self._characters += sum(map(len, names.difference(self._plans)))
        for name in names:
            field = self._fields.find(safe_name(name))
            easy = _ALWAYS_FITS.get(field.type) if field else None
            largest = _LARGEST_INTEGER.get(field.type, -1) if field else -1
            self._plans[name] = (field.name if field else safe_name(name), field, easy, largest)

    def _fill(self, document: Ad, ad: Ad) -> Ad:
        """Copies what fits, and returns the rest under new names."""
        rest: Ad = {}
        plans = self._plans
        for written, value in ad.items():
            name, field, easy, largest = plans[written]
            if name in document:
                # Three or more names can come to one, as `a.b`, `a-b` and `a b` do.
                rest[f"{name}_AD{len(rest) + 1}" if f"{name}_AD" in rest else f"{name}_AD"] = value
            elif (
                type(value) is easy
                or (type(value) is int and 0 <= value <= largest)
                or field is None
                or not field.indexed
            ):
                document[name] = value
            else:
                if fits(field.type, value):
                    document[name] = int(value) if field.type == "date" and type(value) is float else value
                else:
                    rest[f"{name}_STRING"] = _as_text(value)
                # A custom name that began as something else has a second field, where its numbers aggregate.
                is_stray = field.type != "double" and type(value) in (int, float)
                if is_stray and self._fields.is_custom(name) and not name.endswith("_NUMBER"):
                    rest[f"{name}_NUMBER"] = value
        return rest


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()
