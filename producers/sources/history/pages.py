"""The worker's side of a read: chooses the reader, and converts what it finds."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec

from condorbus.common.ads.jobs import record_time
from condorbus.common.ads.values import Item, project
from condorbus.common.classad import matching
from condorbus.common.classad.raw import RawAd
from condorbus.common.config.addresses import parse_address, socket_name
from condorbus.common.errors import RejectedError, UnavailableError
from condorbus.producers.convert.converter import CUT, Converter
from condorbus.producers.convert.identify import kind_of
from condorbus.producers.convert.keys import NO_ID, job_items
from condorbus.producers.htcondor.interface import Daemons
from condorbus.producers.sources.connect import connect

from . import bindings, files, tool
from .marks import label_of, mark_of
from .steps import Found, Record, Request, Step

_FILES = {
    "history": "HISTORY",
    "epoch": "JOB_EPOCH_HISTORY",
    "transfer": "JOB_EPOCH_HISTORY",
    "startd_history": "STARTD_HISTORY",
}


class Page(Found, kw_only=True):
    """With the records that came before it, as `items`."""

    reader: str
    items: list[Item] = msgspec.field(default_factory=list)
    notes: dict[str, int] = msgspec.field(default_factory=dict)
    seen: frozenset[str] = frozenset()


def read_records(request: Request) -> Iterator[Page]:
    return _converted(request, _read(request))


def ask_bindings(question: Callable[..., Iterator[Step]], request: Request, *more: object) -> Iterator[Page]:
    return _converted(request, (("bindings", step) for step in question(connect(), request, *more)))


def _converted(request: Request, steps: Iterator[tuple[str, Step]]) -> Iterator[Page]:
    converter = Converter("job", request.secrets)
    items: list[Item] = []
    seen: set[str] = set()
    for reader, step in steps:
        if isinstance(step, Record):
            items += _items(request, converter, *step)
            if request.watch:
                seen |= request.watch & {label_of(mark_of(step.raw))}
        else:
            found, notes = msgspec.structs.asdict(step), dict(converter.notes)
            yield Page(**found, reader=reader, items=items, notes=notes, seen=frozenset(seen))
            items, seen = [], set()
            converter.notes.clear()


def _read(request: Request) -> Iterator[tuple[str, Step]]:
    choice = request.reading.reader
    named = {name.lower(): path for name, path in request.reading.files.items()}.get(
        request.place.name.lower()
    )
    if choice in ("auto", "files"):
        if path := named or _local_file(connect(), request):
            yield from (
                ("files", step)
                for step in files.read(Path(path).expanduser(), request, must_exist=bool(named))
            )
            return
        if choice == "files":
            raise UnavailableError(
                "its history files are not on this machine or not readable; name them in `files`"
            )
    daemons = connect()
    if not request.since and (recent := bindings.read_recent(daemons, request)):
        yield from (("bindings", step) for step in recent)
        return
    # A simulated daemon has no address for the tool to ask.
    arguments = tool.command(request) if choice != "bindings" and daemons.is_real else None
    if choice == tool.PROGRAM and arguments is None:
        raise UnavailableError(f"{tool.PROGRAM} is not on PATH, or cannot read this kind from this daemon")
    if arguments is not None:
        try:
            yield from ((tool.PROGRAM, step) for step in tool.read(arguments, request))
            return
        except tool.RefusedError:
            if choice == tool.PROGRAM:
                raise
    yield "bindings", Found(is_backlog=True)


def _local_file(daemons: Daemons, request: Request) -> str | None:
    local = daemons.local(request.reading.kind.daemon)
    if local is None or _socket(local.address) != _socket(request.place.address):
        return None
    path = daemons.parameter(_FILES[request.reading.kind.name])
    readable = os.access(path, os.R_OK) or (not Path(path).exists() and os.access(Path(path).parent, os.R_OK))
    return path if path and readable else None


def _socket(address: str) -> tuple[object, str]:
    return parse_address(address), socket_name(address)


def _items(request: Request, converter: Converter, raw: RawAd, banner: str) -> list[Item]:
    """The constraint and projection apply here: at the daemon they would hide the checkpoint's records."""
    reading = request.reading
    try:
        if _FILES[reading.kind.name] == "JOB_EPOCH_HISTORY" and not _is_of_kind(
            raw, banner, reading.kind.name
        ):
            return []
        if reading.constraint and not matching.holds_raw(reading.constraint, raw):
            return []
        ad = converter.convert(raw)
        if request.since and (record_time(ad) or 0) < request.since:
            return []
        if reading.projection:
            ad = project(ad, (*reading.projection, CUT))
        return job_items(reading.kind, ad, request.place.name, converter)
    except RejectedError:
        converter.notes[NO_ID] += 1
        return []


def _is_of_kind(raw: RawAd, banner: str, name: str) -> bool:
    """An epoch file also holds transfers, and entries that are neither."""
    try:
        kind = kind_of(raw, banner)
    except RejectedError:
        return False
    is_transfer = kind is not None and kind.name == "transfer"
    return (
        is_transfer if name == "transfer" else kind is not None and kind.family == "job" and not is_transfer
    )
