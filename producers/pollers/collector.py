"""Publishes a collector's ads: a snapshot of everything, and the whole ads that changed."""

import time
from collections import Counter
from collections.abc import Sequence
from functools import partial

import msgspec

from condorbus.common.config.settings import Reading
from condorbus.common.messages.events import Poll
from condorbus.producers.sources.failover import Answer, Collectors
from condorbus.producers.sources.page import Page

from .base import Context, Poller
from .changes import Changes


class CollectorPoller(Poller):
    changes: Changes

    def __init__(self, context: Context, pool: str, reading: Reading, collectors: Collectors) -> None:
        super().__init__(context, pool, reading.kind.name, reading.interval)
        self.reading = reading
        self.changes = Changes(context.publisher, context.throttle, reading.interval)
        self._collectors = collectors

    def poll(self, observed_at: float, report: Poll) -> None:
        began = time.monotonic()
        answer, is_lean = self._collectors.snapshot(self.reading), self.reading.lean
        report.source, report.ads = answer.host, len(answer.items)
        report.notes = Counter(report.notes) | answer.notes
        if answer.doubt:
            report.complete, report.error = False, answer.doubt
        header = msgspec.structs.replace(
            self.header("snapshot", observed_at),
            source=answer.host,
            complete=not answer.doubt,
            young_since=answer.young_since,
            collectors=self._collectors.hosts,
            lean=is_lean,
            # At the start all whole ads are due, and the store should not wait for so many.
            changes_follow=is_lean and self.changes.has_sent,
        )
        whole = partial(self._collectors.whole, answer.host, self.reading)
        fetch = whole if is_lean else partial(_part_of, answer)
        self.changes.publish_snapshot(header, answer.items.values(), fetch)
        if self.kind == "collector" and len(hosts := self._collectors.hosts) > 1:
            # No other poll asks a standby, and its ad outlives it.
            report.collectors = {
                host: "" if host == answer.host else self._collectors.trouble_of(host, self.reading, began)
                for host in hosts
            }


def _part_of(answer: Answer, keys: Sequence[str]) -> Page:
    return Page(items=[answer.items[key] for key in keys])
