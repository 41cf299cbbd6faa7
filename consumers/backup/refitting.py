"""Fits documents that were made for another store's field registry to this store's."""

from collections.abc import Mapping, Sequence
from functools import lru_cache

import msgspec

from condorbus.common.ads.catalogue import FieldType
from condorbus.common.ads.derived import DERIVED_FIELDS, OWN_FIELDS
from condorbus.common.ads.jobevents import EVENT_FIELDS
from condorbus.common.ads.kinds import Kind
from condorbus.common.ads.values import Ad
from condorbus.common.config.settings import Index
from condorbus.consumers.documents.fields import Field, Fields, fits
from condorbus.consumers.documents.fitting import Fitter
from condorbus.consumers.store import Condition, Put, Store
from condorbus.consumers.store.indices import FIELDS

_MAX_CACHED_NAMES = 50_000


class Refitter:
    """`registry` has the other store's fields by id. Those that are new here are registered as they were there."""

    def __init__(self, store: Store, config: Index, registry: Mapping[str, Ad]) -> None:
        self._store = store
        self._theirs = msgspec.convert(registry, dict[str, Field])
        self._catalogue = Fields(None, config)
        self._register(Fields(store, config), config.field_budget)
        self._fitter = Fitter(store, config)
        self._agreed = lru_cache(_MAX_CACHED_NAMES)(self._agreed_field)

    def refit(self, index: str, kind: Kind, documents: Sequence[Ad]) -> None:
        """Changes the documents in place, and maps their fields in the index."""
        own = OWN_FIELDS | EVENT_FIELDS if kind.made else OWN_FIELDS
        fields = {name: self._agreed(name) for name in set[str]().union(*documents) - own.keys()}
        self._store.map_fields(index, {f.name: f.type for f in fields.values() if f and f.indexed})
        disputed = {name for name, field in fields.items() if field is None}
        # In an earlier release, a site could have an attribute with the name of one of today's fields.
        taken = {name: form for name, form in DERIVED_FIELDS.items() if name.lower() in self._theirs}
        if disputed or taken:
            ads = [self._take_out(each, disputed, taken) for each in documents]
            for document, fitted in zip(documents, self._fitter.fit(ads, [index], ads), strict=True):
                document.update(fitted)

    def _register(self, ours: Fields, budget: int) -> None:
        room = budget - self._store.count(FIELDS, [Condition("reason", "is", "")])
        news: dict[str, Field] = {}
        # A name sorts before its companions, which follow it only if it is here as it was there.
        for lower, field in sorted(self._theirs.items()):
            base = lower.rpartition("_")[0]
            is_stray = field.reason == "companion" and news.get(base, ours.find(base)) != self._find(base)
            if not (ours.find(lower) or is_stray):
                room -= not field.reason
                is_over = room < 0 and not field.reason
                news[lower] = Field(field.name, field.type, False, "budget") if is_over else field
        self._store.write(Put(FIELDS, id, msgspec.to_builtins(f), replace=False) for id, f in news.items())
        self._store.refresh(FIELDS)

    def _find(self, name: str) -> Field | None:
        """In the other store."""
        return self._theirs.get(name.lower()) or self._catalogue.find(name)

    def _agreed_field(self, name: str) -> Field | None:
        """None unless both stores treat the name alike, and for a companion the name that it belongs to."""
        theirs, ours = self._find(name), self._fitter.fields.find(name)
        if not (theirs and ours and name == theirs.name == ours.name):
            return None
        if theirs.reason == "companion" and not self._agreed(name.rpartition("_")[0]):
            return None
        return ours if (theirs.type, theirs.indexed) == (ours.type, ours.indexed) else None

    def _take_out(self, document: Ad, disputed: set[str], taken: Mapping[str, FieldType]) -> Ad:
        """These attributes as the ad had them, with what did not fit there back under its own name."""
        misfits = [
            name for name, form in taken.items() if name in document and not fits(form, document[name])
        ]
        ad = {name: document.pop(name) for name in (*disputed.intersection(document), *misfits)}
        for name in [name for name in ad if name.endswith(("_STRING", "_NUMBER"))]:
            base, field = name.rpartition("_")[0], self._find(name)
            if field and field.reason == "companion" and not self._agreed(base):
                value = ad.pop(name)
                ad[base] = value if name.endswith("_NUMBER") else ad.get(base, value)
        return ad
