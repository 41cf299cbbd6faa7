"""Applies today's redaction and derived fields to stored documents. Doing it twice changes nothing."""

from collections.abc import Callable, Collection, Iterator
from datetime import datetime
from functools import cache, partial
from itertools import islice

from condorbus.common.ads.derived import DERIVED_FIELDS
from condorbus.common.ads.jobs import distinct_key
from condorbus.common.ads.kinds import KINDS, Kind
from condorbus.common.ads.values import Ad
from condorbus.common.config.settings import Index
from condorbus.consumers.documents.builder import derived_fields
from condorbus.consumers.documents.fields import Fields, safe_name
from condorbus.consumers.state.groups import stored_groups
from condorbus.consumers.store import Delete, Put, Store, indices

BATCH = 500

_QUOTING = ("example", "detail", "error", "says", "subject", "remedy")


class Rewriter:
    """`redact` gives a document without its secrets."""

    def __init__(
        self, store: Store, config: Index, redact: Callable[[Ad], Ad], pools: Collection[str]
    ) -> None:
        store.refresh()
        self._store = store
        self._fields = Fields(store, config)
        self._taken = [name for name in DERIVED_FIELDS if self._fields.find(name)]
        """Names such as `job_id` that were a site's own attributes before they became our fields."""
        self._redact = redact
        self._pools = pools
        self._groups = cache(partial(stored_groups, store))

    def indices(self) -> list[tuple[str, Kind | None]]:
        """Those of ads, with their kind, and those whose rows can quote an ad."""
        kinds: dict[str, Kind | None] = {
            p: kind for kind in KINDS.values() for p in indices.patterns_of(kind)
        }
        kinds |= dict.fromkeys(("summary-*", "events-*", indices.STATE))
        return [(name, kind) for pattern, kind in kinds.items() for name in self._store.indices(pattern)]

    def rewrite(self, index: str, kind: Kind | None) -> Iterator[tuple[int, int]]:
        """Yields how many documents each batch had, and how many of them changed."""
        found = self._store.scan(index)
        while batch := list(islice(found, BATCH)):
            puts, deletes = [], []
            for name, old in batch:
                if self._pools and old.get("pool") not in self._pools:
                    continue
                if (new := self._ad(kind, old) if kind else with_texts(old, self._redact)) == old:
                    continue
                if new["key"] == old["key"]:
                    puts.append(Put(index, name, new))
                else:
                    puts.append(Put(index, indices.document_id(new["key"]), new, replace=False))
                    deletes.append(Delete(index, name))
            self._store.write(puts)
            self._store.write(deletes)
            yield len(batch), len(puts)

    def _ad(self, kind: Kind, old: Ad) -> Ad:
        new = self._redact({name: value for name, value in old.items() if name not in DERIVED_FIELDS})
        when = datetime.fromisoformat(old["@timestamp"]).timestamp()
        new |= derived_fields(
            kind, self._fields.as_ad(new), 0 if kind.record else when, self._groups(old["pool"])
        )
        for name in self._taken:
            if name in old and old[name] != new.get(name):
                new |= self._redact({safe_name(name): old[name]})
        return new | {"key": key_after(kind.name, old["key"], old, new)}


def key_after(kind: str, key: str, old: Ad, new: Ad) -> str:
    """A transfer's key has its file, and so had the secret too."""
    for name in ("TransferUrl", "TransferFileName") if kind == "transfer" else ():
        if isinstance(old.get(name), str) and old[name] != new.get(name):
            key = distinct_key(kind, key.replace(old[name], new.get(name, "")), new)
    return key


def with_texts(value: Ad, redact: Callable[[Ad], Ad]) -> Ad:
    """The names in a row are ours, so only the texts that can quote an ad are looked at."""
    texts = {name: value[name] for name in _QUOTING if isinstance(value.get(name), str)}
    inner = {
        name: with_texts(value[name], redact)
        for name in ("value", "poll")
        if isinstance(value.get(name), dict)
    }
    rows = {"rows": [with_texts(row, redact) for row in value["rows"]]} if "rows" in value else {}
    redacted = redact(texts)
    # A finding's link has its subject in the form of a URL.
    link = {"link": "findings"} if "link" in value and redacted != texts else {}
    return value | redacted | inner | rows | link
