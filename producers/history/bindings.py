"""History through the Python bindings. They always work, but cannot stream and stop at the scan limit."""

from collections.abc import Callable, Generator, Iterable, Iterator

import msgspec

from ..daemons import Daemons
from ..raw import RawAd
from .marks import NAMES, Mark, Trail, attributes_of, mark_of, time_of
from .reader import PAGE_RECORDS, Fetched, Found, Listing, Part, Record, Request, Step

QUICK_RECORDS = 1000
PAGE_BYTES = 85_000_000
"""As JSON. The bindings take six times that in memory, and each further page costs the daemon another scan."""
PAGE_JOBS = range(1000, 10_001)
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
        return [Found(checkpoint=checkpoint, oldest_at=0)]
    trail, new = _follow(request, [mark_of(ad) for ad in ads], checkpoint.anchor)
    if not trail.is_at_goal:
        return None
    return [*map(Record, ads[: len(new)]), Found(None, trail.checkpoint, trail.oldest_at)]


def list_backlog(daemons: Daemons, request: Request) -> Iterator[Step]:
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
        yield Found()
        if trail.is_at_goal:
            break
    limit = min(daemons.scan_limit(request.place) or MAX_LISTED, MAX_LISTED)
    limited = len(listed) >= limit
    wanted = {mark for mark in new if time_of(mark) >= request.since}
    reached = trail.proven if request.checkpoint.marks else not limited or trail.oldest_at < request.since
    cut_at = limit if limited else None
    yield Found(result=Listing(listed, wanted, trail.checkpoint, trail.oldest_at, reached, cut_at))


def fetch_newest(daemons: Daemons, request: Request) -> Iterator[Step]:
    """Half a page, which needs no list. A read from a given time gets none, since it may want few."""
    place, kind, checkpoint = request.place, request.reading.kind, request.checkpoint
    sample = list(daemons.history(place, kind, limit=SAMPLE))
    size = max(PAGE_JOBS[0], min(PAGE_JOBS[-1], PAGE_BYTES * len(sample) // len(msgspec.json.encode(sample))))
    yield Found()
    until = attributes_of(checkpoint.anchor)
    ads = () if request.since else daemons.history(place, kind, until=until, limit=size // 2)
    marks = yield from _records(ads, lambda mark: mark not in checkpoint.marks)
    yield Found(result=Fetched(marks, size))


def fetch(daemons: Daemons, request: Request, part: Part) -> Iterator[Step]:
    ads = daemons.history(
        request.place, request.reading.kind, until=attributes_of(part.until), jobs=part.jobs
    )
    # Whatever else comes has been fetched already, or has arrived since the listing and is the next read's.
    marks = yield from _records(ads, part.wanted.__contains__)
    yield Found(result=Fetched(marks))


def _records(ads: Iterable[RawAd], is_wanted: Callable[[Mark], bool]) -> Generator[Step, None, set[Mark]]:
    marks = set()
    for count, ad in enumerate(ads, 1):
        if is_wanted(mark := mark_of(ad)):
            marks.add(mark)
            yield Record(ad)
        if count % PAGE_RECORDS == 0:
            yield Found()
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
