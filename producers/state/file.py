"""What a producer remembers between runs: checkpoints, and what it knows of each pool."""

import logging
import sqlite3
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from condorbus.common.system import clock
from condorbus.common.system.database import DamagedError, Database, ReplacedError

log = logging.getLogger(__name__)
T = TypeVar("T")
FILE = "producer.sqlite"
FORMAT = 2
_AGAIN = "reading all that the daemons still hold again"
_SCHEMA = (
    "CREATE TABLE IF NOT EXISTS state (key TEXT PRIMARY KEY, value TEXT NOT NULL)",
    # The ledger's.
    """CREATE TABLE days (number INTEGER PRIMARY KEY, pool, kind, scope, name, day, count DEFAULT 0, keys DEFAULT 0,
        newest DEFAULT 0, sent_at, reread_at, gone, UNIQUE (pool, kind, scope, name, day))""",
    "CREATE TABLE keys (number INTEGER, digest BLOB, PRIMARY KEY (number, digest)) WITHOUT ROWID",
    "CREATE TABLE gaps (pool, kind, scope, key, gap, UNIQUE (pool, kind, scope, key))",
)


class State:
    """Losing it is safe, at any time, since records are then read again and their ids deduplicate."""

    def __init__(self, directory: Path) -> None:
        self._path = directory / FILE
        self._lock = threading.Lock()
        self._open()

    def get(self, key: str, struct: type[T]) -> T | None:
        statement = "SELECT CAST(value AS BLOB) FROM state WHERE key = ?"
        for (value,) in self.read(statement, [key]):
            try:
                return msgspec.json.decode(value, type=struct)
            except (msgspec.DecodeError, UnicodeDecodeError) as error:
                log.warning("the saved state %r is damaged (%s); starting it afresh", key, error)
        return None

    def put(self, key: str, value: object) -> None:
        text = msgspec.json.encode(value).decode()
        self.change(lambda connection: connection.execute("REPLACE INTO state VALUES (?, ?)", [key, text]))

    def read(self, statement: str, parameters: Sequence[object]) -> list[Any]:
        return self._use(lambda database: database.read(statement, parameters))

    def change(self, work: Callable[[sqlite3.Connection], object]) -> None:
        """In one transaction."""

        def write(database: Database) -> None:
            with database.transaction() as connection:
                work(connection)

        self._use(write)

    def close(self) -> None:
        self._database.close()

    def _use(self, action: Callable[[Database], T]) -> T:
        with self._lock:
            try:
                return action(self._database)
            except ReplacedError as error:
                log.warning("%s; %s", error, _AGAIN)
            except DamagedError:
                spent = self._database
                self._open()
                spent.close()
            return action(self._database)

    def _open(self) -> None:
        path = self._path
        if path.is_file() and path.stat().st_size == 0:
            log.warning("%s is empty; %s", path, _AGAIN)
        try:
            database = self._connect()
        except DamagedError as error:
            aside = path.with_name(f"{path.name}.damaged-{int(clock.now())}")
            with suppress(FileNotFoundError):
                path.rename(aside)
            log.warning("%s; kept as %s; %s", error, aside.name, _AGAIN)
            database = self._connect()
        self._database = database

    def _connect(self) -> Database:
        database = Database(self._path, FORMAT, _SCHEMA)
        if database.read("PRAGMA quick_check") != [("ok",)]:
            raise DamagedError(f"{self._path} is damaged")
        return database
