"""Publishes one schedd's live jobs as a snapshot."""

from collections import Counter
from collections.abc import Iterator

from condorbus.common.ads.values import Item
from condorbus.common.messages.events import Poll
from condorbus.producers.sources.queue import read_queue

from .member import MemberPoller


class QueuePoller(MemberPoller):
    _expected: int | None = None

    def poll(self, observed_at: float, report: Poll) -> None:
        call = (self.locate(report), self.reading, self.context.config.secrets, self._expected)
        notes: Counter[str] = Counter()
        report.notes = notes

        def items() -> Iterator[Item]:
            for page in self.ask(read_queue, [call]):
                notes.update(page.notes)
                report.ads += len(page.items)
                yield from page.items

        header = self.header("snapshot", observed_at)
        header.lean, header.schedds = self.reading.lean, self.schedds()
        # Should the read fail, the last batch is never sent, so the snapshot deletes nothing.
        self.context.publisher.publish(header, items())
        self._expected = report.ads

    def schedds(self) -> list[str]:
        return self.roster.schedds(self.pool)
