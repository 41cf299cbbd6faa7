"""Seals the blocks of dated indices into Parquet files, and merges the small files.

A file is written and synced. One transaction then lists it with its checksums, and drops what it was made from. If any
of that has changed meanwhile, the file is thrown away, so a kill or a full disk at any point loses nothing.
"""

import tempfile
import uuid
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby, takewhile
from pathlib import Path

from condorbus.common.errors import UnavailableError
from condorbus.common.system import clock, datadir
from condorbus.common.system.database import Database
from condorbus.common.units import MIB
from condorbus.consumers.store.indices import end_of
from condorbus.consumers.store.local import checksums, duck
from condorbus.consumers.store.local.columns import Stored, chunks_of, spool
from condorbus.consumers.store.local.segment import LINE_BITS, Segment, UnreadableError

from .catalog import Catalog
from .damage import set_aside
from .files import delete_retired, sync
from .writing import is_open

FULL = 32_768
FULL_BYTES = 192 * MIB
"""The most in one file. Sealing holds all of it in memory."""
SOON = 2000
"""So many documents in blocks begin to slow a question."""
MAX_CLASHES = 3
WIDE = 400
"""A file with more columns is written a part at a time."""


def due(database: Database, least: int) -> list[list[Segment]]:
    """For each index with work to do, the segments of its next file. A `least` of 0 leaves nothing dead."""
    by_index = defaultdict[str, list[Segment]](list)
    with database.transaction(writes=False) as connection:
        for segment in Catalog(connection).segments("*-[0-9][0-9][0-9][0-9].*"):
            by_index[segment.index].append(segment)
    return [run for index, own in by_index.items() if (run := _next_run(index, own, least))]


def _next_run(index: str, segments: list[Segment], least: int) -> list[Segment]:
    if least < FULL and (end_of(index) or 0) + 86400 < clock.now():
        least = min(least, 1)
    if least > 1 and is_open(segments[-1]):
        segments = segments[:-1]
    # A file has all entries from its first to the next segment's, so none reaches across a damaged one.
    for stretch in (list(own) for is_lost, own in groupby(segments, lambda s: bool(s.damage)) if not is_lost):
        if worn := [each for each in stretch if each.file and len(each.dead) > (each.alive if least else 0)]:
            return worn[:1]
        files, run = list(takewhile(lambda each: each.file, stretch)), list[Segment]()
        for block in stretch[len(files) :]:
            # A file follows blocks where a damaged segment was between them.
            if run and (block.file or not _fits([*run, block])):
                return run
            run.append(block)
        if run and _alive(run) >= least:
            # Each document is written again only a few times, since its file at least doubles each time.
            while files and files[-1].alive <= _alive(run) and _fits([files[-1], *run]):
                run.insert(0, files.pop())
            return run
    return []


def _alive(run: Sequence[Segment]) -> int:
    return sum(each.alive for each in run)


def _fits(run: Sequence[Segment]) -> bool:
    return _alive(run) <= FULL and sum(each.size for each in run) <= FULL_BYTES


def seal(database: Database, folder: Path, least: int, *, patience: float = 0) -> bool:
    """Until nothing is `due`. False if it could not get all that was replaced off the disk. Raises UnavailableError."""
    clashes = 0
    try:
        with database.alone("sealing"):
            datadir.create(folder, folder=True)
            while clashes < MAX_CLASHES and (runs := due(database, least)):
                clashes += sum(not _seal(database, folder, run) for run in runs)
                delete_retired(database, folder)
            return delete_retired(database, folder, patience) and clashes < MAX_CLASHES
    except OSError as error:
        raise UnavailableError(f"cannot seal records in {folder}: {error}") from error


def _seal(database: Database, folder: Path, run: list[Segment]) -> bool:
    sealed = Segment(run[0].index, run[0].number, file=f"{run[0].index}-{uuid.uuid4().hex[:16]}.parquet")
    sealed.last_block = run[-1].last_entry >> LINE_BITS
    sealed.size = sum(each.size * each.alive // each.documents for each in run)
    with database.transaction() as connection:
        if not _is_unchanged(catalog := Catalog(connection), run):
            return False
        connection.execute("INSERT INTO retired VALUES (?)", [sealed.file])
        bodies = list(map(catalog.with_body, run))
    for segment in bodies:
        try:
            segment.check(folder)
        except UnreadableError as error:
            set_aside(database, segment, str(error))
            return True
    _write(folder, sealed, (stored for each in bodies for stored in each.read(folder)))
    with database.transaction() as connection:
        if not _is_unchanged(catalog := Catalog(connection), run):
            return False
        for segment in run:
            catalog.remove(segment)
        catalog.save(sealed)
        connection.execute("DELETE FROM retired WHERE file = ?", [sealed.file])
    return True


def _is_unchanged(catalog: Catalog, run: list[Segment]) -> bool:
    return all(catalog.last(each.index, each.number << LINE_BITS) == each for each in run)


def _write(folder: Path, sealed: Segment, documents: Iterator[Stored]) -> None:
    def counted() -> Iterator[Stored]:
        for stored in documents:
            sealed.count(stored[2])
            yield stored

    path = datadir.create(folder / sealed.file)
    with tempfile.TemporaryFile(dir=folder) as file, path.open("r+b") as target:
        select, (sealed.columns, sealed.rare) = spool(chunks_of(counted()), file)
        options = "FORMAT parquet, COMPRESSION zstd, PARQUET_VERSION v2, WRITE_BLOOM_FILTER false, USE_TMP_FILE false"
        options += (
            f", PRESERVE_ORDER true, ROW_GROUP_SIZE {FULL if len(sealed.columns) <= WIDE else FULL // 4}"
        )
        [(count,)] = duck.rows(f"COPY ({select}) TO '/dev/fd/{target.fileno()}' ({options})")
    assert count == sealed.documents
    sync(path)
    sync(folder)
    sealed.pieces = checksums.pieces_of(path)
