"""The indexer: current ads, samples, records and events, into the store."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import msgspec

from condorbus.common.ads.jobevents import JOB_EVENT
from condorbus.common.bus.publisher import Publisher
from condorbus.common.config.settings import Config
from condorbus.common.errors import RejectedError, UnavailableError
from condorbus.common.messages.events import DISCOVERY, Gap, Poll
from condorbus.common.messages.message import Message
from condorbus.consumers.documents.builder import kind_of
from condorbus.consumers.documents.fitting import Fitter
from condorbus.consumers.health.freshness import LastPoll, note_poll
from condorbus.consumers.health.gaps import note_gap
from condorbus.consumers.runtime.runner import Handler
from condorbus.consumers.state.erased import Erased
from condorbus.consumers.state.groups import groups_after
from condorbus.consumers.state.ownership import Ownership
from condorbus.consumers.store import Store, indices, latest
from condorbus.consumers.store.rows import row_puts

from .audit import Auditor
from .current import Current
from .expiry import expire
from .jobevents import without_doubles
from .records import file_records
from .renaming import follow_renames
from .retention import Retention

MEND_SECONDS = 1800
"""A damaged live ad that no poll has brought again in this time is taken to be gone."""


class Indexer(Handler):
    """Serves both queues: any number read the records, and one at a time the live streams."""

    def __init__(self, config: Config, store: Store, publisher: Publisher) -> None:
        self._config = config
        self._store = store
        self._publisher = publisher
        self._damaged_at: dict[int, float] = {}
        self._retention = Retention(store, config.index)
        self._ownership = Ownership(store, config.expire_after)
        self._erased = Erased(store)
        self._auditor = Auditor(store, publisher, config.index, self._erased)

    def take_over(self) -> None:
        self._store.refresh(indices.FIELDS)
        self._fitter = Fitter(self._store, self._config.index)
        self._current = Current(self._store, self._fitter, self._config.index)
        self._polled: set[tuple[str, str]] = set()

    def tick(self, is_caught_up: Callable[[], bool], *, is_last: bool = False) -> None:
        with self._minding_outages():
            self._auditor.settle(is_caught_up, is_last=is_last)

    def handle(self, message: Message) -> None:
        with self._minding_outages():
            if message.stream != "event":
                self._store_ads_or_reload(message)
            elif message.kind == "count":
                self._auditor.look(message)
            elif message.kind == "rename":
                follow_renames(self._store, message)
            else:
                self._store_events(message)

    @contextmanager
    def _minding_outages(self) -> Iterator[None]:
        try:
            yield
        except UnavailableError:
            self._auditor.note_outage()
            raise

    def _store_ads_or_reload(self, message: Message) -> None:
        kind_of(message)
        try:
            self._store_ads(message)
        except UnavailableError:
            self._current.expect_stray_writes()
            raise
        except RejectedError:
            # Another indexer may have promoted a field since the registry was read.
            self._store.refresh(indices.FIELDS)
            self._fitter.reload()
            self._current.expect_stray_writes()
            self._store_ads(message)

    def _store_ads(self, message: Message) -> None:
        if kind_of(message).family == "job":
            self._erased.update()
            message = self._erased.without(message)
            self._erased.save()
        groups, owner = groups_after(self._store, message), self._ownership.resolve(message)
        if message.kind == JOB_EVENT:
            message = without_doubles(self._store, message)
        if message.stream == "record":
            file_records(self._store, message, self._fitter, groups, owner)
            return
        if owner.pool == message.pool:
            self._current.apply(message, groups)
        for pool in {message.pool, *owner.rivals} - {owner.pool}:
            self._current.forget(pool, message.kind, message.scope)

    def _store_events(self, message: Message) -> None:
        polls = msgspec.convert(message.ads, list[Poll]) if message.kind == "poll" else []
        if polls:
            self._mend()
            self._retention.apply(message.observed_at, max(each.interval for each in polls))
        rows = dict(zip(message.keys, message.ads, strict=True))
        puts = row_puts(self._store, indices.events(message.observed_at), message, rows)
        for key, row in rows.items():
            if message.kind == "poll":
                puts += note_poll(message, key, row, self._last_poll(message.pool, key))
            elif message.kind == "gap":
                puts += note_gap(message.pool, msgspec.convert(row, Gap), message.observed_at)
        if message.kind == "check":
            puts.append(latest.put("check", message.pool, message.scope, message.observed_at, message.ads))
        self._store.write(puts)
        if any(each.ad_kind == DISCOVERY and each.complete for each in polls):
            expire(self._store, self._publisher, self._current, message, self._config.expire_after)

    def _mend(self) -> None:
        """Live ads and fields that were damaged are written again, once it is forgotten that they were stored."""
        lost = [each for each in self._store.damage() if each.index.startswith(("current-", indices.FIELDS))]
        if any(each.number not in self._damaged_at for each in lost):
            self.take_over()
        now = time.monotonic()
        self._damaged_at = {each.number: self._damaged_at.get(each.number, now) for each in lost}
        live = (each for each in lost if each.index != indices.FIELDS)
        if gone := [each for each in live if now - self._damaged_at[each.number] > MEND_SECONDS]:
            self._store.accept_damage(gone)

    def _last_poll(self, pool: str, key: str) -> LastPoll | None:
        last = latest.get(self._store, "poll", pool, key, LastPoll)
        if last is None and (pool, key) in self._polled:
            # The pool was forgotten, or the store emptied, so what is remembered of it is wrong.
            self.take_over()
        elif last is not None:
            self._polled.add((pool, key))
        return last
