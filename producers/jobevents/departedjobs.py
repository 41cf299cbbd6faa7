"""The jobs that have left a schedd since the last look, by the cheapest of the history's readers."""

from collections.abc import Iterator
from itertools import takewhile

import msgspec

from condorbus.producers.htcondor.interface import Daemons
from condorbus.producers.sources.history import bindings
from condorbus.producers.sources.history.backlog import AskEach, read_backlog
from condorbus.producers.sources.history.marks import NAMES, Checkpoint, mark_of, shortest_proof, time_of
from condorbus.producers.sources.history.reader import ask_bindings, read_records
from condorbus.producers.sources.history.steps import HistoryPage, Request, Step

NEWEST_RECORDS = 200


def read_departed(request: Request, ask_each: AskEach, *, is_first: bool) -> Iterator[HistoryPage]:
    """The first read begins at the request's `since`, and as a rule passes over no older record."""
    reading = request.reading
    has_files = reading.reader == "files" or request.place.name.lower() in map(str.lower, reading.files)
    # A checkpoint from the bindings has no place in a file, so the files would be read from their start.
    if not (has_files or request.checkpoint.digest):
        page = HistoryPage()
        for page in ask_each(ask_bindings, [(_recent, request, is_first)]):
            yield page
        if not page.is_backlog:
            return
    for page in ask_each(read_records, [(request,)]):
        yield page
    if page.is_backlog:
        yield from read_backlog(request, ask_each)


def _recent(daemons: Daemons, request: Request, is_first: bool) -> Iterator[Step]:
    if is_first:
        newest = daemons.history(request.place, request.reading.kind, projection=NAMES, limit=NEWEST_RECORDS)
        older = list(
            takewhile(lambda mark: time_of(mark) < request.since, reversed(list(map(mark_of, newest))))
        )
        request = msgspec.structs.replace(request, checkpoint=Checkpoint(shortest_proof(older[::-1])))
    yield from bindings.read_recent(daemons, request) or [HistoryPage(is_backlog=True)]
