"""The source for one schedd's live jobs, and for the factories that have yet to make some."""

import fnmatch
from collections.abc import Iterator

import msgspec

from condorbus.common.ads.values import Ad, amount, number, project
from condorbus.common.classad.raw import RawAd
from condorbus.common.config.settings import Pool, Reading, Secrets
from condorbus.common.errors import RejectedError
from condorbus.producers.convert.converter import Converter
from condorbus.producers.convert.keys import NO_ID, items_of
from condorbus.producers.convert.secrets.quotes import with_quoted
from condorbus.producers.htcondor.interface import ALL_JOBS, Daemons, Jobs, Place, job_number, job_ranges

from .connect import connect
from .page import Page

LEAN_PAGE = 10_000
WHOLE_PAGE = 2_500
_ONE_IN = 20
"""Pages are cut from a sample of the ids, of one job in so many."""
_OF_A_FACTORY = (
    *("ClusterId", "Owner", "User", "AcctGroup", "AcctGroupUser", "AccountingGroup", "ProjectName"),
    *("JobBatchName", "DAGManJobId", "TotalSubmitProcs", "JobMaterializeNextProcId", "JobMaterializePaused"),
)
_OUT_OF_ITEMS, _REMOVED = 2, 3
"""Values of `JobMaterializePaused`."""


class QueuePage(Page):
    numbers: list[int | None] = msgspec.field(default_factory=list)
    """Each item's `job_number`."""
    factories: list[Ad] = msgspec.field(default_factory=list)


def is_wanted(pool: Pool, daemon: str, name: str) -> bool:
    """Whether the pool's `schedds` or `startds` key lets this daemon be read."""
    patterns = pool.schedds if daemon == "schedd" else pool.startds
    return patterns is None or any(fnmatch.fnmatchcase(name.lower(), each.lower()) for each in patterns)


def read_queue(
    schedd: Place, reading: Reading, secrets: Secrets, expected: int | None
) -> Iterator[QueuePage]:
    """Runs in a worker. The first page has the factories. Reads in pages unless few jobs are `expected`."""
    daemons, converter = connect(), Converter("job", secrets)
    yield QueuePage(factories=list(_factories(daemons, schedd, reading, converter)))
    projection = with_quoted(reading.projection, secrets)
    size = LEAN_PAGE if projection else WHOLE_PAGE
    if expected is not None and expected < size:
        # Any number may have been submitted since.
        found = daemons.queue(schedd, reading.constraint, ALL_JOBS, projection, limit=size)
        if len(found) < size:
            yield _page(schedd, reading, secrets, found)
            return
        found.clear()
    sample = daemons.queue(schedd, reading.constraint, Jobs(one_in=_ONE_IN), ("ClusterId", "ProcId"))
    ranges = job_ranges(map(_number_of, map(converter.convert, sample)), size // _ONE_IN)
    yield QueuePage()
    for jobs in ranges:
        yield _page(schedd, reading, secrets, daemons.queue(schedd, reading.constraint, jobs, projection))


def read_whole_jobs(
    schedd: Place, reading: Reading, secrets: Secrets, numbers: frozenset[int]
) -> Iterator[QueuePage]:
    """Runs in a worker. With a `projection` in the config, that is all there is to a job."""
    jobs = Jobs(min(numbers, default=0), max(numbers, default=0) + 1, numbers)
    projection = () if reading.lean else with_quoted(reading.projection, secrets)
    yield _page(schedd, reading, secrets, connect().queue(schedd, reading.constraint, jobs, projection))


def _page(schedd: Place, reading: Reading, secrets: Secrets, found: list[RawAd]) -> QueuePage:
    converter = Converter("job", secrets)
    page, lean = QueuePage(notes=converter.notes), reading.lean_names
    for ad in map(converter.convert, found):
        try:
            page.items += items_of(reading.kind, ad, schedd.name, converter, lean)
            page.numbers.append(_number_of(ad))
        except RejectedError:
            converter.notes[NO_ID] += 1
    return page


def _number_of(ad: Ad) -> int | None:
    return job_number(ad.get("ClusterId"), ad.get("ProcId"))


def _factories(daemons: Daemons, schedd: Place, reading: Reading, converter: Converter) -> Iterator[Ad]:
    for ad in map(converter.convert, daemons.factories(schedd, reading.constraint, _OF_A_FACTORY)):
        left = (amount(ad, "TotalSubmitProcs") or 0) - (amount(ad, "JobMaterializeNextProcId") or 0)
        if left > 0 and number(ad, "JobMaterializePaused") not in (_OUT_OF_ITEMS, _REMOVED):
            yield project(ad, _OF_A_FACTORY) | {"ScheddName": schedd.name, "unmaterialized": left}
