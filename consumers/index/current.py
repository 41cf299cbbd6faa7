"""Keeps `current` and `samples`. Snapshots decide what exists; changes fill in the whole ads."""

import time
from collections import defaultdict
from datetime import datetime
from typing import NamedTuple

from condorbus.common.ads.derived import OWN_FIELDS, Groups
from condorbus.common.ads.jobs import is_running
from condorbus.common.ads.kinds import KINDS
from condorbus.common.ads.values import Ad, digest_of
from condorbus.common.config.settings import Index
from condorbus.common.messages.message import Message
from condorbus.common.system.clock import is_older
from condorbus.consumers.documents.builder import documents, kind_of
from condorbus.consumers.documents.fields import COMPANIONS
from condorbus.consumers.documents.fitting import Fitter
from condorbus.consumers.documents.jobfields import COMPATIBLE_FIELDS
from condorbus.consumers.health.departures import note_departure
from condorbus.consumers.state.scopes import INDEXER, Scope, Scopes
from condorbus.consumers.store import Condition, Delete, Put, Store, indices

from .pools import BATCH

RELOAD_SECONDS = 3600
"""What is remembered of the store is read again this often, in case someone has changed it."""
FIRST_RELOAD_SECONDS = 2
_OF_A_LEAN_JOB = {
    *map(str.lower, (*OWN_FIELDS, *COMPATIBLE_FIELDS)),
    *(f"{name}{ending}".lower() for name in KINDS["job"].lean for ending in ("", *COMPANIONS)),
}


class _Stored(NamedTuple):
    digest: str
    observed_at: float
    partial: bool


class _Loaded(NamedTuple):
    """What the store holds of one pool and kind, by scope and key."""

    at: float
    ads: defaultdict[str, dict[str, _Stored]]


