"""Keeps `current` and `samples`. Snapshots decide what exists; changes fill in the whole ads."""

import time
from datetime import datetime
from typing import NamedTuple

import msgspec

from condorbus.common.ads.derived import Groups
from condorbus.common.ads.jobs import is_running
from condorbus.common.ads.values import digest_of
from condorbus.common.config.settings import Index
from condorbus.common.messages.message import Message
from condorbus.consumers.batches import Assemblies, is_older, is_refilling
from condorbus.consumers.documents.builder import Writer, kind_of
from condorbus.consumers.store import Condition, Delete, Put, Store, indices, latest

RELOAD_SECONDS = 3600
"""What is remembered of the store is read again this often, in case someone has changed it."""
FIRST_RELOAD_SECONDS = 2


class Mark(msgspec.Struct):
    """How far the indexer has come with one pool, kind and scope."""

    kind: str
    scope: str
    applied_at: float = 0
    complete_at: float = 0
    sampled_at: float = 0


class _Stored(NamedTuple):
    digest: str
    observed_at: float
    partial: bool


class _Scope(msgspec.Struct):
    mark: Mark
    stored: dict[str, _Stored]
    loaded_at: float


class Current:
    def __init__(self, store: Store, writer: Writer, config: Index) -> None:
        self._store = store
        self._writer = writer
        self._sample_interval = config.sample_interval
        self._scopes: dict[tuple[str, str, str], _Scope] = {}
        self._assemblies = Assemblies[set[str]](lambda _: set())
        self.expect_stray_writes()

    def expect_stray_writes(self) -> None:
        """A write that timed out, or one by the last indexer, may yet land on top of a newer one.

        So the store is read again soon, and then ever more rarely.
        """
        self._unsettled_at = time.monotonic()

    def apply_change(self, message: Message, groups: Groups) -> None:
        scope = self._scope(message.pool, message.kind, message.scope)
        if not is_older(message.observed_at, scope.mark.applied_at):
            self._write(message, scope, groups)

    def apply_snapshot(self, message: Message, groups: Groups) -> None:
        scope = self._scope(message.pool, message.kind, message.scope)
        if message.imported:
            self._write(message, scope, groups)
            return
        if is_older(message.observed_at, scope.mark.applied_at):
            return
        if (assembly := self._assemblies.of(message)) is None:
            return
        self._write(message, scope, groups)
        sampled = self._sample(message, scope.mark, groups)
        assembly.add(message)
        assembly.value.update(message.keys)
        if assembly.is_whole:
            complete = assembly.complete and not is_refilling(message, scope.mark.complete_at)
            self._settle(message, scope, assembly.value if complete else None, sampled)
            self._assemblies.done(message)

    def count(self, pool: str, kind: str, scope: str) -> int:
        return len(self._scope(pool, kind, scope).stored)

    def forget(self, pool: str, kind: str, scope: str) -> None:
        """Delete all of a scope, and its mark."""
        if (pool, kind, scope) not in self._scopes and not self._mark(pool, kind, scope):
            return
        stored = self._scope(pool, kind, scope).stored
        deletes = [Delete(indices.current(kind), indices.document_id(pool, key)) for key in stored]
        self._store.write([*deletes, latest.delete("snapshot", pool, f"{kind}#{scope}")])
        del self._scopes[pool, kind, scope]

    def _settle(self, message: Message, scope: _Scope, alive: set[str] | None, sampled: bool) -> None:
        """After a whole snapshot. `alive` is None unless it is complete."""
        now, mark = message.observed_at, scope.mark
        mark = Mark(
            mark.kind,
            mark.scope,
            applied_at=now,
            complete_at=mark.complete_at if alive is None else now,
            sampled_at=now if sampled else mark.sampled_at,
        )
        gone = [
            key
            for key, stored in scope.stored.items()
            if alive is not None and key not in alive and not is_older(now, stored.observed_at)
        ]
        deletes = [Delete(indices.current(mark.kind), indices.document_id(message.pool, key)) for key in gone]
        self._store.write(
            [*deletes, latest.put("snapshot", message.pool, f"{mark.kind}#{mark.scope}", now, mark)]
        )
        for key in gone:
            del scope.stored[key]
        scope.mark = mark

    def _write(self, message: Message, scope: _Scope, groups: Groups) -> None:
        digests = message.digests or [digest_of(ad) for ad in message.ads]
        positions = [
            at
            for at, key in enumerate(message.keys)
            if _is_news(message, at, digests[at], scope.stored.get(key))
        ]
        index = indices.current(message.kind)
        documents = self._writer.documents(message, positions, [index], groups)
        for at, document in zip(positions, documents, strict=True):
            document.update(scope=message.scope, digest=digests[at], partial=message.lean)
        self._store.write([Put(index, indices.document_id(message.pool, d["key"]), d) for d in documents])
        for at in positions:
            scope.stored[message.keys[at]] = _Stored(digests[at], message.observed_at, message.lean)

    def _sample(self, message: Message, mark: Mark, groups: Groups) -> bool:
        """The first snapshot of each period is kept. Should it stay unfinished, the next overwrites it."""
        if not self._sample_interval:
            return False
        period = int(message.observed_at // self._sample_interval)
        if period == mark.sampled_at // self._sample_interval:
            return False
        index = indices.samples(message.kind, message.observed_at)
        documents = self._writer.documents(message, range(len(message.ads)), [index], groups)
        complete = message.complete and not is_refilling(message, mark.complete_at)
        for document in documents:
            document.update(scope=message.scope, complete=complete)
        start = period * self._sample_interval
        self._store.write(
            [Put(index, indices.document_id(message.pool, start, d["key"]), d) for d in documents]
        )
        return True

    def _scope(self, pool: str, kind: str, name: str) -> _Scope:
        scope = self._scopes.get((pool, kind, name))
        if scope is None or self._is_doubtful(scope):
            index = indices.current(kind)
            self._store.refresh(index)
            where = [Condition("pool", "is", pool), Condition("scope", "is", name)]
            stored = {
                each["key"]: _Stored(
                    each["digest"], datetime.fromisoformat(each["@timestamp"]).timestamp(), each["partial"]
                )
                for each in self._store.search(
                    index, where, fields=("key", "digest", "@timestamp", "partial")
                )
            }
            mark = self._mark(pool, kind, name) or Mark(kind, name)
            scope = self._scopes[pool, kind, name] = _Scope(mark, stored, time.monotonic())
        return scope

    def _mark(self, pool: str, kind: str, scope: str) -> Mark | None:
        return latest.get(self._store, "snapshot", pool, f"{kind}#{scope}", Mark)

    def _is_doubtful(self, scope: _Scope) -> bool:
        trusted_for = max(FIRST_RELOAD_SECONDS, min(RELOAD_SECONDS, scope.loaded_at - self._unsettled_at))
        return time.monotonic() - scope.loaded_at > trusted_for


def _is_news(message: Message, at: int, digest: str, stored: _Stored | None) -> bool:
    if stored is None:
        return True
    if is_older(message.observed_at, stored.observed_at):
        return False
    if message.stream == "change":
        # The digest of a lean kind covers only the lean part.
        return digest != stored.digest or bool(kind_of(message).lean)
    # The whole ad of this same poll was read after the snapshot, and so is the newer one.
    if abs(message.observed_at - stored.observed_at) < 0.0005:
        return False
    # A running job's hours grow though its ad stays the same.
    ticking = message.kind == "job" and is_running(message.ads[at])
    return ticking or digest != stored.digest or (stored.partial and not message.lean)
