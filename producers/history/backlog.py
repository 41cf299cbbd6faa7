"""Plans the pages in which the bindings read a backlog, and ticks each record off against their list."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import cast

from ...common.events import Gap
from ..daemons import job_ranges
from . import bindings
from .marks import Mark, number_of, time_of
from .query import Page, ask_bindings
from .reader import Fetched, Listing, Part, Request, limit_gap, rotation_gap

AskEach = Callable[[Callable[..., Iterator[Page]], Iterable[tuple[object, ...]]], Iterator[Page]]


def read_backlog(request: Request, ask_each: AskEach) -> Iterator[Page]:
    results: dict[type, object] = {}
    for page in ask_each(ask_bindings, [(bindings.list_backlog, request), (bindings.fetch_newest, request)]):
        results[type(page.result)] = page.result
        yield page
    listing, newest = cast(Listing, results[Listing]), cast(Fetched, results[Fetched])
    missing = listing.wanted - newest.marks
    parts = plan(listing, missing, newest.page_size)
    for page in ask_each(ask_bindings, [(bindings.fetch, request, part) for part in parts]):
        if isinstance(page.result, Fetched):
            missing -= page.result.marks
        yield page
    gap = _gap(request, listing, missing)
    yield Page(reader="bindings", gap=gap, checkpoint=listing.checkpoint, oldest_at=listing.oldest_at)


def plan(listing: Listing, missing: set[Mark], size: int) -> list[Part]:
    """The oldest go first: they are at risk."""
    listed = listing.listed
    numbers = [(at, number_of(mark)) for at, mark in enumerate(listed) if mark in missing]
    end = 1 + max((number for _, number in numbers if number is not None), default=0)
    # A page also holds the jobs in its range that are not missing.
    held = (number for number in map(number_of, listing.wanted) if number is not None and number < end)
    *ranges, last = job_ranges(held, size)
    counts = Counter(listed)
    parts = {}
    for jobs in (*ranges, last._replace(high=end)):
        if inside := [at for at, number in numbers if jobs.holds(number)]:
            older = (
                mark for mark in listed[inside[-1] + 1 :] if counts[mark] == 1 and isinstance(mark[2], str)
            )
            parts[inside[-1]] = Part(jobs, next(older, None), frozenset(listed[at] for at in inside))
    return [parts[oldest] for oldest in sorted(parts, reverse=True)]


def _gap(request: Request, listing: Listing, lost: set[Mark]) -> Gap | None:
    """`lost` were listed, and had fallen off the far end when their page was read."""
    if listing.reached and not lost:
        return None
    start, end = request.checkpoint.time or int(request.since), max([listing.oldest_at, *map(time_of, lost)])
    if listing.limit is None:
        return rotation_gap(start, end)
    return limit_gap(start, end, listing.limit, request.reading.kind.daemon)
