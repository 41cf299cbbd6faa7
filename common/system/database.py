"""The SQLite adapter behind the bus, the store and the producer's state."""

import logging
import sqlite3
import threading
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from condorbus.common.errors import CondorbusError, UnavailableError

from . import datadir
from .occupancy import occupy

log = logging.getLogger(__name__)
BUSY_SECONDS = 30
COMPACT_TRIES = 20


class DamagedError(UnavailableError):
    """The file is not a sound SQLite database."""


class ReplacedError(UnavailableError):
    """The file was deleted or replaced while it was open. The next call uses the one that is there now."""


class Database:
    """One versioned file. Threads may share it, and processes may open it at once.

    A file of an earlier version gets the `schema` too, beside its own tables, which its owner then empties.

    A `lazy` one is created by its first write, so whoever only reads creates nothing. Until the file is there, an
    empty database in memory answers for it.
    """

    def __init__(self, path: Path, version: int, schema: Sequence[str], *, lazy: bool = False) -> None:
        self.path = path
        self._format = version, schema
        self._lock = threading.RLock()
        self._is_lazy = lazy
        self._resources = ExitStack()
        self._open(create=not lazy)

    def exists(self) -> bool:
        with self._errors():
            return self._inode is not None

    def create(self) -> bool:
        """Whether the file was missing."""
        with self._lock:
            if is_missing := not self.exists():
                self._open(create=True)
            return is_missing

    def _open(self, *, create: bool) -> None:
        with _explained(self.path), ExitStack() as resources:
            if create or _inode(self.path) is not None:
                uri = f"{self.path.absolute().as_uri()}?mode=rw"
                connection, inode = self._open_file(uri, resources)
            else:
                uri = f"file:{uuid.uuid4().hex}?mode=memory&cache=shared"
                connection, inode = self._connect(uri, resources), None
            spent, self._resources = self._resources, resources.pop_all()
            self._uri, self._connection, self._inode = uri, connection, inode
            spent.close()

    def _open_file(self, uri: str, resources: ExitStack) -> tuple[sqlite3.Connection, int | None]:
        path = self.path
        datadir.make_directory(path.parent)
        resources.enter_context(occupy(path.parent))
        turn = datadir.create(Path(f"{path}.open"))
        beside = [Path(f"{path}{suffix}") for suffix in ("-wal", "-shm")]
        # Switching to WAL does not wait for other connections, so openers take turns.
        with FileLock(turn, timeout=BUSY_SECONDS, mode=datadir.file_mode(path.parent)):
            if not path.exists():
                # What a deleted file left behind may still be in use by whoever has it open.
                for each in beside:
                    each.unlink(missing_ok=True)
                datadir.create(path)
            inode, connection = _inode(path), self._connect(uri, resources)
            # SQLite gives these the file's mode, but the group of whoever came first.
            for each in beside:
                datadir.share(each)
        return connection, inode

    def _connect(self, uri: str, resources: ExitStack) -> sqlite3.Connection:
        connection = sqlite3.connect(
            uri, uri=True, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False
        )
        resources.callback(connection.close)
        try:
            self._set_up(connection, *self._format)
        except UnicodeDecodeError as error:
            # SQLite's message quotes the damaged text.
            raise sqlite3.DatabaseError("malformed database schema") from error
        return connection

    def _set_up(self, connection: sqlite3.Connection, version: int, schema: Sequence[str]) -> None:
        [(found,)] = connection.execute("PRAGMA user_version")
        if found > version:
            raise CondorbusError(
                f"{self.path} has format {found}, from a newer condorbus; this release reads format {version}"
            )
        # Some builds overwrite every freed page, which doubles the writing. `compact` leaves no old text.
        connection.executescript(
            "PRAGMA synchronous = FULL; PRAGMA secure_delete = FAST; PRAGMA journal_size_limit = 67108864"
        )
        if found < version:
            connection.executescript("PRAGMA journal_mode = WAL")
            with connection:
                for statement in ("BEGIN IMMEDIATE", *schema, f"PRAGMA user_version = {version}"):
                    connection.execute(statement)

    def read(self, statement: str, parameters: Sequence[object] = ()) -> list[Any]:
        with self._errors():
            return self._connection.execute(statement, parameters).fetchall()

    @contextmanager
    def reader(self) -> Iterator[sqlite3.Connection]:
        """A connection of its own that sees one moment of the file, so that its user may write meanwhile."""
        connect = partial(sqlite3.connect, uri=True, timeout=BUSY_SECONDS, check_same_thread=False)
        self._notice_replacement()
        with (
            _explained(self.path),
            closing(connect(self._uri)) as connection,
        ):
            connection.execute("BEGIN")
            yield connection

    @contextmanager
    def transaction(self, *, writes: bool = True) -> Iterator[sqlite3.Connection]:
        """All or nothing, and on disk when the block ends."""
        with self._errors():
            if writes and self._inode is None:
                self._open(create=True)
            with self._connection as connection:
                connection.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
                yield connection

    @contextmanager
    def alone(self, work: str, if_waiting: str = "") -> Iterator[None]:
        """Waits, however long, until no other process is at this work."""
        with _explained(self.path):
            lock = FileLock(
                datadir.create(Path(f"{self.path}.{work}")), mode=datadir.file_mode(self.path.parent)
            )
            try:
                lock.acquire(timeout=1)
            except Timeout:
                log.log(logging.INFO if if_waiting else logging.DEBUG, "%s", if_waiting or work)
                lock.acquire()
        try:
            yield
        finally:
            lock.release()

    def compact(self) -> None:
        """Needs as much free disk as the data takes."""
        self.read("VACUUM")
        # A checkpoint that waits for a reader holds up all writers meanwhile, so it is tried often and briefly.
        self.read("PRAGMA busy_timeout = 200")
        try:
            for _ in range(COMPACT_TRIES):
                if not self.read("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]:
                    return
                time.sleep(0.3)
        finally:
            self.read(f"PRAGMA busy_timeout = {BUSY_SECONDS * 1000}")
        raise UnavailableError(f"another process is reading {self.path}; end it")

    def close(self) -> None:
        with self._lock:
            self._resources.close()

    @contextmanager
    def _errors(self) -> Iterator[None]:
        with _explained(self.path), self._lock:
            self._notice_replacement()
            yield

    def _notice_replacement(self) -> None:
        """SQLite would go on writing to a deleted file, and all of that would be lost."""
        with _explained(self.path):
            if (had := self._inode) == _inode(self.path):
                return
            with self._lock:
                if self._inode != _inode(self.path):
                    self._open(create=not self._is_lazy)
        if had is not None:
            raise ReplacedError(f"{self.path} is gone, or another file has taken its place")


def _inode(path: Path) -> int | None:
    """A file in a folder that is closed to this account is an error, and not an empty database."""
    try:
        return path.stat().st_ino
    except FileNotFoundError:
        return None


@contextmanager
def _explained(what: object) -> Iterator[None]:
    try:
        yield
    except (sqlite3.OperationalError, OSError) as error:
        raise UnavailableError(f"cannot use {what}: {error}") from error
    except sqlite3.DatabaseError as error:
        if type(error) is not sqlite3.DatabaseError:
            raise
        raise DamagedError(f"{what} is damaged: {error}") from error
