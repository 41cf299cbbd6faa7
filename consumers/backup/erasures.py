"""Keeps out of a merge what `forget --where` has erased from this store."""

from collections import defaultdict
from collections.abc import Iterator

from condorbus.common.ads.values import Ad, text
from condorbus.consumers.index.traces import Traces
from condorbus.consumers.state.erased import Erased
from condorbus.consumers.store import Store

from .stream import Entry


class Erasures:
    """The store keeps no erased user's name. The erased records give it, and come before samples and summaries."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._erased = Erased(store)
        self._users = defaultdict[str, set[str | None]](set)
        self._traces: dict[str, Traces] = {}

    def without(self, entries: list[Entry]) -> Iterator[Entry]:
        self._erased.update()
        for index, name, document in entries:
            if self._erased.covers(document):
                self._users[document["pool"]].update(text(document, n) for n in ("Owner", "User", "EndUser"))
                if index.startswith("records-"):
                    self._erased.note(document["kind"], document["key"], document)
            elif (
                left := self._unnamed(document)
                if index.startswith(("samples-", "summary-", "events-"))
                else document
            ):
                yield Entry(index, name, left)
        self._erased.save()

    def _unnamed(self, document: Ad) -> Ad | None:
        pool = document["pool"]
        if not (users := self._users.get(pool)) or document["kind"] == "job":
            return document
        if pool not in self._traces:
            self._store.refresh()
            self._traces[pool] = Traces(self._store, pool, self._erased, users.__contains__)
        return self._traces[pool].unnamed(document["kind"], document)
