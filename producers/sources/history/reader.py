"""The worker's side of a read: chooses the reader, and converts what it finds."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import msgspec

from condorbus.common.ads.jobs import filing_time, record_time, schedd_name, startd_name
from condorbus.common.ads.values import project
from condorbus.common.classad import matching
from condorbus.common.classad.raw import RawAd
from condorbus.common.config.addresses import parse_address, socket_name
from condorbus.common.errors import NotKeptError, RejectedError, UnavailableError
from condorbus.common.messages.events import NOT_KEPT
from condorbus.producers.convert.converter import CUT, Converter
from condorbus.producers.convert.identify import kind_of
from condorbus.producers.convert.keys import NO_ID, items_of
from condorbus.producers.htcondor.interface import Daemons
from condorbus.producers.sources.connect import connect
from condorbus.producers.state.ledger import Entry

from . import bindings, files, tool
from .marks import label_of, mark_of
from .steps import HistoryPage, Record, Request, Step

_LINE_BYTES = 32
"""About what an attribute takes in a history. A first read is too long to measure each record."""
_FILES = {
    "history": "HISTORY",
    "epoch": "JOB_EPOCH_HISTORY",
    "transfer": "JOB_EPOCH_HISTORY",
    "startd_history": "STARTD_HISTORY",
}


def read_records(request: Request) -> Iterator[HistoryPage]:
    """Through the first reader that is available. A backlog that only the bindings can read is left unread."""
    choice = request.reading.reader
    files_by_daemon = {name.lower(): path for name, path in request.reading.files.items()}
    named = files_by_daemon.get(request.place.name.lower())
    if choice in ("auto", "files") and (path := named or _local_file(connect(), request)):
        steps = files.read(Path(path).expanduser(), request, must_exist=bool(named))
        yield from _pages(request, "files", steps)
        return
    if choice == "files":
        raise UnavailableError(
            "its history files are not on this machine or not readable; name them in `files`"
        )
    daemons = connect()
    try:
        # The answer also tells whether the daemon keeps such records at all.
        is_asked = request.reading.optional or not request.since
        recent = bindings.read_recent(daemons, request) if is_asked else None
    except NotKeptError:
        if not request.reading.optional:
            raise
        yield HistoryPage(reader=NOT_KEPT)
        return
    if recent and not request.since:
        yield from _pages(request, "bindings", recent)
        return
    # A simulated daemon has no address for the tool to ask.
    arguments = tool.command(request) if choice != "bindings" and daemons.is_real else None
    if choice == tool.PROGRAM and arguments is None:
        raise UnavailableError(f"{tool.PROGRAM} is not on PATH, or cannot read this kind from this daemon")
    if arguments is not None:
        try:
            yield from _pages(request, tool.PROGRAM, tool.read(arguments, request))
            return
        except tool.RefusedError:
            if choice == tool.PROGRAM:
                raise
    yield HistoryPage(is_backlog=True)


def ask_bindings(
    question: Callable[..., Iterator[Step]], request: Request, *more: object
) -> Iterator[HistoryPage]:
    return _pages(request, "bindings", question(connect(), request, *more))


def _pages(request: Request, reader: str, steps: Iterable[Step]) -> Iterator[HistoryPage]:
    converter = Converter("job", request.secrets)
    page = HistoryPage()
    for step in steps:
        if isinstance(step, Record):
            _add(page, request, converter, *step)
            if request.watch:
                page.seen |= request.watch & {label_of(mark_of(step.raw))}
            if request.empty_at:
                page.size += len(repr(step.raw))
            elif not request.checkpoint.marks:
                page.size += _LINE_BYTES * len(step.raw)
        else:
            filled = {name: getattr(page, name) for name in ("items", "entries", "seen", "size")}
            yield msgspec.structs.replace(step, reader=reader, notes=dict(converter.notes), **filled)
            page = HistoryPage()
            converter.notes.clear()


def _local_file(daemons: Daemons, request: Request) -> str | None:
    local = daemons.local(request.reading.kind.daemon)
    if local is None or _socket(local.address) != _socket(request.place.address):
        return None
    path = daemons.parameter(_FILES[request.reading.kind.name])
    readable = os.access(path, os.R_OK) or (not Path(path).exists() and os.access(Path(path).parent, os.R_OK))
    return path if path and readable else None


def _socket(address: str) -> tuple[object, str]:
    return parse_address(address), socket_name(address)


def _add(page: HistoryPage, request: Request, converter: Converter, raw: RawAd, banner: str) -> None:
    """The constraint and projection apply here: at the daemon they would hide the checkpoint's records."""
    reading = request.reading
    try:
        if reading.kind.name in ("epoch", "transfer") and not _is_of_kind(raw, banner, reading.kind.name):
            return
        if reading.constraint and not matching.holds_raw(reading.constraint, raw):
            return
        ad = converter.convert(raw)
        if request.since and (record_time(ad) or 0) < request.since:
            return
        if reading.projection:
            ad = project(ad, (*reading.projection, CUT))
        items = items_of(reading.kind, ad, request.place.name, converter)
    except RejectedError:
        converter.notes[NO_ID] += 1
        return
    name = schedd_name(ad) or request.place.name if reading.kind.daemon == "schedd" else startd_name(ad) or ""
    page.items += items
    page.entries += [Entry(item.key, name, filing_time(ad)) for item in items]


def _is_of_kind(raw: RawAd, banner: str, name: str) -> bool:
    """An epoch file also holds transfers, and entries that are neither.

    A schedd that is too old to know of epochs answers with its history, whose jobs must not pass for runs.
    """
    try:
        kind = kind_of(raw, banner)
    except RejectedError:
        return False
    return kind is not None and kind.name == name
