"""Publishes a collector's ads: a snapshot of everything, and the whole ads that changed."""

import math
import time
import uuid
from collections import Counter
from collections.abc import Iterator
from heapq import nsmallest
from typing import NamedTuple

import msgspec

from condorbus.common.ads.values import Item
from condorbus.common.config.settings import Reading
from condorbus.common.messages.events import Poll
from condorbus.common.messages.message import Message
from condorbus.producers.sources.collector import WHOLE_PAGE
from condorbus.producers.sources.failover import Answer, Collectors

from .base import Context, Poller

RESEND_SECONDS = 3600
SKEW_SECONDS = 10


class _Sent(NamedTuple):
    digest: str
    at: float


class CollectorPoller(Poller):
    def __init__(self, context: Context, pool: str, reading: Reading, collectors: Collectors) -> None:
        super().__init__(context, pool, reading.kind.name, reading.interval)
        self.reading = reading
        self._publisher = context.publisher
        self._collectors = collectors
        self._sent: dict[str, _Sent] = {}
        self._resend_at = 0.0
        self._resend_after = math.inf

    def take_over(self) -> None:
        """All is sent now and again soon: while our clock is behind the other's, the indexer ignores us."""
        self._resend_at, self._resend_after = 0, max(SKEW_SECONDS, 2 * self.interval)

    def poll(self, observed_at: float, report: Poll) -> None:
        answer = self._collectors.snapshot(self.reading)
        report.source, report.ads = answer.host, len(answer.items)
        report.complete, report.error = not answer.doubt, answer.doubt
        report.notes = answer.notes
        header = msgspec.structs.replace(
            self.header("change", observed_at),
            source=answer.host,
            snapshot_id=uuid.uuid4().hex,
            complete=report.complete,
            young_since=answer.young_since,
            collectors=self._collectors.hosts,
        )
        snapshot = msgspec.structs.replace(header, stream="snapshot", lean=self.reading.lean)
        resend = time.monotonic() >= self._resend_at
        keys = list(answer.items) if resend else self._due(answer)
        # Changes go first, so that no whole document gives way to a lean one for a moment. At the start
        # everything is a change, and the summary should not wait for all of it.
        if not self._sent:
            self._publisher.publish(snapshot, answer.items.values())
            self._publish_changes(header, answer, keys)
        else:
            try:
                self._publish_changes(header, answer, keys)
            finally:
                self._publisher.publish(snapshot, answer.items.values())
        if resend:
            self._resend_at = time.monotonic() + self._resend_after
            self._resend_after = math.inf

    def _due(self, answer: Answer) -> list[str]:
        """What has changed, and a share of what was last sent an hour ago. All of that would hold up the polls."""
        changed, old, before = [], [], time.monotonic() - RESEND_SECONDS
        for key, item in answer.items.items():
            if (sent := self._sent.get(key)) is None or sent.digest != item.digest:
                changed.append(key)
            elif sent.at < before:
                old.append((sent.at, key))
        share = max(WHOLE_PAGE, math.ceil(len(answer.items) * self.interval / RESEND_SECONDS))
        return changed + [key for _, key in nsmallest(share, old)]

    def _publish_changes(self, header: Message, answer: Answer, keys: list[str]) -> None:
        gone = [] if answer.doubt else [key for key in self._sent if key not in answer.items]
        if not keys and not gone:
            return
        sent: dict[str, _Sent] = {}
        self._publisher.publish(header, self._whole_ads(answer, keys, sent), gone)
        self._sent.update(sent)
        for key in gone:
            del self._sent[key]

    def _whole_ads(self, answer: Answer, keys: list[str], sent: dict[str, _Sent]) -> Iterator[Item]:
        notes: Counter[str] = Counter()
        for start in range(0, len(keys), WHOLE_PAGE):
            names = tuple(keys[start : start + WHOLE_PAGE])
            page = self._collectors.whole(answer.host, self.reading, names) if self.reading.lean else answer
            if page is not answer:
                notes += page.notes
            # An ad may have left the pool since the snapshot.
            for item in filter(None, map(page.items.get, names)):
                sent[item.key] = _Sent(item.digest, time.monotonic())
                yield item
        answer.notes |= notes
