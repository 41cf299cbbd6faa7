"""The source for one schedd's live jobs."""

from collections import Counter
from collections.abc import Iterator

from condorbus.common.ads.values import Item
from condorbus.common.config.settings import Reading, Secrets
from condorbus.common.errors import RejectedError
from condorbus.common.messages.events import Poll
from condorbus.producers.convert.converter import Converter
from condorbus.producers.convert.keys import NO_ID, job_items
from condorbus.producers.htcondor.interface import ALL_JOBS, Place, job_number, job_ranges

from .collector.pages import Page
from .connect import connect
from .member import MemberSource

LEAN_PAGE = 10_000
WHOLE_PAGE = 2_500


class QueueSource(MemberSource):
    _expected: int | None = None

    def poll(self, observed_at: float, report: Poll) -> None:
        place = self.locate(report)
        notes: Counter[str] = Counter()
        report.notes = notes

        def items() -> Iterator[Item]:
            for page in self.ask(
                read_queue, place, self.reading, self.context.config.secrets, self._expected
            ):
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


def read_queue(schedd: Place, reading: Reading, secrets: Secrets, expected: int | None) -> Iterator[Page]:
    """Runs in a worker. Reads in pages unless few jobs are `expected`."""
    daemons = connect()
    size = LEAN_PAGE if reading.projection else WHOLE_PAGE
    ranges = [ALL_JOBS]
    if expected is None or expected > size:
        converter = Converter("job", secrets)
        ids = map(
            converter.convert, daemons.queue(schedd, reading.constraint, ALL_JOBS, ("ClusterId", "ProcId"))
        )
        ranges = job_ranges((job_number(ad.get("ClusterId"), ad.get("ProcId")) for ad in ids), size)
        yield Page()
    for jobs in ranges:
        page, converter = Page(), Converter("job", secrets)
        for raw in daemons.queue(schedd, reading.constraint, jobs, reading.projection):
            try:
                page.items += job_items(reading.kind, converter.convert(raw), schedd.name, converter)
            except RejectedError:
                converter.notes[NO_ID] += 1
        page.notes = dict(converter.notes)
        yield page
