"""The indexer: current ads, samples, records and events, into the store."""

import msgspec

from condorbus.common.bus.publisher import Publisher
from condorbus.common.config.settings import Config
from condorbus.common.errors import RejectedError, UnavailableError
from condorbus.common.messages.events import DISCOVERY, Gap, Poll
from condorbus.common.messages.message import Message
from condorbus.consumers.documents.builder import kind_of
from condorbus.consumers.documents.fitting import Fitter
from condorbus.consumers.runner import Handler
from condorbus.consumers.state.freshness import note_poll
from condorbus.consumers.state.groups import groups_after
from condorbus.consumers.state.ownership import Ownership
from condorbus.consumers.store import Store, indices, latest
from condorbus.consumers.store.rows import row_puts

from .current import Current
from .expiry import expire
from .records import file_records
from .retention import Retention


class Indexer(Handler):
    """Serves both queues: any number read the records, and one at a time the live streams."""

    def __init__(self, config: Config, store: Store, publisher: Publisher) -> None:
        self._config = config
        self._store = store
        self._publisher = publisher
        self._retention = Retention(store, config.index)
        self._ownership = Ownership(store, config.expire_after)

    def take_over(self) -> None:
        self._store.refresh(indices.FIELDS)
        self._fitter = Fitter(self._store, self._config.index)
        self._current = Current(self._store, self._fitter, self._config.index)

    def handle(self, message: Message) -> None:
        if message.stream == "event":
            self._store_events(message)
            return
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
        groups, owner = groups_after(self._store, message), self._ownership.resolve(message)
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
            self._retention.apply(message.observed_at, max(each.interval for each in polls))
        rows = dict(zip(message.keys, message.ads, strict=True))
        puts = row_puts(self._store, indices.events(message.observed_at), message, rows)
        for key, row in rows.items():
            if message.kind == "poll":
                puts += note_poll(self._store, message, key, row)
            elif message.kind == "gap":
                # A repeat of the event must not open a gap again that has been closed.
                gap = latest.put("gap", message.pool, key, message.observed_at, msgspec.convert(row, Gap))
                puts.append(gap._replace(replace=bool(row.get("closed"))))
        self._store.write(puts)
        if any(each.ad_kind == DISCOVERY and each.complete for each in polls):
            expire(self._store, self._publisher, self._current, message, self._config.expire_after)
