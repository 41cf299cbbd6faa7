"""Documents as JSON text in one SQLite file."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import msgspec

from condorbus.common.ads.catalogue import FieldType
from condorbus.common.ads.values import Ad
from condorbus.common.database import Database
from condorbus.common.machine import machine_name

from .base import Delete, Order, Put
from .conditions import Condition

FORMAT = 1
_SCHEMA = (
    """CREATE TABLE documents (index_name TEXT NOT NULL, id TEXT NOT NULL, pool TEXT, key TEXT, timestamp TEXT,
        body TEXT NOT NULL, UNIQUE (index_name, id))""",
    "CREATE INDEX documents_by_time ON documents (index_name, timestamp)",
)
_COLUMNS = {"pool": "pool", "key": "key", "@timestamp": "timestamp"}
_OPERATORS = {"is": "=", "<": "<", "<=": "<=", ">": ">", ">=": ">="}
_ORDERS = {"any": "", "key": " ORDER BY pool, key", "newest": " ORDER BY timestamp DESC, pool, key"}
_IDS_PER_QUERY = 500


class SqliteStore:
    def __init__(self, directory: Path) -> None:
        self._database = Database(directory / "store.sqlite", FORMAT, _SCHEMA)

    def check(self) -> str:
        return str(self._database.path)

    def names(self, token: str) -> set[str]:
        # A copy of the file has the token too, and is another store.
        path = self._database.path.resolve()
        return {f"file:{machine_name()}:{path}", f"token:{token}:{path.stat().st_ino}"}

    def prepare(self) -> bool:
        return True

    def map_fields(self, index: str, fields: Mapping[str, FieldType]) -> None:
        pass

    def write(self, changes: Iterable[Put | Delete], *, in_order: bool = True) -> None:
        if not (changes := list(changes)):
            return
        with self._database.transaction() as connection:
            for change in changes:
                if isinstance(change, Delete):
                    connection.execute("DELETE FROM documents WHERE index_name = ? AND id = ?", change)
                    continue
                columns = [change.document.get(field) for field in _COLUMNS]
                connection.execute(
                    f"INSERT OR {'REPLACE' if change.replace else 'IGNORE'} INTO documents"
                    " VALUES (?, ?, ?, ?, ?, CAST(? AS TEXT))",
                    [change.into, change.id, *columns, msgspec.json.encode(change.document)],
                )

    def get(self, index: str, ids: Sequence[str]) -> dict[str, Ad]:
        found = {}
        for start in range(0, len(ids), _IDS_PER_QUERY):
            some = ids[start : start + _IDS_PER_QUERY]
            marks = ",".join("?" * len(some))
            statement = f"SELECT id, body FROM documents WHERE index_name = ? AND id IN ({marks})"
            for name, body in self._database.read(statement, [index, *some]):
                found[name] = msgspec.json.decode(body)
        return found

    def search(
        self,
        pattern: str,
        where: Sequence[Condition] = (),
        *,
        fields: Sequence[str] | None = None,
        order: Order = "any",
    ) -> Iterator[Ad]:
        clause, parameters, rest = _split(pattern, where)
        # Sorting row ids first keeps the bodies out of the sorter.
        chosen = f"SELECT rowid AS chosen FROM documents WHERE {clause}{_ORDERS[order]} LIMIT -1"
        statement = f"SELECT body FROM ({chosen}) CROSS JOIN documents ON documents.rowid = chosen"
        for (body,) in self._database.stream(statement, parameters):
            document: Ad = msgspec.json.decode(body)
            if all(condition.holds(document) for condition in rest):
                yield (
                    document
                    if fields is None
                    else {name: document[name] for name in fields if name in document}
                )

    def ids(self, index: str) -> Iterator[str]:
        # No reader stays open, which would keep the log from being emptied meanwhile.
        statement, last = (
            "SELECT id FROM documents WHERE index_name = ? AND id > ? ORDER BY id LIMIT 1000",
            "",
        )
        while rows := self._database.read(statement, [index, last]):
            yield from (name for (name,) in rows)
            [last] = rows[-1]

    def count(self, pattern: str, where: Sequence[Condition] = ()) -> int:
        clause, parameters, rest = _split(pattern, where)
        if rest:
            return sum(1 for _ in self.search(pattern, where, fields=()))
        return int(self._database.read(f"SELECT count(*) FROM documents WHERE {clause}", parameters)[0][0])

    def refresh(self, pattern: str = "*") -> None:
        pass

    def indices(self, pattern: str) -> list[str]:
        statement = "SELECT DISTINCT index_name FROM documents WHERE index_name GLOB ? ORDER BY 1"
        return [name for (name,) in self._database.read(statement, [pattern])]

    def drop(self, index: str) -> None:
        with self._database.transaction() as connection:
            connection.execute("DELETE FROM documents WHERE index_name = ?", [index])

    def erase_deleted(self) -> None:
        self._database.read("VACUUM")
        self._database.read("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        self._database.close()


def _split(pattern: str, where: Sequence[Condition]) -> tuple[str, list[object], list[Condition]]:
    """The conditions that columns can answer as SQL with its parameters, and the others."""
    clauses, rest = ["index_name GLOB ?"], []
    parameters: list[object] = [pattern]
    for condition in where:
        if condition.field in _COLUMNS and condition.operator in _OPERATORS:
            clauses.append(f"{_COLUMNS[condition.field]} {_OPERATORS[condition.operator]} ?")
            parameters.append(condition.value)
        else:
            rest.append(condition)
    return " AND ".join(clauses), parameters, rest
