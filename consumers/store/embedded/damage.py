"""Finds segments that are not as they were written, and sets them aside."""

import logging
from collections.abc import Iterator
from pathlib import Path

from condorbus.common.errors import UnavailableError
from condorbus.common.system.database import DamagedError, Database
from condorbus.consumers.store.local.segment import LINE_BITS, Segment, UnreadableError

from .catalog import OF_INDEX, Catalog
from .files import Lease

log = logging.getLogger(__name__)


def set_aside(database: Database, segment: Segment, cause: str) -> DamagedError:
    """Returns the error for whoever was reading it. Its body or its file stays until its documents are back."""
    found = f"{database.path} is damaged: {cause}. That loses {segment.alive:,} documents of {segment.index}"
    try:
        with database.transaction() as connection:
            now = (catalog := Catalog(connection)).last(segment.index, segment.number << LINE_BITS)
            if now and (now.number, now.file) == (segment.number, segment.file):
                now.damage = cause
                catalog.save(now)
    except UnavailableError:
        return DamagedError(f"{found}; have its owner run `condorbus verify --store`")
    log.warning("%s, which are set aside", found)
    return DamagedError(f"{found}. They are set aside as a gap, so the same command now works")


def check(database: Database, folder: Path, after: int = 0) -> Iterator[tuple[Segment, int]]:
    """The checksums of the segments past that number, one at a time. Yields each, with how many bytes it read."""
    following = """SELECT name, segments.number FROM indices JOIN segments ON index_number = indices.number
        WHERE segments.number > ? ORDER BY segments.number LIMIT 1"""
    while True:
        lease = Lease(folder)
        with database.transaction(writes=False) as connection:
            if not (row := connection.execute(following, [after]).fetchone()):
                return
            catalog, after = Catalog(connection), row[1]
            segment = catalog.with_body(catalog.last(row[0], after << LINE_BITS) or Segment(*row))
        size = _check(database, folder, segment)
        del lease
        yield segment, size


def _check(database: Database, folder: Path, segment: Segment) -> int:
    try:
        if segment.damage:
            raise UnreadableError(segment.damage)
        segment.check(folder)
    except UnreadableError as error:
        if not database.read("SELECT 1 FROM segments WHERE number = ? AND is_damaged", [segment.number]):
            set_aside(database, segment, str(error))
        return 0
    except OSError as error:
        raise UnavailableError(f"cannot read {folder}: {error}") from error
    if not segment.file:
        return len(segment.body)
    if (found := (folder / segment.file).stat()).st_mtime_ns != segment.modified:
        with database.transaction() as connection:
            now = (catalog := Catalog(connection)).last(segment.index, segment.number << LINE_BITS)
            if now and now.file == segment.file:
                now.modified = found.st_mtime_ns
                catalog.save(now)
    return found.st_size


def check_tables(database: Database, folder: Path) -> Iterator[str]:
    """What is wrong with SQLite's own pages, and with the entries. Those are put right from the segments."""
    if (found := [line for (line,) in database.read("PRAGMA integrity_check(3)")]) != ["ok"]:
        yield f"SQLite finds its pages damaged ({'; '.join(found)})"
        return
    for (index,) in database.read("SELECT name FROM indices"):
        if _wrong_entries(database, folder, index, mend=False) and (
            count := _wrong_entries(database, folder, index, mend=True)
        ):
            yield f"{count:,} keys of {index} were wrong, and have been put right"


def _wrong_entries(database: Database, folder: Path, index: str, *, mend: bool) -> int:
    lease, wrong = Lease(folder), 0
    with database.transaction(writes=mend) as connection:
        catalog = Catalog(connection)
        for segment in (segments := catalog.segments(index)):
            own = {} if segment.damage else {n: e for e, n, _ in catalog.with_body(segment).read(folder, ())}
            differing = own.items() - catalog.entries(index, own).items()
            wrong += len(differing)
            if mend:
                rows = [(catalog.number_of(index), *each) for each in differing]
                catalog.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?, ?)", rows)
        [(count,)] = connection.execute(f"SELECT count(*) FROM entries WHERE {OF_INDEX}", [index])
        if count > sum(each.alive for each in segments):
            wrong += _strays(catalog, folder, segments, index, mend=mend)
    del lease
    return wrong


def _strays(catalog: Catalog, folder: Path, segments: list[Segment], index: str, *, mend: bool) -> int:
    """Entries that lead to no document of their id."""
    entries = dict(catalog.execute(f"SELECT id, entry FROM entries WHERE {OF_INDEX}", [index]))
    for segment in segments:
        test, parameters = catalog.range_of(segment)
        lost = (
            catalog.execute(f"SELECT 0, id, 0 FROM entries WHERE {test}", parameters)
            if segment.damage
            else ()
        )
        for _, name, _ in lost or catalog.with_body(segment).read(folder, ()):
            entries.pop(name, None)
    if mend:
        catalog.executemany(f"DELETE FROM entries WHERE {OF_INDEX} AND id = ?", [(index, n) for n in entries])
    return len(entries)
