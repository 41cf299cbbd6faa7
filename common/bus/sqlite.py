"""A durable topic bus in one SQLite file, for the processes of one machine.

A file lock gives each queue one reader at a time, and the system frees it when that reader dies. So a
message needs no lease: it stays in its table until it is acknowledged.
"""

import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from filelock import FileLock, Timeout

from condorbus.common.config.settings import RecordLog
from condorbus.common.errors import UnavailableError
from condorbus.common.messages.message import Envelope
from condorbus.common.messages.topics import DEAD, LOGS, QUEUES, RECORDS, Queue, matches
from condorbus.common.system import datadir
from condorbus.common.system.database import Database
from condorbus.common.units import MIB

from .base import HOLD, Cleaner, DeadLetter, Delivery, Depth, Erasure, Inbox
from .earlylisteners import EarlyInbox, wait_for_listeners
from .sqlitelog import SCHEMA, SqliteBookmark, SqliteLog, append_entry, declare_logs, lacks_logs

FORMAT = 2
POLL_SECONDS = 0.1
_SCHEMA = (
    """CREATE TABLE IF NOT EXISTS queues (name TEXT PRIMARY KEY, bindings TEXT NOT NULL, max_bytes INTEGER NOT NULL,
        refuses INTEGER NOT NULL, temporary INTEGER NOT NULL, bytes INTEGER NOT NULL DEFAULT 0)""",
    """CREATE TABLE IF NOT EXISTS messages (id INTEGER PRIMARY KEY AUTOINCREMENT, queue TEXT NOT NULL,
        routing_key TEXT NOT NULL, encoding TEXT NOT NULL, from_queue TEXT, reason TEXT,
        body BLOB NOT NULL)""",
    "CREATE INDEX IF NOT EXISTS messages_by_queue ON messages (queue, id)",
    "DROP TRIGGER IF EXISTS deleted",
    "DROP TABLE IF EXISTS witnesses",
    "CREATE TRIGGER deleted AFTER DELETE ON queues BEGIN DELETE FROM messages WHERE queue = old.name; END",
    """CREATE TRIGGER IF NOT EXISTS added AFTER INSERT ON messages BEGIN
        UPDATE queues SET bytes = bytes + length(new.body) WHERE name = new.queue; END""",
    """CREATE TRIGGER IF NOT EXISTS removed AFTER DELETE ON messages BEGIN
        UPDATE queues SET bytes = bytes - length(old.body) WHERE name = old.queue; END""",
)
_DELETE_QUEUE = "DELETE FROM queues WHERE name = ?"


