"""Publishes one kind of record from one daemon, and keeps its checkpoint."""

import logging
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from condorbus.common.messages.events import Gap, Poll
from condorbus.producers.sources.history.backlog import read_backlog
from condorbus.producers.sources.history.marks import Checkpoint, label_of
from condorbus.producers.sources.history.reader import read_records
from condorbus.producers.sources.history.steps import HistoryPage, Request, rotation_gap

from .member import MemberPoller

log = logging.getLogger(__name__)
PROGRESS_SECONDS = 5


class _Saved(msgspec.Struct):
    witness: str
    """The checkpoint holds only while the records queue is the one that confirmed it."""
    checkpoint: Checkpoint


class RecordPoller(MemberPoller):
    since: float | None = None
    """If set, records are read again from then and replace their documents. The checkpoint stays."""
    _path = ""
    """The file that the last poll read to its end."""
    _look: object = None

    def has_news(self) -> bool:
        return bool(self._path) and _look_at(self._path) != self._look

    def poll(self, observed_at: float, report: Poll) -> None:
        self._path, self._look = "", _look_at(self._path) if self._path else None
        state, key = self.context.state, f"checkpoint#{self.pool}#{self.kind}#{self.scope}"
        replay = self.since is not None
        # Asked before the read, so that a checkpoint never vouches for what went to an earlier queue.
        witness = "" if replay else self.context.witnesses.of(self.pool)
        saved = (None if replay else state.get(key, _Saved)) or _Saved(witness, Checkpoint())
        checkpoint = saved.checkpoint if saved.witness == witness else Checkpoint()
        # When all is read again, the proof is that the old checkpoint's record goes by.
        unseen = frozenset(map(label_of, saved.checkpoint.marks[: saved.witness != witness]))
        header = self.header("record", observed_at)
        header.replace = replay
        for page in self.read(report, checkpoint, self.since or 0, unseen):
            unseen -= page.seen
            if unseen and page.oldest_at is not None and not page.gap:
                page.gap = self._named(rotation_gap(saved.checkpoint.time, page.oldest_at), saved.checkpoint)
            if page.items:
                # A read that has begun waits for room, or a backlog larger than the queue would never end.
                self.context.publisher.publish(header, page.items, patiently=report.ads > 0)
                report.ads += len(page.items)
            if page.gap:
                report.complete, report.error = False, f"{page.gap.describe()}; {page.gap.remedy}"
                if not replay:
                    self.context.publisher.publish_gap(self.pool, page.gap, observed_at)
            if page.checkpoint is not None and not replay and saved != _Saved(witness, page.checkpoint):
                state.put(key, _Saved(witness, page.checkpoint))
            self._path = page.path

    def read(
        self, report: Poll, checkpoint: Checkpoint, since: float, watch: frozenset[str] = frozenset()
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
        )
        notes: Counter[str] = Counter()
        report.notes = notes
        count, tell_at = 0, time.monotonic() + PROGRESS_SECONDS
        for page in self._pages(request):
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
        is_backlog = False
        for page in self.ask(read_records, [(request,)]):
            is_backlog = page.is_backlog
            yield page
        if is_backlog:
            yield from read_backlog(request, self.ask)

    def _named(self, gap: Gap, checkpoint: Checkpoint) -> Gap:
        after = label_of(checkpoint.marks[0]) if checkpoint.marks else ""
        return msgspec.structs.replace(gap, ad_kind=self.kind, scope=self.scope, after=after)


def _look_at(path: str) -> object:
    with suppress(OSError):
        found = Path(path).stat()
        return found.st_ino, found.st_size, found.st_mtime_ns
    return None
