"""The tables of `store.sqlite`: the segments of each index, the bodies of the blocks, and each document's entry."""

import sqlite3
import zlib
from collections.abc import Iterable, Sequence

import msgspec

from condorbus.common.units import LAST_DATE
from condorbus.consumers.store.indices import span_of
from condorbus.consumers.store.local.segment import LINE_BITS, MAX_LINES, Segment

FORMAT = 3
SCHEMA = (
    "CREATE TABLE IF NOT EXISTS indices (number INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE)",
    """CREATE TABLE entries (index_number INTEGER, id TEXT, entry INTEGER NOT NULL, PRIMARY KEY (index_number, id))
        WITHOUT ROWID""",
    """CREATE TABLE segments (number INTEGER PRIMARY KEY AUTOINCREMENT, index_number INTEGER NOT NULL,
        checksum INTEGER, about BLOB, is_damaged INTEGER NOT NULL DEFAULT 0)""",
    "CREATE INDEX segments_by_index ON segments (index_number, number)",
    "CREATE INDEX damaged_segments ON segments (is_damaged) WHERE is_damaged",
    "CREATE TABLE bodies (number INTEGER PRIMARY KEY, body BLOB NOT NULL)",
    # Only these files are ever deleted. Any other may belong to a `store.sqlite` that was moved away.
    "CREATE TABLE retired (file TEXT PRIMARY KEY)",
)
OF_INDEX = "index_number = (SELECT number FROM indices WHERE name = ?)"
_SELECT = """SELECT CAST(name AS BLOB), segments.number, checksum, CAST(about AS BLOB)
    FROM indices JOIN segments ON index_number = indices.number"""
_ABOUT = msgspec.msgpack.Decoder(Segment)


class Catalog:
    """For one transaction."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.execute, self.executemany = connection.execute, connection.executemany

    def segments(self, pattern: str) -> list[Segment]:
        return self._found("name GLOB ? ORDER BY segments.number", [pattern])

    def damaged(self) -> list[Segment]:
        return self._found("is_damaged", [])

    def last(self, index: str, before: int = 1 << 62) -> Segment | None:
        """Given an entry, the one that has it."""
        where = "name = ? AND segments.number <= ? ORDER BY segments.number DESC LIMIT 1"
        return next(iter(self._found(where, [index, before >> LINE_BITS])), None)

    def with_body(self, segment: Segment) -> Segment:
        found = self.execute("SELECT CAST(body AS BLOB) FROM bodies WHERE number = ?", [segment.number])
        return (
            segment
            if segment.file
            else msgspec.structs.replace(segment, body=(found.fetchone() or [b""])[0] or b"")
        )

    def entries(self, index: str, ids: Iterable[str]) -> dict[str, int]:
        statement = """SELECT CAST(id AS BLOB), CAST(entry AS INTEGER)
            FROM indices JOIN entries ON index_number = number WHERE name = ? AND id = ?"""
        found = {}
        for each in ids:
            for name, entry in self.execute(statement, (index, each)):
                if name != each.encode() or not entry:
                    raise sqlite3.DatabaseError(f"some keys of {index} are wrong")
                found[each] = entry
        return found

    def number_of(self, index: str) -> int:
        self.execute("INSERT OR IGNORE INTO indices (name) VALUES (?)", [index])
        return int(self.execute("SELECT number FROM indices WHERE name = ?", [index]).fetchone()[0])

    def new_block(self, index: str) -> Segment:
        made = self.execute("INSERT INTO segments (index_number) VALUES (?)", [self.number_of(index)])
        return Segment(index, made.lastrowid or 0)

    def save(self, segment: Segment, body: bytes = b"") -> None:
        about = msgspec.msgpack.encode(msgspec.structs.replace(segment, body=b""))
        row = [segment.number, self.number_of(segment.index), zlib.crc32(about), about, bool(segment.damage)]
        self.execute("INSERT OR REPLACE INTO segments VALUES (?, ?, ?, ?, ?)", row)
        if body:
            self.execute("INSERT OR REPLACE INTO bodies VALUES (?, ?)", [segment.number, body])

    def remove(self, segment: Segment) -> None:
        for table in ("segments", "bodies"):
            self.execute(f"DELETE FROM {table} WHERE number = ?", [segment.number])
        if segment.file:
            self.execute("INSERT OR IGNORE INTO retired VALUES (?)", [segment.file])

    def range_of(self, segment: Segment) -> tuple[str, list[object]]:
        """A test for the rows of `entries` that lead to it. It takes a pass over those of its index."""
        later = f"SELECT min(number) FROM segments WHERE {OF_INDEX} AND number > ?"
        [(end,)] = self.execute(later, [segment.index, segment.number])
        bounds = [each << LINE_BITS for each in (segment.number, end or 1 << 50)]
        return f"{OF_INDEX} AND entry >= ? AND entry < ?", [segment.index, *bounds]

    def lose(self, index: str, ids: Sequence[str], cause: str, body: bytes = b"") -> None:
        """Lists them as damaged. Nothing is known of them but the time of their index."""
        since, until = span_of(index) or (0, LAST_DATE)
        for start in range(0, len(ids), MAX_LINES):
            own, lost = ids[start : start + MAX_LINES], self.new_block(index)
            lost.documents, lost.since, lost.until, lost.damage = len(own), since, until - 1, cause
            self.save(lost, body)
            number, first = self.number_of(index), lost.number << LINE_BITS
            rows = [(number, name, entry) for entry, name in enumerate(own, first)]
            self.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?, ?)", rows)

    def _found(self, where: str, parameters: list[object]) -> list[Segment]:
        found = []
        for index, number, *row in self.execute(f"{_SELECT} WHERE {where}", parameters).fetchall():
            if (segment := described(*row)) is None or (segment.index.encode(), segment.number) != (
                index,
                number,
            ):
                raise sqlite3.DatabaseError(f"the description of segment {number} does not have its checksum")
            found.append(segment)
        return found


def described(checksum: int, about: bytes | None) -> Segment | None:
    return _ABOUT.decode(about) if about and zlib.crc32(about) == checksum else None