class SqliteBus:
    def __init__(self, directory: Path, limits: RecordLog | None = None) -> None:
        self.database = Database(directory / "bus.sqlite", FORMAT, _SCHEMA + SCHEMA, lazy=True)
        self._limits = limits
        self._locks = directory / "locks"
        self._held: dict[str, FileLock] = {}

    def declare(self) -> None:
        self._create()
        with self.database.transaction() as connection:
            declare_logs(connection, self._limits)
        self._declare(*QUEUES)

    def add_queue(self, queue: Queue) -> None:
        self._declare(queue)

    def _create(self) -> None:
        if self.database.create():
            wait_for_listeners(self.database.path)

    def _declare(self, *queues: Queue) -> None:
        self._create()
        with self.database.transaction() as connection:
            connection.executemany(
                "INSERT INTO queues (name, bindings, max_bytes, refuses, temporary) VALUES (?, ?, ?, ?, ?)"
                " ON CONFLICT (name) DO UPDATE SET bindings = excluded.bindings",
                [(q.name, " ".join(q.bindings), q.max_bytes, q.refuses, q.temporary) for q in queues],
            )

    def publish(self, envelope: Envelope) -> None:
        self._create()
        is_record = RECORDS.takes(envelope.routing_key)
        if is_record and (not self._exists(RECORDS.name) or lacks_logs(self.database, self._limits)):
            self.declare()
        with self.database.transaction() as connection:
            queues = connection.execute("SELECT name, bindings, temporary FROM queues").fetchall()
            if is_record and all(name != RECORDS.name for name, *_ in queues):
                raise UnavailableError(f"the queue {RECORDS.name} was deleted")
            for name, bindings, temporary in queues:
                if not any(matches(pattern, envelope.routing_key) for pattern in bindings.split()):
                    continue
                if temporary and not self._has_reader(name):
                    connection.execute(_DELETE_QUEUE, [name])
                else:
                    _append(connection, name, envelope)
            for each in LOGS:
                if each.takes(envelope.routing_key):
                    append_entry(connection, each.name, envelope)

    def listen(self, queue: Queue, hold: int = HOLD) -> Inbox:
        return self.once_made(lambda: self._listen(queue)) if queue.temporary else self._listen(queue)

    def once_made(self, listen: Callable[[], Inbox]) -> Inbox:
        return listen() if self.database.exists() else EarlyInbox(self.database, listen)

    def _listen(self, queue: Queue) -> Inbox:
        inbox = SqliteInbox(self.database, queue, self._lock(queue.name))
        self._declare(queue)
        return inbox

    def log(self, log: Queue) -> SqliteLog:
        return SqliteLog(self.database, log.name)

    def bookmark(self, subscriber: str) -> SqliteBookmark | None:
        path = self.database.path.with_name(f"{subscriber}.sqlite")
        return SqliteBookmark(path) if self.hold(f"{subscriber}.LOCK") else None

    def wait(self, seconds: float) -> None:
        time.sleep(min(seconds, POLL_SECONDS))

    def depth(self, queue: Queue) -> Depth | None:
        if not self._exists(queue.name):
            return None
        count = self.database.read("SELECT count(*) FROM messages WHERE queue = ?", [queue.name])[0][0]
        return Depth(count, int(self._has_reader(queue.name)))

    def dead_letters(self) -> Iterator[DeadLetter]:
        statement = "SELECT routing_key, body, encoding, from_queue, reason, id FROM messages WHERE id = ?"
        for tag in self.database.read("SELECT id FROM messages WHERE queue = ? ORDER BY id", [DEAD.name]):
            for row in self.database.read(statement, tag):
                yield DeadLetter(Envelope(*row[:3]), *row[3:])

    def send_back(self, letter: DeadLetter) -> bool:
        if not self._exists(letter.from_queue):
            return False
        with self.database.transaction() as connection:
            _append(connection, letter.from_queue, letter.envelope)
        return True

    def remove(self, letter: DeadLetter) -> None:
        with self.database.transaction() as connection:
            connection.execute("DELETE FROM messages WHERE id = ?", [letter.tag])

    def revise(self, note: Queue, change: Callable[[bytes], bytes]) -> None:
        self._declare(note)
        with self.database.transaction() as connection:
            old = connection.execute("SELECT body FROM messages WHERE queue = ?", [note.name]).fetchone()
            body = change(old[0] if old else b"")
            connection.execute("DELETE FROM messages WHERE queue = ?", [note.name])
            _append(connection, note.name, Envelope("", body))

    def plan_erasure(self, clean: Cleaner, queues: Sequence[Queue]) -> Erasure:
        return Erasure(partial(self._erase, clean))

    def _erase(self, clean: Cleaner) -> None:
        """Each message is cleaned where it is, so nobody loses a place."""
        for table, owners, owner in (("messages", "queues", "queue"), ("entries", "logs", "log")):
            select = f"SELECT rowid, {owner}, routing_key, body, encoding FROM {table}"
            row = 0
            while found := self.database.read(f"{select} WHERE rowid > ? ORDER BY 1 LIMIT 1", [row]):
                [(row, name, key, body, encoding)] = found
                if new := clean(Envelope(key, body, encoding)):
                    with self.database.transaction() as connection:
                        change = f"UPDATE {table} SET body = ? WHERE rowid = ? AND body = ?"
                        if connection.execute(change, [new.body, row, body]).rowcount:
                            resize = f"UPDATE {owners} SET bytes = bytes + ? WHERE name = ?"
                            connection.execute(resize, [len(new.body) - len(body), name])
        self.database.compact()

    def take(self, queue: Queue) -> list[Envelope]:
        with self.database.transaction() as connection:
            select = "SELECT routing_key, body, encoding FROM messages WHERE queue = ? ORDER BY id"
            rows = connection.execute(select, [queue.name]).fetchall()
            connection.execute("DELETE FROM messages WHERE queue = ?", [queue.name])
        return [Envelope(*row) for row in rows]

    def hold(self, lock: str) -> bool:
        if lock not in self._held:
            self._held[lock] = self._lock(lock)
        return _take(self._held[lock])

    def tick(self) -> None:
        pass

    def close(self) -> None:
        for lock in self._held.values():
            lock.release()
        self.database.close()

    def _exists(self, queue: str) -> bool:
        return bool(self.database.read("SELECT 1 FROM queues WHERE name = ?", [queue]))

    def _lock(self, name: str) -> FileLock:
        try:
            path = datadir.create(datadir.create(self._locks, folder=True) / name)
            return FileLock(path, thread_local=False, mode=datadir.file_mode(self._locks))
        except OSError as error:
            raise UnavailableError(f"cannot lock {self._locks / name}: {error}") from error

    def _has_reader(self, name: str) -> bool:
        if not (self._locks / name).exists():
            return False
        lock = self._lock(name)
        # A look holds the lock for a moment, so two at once would take each other for readers.
        with self.database.alone("open", "waiting for another process to look at the queues"):
            free = _take(lock)
            lock.release()
        return not free


