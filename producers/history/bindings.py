"""History through the Python bindings. They always work, but cannot stream and stop at the scan limit."""

from collections import Counter
from collections.abc import Iterator

import msgspec

from ..daemons import Daemons, Jobs, job_ranges
from .marks import NAMES, Mark, Trail, attributes_of, mark_of, number_of, time_of
from .reader import PAGE_RECORDS, Found, Request, limit_gap, rotation_gap

QUICK_RECORDS = 1000
PAGE_BYTES = 85_000_000
"""As JSON. The bindings take six times that in memory, and each further page costs the daemon another scan."""
PAGE_JOBS = range(1000, 10_001)
SAMPLE = 50
MAX_LISTED = 250_000
"""Bounds the memory for a list of ids, where the daemon has no limit of its own."""


def read_recent(daemons: Daemons, request: Request) -> Found | None:
    """The usual poll, in one question. None if there is a backlog, or the answer proves nothing."""
    checkpoint = request.checkpoint
    limit = QUICK_RECORDS if checkpoint.marks else 1
    ads = daemons.history(
        request.place, request.reading.kind, until=attributes_of(checkpoint.anchor), limit=limit
    )
    if not ads and not checkpoint.marks:
        return Found(checkpoint=checkpoint, oldest_at=0)
    trail, new = _follow(request, [mark_of(ad) for ad in ads], checkpoint.anchor)
    if not trail.is_at_goal:
        return None
    return Found([(ad, "") for ad in ads[: len(new)]], None, trail.checkpoint, trail.oldest_at)


def read(daemons: Daemons, request: Request) -> Iterator[Found]:
    """Lists the ids back to the checkpoint, then fetches those records in pages and ticks each one off."""
    for anchor in dict.fromkeys((request.checkpoint.anchor, None)):
        ids = daemons.history(
            request.place,
            request.reading.kind,
            until=attributes_of(anchor),
            projection=NAMES,
            limit=MAX_LISTED,
        )
        listed = [mark_of(ids.pop()) for _ in range(len(ids))][::-1]
        trail, new = _follow(request, listed, anchor)
        yield Found()
        if trail.is_at_goal:
            break
    limit = min(daemons.scan_limit(request.place) or MAX_LISTED, MAX_LISTED)
    limited = len(listed) >= limit
    wanted = {mark for mark in new if time_of(mark) >= request.since}
    for jobs, until in _pages(listed, wanted, _page_size(daemons, request, len(wanted))):
        ads = daemons.history(request.place, request.reading.kind, until=attributes_of(until), jobs=jobs)
        # Whatever else comes has arrived since the listing, and belongs to the next read.
        marks = [mark_of(ad) for ad in ads]
        records = [(ad, "") for ad, mark in zip(ads, marks, strict=True) if mark in wanted]
        wanted.difference_update(marks)
        for start in range(0, max(1, len(records)), PAGE_RECORDS):
            yield Found(records[start : start + PAGE_RECORDS])
        del ads, records

    start = request.checkpoint.time or int(request.since)
    reached = trail.proven if request.checkpoint.marks else not limited or trail.oldest_at < request.since
    gap = None
    if wanted or not reached:
        # What is still wanted fell off the far end while the pages were read.
        end = max([trail.oldest_at, *map(time_of, wanted)])
        gap = (
            limit_gap(start, end, limit, request.reading.kind.daemon) if limited else rotation_gap(start, end)
        )
    yield Found((), gap, trail.checkpoint, trail.oldest_at)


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


def _page_size(daemons: Daemons, request: Request, wanted: int) -> int:
    if wanted <= PAGE_JOBS[0]:
        return PAGE_JOBS[0]
    ads = daemons.history(request.place, request.reading.kind, limit=SAMPLE)
    return max(PAGE_JOBS[0], min(PAGE_JOBS[-1], PAGE_BYTES * len(ads) // len(msgspec.json.encode(ads))))


def _pages(listed: list[Mark], wanted: set[Mark], size: int) -> list[tuple[Jobs, Mark | None]]:
    """Ranges of jobs, each with a record at which its scan may stop. The oldest go first: they are at risk."""
    numbers = [(at, number_of(mark)) for at, mark in enumerate(listed) if mark in wanted]
    counts = Counter(listed)
    pages = []
    for jobs in job_ranges((number for _, number in numbers), size):
        inside = (at for at, number in numbers if jobs.holds(number))
        if (oldest := max(inside, default=None)) is not None:
            older = (mark for mark in listed[oldest + 1 :] if counts[mark] == 1 and isinstance(mark[2], str))
            pages.append((oldest, jobs, next(older, None)))
    return [(jobs, until) for _, jobs, until in sorted(pages, key=lambda page: -page[0])]
