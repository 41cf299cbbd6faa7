"""The indexer: current ads, samples, records and events, into the store."""

import threading
from collections.abc import Generator, Iterator
from contextlib import closing

import msgspec

from ..common.config import Config
from ..common.errors import RejectedError, UnavailableError
from ..common.events import DISCOVERY, Gap
from ..common.jobs import filing_time
from ..common.messages import Message, part_of
from ..common.publisher import Publisher
from ..common.units import iso
from . import indices, latest
from .claims import UNNAMED, Claims
from .current import Current
from .expiry import expire
from .polls import note_poll
from .retention import Retention
from .rows import row_puts
from .stores import Put, Store
from .writer import Writer, kind_of

PART_RECORDS = 40
"""Few enough to stay in the processor's cache from decoding to encoding."""
TURN_SECONDS = 2
_turn = threading.Lock()
"""Lanes that build at once share one core, end together, and then wait together for the server."""


class Indexer:
    """Serves both queues: any number read the records, and one at a time the live streams."""

    def __init__(self, config: Config, store: Store, publisher: Publisher) -> None:
        self._expire_after = config.expire_after
        self._publisher = publisher
        self._config = config.index
        self._store = store
        self._retention = Retention(store, config.index)
        self._claims = Claims(store, config.expire_after)

    def take_over(self) -> None:
        self._writer = Writer(self._store, self._config)
        self._current = Current(self._store, self._writer, self._config)

    def handle(self, message: Message) -> None:
        if message.kind == "poll":
            self._retention.apply(message.observed_at)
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
            self.take_over()
            self._store_ads(message)

    def finish(self) -> None:
        pass

    def _store_ads(self, message: Message) -> None:
        if message.stream == "record":
            self._store_records(message)
        elif message.stream == "change":
            self._current.apply_change(message)
        else:
            claim = self._claims.settle(message, message.kind)
            if claim.pool == message.pool:
                self._current.apply_snapshot(message)
            for pool in {message.pool, *claim.rivals} - {claim.pool}:
                self._current.forget(pool, message.kind, message.scope)

    def _store_records(self, message: Message) -> None:
        claim = self._claims.settle(message, message.kind)
        # Another site's copy is filed too, since the schedd's own site may be cut off. That one's then wins.
        replace = message.replace or (
            claim.pool == message.pool and claim.rank != UNNAMED and bool(claim.rivals)
        )
        with closing(self._built_in_turn(message, claim.pool, replace)) as puts:
            self._store.write(puts)

    def _built_in_turn(self, message: Message, pool: str, replace: bool) -> Generator[Put, None, None]:
        # The turn is only for speed, so it is not worth waiting for behind a server that hangs.
        has_turn = _turn.acquire(timeout=TURN_SECONDS)
        try:
            for start in range(0, len(message.keys), PART_RECORDS):
                yield from self._puts(message, start, pool, replace)
        finally:
            if has_turn:
                _turn.release()

    def _puts(self, message: Message, start: int, pool: str, replace: bool) -> Iterator[Put]:
        end = start + PART_RECORDS
        part = part_of(message, start, end)
        times = [filing_time(ad) for ad in part.ads]
        targets = [indices.records(message.kind, when) for when in times]
        documents = self._writer.documents(
            part, range(len(times)), targets, lambda: part_of(message, end).ads
        )
        for index, when, document in zip(targets, times, documents, strict=True):
            document["@timestamp"], document["pool"] = iso(when), pool
            yield Put(index, indices.document_id(document["key"]), document, replace)

    def _store_events(self, message: Message) -> None:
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
        if any(row.get("ad_kind") == DISCOVERY and row.get("complete") for row in message.ads):
            expire(self._store, self._publisher, self._current, message, self._expire_after)
