"""The indexer: current ads, samples, records and events, into the store."""

import threading
from collections.abc import Generator, Iterator
from contextlib import closing

import msgspec

from condorbus.common.ads.derived import Groups
from condorbus.common.ads.jobs import distinct_key, filing_time, plain_key
from condorbus.common.bus.publisher import Publisher
from condorbus.common.config.settings import Config
from condorbus.common.errors import RejectedError, UnavailableError
from condorbus.common.messages.events import DISCOVERY, Gap, Poll
from condorbus.common.messages.message import Message, part_of
from condorbus.common.units import iso
from condorbus.consumers.documents.builder import Writer, kind_of
from condorbus.consumers.state.freshness import note_poll
from condorbus.consumers.state.groups import groups_after
from condorbus.consumers.state.ownership import UNNAMED, Claim, Claims
from condorbus.consumers.store import Put, Store, indices, latest
from condorbus.consumers.store.rows import row_puts

from .current import Current
from .expiry import expire
from .records import find_records, make_room, replacement
from .retention import Retention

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
            polls = msgspec.convert(message.ads, list[Poll])
            self._retention.apply(message.observed_at, max((each.interval for each in polls), default=0))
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
        groups = groups_after(self._store, message)
        if message.stream == "change":
            self._current.apply_change(message, groups)
            return
        claim = self._claims.settle(message, message.kind)
        if message.stream == "record":
            with closing(self._built_in_turn(message, claim, groups)) as puts:
                self._store.write(puts)
            return
        if claim.pool == message.pool:
            self._current.apply_snapshot(message, groups)
        for pool in {message.pool, *claim.rivals} - {claim.pool}:
            self._current.forget(pool, message.kind, message.scope)

    def _built_in_turn(self, message: Message, claim: Claim, groups: Groups) -> Generator[Put, None, None]:
        # The turn is only for speed, so it is not worth waiting for behind a server that hangs.
        has_turn = _turn.acquire(timeout=TURN_SECONDS)
        try:
            for start in range(0, len(message.keys), PART_RECORDS):
                yield from self._puts(message, start, claim, groups)
        finally:
            if has_turn:
                _turn.release()

    def _puts(self, message: Message, start: int, claim: Claim, groups: Groups) -> Iterator[Put]:
        kind, end = message.kind, start + PART_RECORDS
        part = part_of(message, start, end)
        part.keys = [distinct_key(kind, key, ad) for key, ad in zip(part.keys, part.ads, strict=True)]
        times = [filing_time(ad) for ad in part.ads]
        targets = [indices.records(kind, when) for when in times]
        documents = self._writer.documents(
            part, range(len(times)), targets, groups, lambda: part_of(message, end).ads
        )
        # Another site's copy is filed too, since the schedd's own site may be cut off. That one's then wins.
        rivals = claim.rivals if claim.pool == message.pool and claim.rank != UNNAMED else []
        ads = dict(zip(part.keys, part.ads, strict=True))
        if not (message.replace or rivals or kind != "history"):
            ads = {key: ad for key, ad in ads.items() if key != plain_key(kind, key, ad)}
        stored = find_records(self._store, kind, ads)
        make_room(self._store, kind, stored)
        for index, when, document in zip(targets, times, documents, strict=True):
            document["@timestamp"], document["pool"] = iso(when), claim.pool
            key = document["key"]
            if key not in stored:
                yield Put(index, indices.document_id(key), document, replace=False)
            elif (message.replace or rivals) and (
                new := replacement(document, stored[key], message.pool, rivals)
            ):
                yield Put(index, indices.document_id(key), new)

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
