"""Publishes one kind of record from one daemon, and keeps its checkpoint and its ledger."""

import logging
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import NamedTuple

import msgspec

from condorbus.common.errors import UnavailableError
from condorbus.common.messages.events import NOT_KEPT, Gap, Poll
from condorbus.common.system import clock
from condorbus.common.units import day_of, start_of
from condorbus.producers.sources.history.backlog import read_backlog
from condorbus.producers.sources.history.marks import Checkpoint, label_of
from condorbus.producers.sources.history.reader import read_records
from condorbus.producers.sources.history.rotation import may_have_rotated
from condorbus.producers.sources.history.steps import HistoryPage, Request, unproven_start_gap
from condorbus.producers.state.ledger import Source

from .member import MemberPoller

log = logging.getLogger(__name__)
PROGRESS_SECONDS = 5
REREAD_SECONDS = 3600
"""No day is read again sooner than this."""


class _Saved(msgspec.Struct):
    checkpoint: Checkpoint
    ledger: str = ""
    """Names the ledger that has the records before the checkpoint. Format 1 had none."""
    empty_at: int = 0
    """The hour in which the history was last seen empty, if no read has ended since."""
    read_from: float = 0
    """From when on the first read had all records."""
    is_unrotated: bool = False


class Sent(NamedTuple):
    """From when to when all a daemon's records have been sent, and the name of the ledger that counted them."""

    start: float
    end: float
    ledger: str
    is_unrotated: bool


