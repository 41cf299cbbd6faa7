"""Fits an ad's attributes to their fields, so that no server will reject the document."""

from collections.abc import Collection, Sequence
from itertools import compress
from typing import Any

import msgspec

from condorbus.common.ads.catalogue import FieldType
from condorbus.common.ads.nested import NESTED
from condorbus.common.ads.values import Ad
from condorbus.common.config.settings import Index
from condorbus.common.units import LAST_DATE
from condorbus.consumers.store import Store

from .fields import Field, Fields, fits, indexable, is_too_deep, safe_name

_MAX_CACHED_NAMES = 50_000
_MAX_CACHED_CHARACTERS = 5_000_000
_ALWAYS_FITS: dict[FieldType, type] = {"keyword": str, "text": str, "boolean": bool, "double": float}
_LARGEST_INTEGER: dict[FieldType, int] = {"long": 2**63 - 1, "double": 2**63 - 1, "date": LAST_DATE}


class Fitter:
    """Without a store, the types of custom attributes are settled by the ads at hand alone."""

    def __init__(self, store: Store | None, config: Index) -> None:
        self._store = store
        self._config = config
        self.reload()

    def reload(self) -> None:
        self.fields = Fields(self._store, self._config)
        self.fields.promote()
        self._forget()

    def _forget(self) -> None:
        self._plans: dict[str, tuple[str, Field | None]] = {}
        """For each name as it is written, that in documents and its field."""
        self._settled: set[str] = set()
        """The names that have a field."""
        self._easy: dict[str, type | None] = {}
        self._largest: dict[str, int] = {}
        """The type, and the integers from 0, that go under each name as they are."""
        self._characters = 0

    def fit(self, ads: Sequence[Ad], indices: Collection[str], batch: Sequence[Ad]) -> list[Ad]:
        """A document for each ad. Their fields are registered, and mapped in the indices they are meant for.

        A new name takes its type, and its place in the budget, from the whole `batch` that they are part of.
        """
        if len(self._plans) > _MAX_CACHED_NAMES or self._characters > _MAX_CACHED_CHARACTERS:
            self._forget()
        documents: list[Ad] = [{} for _ in ads]
        used: dict[str, FieldType] = {}
        # What does not fit its field comes round again under a companion's name.
        unfinished = documents
        while ads:
            names = set[str]().union(*ads)
            if unsettled := names - self._settled:
                has_news = unfinished is documents and not self._plans.keys() >= unsettled
                # Mapping their names now, too, spares the server a change of mapping for each few ads.
                names |= self._plan([*ads, *batch] if has_news else ads)
            rests = [self._fill(document, ad) for document, ad in zip(unfinished, ads, strict=True)]
            unfinished, ads = list(compress(unfinished, rests)), list(filter(None, rests))
            for name in names:
                if (field := self._plans[name][1]) and field.indexed:
                    used[field.name] = field.type
        if self._store:
            for index in indices:
                self._store.map_fields(index, used)
        return documents

    def _plan(self, ads: Sequence[Ad]) -> set[str]:
        """Returns the names that had no field."""
        names = set[str]().union(*ads) - self._settled
        self.fields.admit(ads, names)
        self._characters += sum(map(len, names.difference(self._plans)))
        for name in names:
            field = self.fields.find(safe_name(name))
            self._plans[name] = (field.name if field else safe_name(name), field)
            self._easy[name], self._largest[name] = None, -1
            if field:
                self._settled.add(name)
            if field and field.name == name:
                self._easy[name] = _ALWAYS_FITS.get(field.type)
                self._largest[name] = _LARGEST_INTEGER.get(field.type, -1)
        return names

    def _fill(self, document: Ad, ad: Ad) -> Ad:
        """Copies what fits, and returns the rest under new names."""
        rest: Ad = {}
        for written, value in (ad if document else self._copy_plain(document, ad)).items():
            name, field = self._plans[written]
            if name in document:
                # Three or more names can come to one, as `a.b`, `a-b` and `a b` do.
                rest[f"{name}_AD{len(rest) + 1}" if f"{name}_AD" in rest else f"{name}_AD"] = value
            elif is_too_deep(value):
                rest[f"{name}_STRING"] = _as_text(value)
            elif field is None or not field.indexed:
                document[name] = value
            elif name in NESTED and fits("object", value):
                document[name] = indexable(value, NESTED[name])
                if document[name] != value:
                    rest[f"{name}_STRING"] = _as_text(value)
            else:
                if fits(field.type, value):
                    document[name] = int(value) if field.type == "date" and type(value) is float else value
                else:
                    rest[f"{name}_STRING"] = _as_text(value)
                # A custom name that began as something else has a second field, where its numbers aggregate.
                is_stray = field.type != "double" and type(value) in (int, float)
                if is_stray and self.fields.is_custom(name) and not name.endswith("_NUMBER"):
                    rest[f"{name}_NUMBER"] = value
        return rest

    def _copy_plain(self, document: Ad, ad: Ad) -> Ad:
        """Nearly all attributes, in one step. Returns the others."""
        easy, largest = self._easy, self._largest
        others = [
            name
            for name, value in ad.items()
            if not (0 <= value <= largest[name] if type(value) is int else type(value) is easy[name])
        ]
        document.update(ad)
        return {name: document.pop(name) for name in others}


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()
