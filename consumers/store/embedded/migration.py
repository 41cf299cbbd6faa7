"""Moves the documents of format 1, one table of plain JSON, into blocks."""

import logging
import time
from contextlib import suppress

import msgspec

from condorbus.common.ads.values import Ad
from condorbus.common.errors import UnavailableError
from condorbus.common.system.database import Database
from condorbus.consumers.store.base import Put

from .writing import write

log = logging.getLogger(__name__)
BATCH = 1000
PROGRESS_SECONDS = 5
# In the order of its key, which keeps each index's documents together.
_NEXT = "SELECT rowid, index_name, id, CAST(body AS BLOB) FROM documents ORDER BY index_name, id LIMIT ?"


def migrate(database: Database) -> None:
    """Each batch moves in one transaction, into the room that the last one left. After a stop it goes on."""
    if not _is_unfinished(database):
        return
    with database.alone("migration", f"waiting for another process to convert {database.path}"):
        if _is_unfinished(database):
            _move_all(database)


def _is_unfinished(database: Database) -> bool:
    return bool(database.read("SELECT 1 FROM sqlite_master WHERE name = 'documents'"))


def _move_all(database: Database) -> None:
    [(total,)], moved, told_at = database.read("SELECT count(*) FROM documents"), 0, time.monotonic()
    log.info("converting %s to its compact format: %d documents to go", database.path, total)
    while count := _move_batch(database):
        moved += count
        if time.monotonic() - told_at > PROGRESS_SECONDS:
            log.info("converted %d of %d documents (%d%%)", moved, total, 100 * moved / max(total, moved))
            told_at = time.monotonic()
    # Without the room for this, the file keeps its size and is filled again from within.
    with suppress(UnavailableError):
        database.compact()
    log.info("converted %s, which now has %d MB", database.path, database.path.stat().st_size / 1e6)


def _move_batch(database: Database) -> int:
    with database.transaction() as connection:
        rows = connection.execute(_NEXT, [BATCH]).fetchall()
        connection.executemany("DELETE FROM documents WHERE rowid = ?", [row[:1] for row in rows])
        puts = []
        for _, index, name, body in rows:
            try:
                puts.append(Put(index, name, msgspec.json.decode(body, type=Ad)))
            except (msgspec.DecodeError, UnicodeError) as error:
                log.warning(
                    "%s in %s is damaged (%s); it is kept in the table `unreadable`", name, index, error
                )
                connection.execute("CREATE TABLE IF NOT EXISTS unreadable (index_name, id, body)")
                connection.execute("INSERT INTO unreadable VALUES (?, ?, ?)", [index, name, body])
        write(connection, puts)
        if not rows:
            connection.execute("DROP TABLE documents")
    return len(rows)
