"""The table of scopes, which says whether a snapshot is whole, new and to be trusted.

A scope is a pool, a kind of ad, and for jobs a schedd. Every consumer asks this table, so all judge alike.
`freshness` says how long a scope's data stays current, and `ownership` which pool a schedd belongs to.
"""

from collections.abc import Callable, Iterator
from typing import Any, Generic, TypeVar

import msgspec

from condorbus.common.messages.message import Message
from condorbus.common.system.clock import is_older
from condorbus.consumers.runtime.batches import OpenSnapshots, Snapshot
from condorbus.consumers.store import Delete, Put, Store, latest

T = TypeVar("T")
INDEXER = "snapshot"
"""The name that the indexer's rows are stored under."""


class Scope(msgspec.Struct):
    """How far one consumer has come with one scope."""

    kind: str
    scope: str
    applied_at: float = 0
    complete_at: float = 0
    sampled_at: float = 0
    kept: Any = None
    """What the consumer needs of the last snapshot after a restart."""


class Scopes(Generic[T]):
    """One consumer's rows. Without a `name` they are kept in memory alone.

    `start` makes the value that a snapshot's batches are gathered into.
    """

    def __init__(self, store: Store | None, name: str, start: Callable[[Message], T]) -> None:
        self._store = store
        self._name = name
        self._rows: dict[tuple[str, str, str], Scope] = {}
        self._open = OpenSnapshots(start)

    def row(self, message: Message) -> Scope:
        place = message.pool, message.kind, message.scope
        if place not in self._rows:
            self._rows[place] = self._stored(self._name, message)
        return self._rows[place]

    def rows(self, pool: str) -> Iterator[Scope]:
        """As they are stored."""
        found = latest.every(self._store, self._name, Scope, pool) if self._store else ()
        return (row for _, _, row in found)

    def is_late(self, message: Message) -> bool:
        return not message.imported and is_older(message.observed_at, self.row(message).applied_at)

    def is_complete(self, message: Message) -> bool:
        """A collector that started after the last complete snapshot is still refilling. Its producer may not know."""
        if not (message.complete and message.young_since):
            return message.complete
        # A consumer that is new to a scope learns from the indexer when it was last seen complete.
        complete_at = self.row(message).complete_at or self._stored(INDEXER, message).complete_at
        return not 0 < complete_at < message.young_since

    def receive(self, message: Message, gather: Callable[[T, Message], object]) -> Snapshot[T] | None:
        """Gathers a batch that is new. Returns its snapshot once that is whole, until `commit` is called."""
        if self.is_late(message) or (snapshot := self._open.receive(message, gather)) is None:
            return None
        snapshot.complete = snapshot.complete and self.is_complete(message)
        return snapshot if snapshot.is_whole else None

    def commit(self, message: Message, snapshot: Snapshot[T], *effects: Put | Delete, **fields: Any) -> None:
        """The snapshot that this message made whole is applied. `effects` are written with its row."""
        if not message.imported:
            when = message.observed_at
            complete = {"complete_at": when} if snapshot.complete else {}
            self.update(message, *effects, applied_at=when, **complete, **fields)
        self._open.done(message)

    def update(self, message: Message, *effects: Put | Delete, **fields: Any) -> None:
        row = msgspec.structs.replace(self.row(message), **fields)
        if self._store and self._name:
            key = f"{row.kind}#{row.scope}"
            self._store.write([*effects, latest.put(self._name, message.pool, key, message.observed_at, row)])
        self._rows[message.pool, message.kind, message.scope] = row

    def forget(self, pool: str, kind: str, scope: str, *effects: Delete) -> None:
        if self._store:
            self._store.write([*effects, latest.delete(self._name, pool, f"{kind}#{scope}")])
        self._rows.pop((pool, kind, scope), None)

    def _stored(self, name: str, message: Message) -> Scope:
        key = f"{message.kind}#{message.scope}"
        found = latest.get(self._store, name, message.pool, key, Scope) if self._store and name else None
        return found or Scope(message.kind, message.scope)