class SqliteInbox:
    def __init__(self, database: Database, queue: Queue, lock: FileLock) -> None:
        self._database = database
        self._queue = queue
        self._lock = lock
        self._last = 0
        _take(lock)

    def get(self, timeout: float) -> Delivery | None:
        deadline = time.monotonic() + timeout
        while True:
            if _take(self._lock) and (
                rows := self._database.read(
                    "SELECT id, routing_key, body, encoding FROM messages WHERE queue = ? AND id > ?"
                    " ORDER BY id LIMIT 1",
                    [self._queue.name, self._last],
                )
            ):
                self._last, *envelope = rows[0]
                return Delivery(Envelope(*envelope), self._last)
            if (left := deadline - time.monotonic()) <= 0:
                return None
            time.sleep(min(left, POLL_SECONDS))

    def ack(self, delivery: Delivery) -> None:
        with self._database.transaction() as connection:
            connection.execute("DELETE FROM messages WHERE id = ?", [delivery.tag])

    def dead_letter(self, delivery: Delivery, reason: str) -> None:
        with self._database.transaction() as connection:
            _append(connection, DEAD.name, delivery.envelope, self._queue.name, reason)
            connection.execute("DELETE FROM messages WHERE id = ?", [delivery.tag])

    def check(self) -> None:
        pass

    def has_company(self) -> bool:
        return not _take(self._lock)

    def close(self) -> None:
        if self._queue.temporary:
            with suppress(UnavailableError), self._database.transaction() as connection:
                connection.execute(_DELETE_QUEUE, [self._queue.name])
            with suppress(OSError):
                Path(self._lock.lock_file).unlink()
        self._lock.release()


def _take(lock: FileLock) -> bool:
    try:
        if not lock.is_locked:
            lock.acquire(blocking=False)
    except Timeout:
        return False
    except OSError as error:
        raise UnavailableError(f"cannot lock {lock.lock_file}: {error}") from error
    return True


def _append(
    connection: sqlite3.Connection,
    queue: str,
    envelope: Envelope,
    from_queue: str | None = None,
    reason: str | None = None,
) -> None:
    while True:
        row = connection.execute(
            "SELECT bytes, max_bytes, refuses FROM queues WHERE name = ?", [queue]
        ).fetchone()
        if row is None:
            raise UnavailableError(f"the queue {queue} does not exist; run `condorbus init`")
        used, limit, refuses = row
        if not used or used + len(envelope.body) <= limit:
            break
        if refuses:
            raise UnavailableError(
                f"the queue {queue} is full ({limit // MIB} MiB); is its consumer running?"
            )
        connection.execute(
            "DELETE FROM messages WHERE id = (SELECT min(id) FROM messages WHERE queue = ?)", [queue]
        )
    connection.execute(
        "INSERT INTO messages (queue, routing_key, body, encoding, from_queue, reason)"
        " VALUES (?, ?, ?, ?, ?, ?)",
        [queue, *envelope, from_queue, reason],
    )
