"""What has been published of each job, and how far the looks at each schedd have come."""

import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import msgspec

from condorbus.common.system.database import DamagedError, Database
from condorbus.producers.sources.history.marks import Checkpoint

from .changedjobs import Known
from .tally import Tally

FORMAT = 1
_SCHEMA = (
    "CREATE TABLE schedds (schedd TEXT PRIMARY KEY, position BLOB NOT NULL)",
    """CREATE TABLE jobs (schedd TEXT, job TEXT, sweep INTEGER NOT NULL, tally BLOB NOT NULL,
        PRIMARY KEY (schedd, job)) WITHOUT ROWID""",
)
_TALLIES = msgspec.msgpack.Decoder(Tally)


class Position(msgspec.Struct):
    """Its times are by the schedd's clock, but for `swept_at`."""

    began: int
    """No event from before this is published."""
    known: Known = msgspec.field(default_factory=Known)
    sweeps: int = 0
    """How many looks have read the whole queue."""
    swept_at: float = 0
    checkpoint: Checkpoint = msgspec.field(default_factory=Checkpoint)
    departed_until: int = 0
    """The history has been read to about this time."""


class Published:
    """Without its file, events begin anew. The file is made on first use."""

    def __init__(self, directory: Path) -> None:
        self._path = directory / "job_events.sqlite"
        self._lock = threading.RLock()
        self._database: Database | None = None

    def position(self, schedd: str) -> Position | None:
        with self._open() as database:
            found = database.read("SELECT position FROM schedds WHERE schedd = ?", [schedd])
            return msgspec.msgpack.decode(found[0][0], type=Position) if found else None

    def begin(self, schedd: str, at: int) -> Position:
        position = Position(began=at)
        with self._open() as database, database.transaction() as connection:
            connection.execute(
                "REPLACE INTO schedds VALUES (?, ?)", [schedd, msgspec.msgpack.encode(position)]
            )
        return position

    def tallies(self, schedd: str, jobs: Iterable[str]) -> defaultdict[str, Tally]:
        statement = "SELECT job, tally FROM jobs WHERE schedd = ? AND job IN (SELECT value FROM json_each(?))"
        with self._open() as database:
            found = database.read(statement, [schedd, msgspec.json.encode(list(jobs)).decode()])
            return defaultdict(Tally, {job: _TALLIES.decode(tally) for job, tally in found})

    def save_tallies(self, schedd: str, sweep: int, tallies: Mapping[str, Tally]) -> None:
        rows = [(schedd, job, sweep, msgspec.msgpack.encode(tally)) for job, tally in tallies.items()]
        with self._open() as database, database.transaction() as connection:
            connection.executemany("REPLACE INTO jobs VALUES (?, ?, ?, ?)", rows)

    def save_position(self, schedd: str, position: Position) -> None:
        """Not in a file that was made anew since `begin`, and so lacks the tallies."""
        with self._open() as database, database.transaction() as connection:
            statement = "UPDATE schedds SET position = ? WHERE schedd = ?"
            connection.execute(statement, [msgspec.msgpack.encode(position), schedd])

    def forget(self, schedd: str, before_sweep: int) -> None:
        """The jobs that have not been seen since."""
        with self._open() as database, database.transaction() as connection:
            connection.execute("DELETE FROM jobs WHERE schedd = ? AND sweep < ?", [schedd, before_sweep])

    def rename(self, old: str, new: str) -> None:
        """Of a pool. What the new name has already stays."""
        with self._open() as database, database.transaction() as connection:
            for table in ("schedds", "jobs"):
                move = f"UPDATE OR IGNORE {table} SET schedd = ?2 || substr(schedd, length(?1) + 1)"
                connection.execute(f"{move} WHERE schedd GLOB ?1 || '#*'", [old, new])
                connection.execute(f"DELETE FROM {table} WHERE schedd GLOB ? || '#*'", [old])

    def close(self) -> None:
        with self._lock:
            if self._database:
                self._database.close()
            self._database = None

    @contextmanager
    def _open(self) -> Iterator[Database]:
        with self._lock:
            try:
                self._database = self._database or Database(self._path, FORMAT, _SCHEMA)
                yield self._database
            except (DamagedError, msgspec.DecodeError) as error:
                self.close()
                self._path.unlink(missing_ok=True)
                raise DamagedError(f"{self._path} was damaged, so job events begin anew: {error}") from error