class RecordPoller(MemberPoller):
    since: float | None = None
    """If set, records are read again from then and replace their documents. The checkpoint stays."""
    wanted_days: frozenset[date] = frozenset()
    """The next poll reads these again."""
    span: Sent | None = None
    """Set once a poll has ended."""
    _path = ""
    """The file that the last poll read to its end."""
    _look: object = None

    def has_news(self) -> bool:
        return bool(self._path) and _look_at(self._path) != self._look

    @property
    def source(self) -> Source:
        return Source(self.pool, self.kind, self.scope)

    def want_again(self, days: Iterable[date], counted_at: float) -> None:
        """`counted_at` is the time of the counts that led to the request. A later read has met it already."""
        allowed = self.context.ledger.not_reread_since(
            self.source, min(counted_at, clock.now() - REREAD_SECONDS)
        )
        self.wanted_days |= allowed.intersection(days)

    def poll(self, observed_at: float, report: Poll) -> None:
        self._path, self._look = "", _look_at(self._path) if self._path else None
        if self.since is not None:
            for page in self.read(report, Checkpoint(), self.since):
                self._send(page, observed_at, report)
            return
        self._send_new(observed_at, report)
        if days := self.wanted_days:
            try:
                self._send_again(days, observed_at, report)
            finally:
                self.wanted_days = frozenset()

    def _send_new(self, observed_at: float, report: Poll) -> None:
        state, key = self.context.state, f"checkpoint#{self.pool}#{self.kind}#{self.scope}"
        # Asked before the read: should the file go in its midst, the checkpoint outlives the counts.
        ledger = self.context.ledger.name()
        saved = state.get(key, _Saved) or _Saved(Checkpoint(), ledger)
        counted_from = self._count_again() if saved.ledger != ledger else clock.now()
        if not saved.read_from and (saved.checkpoint.marks or saved.empty_at):
            saved = msgspec.structs.replace(saved, read_from=min(counted_from, self._read_from(saved)))
            state.put(key, saved)
        is_first = not saved.read_from and self.kind == "history"
        for page in self.read(report, saved.checkpoint, empty_at=saved.empty_at, is_first=is_first):
            self._send(page, observed_at, report)
            if page.gap:
                self.context.ledger.add_gap(self.source, page.gap)
                self.context.publisher.publish_gap(self.pool, page.gap, observed_at)
            if page.checkpoint is not None:
                reached = msgspec.structs.replace(saved, checkpoint=page.checkpoint, ledger=ledger)
                reached.read_from = saved.read_from or _whole_from(page) or observed_at
                reached.is_unrotated |= is_first and page.is_unrotated
                if page.oldest_at is not None:
                    reached.empty_at = 0 if page.checkpoint.marks else int(observed_at // 3600 * 3600)
                if reached != saved:
                    state.put(key, saved := reached)
            self._path = page.path
        self.span = (
            None
            if report.reader == NOT_KEPT
            else Sent(saved.read_from, observed_at, ledger, saved.is_unrotated)
        )

    def _count_again(self) -> float:
        """Fills a new ledger. Returns the time from which it has all records."""
        log.info("%s: counting the records that were sent before", self.name)
        start = clock.now()
        for page in self.read(Poll(ad_kind=self.kind), Checkpoint()):
            self.context.ledger.add(self.source, page.entries)
            start = min(start, _whole_from(page) or start)
        return start

    def _read_from(self, saved: _Saved) -> float:
        """An earlier release did not note where its first read began, but by the end of its first day it had."""
        own = (
            each
            for each in self.context.ledger.counts(self.pool)
            if (each.ad_kind, each.scope) == self.source[1:]
        )
        first_days = (start_of(min(each.days)) + 86400 for each in own if each.days)
        return min([saved.checkpoint.time or saved.empty_at or clock.now(), *first_days])

    def _send_again(self, days: frozenset[date], observed_at: float, report: Poll) -> None:
        log.info("%s: the store may lack records; reading %s to %s again", self.name, min(days), max(days))
        held: Counter[tuple[str, date]] = Counter()
        try:
            for page in self.read(report, Checkpoint(), start_of(min(days))):
                wanted = [at for at, entry in enumerate(page.entries) if day_of(entry.time) in days]
                page.items = [page.items[at] for at in wanted]
                page.entries = [page.entries[at] for at in wanted]
                self._send(page, observed_at, report)
                held.update((entry.name, day_of(entry.time)) for entry in page.entries)
        except UnavailableError:
            if held:
                self.context.ledger.note_reread(self.source, days, self.context.times.stamp(), None)
            raise
        self.context.ledger.note_reread(self.source, days, self.context.times.stamp(), held)

    def _send(self, page: HistoryPage, observed_at: float, report: Poll) -> None:
        if page.items:
            header = self.header("record", observed_at)
            header.replace = self.since is not None
            # A read that has begun waits for room, or a backlog larger than the queue would never end.
            self.context.publisher.publish(header, page.items, patiently=report.ads > 0)
            self.context.ledger.add(self.source, page.entries)
            report.ads += len(page.items)
        if page.gap:
            report.complete, report.error = False, f"{page.gap.describe()}; {page.gap.remedy}"

    def read(
        self,
        report: Poll,
        checkpoint: Checkpoint,
        since: float = 0,
        watch: frozenset[str] = frozenset(),
        empty_at: int = 0,
        is_first: bool = False,
    ) -> Iterator[HistoryPage]:
        """The records after the checkpoint and from `since` on, with progress in the log."""
        config, place = self.context.config, self.locate(report)
        request = Request(
            place=place,
            reading=self.reading,
            secrets=config.secrets,
            collectors=self.listed_by.collectors,
            spool=str(config.directory),
            checkpoint=checkpoint,
            since=since,
            watch=watch,
            empty_at=empty_at,
        )
        notes = report.notes = Counter(report.notes)
        count, tell_at = 0, time.monotonic() + PROGRESS_SECONDS
        size = 0
        for page in self._pages(request):
            size += page.size
            if (empty_at or is_first) and page.oldest_at is not None and not page.gap:
                page.is_unrotated = not (size and all(list(self.ask(may_have_rotated, [(request, size)]))))
                if empty_at and not page.is_unrotated:
                    page.gap = unproven_start_gap(empty_at, page.oldest_at)
            report.reader = page.reader
            report.overloaded = report.overloaded and page.reader != "files"
            notes.update(page.notes)
            if page.gap:
                page.gap = self._named(page.gap, checkpoint)
                notes[f"gaps: {page.gap.reason}"] += 1
            yield page
            count += len(page.items)
            if time.monotonic() > tell_at:
                log.info("%s: %d records so far, through %s", self.name, count, page.reader)
                tell_at = time.monotonic() + PROGRESS_SECONDS

    def _pages(self, request: Request) -> Iterator[HistoryPage]:
        """The page that ends a read comes once its worker is free, since the caller may then need one."""
        is_backlog, ending = False, list[HistoryPage]()
        for page in self.ask(read_records, [(request,)]):
            is_backlog = page.is_backlog
            if ending or page.oldest_at is not None:
                ending.append(page)
            else:
                yield page
        yield from ending
        if is_backlog:
            yield from read_backlog(request, self.ask)

    def _named(self, gap: Gap, checkpoint: Checkpoint) -> Gap:
        after = label_of(checkpoint.marks[0]) if checkpoint.marks else ""
        return msgspec.structs.replace(gap, ad_kind=self.kind, scope=self.scope, after=after)


def _whole_from(page: HistoryPage) -> int | None:
    """Other records of the oldest one's second may be gone."""
    return page.first_at + 1 if page.first_at else None


def _look_at(path: str) -> object:
    with suppress(OSError):
        found = Path(path).stat()
        return found.st_ino, found.st_size, found.st_mtime_ns
    return None
