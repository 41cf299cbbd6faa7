"""Which of another store's documents this one takes, and under which pool."""

from collections.abc import Iterable, Mapping
from datetime import datetime

from condorbus.common.ads.values import Ad
from condorbus.consumers.store import indices

from .stream import Entry

Rows = Mapping[tuple[str, str, str], Ad]
"""The documents of a `state` index, by kind, pool and key."""


def rows_of(documents: Iterable[Ad]) -> dict[tuple[str, str, str], Ad]:
    return {(each["kind"], each["pool"], each["key"]): each for each in documents}


def time_of(document: Ad) -> float:
    return datetime.fromisoformat(document["@timestamp"]).timestamp()


class Admission:
    """What `forget` and `rename` have done here is not undone by a store that does not know of it."""

    def __init__(self, ours: Rows, theirs: Rows, *, is_move: bool) -> None:
        self.is_move = is_move
        self._ours = ours
        news = {place: row for place, row in ours.items() if theirs.get(place) != row}
        self._floors = {
            pool: row["value"]
            for (kind, pool, key), row in ours.items()
            if (kind, key) == ("floor", "")
            and not news.keys().isdisjoint({(kind, pool, ""), (kind, pool, "at")})
        }
        self._renames = {
            old: (new, row["value"]) for (kind, new, old), row in news.items() if kind == "former"
        }
        self._polled = _polled(ours) | (set() if is_move else _polled(theirs))

    def floor(self, pool: str) -> float:
        """The pool's records before then were deleted here. A store that knows of that has imported any that it has."""
        return float(self._floors.get(pool, 0))

    def pool_of(self, document: Ad) -> str:
        new, at = self._renames.get(document["pool"], ("", 0))
        return str(new if new and time_of(document) < at else document["pool"])

    def is_forgotten(self, document: Ad) -> bool:
        """Of a live ad, a poll or a latest summary: its pool has left this store since."""
        pool = document["pool"]
        retired = self._ours.get(("retired", pool, ""))
        left_at = max(self.floor(pool), time_of(retired) if retired else 0)
        return time_of(document) < left_at or self.pool_of(document) != pool

    def takes_live(self, kind: str, document: Ad) -> bool:
        """Polled ads come only in a move, where the polls go on. Elsewhere, nothing might ever delete them."""
        return (document["pool"], kind) not in self._polled and not self.is_forgotten(document)

    def admit(self, entry: Entry) -> Entry | None:
        """For an ad, a summary or an event."""
        index, name, document = entry
        if index.startswith("current-"):
            return entry if self.takes_live(document["kind"], document) else None
        old, new, is_record = document["pool"], self.pool_of(document), index.startswith("records-")
        if is_record and new in self._floors and time_of(document) < self.floor(new):
            return None
        if new == old:
            return entry
        renamed = document | {field: new for field in ("pool", "first_pool") if document.get(field) == old}
        return Entry(
            index, name if is_record else indices.document_id(new, name.removeprefix(f"{old}#")), renamed
        )


def _polled(rows: Rows) -> set[tuple[str, str]]:
    return {
        (pool, row["value"]["poll"]["ad_kind"]) for (kind, pool, _), row in rows.items() if kind == "poll"
    }
