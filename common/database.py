"""The SQLite adapter behind the bus, the store and the producer's state."""

import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock

from . import datadir
from .errors import CondorbusError, UnavailableError

BUSY_SECONDS = 30


class DamagedError(UnavailableError):
    """The file is not a sound SQLite database."""


class Database:
    """One versioned file. Threads may share it, and processes may open it at once."""

    def __init__(self, path: Path, version: int, schema: Sequence[str]) -> None:
        self.path = path
        self._lock = threading.RLock()
        with self._errors():
            datadir.make_directory(path.parent)
            turn = datadir.create(Path(f"{path}.open"))
            beside = [Path(f"{path}{suffix}") for suffix in ("-wal", "-shm")]
            # Switching to WAL does not wait for other connections, so openers take turns.
            with FileLock(turn, timeout=BUSY_SECONDS, mode=datadir.file_mode(path.parent)):
                if not path.exists():
                    # What a deleted file left behind may still be in use by whoever has it open.
                    for each in beside:
                        each.unlink(missing_ok=True)
                    datadir.create(path)
                self._connection = sqlite3.connect(
                    path, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False
                )
                try:
                    self._set_up(version, schema)
                    # SQLite gives these the file's mode, but the group of whoever came first.
                    for each in beside:
                        datadir.share(each)
                except BaseException:
                    self._connection.close()
                    raise

    def _set_up(self, version: int, schema: Sequence[str]) -> None:
        found = self.read("PRAGMA user_version")[0][0]
        if found > version:
            raise CondorbusError(
                f"{self.path} has format {found}, from a newer condorbus; this release reads format {version}"
            )
        self.read("PRAGMA synchronous = FULL")
        self.read("PRAGMA journal_size_limit = 67108864")
        if found == 0:
            self.read("PRAGMA journal_mode = WAL")
            with self.transaction() as connection:
                for statement in (*schema, f"PRAGMA user_version = {version}"):
                    connection.execute(statement)

    def read(self, statement: str, parameters: Sequence[object] = ()) -> list[Any]:
        with self._errors():
            return self._connection.execute(statement, parameters).fetchall()

    def stream(self, statement: str, parameters: Sequence[object] = ()) -> Iterator[Any]:
        """Rows one by one, on a connection of their own, so that the reader may write meanwhile."""
        with self._errors():
            connection = sqlite3.connect(self.path, timeout=BUSY_SECONDS, check_same_thread=False)
        try:
            with self._errors():
                cursor = connection.execute(statement, parameters)
            while True:
                with self._errors():
                    rows = cursor.fetchmany(200)
                if not rows:
                    return
                yield from rows
        finally:
            connection.close()

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """All or nothing, and on disk when the block ends."""
        with self._errors(), self._connection as connection:
            connection.execute("BEGIN IMMEDIATE")
            yield connection

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except (sqlite3.OperationalError, OSError) as error:
            raise UnavailableError(f"cannot use {self.path}: {error}") from error
        except sqlite3.DatabaseError as error:
            if type(error) is not sqlite3.DatabaseError:
                raise
            raise DamagedError(f"{self.path} is damaged: {error}") from error
