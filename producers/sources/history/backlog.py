"""Plans the pages in which the bindings read a backlog.

Each question makes the daemon scan from its newest record. Two halves that fit a page each prove themselves
whole. A larger backlog takes one more scan, for a list that each record is ticked off against.
"""

from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any

from condorbus.common.messages.events import Gap
from condorbus.producers.htcondor.interface import job_ranges

from . import bindings
from .marks import Mark, number_of, time_of
from .reader import ask_bindings
from .steps import Fetched, HistoryPage, Listing, Part, Request, Survey, limit_gap, rotation_gap

AskEach = Callable[
    [Callable[..., Iterator[HistoryPage]], Iterable[tuple[object, ...]]], Iterator[HistoryPage]
]


def read_backlog(request: Request, ask_each: AskEach) -> Iterator[HistoryPage]:
    def ask(*calls: tuple[object, ...]) -> Generator[HistoryPage, None, list[Any]]:
        """Each call is a question and its further arguments. Returns their results, in no order."""
        results = []
        for page in ask_each(ask_bindings, [(question, request, *more) for question, *more in calls]):
            if page.result is not None:
                results.append(page.result)
            yield page
        return results

    survey: Survey
    [survey] = yield from ask((bindings.survey,))
    halves: list[Fetched] = []
    # A read from a given time may want few. And that one half saw a watched record says nothing of the other.
    if not (survey.is_short or request.since or request.watch):
        halves = yield from ask(*((bindings.fetch_half, survey, odd) for odd in (False, True)))
        ends = [half.oldest_at for half in halves if half.oldest_at is not None]
        # With no checkpoint, the proof is that together they passed fewer records than the daemon allows.
        is_cut = not request.checkpoint.marks and sum(half.passed for half in halves) >= survey.limit
        if len(ends) == len(halves) and not is_cut:
            first_at = min(half.first_at for half in halves)
            yield HistoryPage(checkpoint=survey.checkpoint, oldest_at=min(ends), first_at=first_at)
            return
    listing: Listing
    [listing] = yield from ask((bindings.list_backlog, survey.limit))
    missing = listing.wanted.difference(*(half.marks for half in halves))
    parts = yield from ask(*((bindings.fetch, part) for part in plan(listing, missing, survey.page_size)))
    gap = _gap(request, listing, missing.difference(*(part.marks for part in parts)))
    first_at = time_of(listing.listed[-1]) if listing.listed else 0
    yield HistoryPage(gap=gap, checkpoint=listing.checkpoint, oldest_at=listing.oldest_at, first_at=first_at)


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
