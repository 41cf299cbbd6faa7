"""What a producer remembers between runs: checkpoints, and what it knows of each pool."""

import logging
import time
from pathlib import Path
from typing import Protocol, TypeVar

import msgspec

from ..common.database import DamagedError, Database

log = logging.getLogger(__name__)
T = TypeVar("T")
FORMAT = 1
_SCHEMA = ("CREATE TABLE state (key TEXT PRIMARY KEY, value TEXT NOT NULL)",)


class Memory(Protocol):
    def get(self, key: str, struct: type[T]) -> T | None: ...

    def put(self, key: str, value: object) -> None: ...


class NoMemory:
    """For commands that must leave nothing on disk."""

    def get(self, key: str, struct: type[T]) -> T | None:
        return None

    def put(self, key: str, value: object) -> None:
        pass


class State:
    """Losing it is safe, since records are then read again and their ids deduplicate."""

    def __init__(self, directory: Path) -> None:
        path = directory / "producer.sqlite"
        if path.is_file() and path.stat().st_size == 0:
            log.warning("%s is empty; reading all that the daemons still hold again", path)
        try:
            self._database = Database(path, FORMAT, _SCHEMA)
            if self._database.read("PRAGMA quick_check") != [("ok",)]:
                raise DamagedError(f"{path} is damaged")
        except DamagedError as error:
            aside = path.rename(path.with_name(f"{path.name}.damaged-{int(time.time())}"))
            for suffix in ("-wal", "-shm"):
                Path(f"{path}{suffix}").unlink(missing_ok=True)
            log.warning("%s; kept as %s; reading all that the daemons still hold again", error, aside.name)
            self._database = Database(path, FORMAT, _SCHEMA)

    def get(self, key: str, struct: type[T]) -> T | None:
        for (value,) in self._database.read("SELECT CAST(value AS BLOB) FROM state WHERE key = ?", [key]):
            try:
                return msgspec.json.decode(value, type=struct)
            except (msgspec.DecodeError, UnicodeDecodeError) as error:
                log.warning("the saved state %r is damaged (%s); starting it afresh", key, error)
        return None

    def put(self, key: str, value: object) -> None:
        with self._database.transaction() as connection:
            connection.execute("REPLACE INTO state VALUES (?, ?)", [key, msgspec.json.encode(value).decode()])

    def close(self) -> None:
        self._database.close()
