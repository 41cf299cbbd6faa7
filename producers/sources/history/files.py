"""History from the daemon's own files: no scan limit, and no load on the daemon.

A file is known by its content, not its name or inode, so rotation, copying and restoring lose no place.
"""

import hashlib
import os
import re
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO

from condorbus.common.classad.raw import LENIENT
from condorbus.common.errors import UnavailableError
from condorbus.producers.adfiles import Problem
from condorbus.producers.adfiles.longform import parse_record
from condorbus.producers.adfiles.text import MAX_AD_CHARACTERS

from .marks import KEPT, Checkpoint, Mark, mark_of, shortest_proof, time_of
from .steps import PAGE_RECORDS, HistoryPage, Record, Request, Step, malformed_gap, rotation_gap

# The test for the start of a line comes second, since a search is fastest for a literal.
_BANNER = re.compile(rb"\*\*\*(?<![^\n]\*\*\*)[^\n]*\n")
_CHUNK_BYTES = 1 << 16
_PAGE_BYTES = 8 << 20


def read(path: Path, request: Request, *, must_exist: bool) -> Iterator[Step]:
    """Oldest first. A record counts once its banner is written."""
    try:
        with ExitStack() as stack:
            files = _open_all(path, stack)
            if must_exist and not files:
                raise UnavailableError(f"there is no file {path}, nor a rotated one")
            yield from _read(files, request, path)
    except OSError as error:
        raise UnavailableError(f"cannot read {error.filename or path}: {error.strerror}") from error


def _read(files: list[BinaryIO], request: Request, path: Path) -> Iterator[Step]:
    goal = checkpoint = request.checkpoint
    first = next((at for at, file in enumerate(files) if _holds(file, goal)), None)
    proven = first is not None or not goal.marks
    recent: deque[Mark] = deque(goal.marks if first is not None else (), maxlen=KEPT)
    oldest_at = first_at = count = size = 0
    place = None
    for at, file in list(enumerate(files))[first or 0 :]:
        for end, data in _records(file, goal.offset if at == first else 0, finished=file is not files[-1]):
            text, _, banner = data.decode("utf-8", LENIENT).rstrip("\n").rpartition("\n")
            found = parse_record(text, banner)
            if not banner.startswith("***"):
                found = Problem(1, "it is cut off or too large")
            if isinstance(found, Problem):
                detail = f"the record at byte {end - len(data)} of {file.name} was skipped: {found.reason}"
                yield HistoryPage(gap=malformed_gap(time_of(recent[0]) if recent else 0, detail))
            elif found is not None:
                recent.appendleft(mark := mark_of(found.raw))
                oldest_at = max(oldest_at, time_of(mark)) if count < KEPT else oldest_at
                first_at = first_at or time_of(mark)
                proven = proven or mark == goal.marks[0]
                if time_of(mark) >= request.since:
                    yield Record(found.raw, banner)
            place, count, size = (end, data), count + 1, size + len(data)
            if count % PAGE_RECORDS == 0 or size > _PAGE_BYTES:
                yield HistoryPage(
                    checkpoint=_checkpoint(recent, *place) if proven else None, first_at=first_at
                )
                size = 0
    if place is not None:
        checkpoint = _checkpoint(recent, *place)
    elif first is None:
        checkpoint = Checkpoint()
    gap = None if proven else rotation_gap(goal.time, oldest_at)
    yield HistoryPage(gap=gap, checkpoint=checkpoint, oldest_at=oldest_at, first_at=first_at, path=str(path))


def _checkpoint(recent: deque[Mark], end: int, data: bytes) -> Checkpoint:
    return Checkpoint(shortest_proof(list(recent)), end, len(data), hashlib.sha256(data).hexdigest())


def _holds(file: BinaryIO, checkpoint: Checkpoint) -> bool:
    if not checkpoint.digest:
        return False
    data = os.pread(file.fileno(), checkpoint.length, checkpoint.offset - checkpoint.length)
    return hashlib.sha256(data).hexdigest() == checkpoint.digest


def _open_all(path: Path, stack: ExitStack) -> list[BinaryIO]:
    """Oldest first. The current file is opened before the others are listed, so a rotation hides none."""
    current: list[BinaryIO] = []
    with suppress(FileNotFoundError):
        current.append(stack.enter_context(path.open("rb")))
    rotated: list[BinaryIO] = []
    for other in sorted(path.parent.iterdir()):
        if re.fullmatch(re.escape(path.name) + r"\.\d{8}T\d{6}", other.name):
            with suppress(FileNotFoundError):
                rotated.append(stack.enter_context(other.open("rb")))
    return rotated + [
        file
        for file in current
        if not any(os.path.sameopenfile(file.fileno(), each.fileno()) for each in rotated)
    ]


def _records(file: BinaryIO, offset: int, *, finished: bool) -> Iterator[tuple[int, bytes]]:
    """Each record with its banner, and where it ends. In a `finished` file a last one lacks the banner."""
    file.seek(offset)
    data = b""
    while chunk := file.read(max(_CHUNK_BYTES, len(data))):
        data += chunk
        start = 0
        for banner in _BANNER.finditer(data):
            yield offset + banner.end(), data[start : banner.end()]
            start = banner.end()
        if len(data) - start > MAX_AD_CHARACTERS:
            yield offset + len(data), data[-1000:]
            start = len(data)
        offset, data = offset + start, data[start:]
    if finished and data.strip():
        yield offset + len(data), data
