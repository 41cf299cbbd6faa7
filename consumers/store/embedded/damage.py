"""Finds segments that are not as they were written, and sets them aside."""

import logging
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from condorbus.common.errors import UnavailableError
from condorbus.common.system.database import DamagedError, Database
from condorbus.consumers.store.local.segment import LINE_BITS, Segment, UnreadableError

from .catalog import Catalog
from .files import Lease

log = logging.getLogger(__name__)


def set_aside(database: Database, segment: Segment, cause: str) -> DamagedError:
    """Returns the error for whoever was reading it. Its body or its file stays until its documents are back."""
    found = f"the store is damaged: {cause}. That loses {segment.alive:,} documents of {segment.index}"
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
    following = """SELECT name, segments.number FROM segments LEFT JOIN indices ON index_number = indices.number
        WHERE segments.number > ? ORDER BY segments.number LIMIT 1"""
    while True:
        lease = Lease(folder)
        with database.transaction(writes=False) as connection:
            if not (row := connection.execute(following, [after]).fetchone()):
                return
            catalog, (index, number) = Catalog(connection), row
            segment = catalog.last(index, number << LINE_BITS) if after < number < 1 << 50 else None
            if segment is None or segment.number != number:
                raise sqlite3.DatabaseError(f"segment {number} is not listed with its index")
            segment, after = catalog.with_body(segment), number
        size = _check(database, folder, segment) if segment.file or not segment.damage else 0
        del lease
        yield segment, size


def _check(database: Database, folder: Path, segment: Segment) -> int:
    """A file that was set aside counts again if a sound copy has been put in its place."""
    try:
        segment.check(folder)
        if not segment.file:
            return len(segment.body)
        size = (folder / segment.file).stat().st_size
    except UnreadableError as error:
        if not segment.damage:
            set_aside(database, segment, str(error))
        return 0
    except OSError as error:
        raise UnavailableError(f"cannot read {folder}: {error}") from error
    if segment.damage:
        with database.transaction() as connection:
            now = (catalog := Catalog(connection)).last(segment.index, segment.number << LINE_BITS)
            if now and now.file == segment.file:
                now.damage = ""
                catalog.save(now)
    return size


def check_pages(database: Database) -> None:
    """Raises DamagedError."""
    with database.reader() as connection:
        connection.text_factory = lambda text: text.decode(errors="replace")
        if (found := connection.execute("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
            raise sqlite3.DatabaseError(found.splitlines()[-1])


def check_keys(database: Database, folder: Path) -> None:
    """Each document has its key, and there are no others. Raises DamagedError."""
    lease = Lease(folder)
    with database.reader() as connection:
        catalog = Catalog(connection)
        segments = catalog.segments("*")
        [(keys, last)] = connection.execute(
            "SELECT count(*), (SELECT max(seq) FROM sqlite_sequence) FROM entries"
        )
        if keys > sum(each.alive for each in segments):
            raise sqlite3.DatabaseError("it has keys that lead to no document")
        for segment in segments:
            if not isinstance(last, int) or segment.last_block > last:
                raise sqlite3.DatabaseError("its count of blocks is wrong")
            if not (segment.damage or _has_its_keys(catalog, segment, folder)):
                raise sqlite3.DatabaseError(f"some keys of {segment.index} are wrong")
    del lease


def _has_its_keys(catalog: Catalog, segment: Segment, folder: Path) -> bool:
    try:
        own = {name: entry for entry, name, _ in catalog.with_body(segment).read(folder, ())}
    except UnreadableError:
        return False
    return len(own) == segment.alive and own == catalog.entries(segment.index, own)
