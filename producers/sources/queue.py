"""The source for one schedd's live jobs."""

import fnmatch
from collections.abc import Iterator

from condorbus.common.config.settings import Pool, Reading, Secrets
from condorbus.common.errors import RejectedError
from condorbus.producers.convert.converter import Converter
from condorbus.producers.convert.keys import NO_ID, items_of
from condorbus.producers.htcondor.interface import ALL_JOBS, Place, job_number, job_ranges

from .connect import connect
from .page import Page

LEAN_PAGE = 10_000
WHOLE_PAGE = 2_500


def is_wanted(pool: Pool, daemon: str, name: str) -> bool:
    """Whether the pool's `schedds` or `startds` key lets this daemon be read."""
    patterns = pool.schedds if daemon == "schedd" else pool.startds
    return patterns is None or any(fnmatch.fnmatchcase(name.lower(), each.lower()) for each in patterns)


def read_queue(schedd: Place, reading: Reading, secrets: Secrets, expected: int | None) -> Iterator[Page]:
    """Runs in a worker. Reads in pages unless few jobs are `expected`."""
    daemons = connect()
    size = LEAN_PAGE if reading.projection else WHOLE_PAGE
    ranges = [ALL_JOBS]
    if expected is None or expected > size:
        listed = daemons.queue(schedd, reading.constraint, ALL_JOBS, ("ClusterId", "ProcId"))
        ids = map(Converter("job", secrets).convert, listed)
        ranges = job_ranges((job_number(ad.get("ClusterId"), ad.get("ProcId")) for ad in ids), size)
        yield Page()
    for jobs in ranges:
        converter = Converter("job", secrets)
        page = Page(notes=converter.notes)
        for raw in daemons.queue(schedd, reading.constraint, jobs, reading.projection):
            try:
                page.items += items_of(reading.kind, converter.convert(raw), schedd.name, converter)
            except RejectedError:
                converter.notes[NO_ID] += 1
        yield page
