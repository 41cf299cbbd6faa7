"""Makes `store.sqlite` anew from what can be read of it.

Descriptions, blocks and files have checksums, and the keys follow from them. The keys in turn show what is missing.
"""

import logging
import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from condorbus.common.errors import UnavailableError
from condorbus.common.system.database import Database
from condorbus.consumers.store.base import Put
from condorbus.consumers.store.local import checksums, duck
from condorbus.consumers.store.local.columns import OWN, path_literal
from condorbus.consumers.store.local.segment import LINE_BITS, MAX_LINES, Segment, UnreadableError

from .catalog import FORMAT, SCHEMA, Catalog, described
from .files import Lease
from .writing import write

log = logging.getLogger(__name__)
BATCH = 1000


def mend_schema(path: Path) -> bool:
    """Puts right the statements that SQLite keeps of the tables. Whether any was wrong."""
    about = "type, name, tbl_name, sql"
    with (
        suppress(sqlite3.Error, UnicodeDecodeError),
        closing(sqlite3.connect(path)) as old,
        closing(sqlite3.connect("")) as new,
    ):
        new.executescript(";".join(SCHEMA))
        old.execute("PRAGMA writable_schema = ON")
        [(found, version)] = old.execute("SELECT * FROM pragma_user_version, pragma_schema_version")
        with old:
            old.executemany(
                f"""UPDATE sqlite_master SET ({about}) = (?1, ?2, ?3, ?4)
                    WHERE (name = ?2 OR sql = ?4) AND ({about}) IS NOT (?1, ?2, ?3, ?4)""",
                new.execute(f"SELECT {about} FROM sqlite_master") if found == FORMAT else (),
            )
            if old.total_changes:
                old.execute(f"PRAGMA schema_version = {version + 1}")
                log.warning("the description of the tables of %s was damaged, and is mended", path)
        return bool(old.total_changes)
    return False


def rebuild(database: Database, folder: Path) -> None:
    """In one transaction of the same file, so other processes only wait. Raises UnavailableError."""
    log.warning("rebuilding the tables of %s", database.path)
    with database.reader() as target, database.reader() as old, closing(sqlite3.connect("")) as new:
        target.rollback()
        old.text_factory = lambda text: text.decode(errors="replace")
        new.executescript(";".join([*SCHEMA, f"PRAGMA user_version = {FORMAT}"]))
        lease, unfilled = Lease(folder), [new]

        def fill(status: int, *_: int) -> None:
            if status == sqlite3.SQLITE_OK and unfilled:
                with unfilled.pop():
                    _fill(old, Catalog(new), folder)
                old.rollback()

        # A copy keeps other writers out from its first page on, and takes in what is written to its source.
        new.backup(target, pages=1, progress=fill)
        del lease


def _fill(old: sqlite3.Connection, new: Catalog, folder: Path) -> None:
    if old.execute("SELECT 1 FROM sqlite_master WHERE name IN ('documents', 'ids')").fetchone():
        raise UnavailableError("its conversion has not finished")
    torn = set[str]()
    rows = partial(_rows, old, torn)
    names = {number: str(name) for number, name in rows("indices", "number, name")}
    for row in rows("bodies", "number, CAST(body AS BLOB)"):
        # Of two with one number, neither is believed.
        clash = "ON CONFLICT (number) DO UPDATE SET body = x'' WHERE body != excluded.body"
        new.execute(f"INSERT INTO bodies VALUES (?, coalesce(?, x'')) {clash}", row)
    retired = rows("retired", "rowid, file")
    new.executemany("INSERT OR IGNORE INTO retired VALUES (?)", ([str(name)] for _, name in retired))
    segments = dict[int, Segment]()
    for _, index_number, *row in rows("segments", "number, index_number, checksum, CAST(about AS BLOB)"):
        if segment := described(*row):
            segments[segment.number] = segment
            if segment.index not in names.values():
                names[index_number] = segment.index
    new.execute("CREATE TEMP TABLE found (entry INTEGER PRIMARY KEY)")
    for number in sorted(segments, reverse=True):
        _take(new, segments[number], folder)
    last = max((each.last_entry >> LINE_BITS for each in segments.values()), default=0)
    new.execute("UPDATE sqlite_sequence SET seq = ?", [last])

    new.execute("CREATE TEMP TABLE lost (entry INTEGER, id TEXT, name TEXT, PRIMARY KEY (entry, id))")
    new.executemany(
        """INSERT OR IGNORE INTO lost SELECT :entry, :id, :name WHERE :entry NOT IN found AND NOT EXISTS
            (SELECT 1 FROM indices JOIN entries ON index_number = number WHERE name = :name AND id = :id)""",
        (
            {"entry": entry, "id": str(name), "name": names[number]}
            for number, name, entry in rows("entries", "index_number, id, CAST(entry AS INTEGER)")
            if number in names and MAX_LINES <= (entry or 0) < 1 << 50
        ),
    )
    if "segments" in torn and not torn.isdisjoint(("indices", "entries")):
        raise UnavailableError(
            "too little is left to show what is missing; move it away, and restore a backup"
        )
    _keep_damaged_keys(new)
    for segment in _unlisted(new, list(segments.values()), folder):
        if new.execute("SELECT 1 FROM lost").fetchone():
            _recover(new, segment, folder)
    for (index,) in new.execute("SELECT DISTINCT name FROM lost").fetchall():
        ids = [name for (name,) in new.execute("SELECT DISTINCT id FROM lost WHERE name = ?", [index])]
        new.lose(index, ids, "only the keys of these documents were left")


