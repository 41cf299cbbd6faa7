"""History through the Python bindings. They always work, but cannot stream and stop at the scan limit."""

from collections.abc import Callable, Generator, Iterable, Iterator

import msgspec

from condorbus.common.classad.raw import RawAd
from condorbus.producers.htcondor.interface import Daemons, Half

from .marks import (
    KEPT,
    NAMES,
    Checkpoint,
    Mark,
    Trail,
    attributes_of,
    mark_of,
    number_of,
    shortest_proof,
    time_of,
)
from .steps import PAGE_RECORDS, Fetched, HistoryPage, Listing, Part, Record, Request, Step, Survey

QUICK_RECORDS = 1000
PAGE_BYTES = 85_000_000
"""As JSON. The bindings take eight times that in memory, and each further page costs the daemon another scan."""
PAGE_JOBS = range(1000, 15_001)
SAMPLE = 50
MAX_LISTED = 250_000
"""Bounds the memory for a list of ids, where the daemon has no limit of its own."""


def read_recent(daemons: Daemons, request: Request) -> list[Step] | None:
    """The usual poll, in one question. None if there is a backlog, or the answer proves nothing."""
    checkpoint = request.checkpoint
    limit = QUICK_RECORDS if checkpoint.marks else 1
    until = attributes_of(checkpoint.anchor)
    ads = list(daemons.history(request.place, request.reading.kind, until=until, limit=limit))
    if not ads and not checkpoint.marks:
        return [HistoryPage(checkpoint=checkpoint, oldest_at=0)]
    trail, new = _follow(request, [mark_of(ad) for ad in ads], checkpoint.anchor)
    if not trail.is_at_goal:
        return None
    return [
        *map(Record, ads[: len(new)]),
        HistoryPage(checkpoint=trail.checkpoint, oldest_at=trail.oldest_at),
    ]


def list_backlog(daemons: Daemons, request: Request, limit: int) -> Iterator[Step]:
    """Lists the ids back to the checkpoint."""
    for anchor in dict.fromkeys((request.checkpoint.anchor, None)):
        ids = daemons.history(
            request.place,
            request.reading.kind,
            until=attributes_of(anchor),
            projection=NAMES,
            limit=MAX_LISTED,
        )
        listed = list(map(mark_of, ids))
        trail, new = _follow(request, listed, anchor)
        yield HistoryPage()
        if trail.is_at_goal:
            break
    limited = len(listed) >= limit
    wanted = {mark for mark in new if time_of(mark) >= request.since}
    reached = trail.proven if request.checkpoint.marks else not limited or trail.oldest_at < request.since
    cut_at = limit if limited else None
    yield HistoryPage(result=Listing(listed, wanted, trail.checkpoint, trail.oldest_at, reached, cut_at))


def survey(daemons: Daemons, request: Request) -> Iterator[Step]:
    sample = list(daemons.history(request.place, request.reading.kind, limit=SAMPLE))
    size = max(PAGE_JOBS[0], min(PAGE_JOBS[-1], PAGE_BYTES * len(sample) // len(msgspec.json.encode(sample))))
    checkpoint = Checkpoint(shortest_proof(list(map(mark_of, sample))))
    said = daemons.setting(request.place, "HISTORY_HELPER_MAX_HISTORY")
    limit = min(int(said) or MAX_LISTED, MAX_LISTED) if said.isdecimal() else MAX_LISTED
    yield HistoryPage(result=Survey(checkpoint, size, len(sample) < SAMPLE, limit))


def fetch_half(daemons: Daemons, request: Request, surveyed: Survey, odd: bool) -> Iterator[Step]:
    """Up to a page. Both halves hold the checkpoint's records, so each can prove that it reached them."""
    place, kind, goal = request.place, request.reading.kind, request.checkpoint
    half = Half(odd, frozenset(number for number in map(number_of, goal.marks) if number is not None))
    ads = daemons.history(place, kind, until=attributes_of(goal.anchor), jobs=half, limit=surveyed.page_size)
    marks = yield from _records(ads, lambda mark: mark not in goal.marks)
    trail, _ = _follow(request, marks, goal.anchor)
    passed = len(marks)
    if not goal.marks:
        until = attributes_of(surveyed.checkpoint.anchor)
        passed += sum(
            1 for _ in daemons.history(place, kind, until=until, projection=NAMES, limit=MAX_LISTED)
        )
    # A few records would not tell how far back the read came.
    is_whole = KEPT <= len(marks) < surveyed.page_size and (trail.is_at_goal or not goal.marks)
    yield HistoryPage(
        result=Fetched(frozenset(marks), trail.oldest_at if is_whole else None, passed, trail.first_at)
    )


def fetch(daemons: Daemons, request: Request, part: Part) -> Iterator[Step]:
    ads = daemons.history(
        request.place, request.reading.kind, until=attributes_of(part.until), jobs=part.jobs
    )
    # Whatever else comes has been fetched already, or has arrived since the listing and is the next read's.
    marks = yield from _records(ads, part.wanted.__contains__)
    yield HistoryPage(result=Fetched(part.wanted.intersection(marks)))


def _records(ads: Iterable[RawAd], is_wanted: Callable[[Mark], bool]) -> Generator[Step, None, list[Mark]]:
    """Returns the marks of all, wanted or not."""
    marks = []
    for ad in ads:
        marks.append(mark := mark_of(ad))
        if is_wanted(mark):
            yield Record(ad)
        if len(marks) % PAGE_RECORDS == 0:
            yield HistoryPage()
    return marks


def _follow(request: Request, marks: list[Mark], anchor: Mark | None) -> tuple[Trail, list[Mark]]:
    """The trail, and the marks that are newer than the checkpoint. An answer leaves its anchor out."""
    trail, goal = Trail(request.checkpoint), request.checkpoint.marks
    if anchor is not None and tuple(marks[-len(goal) + 1 :]) == goal[:-1]:
        marks = [*marks, anchor]
    for mark in marks:
        trail.see(mark)
    # The last match counts, in case the checkpoint's records were written a second time.
    ends = (at for at in range(len(marks) - len(goal), -1, -1) if tuple(marks[at : at + len(goal)]) == goal)
    return trail, marks[: next(ends, len(marks))]