class Current:
    def __init__(self, store: Store, fitter: Fitter, config: Index) -> None:
        self.scopes = Scopes[set[str]](store, INDEXER, lambda _: set())
        self._store = store
        self._fitter = fitter
        self._sample_interval = config.sample_interval
        self._loaded: dict[tuple[str, str], _Loaded] = {}
        self._awaited: dict[tuple[str, str, str], float] = {}
        """By pool, kind and key, the time of the snapshot that said that a new whole ad would follow."""
        self.expect_stray_writes()

    def expect_stray_writes(self) -> None:
        """A write that timed out, or one by the last indexer, may yet land on top of a newer one.

        So the store is read again soon, and then ever more rarely.
        """
        self._doubted_at = time.monotonic()

    def apply(self, message: Message, groups: Groups) -> None:
        def write(keys: set[str], batch: Message) -> None:
            self._write(batch, groups)
            self._sample(batch, groups)
            keys.update(batch.keys)

        if message.stream == "change" or message.imported:
            if not self.scopes.is_late(message):
                self._write(message, groups)
        elif snapshot := self.scopes.receive(message, write):
            stored, now = self.stored(message.pool, message.kind, message.scope), message.observed_at
            absent = stored.keys() - snapshot.value if snapshot.complete else ()
            gone = [key for key in absent if not is_older(now, stored[key].observed_at)]
            sampled = {"sampled_at": now} if self._is_sampled(message) else {}
            self.note_departure(message.pool, self.scopes.row(message), gone, now)
            self.scopes.commit(message, snapshot, *_deletes(message.pool, message.kind, gone), **sampled)
            for key in gone:
                del stored[key]
                self._awaited.pop((message.pool, message.kind, key), None)

    def note_departure(self, pool: str, row: Scope, gone: list[str], when: float) -> None:
        """Call this before the ads are deleted."""
        if row.kind == "job" and gone:
            ids = [indices.document_id(pool, key) for key in gone]
            pages = (ids[at : at + BATCH] for at in range(0, len(ids), BATCH))
            jobs = (job for page in pages for job in self._store.get(indices.current("job"), page).values())
            note_departure(self._store, pool, row.scope, jobs, row.applied_at or when, when)

    def forget(self, pool: str, kind: str, scope: str) -> None:
        """Delete all of a scope, and its row."""
        stored = self.stored(pool, kind, scope)
        self.scopes.forget(pool, kind, scope, *_deletes(pool, kind, list(stored)))
        stored.clear()

    def stored(self, pool: str, kind: str, scope: str) -> dict[str, _Stored]:
        """All scopes of a pool are read at once, since SQLite would pass over every job for each schedd."""
        loaded = self._loaded.get((pool, kind))
        if loaded is None or self._is_doubtful(loaded):
            index, ads = indices.current(kind), defaultdict[str, dict[str, _Stored]](dict)
            self._store.refresh(index)
            fields = ("scope", "key", "digest", "@timestamp", "partial")
            for each in self._store.search(index, [Condition("pool", "is", pool)], fields=fields):
                when = datetime.fromisoformat(each["@timestamp"]).timestamp()
                ads[each["scope"]][each["key"]] = _Stored(each["digest"], when, each["partial"])
            loaded = self._loaded[pool, kind] = _Loaded(time.monotonic(), ads)
        return loaded.ads[scope]

    def _is_doubtful(self, loaded: _Loaded) -> bool:
        trusted_for = max(FIRST_RELOAD_SECONDS, min(RELOAD_SECONDS, loaded.at - self._doubted_at))
        return time.monotonic() - loaded.at > trusted_for

    def _write(self, message: Message, groups: Groups) -> None:
        stored, index = self.stored(message.pool, message.kind, message.scope), indices.current(message.kind)
        digests = message.digests or [digest_of(ad) for ad in message.ads]
        ids = {
            at: indices.document_id(message.pool, key)
            for at, key in enumerate(message.keys)
            if _is_news(message, at, digests[at], stored.get(key)) and not self._awaits(message, key, stored)
        }
        # A job keeps the rest of its attributes. A slot does not, since its name passes to other jobs.
        is_overlay = message.lean and message.kind == "job"
        whole = [name for at, name in ids.items() if is_overlay and _is_whole(stored.get(message.keys[at]))]
        earlier = self._store.get(index, whole) if whole else {}
        puts = []
        made = documents(message, self._fitter, groups, lambda _: index, list(ids))
        for (at, name), document in zip(ids.items(), made, strict=True):
            document.update(digest=digests[at], partial=message.lean and name not in earlier)
            puts.append(
                Put(index, name, _laid_over(earlier[name], document) if name in earlier else document)
            )
        self._store.write(puts)
        for document in (put.document for put in puts):
            stored[document["key"]] = _Stored(document["digest"], message.observed_at, document["partial"])
            self._awaited.pop((message.pool, message.kind, document["key"]), None)

    def _awaits(self, message: Message, key: str, stored: dict[str, _Stored]) -> bool:
        """A whole document gives way to a lean one only if its new whole ad has not come by the next poll."""
        if not (message.changes_follow and _is_whole(stored.get(key))):
            return False
        since = self._awaited.setdefault((message.pool, message.kind, key), message.observed_at)
        return since == message.observed_at

    def _is_sampled(self, message: Message) -> bool:
        """The first snapshot of each period is kept. Should it stay unfinished, the next overwrites it."""
        period = self._sample_interval
        return bool(period) and message.observed_at // period != self.scopes.row(message).sampled_at // period

    def _sample(self, message: Message, groups: Groups) -> None:
        if self._is_sampled(message):
            index = indices.samples(message.kind, message.observed_at)
            start = int(message.observed_at // self._sample_interval) * self._sample_interval
            complete = {"complete": self.scopes.is_complete(message)}
            self._store.write(
                Put(index, indices.document_id(message.pool, start, each["key"]), each | complete)
                for each in documents(message, self._fitter, groups, lambda _: index)
            )


def _deletes(pool: str, kind: str, keys: list[str]) -> list[Delete]:
    return [Delete(indices.current(kind), indices.document_id(pool, key)) for key in keys]


def _is_whole(stored: _Stored | None) -> bool:
    return stored is not None and not stored.partial


def _laid_over(whole: Ad, lean: Ad) -> Ad:
    """What a lean job could have and does not, such as the reason of a hold that has ended, is gone."""
    return {name: value for name, value in whole.items() if name.lower() not in _OF_A_LEAN_JOB} | lean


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
