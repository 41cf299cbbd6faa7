"""The record logs in `bus.sqlite`, and a subscriber's place in a file of its own."""

import sqlite3
import uuid
from pathlib import Path
from typing import NoReturn

from condorbus.common.config.settings import RecordLog
from condorbus.common.messages.message import Envelope
from condorbus.common.messages.topics import LOGS, share_of
from condorbus.common.system import clock
from condorbus.common.system.database import Database

from .base import Entry, NoLogError

SCHEMA = (
    """CREATE TABLE logs (name TEXT PRIMARY KEY, max_bytes INTEGER NOT NULL, max_seconds REAL NOT NULL,
        bytes INTEGER NOT NULL DEFAULT 0)""",
    """CREATE TABLE entries (log TEXT NOT NULL, position INTEGER NOT NULL, at REAL NOT NULL,
        routing_key TEXT NOT NULL, encoding TEXT NOT NULL, body BLOB NOT NULL, PRIMARY KEY (log, position))""",
    "CREATE INDEX entries_by_time ON entries (log, at, position)",
    "CREATE TRIGGER log_deleted AFTER DELETE ON logs BEGIN DELETE FROM entries WHERE log = old.name; END",
    """CREATE TRIGGER entry_added AFTER INSERT ON entries BEGIN
        UPDATE logs SET bytes = bytes + length(new.body) WHERE name = new.log; END""",
    """CREATE TRIGGER entry_removed AFTER DELETE ON entries BEGIN
        UPDATE logs SET bytes = bytes - length(old.body) WHERE name = old.log; END""",
)
_SELECT = "SELECT position, at, routing_key, body, encoding FROM entries WHERE log = ?1"


def declare_logs(connection: sqlite3.Connection, configured: RecordLog | None) -> None:
    """A process that has no setting leaves the limits as they are."""
    limits = configured or RecordLog()
    if not limits.size:
        connection.execute("DELETE FROM logs")
        return
    for each in LOGS:
        connection.execute(
            "INSERT INTO logs (name, max_bytes, max_seconds) VALUES (?1, ?2, ?3)"
            " ON CONFLICT (name) DO UPDATE SET max_bytes = ?2, max_seconds = ?3 WHERE ?4",
            [each.name, share_of(each, limits.size), limits.keep, configured is not None],
        )
        if not connection.execute("SELECT 1 FROM entries WHERE log = ?", [each.name]).fetchone():
            append_entry(connection, each.name, Envelope("", uuid.uuid4().bytes))


def lacks_logs(database: Database, configured: RecordLog | None) -> bool:
    return (configured or RecordLog()).size > 0 and len(database.read("SELECT 1 FROM logs")) < len(LOGS)


def append_entry(connection: sqlite3.Connection, log: str, envelope: Envelope) -> None:
    """Then drops the oldest entries that are past a limit, but never this one."""
    now = clock.now()
    [last] = connection.execute("SELECT max(position) FROM entries WHERE log = ?", [log]).fetchone()
    # A log that is made anew begins past all positions of the old one, so a reader of that one notices.
    position = int(now * 1e6) if last is None else last + 1
    connection.execute(
        "INSERT INTO entries (log, position, at, routing_key, body, encoding)"
        " SELECT name, ?, ?, ?, ?, ? FROM logs WHERE name = ?",
        [position, now, *envelope, log],
    )
    while connection.execute(
        "DELETE FROM entries WHERE log = ?1 AND position < ?2"
        " AND position = (SELECT min(position) FROM entries WHERE log = ?1)"
        " AND (SELECT bytes > max_bytes OR at < ?3 - max_seconds FROM logs WHERE name = ?1)",
        [log, position, now],
    ).rowcount:
        pass


class SqliteLog:
    is_editable = True

    def __init__(self, database: Database, name: str) -> None:
        self.name = name
        self._database = database

    def first(self) -> Entry:
        return self.select("ORDER BY position") or self._missing()

    def last(self) -> Entry:
        return self.select("ORDER BY position DESC") or self._missing()

    def find(self, since: float) -> tuple[Entry, bool]:
        last = self.last()
        earliest = "SELECT min(position) FROM entries INDEXED BY entries_by_time WHERE log = ?1 AND at >= ?2"
        found = self.select(f"AND position = ({earliest})", since)
        return found or last, found is not None

    def read(self, offset: int) -> "SqliteLogReader":
        return SqliteLogReader(self, offset)

    def select(self, clause: str, *parameters: object) -> Entry | None:
        rows = self._database.read(f"{_SELECT} {clause} LIMIT 1", [self.name, *parameters])
        return Entry(rows[0][0], rows[0][1], Envelope(*rows[0][2:])) if rows else None

    def check(self) -> None:
        if not self._database.read("SELECT 1 FROM logs WHERE name = ?", [self.name]):
            self._missing()

    def _missing(self) -> NoReturn:
        raise NoLogError(self.name)


class SqliteLogReader:
    def __init__(self, log: SqliteLog, offset: int) -> None:
        self._log = log
        self._next = offset

    def get(self) -> Entry | None:
        if entry := self._log.select("AND position >= ?2 ORDER BY position", self._next):
            self._next = entry.offset + 1
        else:
            self._log.check()
        return entry

    def close(self) -> None:
        pass


class SqliteBookmark:
    """Not in `bus.sqlite`, where each write would make the producers wait."""

    def __init__(self, path: Path) -> None:
        self._database = Database(
            path, 1, ["CREATE TABLE place (id INTEGER PRIMARY KEY, cursor TEXT NOT NULL)"]
        )

    def load(self) -> str | None:
        return next((cursor for (cursor,) in self._database.read("SELECT cursor FROM place")), None)

    def save(self, cursor: str) -> None:
        with self._database.transaction() as connection:
            connection.execute("REPLACE INTO place VALUES (1, ?)", [cursor])

    def close(self) -> None:
        self._database.close()
