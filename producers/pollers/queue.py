"""Publishes one schedd's live jobs: a snapshot of all, and the whole ads that changed."""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import chain

from msgspec.structs import replace

from condorbus.common.ads.values import Ad, Item
from condorbus.common.config.settings import Reading
from condorbus.common.messages.events import Poll
from condorbus.common.messages.message import Message
from condorbus.producers.htcondor.interface import job_number
from condorbus.producers.sources.page import Page
from condorbus.producers.sources.queue import WHOLE_PAGE, read_queue, read_whole_jobs

from .base import Context, Poller
from .changes import Changes
from .member import MemberPoller
from .roster import Member, Roster


class QueuePoller(MemberPoller):
    on_page: Callable[[list[Item]], None] | None = None
    """Gets the lean ads of each page."""
    history: Poller | None = None
    """Reports lack a job that has left the queue until this has read its record."""
    changes: Changes

    def __init__(self, context: Context, member: Member, reading: Reading, roster: Roster) -> None:
        super().__init__(context, member, reading, roster)
        self.changes = Changes(context.publisher, context.throttle, reading.interval)
        self._keys: set[str] | None = None
        self._followed: deque[int] = deque(maxlen=WHOLE_PAGE)

    def follow(self, jobs: Iterable[Ad]) -> None:
        """These have just had an event, so their whole ads go out now. Any thread may call this."""
        if self._keys is not None:
            self._followed.extend(
                filter(None, (job_number(each.get("ClusterId"), each.get("ProcId")) for each in jobs))
            )
            self.changes.follow(self._read_followed)

    def poll(self, observed_at: float, report: Poll) -> None:
        self.locate(report)
        secrets, notes = self.context.config.secrets, Counter(report.notes)
        report.notes = notes
        numbers: dict[str, int | None] = {}

        def items() -> Iterator[Item]:
            for page in chain([first], pages):
                notes.update(page.notes)
                report.ads += len(page.items)
                numbers.update(zip((item.key for item in page.items), page.numbers, strict=True))
                if self.on_page:
                    self.on_page(page.items)
                yield from page.items

        def fetch(keys: Sequence[str]) -> Page:
            return self._whole(frozenset(number for key in keys if (number := numbers[key]) is not None))

        call = (self._listing.place, self.reading, secrets, None if self._keys is None else len(self._keys))
        with closing(self.ask(read_queue, [call])) as pages:
            first, header = next(pages), self.header("snapshot", observed_at)
            header.schedds, header.factories = self.schedds(), first.factories
            self.changes.publish_snapshot(header, items(), fetch)
        before, self._keys = self._keys, set(numbers)
        if self.history and (before is None or before - self._keys):
            self.history.hasten(self.interval)

    def schedds(self) -> list[str]:
        return self.roster.schedds(self.pool)

    def _read_followed(self) -> tuple[Message, Page]:
        header = replace(
            self.header("change", self.context.times.stamp()), lean=False, schedds=self.schedds()
        )
        wanted = frozenset(self._followed.popleft() for _ in range(len(self._followed)))
        return header, self._whole(wanted) if wanted else Page()

    def _whole(self, numbers: frozenset[int]) -> Page:
        call = (self._listing.place, self.reading, self.context.config.secrets, numbers)
        [page] = self.ask(read_whole_jobs, [call])
        return page
