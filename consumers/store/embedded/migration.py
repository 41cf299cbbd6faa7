"""Moves the documents of earlier formats into segments.

Format 1 has them as JSON in the table `documents`. Format 2 has them in `blocks`, with their `ids` apart.
"""

import logging
import sqlite3
import time
from collections.abc import Callable
from contextlib import suppress

import msgspec

from condorbus.common.ads.values import Ad
from condorbus.common.errors import UnavailableError
from condorbus.common.system.compression import zstd
from condorbus.common.system.database import Database
from condorbus.consumers.store.base import Put
from condorbus.consumers.store.local.segment import LINE_BITS, MAX_LINES, decoder

from .catalog import Catalog
from .writing import write

log = logging.getLogger(__name__)
BATCH = 1000
PROGRESS_SECONDS = 5
_QUICK_COLUMNS = ("jobs", "slots", "samples", "summaries", "others")


def migrate(database: Database, on_written: Callable[[int], None], seal: Callable[[], None]) -> None:
    """Each batch moves in one transaction, into the room that the last one left. After a stop it goes on."""
    if _old_tables(database):
        with database.alone("migration", f"waiting for another process to convert {database.path}"):
            if tables := _old_tables(database):
                _move_all(database, tables, on_written)
                seal()
                # Without the room for this, the file keeps its size and is filled again from within.
                with suppress(UnavailableError):
                    database.compact()
                log.info("converted %s", database.path)


def _old_tables(database: Database) -> list[str]:
    """A store can have both, if its conversion by 0.2.0 was stopped."""
    statement = "SELECT name FROM sqlite_master WHERE name IN ('documents', 'ids') ORDER BY name DESC"
    return [name for (name,) in database.read(statement)]


def _move_all(database: Database, tables: list[str], on_written: Callable[[int], None]) -> None:
    total = sum(database.read(f"SELECT count(*) FROM {table}")[0][0] for table in tables)
    log.info("converting %s to this release's format: %d documents to go", database.path, total)
    moved, told_at = 0, time.monotonic()
    for table in tables:
        while True:
            with database.transaction() as connection:
                if (count := (_move_blocks if table == "ids" else _move_documents)(connection)) is None:
                    break
            on_written(count)
            moved += count
            if time.monotonic() - told_at > PROGRESS_SECONDS:
                log.info(
                    "converted %d of %d documents (%d%%)", moved, total, 100 * moved / max(total, moved, 1)
                )
                told_at = time.monotonic()


def _move_documents(connection: sqlite3.Connection) -> int | None:
    # In the order of its key, which keeps each index's documents together.
    following = (
        "SELECT rowid, index_name, id, CAST(body AS BLOB) FROM documents ORDER BY index_name, id LIMIT ?"
    )
    if not (rows := connection.execute(following, [BATCH]).fetchall()):
        connection.execute("DROP TABLE documents")
        return None
    connection.executemany("DELETE FROM documents WHERE rowid = ?", [row[:1] for row in rows])
    puts = []
    for _, index, name, body in rows:
        try:
            puts.append(Put(index, name, msgspec.json.decode(body, type=Ad)))
        except (msgspec.DecodeError, UnicodeError) as error:
            _set_aside(Catalog(connection), index, [name], body, f"{name} is no JSON ({error})")
    write(Catalog(connection), puts)
    return len(rows)


def _move_blocks(connection: sqlite3.Connection) -> int | None:
    for table in _QUICK_COLUMNS:
        connection.execute(f"DROP TABLE IF EXISTS {table}")
    connection.execute("CREATE INDEX IF NOT EXISTS ids_by_entry ON ids (entry)")
    following = "SELECT block, name, CAST(body AS BLOB) FROM blocks JOIN indices ON number = index_number"
    puts, decode, count = list[Put](), decoder(), 0
    while count < BATCH and (row := connection.execute(f"{following} ORDER BY block LIMIT 1").fetchone()):
        block, index, body = row
        own = f"FROM ids WHERE entry BETWEEN {block << LINE_BITS} AND {(block + 1 << LINE_BITS) - 1}"
        ids = connection.execute(f"SELECT id, entry % {MAX_LINES} {own} ORDER BY entry").fetchall()
        try:
            lines = msgspec.msgpack.decode(zstd.decompress(body), type=list[memoryview])
            puts += [Put(index, name, decode(lines[at])) for name, at in ids]
        except (zstd.ZstdError, ValueError, IndexError) as error:
            cause = f"a block cannot be unpacked ({error})"
            _set_aside(Catalog(connection), index, [name for name, _ in ids], body, cause)
        connection.execute(f"DELETE {own}")
        connection.execute("DELETE FROM blocks WHERE block = ?", [block])
        count += len(ids) or 1
    write(Catalog(connection), puts)
    if not count:
        for table in ("ids", "blocks"):
            connection.execute(f"DROP TABLE {table}")
    return count or None


def _set_aside(catalog: Catalog, index: str, ids: list[str], body: bytes, cause: str) -> None:
    log.warning("%d documents of %s are damaged, and are set aside: %s", len(ids), index, cause)
    catalog.lose(index, ids, cause, body)