def _rows(old: sqlite3.Connection, torn: set[str], table: str, columns: str) -> Iterator[Any]:
    """Up to a page that cannot be read, and then from the other end. `columns` begin with the table's key."""
    for order in ("1", "1 DESC") if table != "entries" else ("1, 2", "1 DESC, 2 DESC"):
        try:
            yield from old.execute(f"SELECT {columns} FROM {table} ORDER BY {order}")
        except sqlite3.OperationalError:
            raise
        except (sqlite3.DatabaseError, MemoryError):
            torn.add(table)
        else:
            return


def _take(new: Catalog, segment: Segment, folder: Path) -> None:
    """Lists it with its keys. A document that is in a newer one too was stored again while its key was spoilt."""
    try:
        if not segment.damage:
            (whole := new.with_body(segment)).check(folder)
            segment.documents, number = len(segment.dead), new.number_of(segment.index)
            for entry, name, _ in whole.read(folder, ()):
                segment.documents += 1
                new.execute("INSERT OR IGNORE INTO found VALUES (?)", [entry])
                if not new.execute(
                    "INSERT OR IGNORE INTO entries VALUES (?, ?, ?)", [number, name, entry]
                ).rowcount:
                    segment.dead.add(entry)
    except UnreadableError as error:
        segment.damage = str(error)
    new.save(segment)
    if segment.alive <= 0:
        new.remove(segment)


def _keep_damaged_keys(new: Catalog) -> None:
    """By them a damaged segment learns that its documents are back."""
    for segment in new.damaged():
        own = "FROM lost WHERE name = ? AND entry BETWEEN ? AND ?"
        bounds = [segment.index, segment.number << LINE_BITS, segment.last_entry]
        kept = f"INSERT OR IGNORE INTO entries SELECT {new.number_of(segment.index)}, id, entry {own}"
        segment.documents = max(segment.documents, len(segment.dead) + new.execute(kept, bounds).rowcount)
        new.execute(f"DELETE {own}", bounds)
        new.save(segment)


def _unlisted(new: Catalog, listed: list[Segment], folder: Path) -> Iterator[Segment]:
    """The blocks and files that have no description."""
    statement = "SELECT number FROM bodies WHERE number NOT IN (SELECT number FROM segments)"
    blocks = [new.with_body(Segment("", number)) for (number,) in new.execute(statement).fetchall()]
    # Their numbers may now be given out again.
    new.execute(f"DELETE FROM bodies WHERE number IN ({statement})")
    yield from blocks
    known = {each.file for each in listed} | {name for (name,) in new.execute("SELECT file FROM retired")}
    yield from (Segment("", 0, file=each.name) for each in folder.glob("*.parquet") if each.name not in known)


def _recover(new: Catalog, segment: Segment, folder: Path) -> None:
    """Writes those of its documents again that the lost keys lead to."""
    with suppress(UnreadableError, UnavailableError, ValueError):
        if segment.file:
            source = f"read_parquet({path_literal(str(folder / segment.file))}, hive_partitioning = FALSE)"
            segment.columns = [name for name, *_ in duck.rows(f"DESCRIBE FROM {source}") if name not in OWN]
            segment.pieces = checksums.pieces_of(folder / segment.file)
        stored, count = segment.read(folder), 0
        while batch := list(islice(stored, BATCH)):
            puts, own = list[Put](), "FROM lost WHERE entry = ? AND id = ?"
            for entry, name, document in batch:
                puts += [
                    Put(index, name, document)
                    for (index,) in new.execute(f"SELECT name {own}", [entry, name])
                ]
                new.execute(f"DELETE {own}", [entry, name])
            write(new, puts)
            count += len(puts)
        if count and segment.file:
            new.remove(segment)
