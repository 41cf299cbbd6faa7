"""Documents in one SQLite file."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from condorbus.common.ads.catalogue import FieldType
from condorbus.common.ads.values import Ad
from condorbus.common.system.database import Database
from condorbus.common.system.machine import machine_name
from condorbus.consumers.store.aggregates import Figure, Key, Order
from condorbus.consumers.store.base import Delete, Put
from condorbus.consumers.store.conditions import Predicate, PythonPredicate

from .blocks import Blocks, decoder
from .migration import migrate
from .periods import groups
from .reading import Reading
from .schema import FORMAT, SCHEMA, table_of
from .writing import entries_of, write

_WHOLE = decoder()
_OF_INDEX = "index_number = (SELECT number FROM indices WHERE name = ?)"


class SqliteStore:
    def __init__(self, directory: Path) -> None:
        self._database = Database(directory / "store.sqlite", FORMAT, SCHEMA, lazy=True)
        try:
            migrate(self._database)
        except BaseException:
            self._database.close()
            raise

    def check(self) -> str:
        return str(self._database.path)

    def names(self, token: str) -> set[str]:
        self._database.create()
        # A copy of the file has the token too, and is another store.
        path = self._database.path.resolve()
        return {f"file:{machine_name()}:{path}", f"token:{token}:{path.stat().st_ino}"}

    def prepare(self) -> bool:
        self._database.create()
        return True

    def map_fields(self, index: str, fields: Mapping[str, FieldType]) -> None:
        pass

    def write(self, changes: Iterable[Put | Delete], *, in_order: bool = True) -> None:
        if changes := list(changes):
            with self._database.transaction() as connection:
                write(connection, changes)

    def get(self, index: str, ids: Sequence[str]) -> dict[str, Ad]:
        with self._database.transaction(writes=False) as connection:
            blocks, entries = Blocks(connection), entries_of(connection, index, ids)
            return {name: _WHOLE(blocks.read(entry)) for name, entry in entries.items()}

    def search(
        self,
        pattern: str,
        where: Sequence[Predicate | PythonPredicate] = (),
        *,
        fields: Sequence[str] | None = None,
        order: Order = "any",
        limit: int | None = None,
    ) -> Iterator[Ad]:
        with self._database.reader() as connection:
            yield from Reading(connection, pattern, where).documents(fields, order, limit)

    def can_test(self, pattern: str, field: str) -> bool:
        return field in table_of(pattern).columns

    def can_arrange(self, pattern: str, where: Sequence[Predicate], keys: Sequence[Key]) -> bool:
        return all(self.can_test(pattern, key.field) for key in keys)

    def group(
        self,
        pattern: str,
        where: Sequence[Predicate],
        keys: Sequence[Key],
        figures: Sequence[Figure],
        on_estimate: Callable[[Figure], object] = id,
    ) -> Iterator[tuple[Any, ...]]:
        return groups(self._database, pattern, where, keys, figures)

    def ids(self, index: str) -> Iterator[str]:
        # No reader stays open, which would keep the log from being emptied meanwhile.
        statement, last = f"SELECT id FROM ids WHERE {_OF_INDEX} AND id > ? ORDER BY id LIMIT 1000", ""
        while rows := self._database.read(statement, [index, last]):
            yield from (name for (name,) in rows)
            [last] = rows[-1]

    def scan(self, index: str) -> Iterator[tuple[str, Ad]]:
        ids = self.ids(index)
        while batch := list(islice(ids, 500)):
            yield from self.get(index, batch).items()

    def count(self, pattern: str, where: Sequence[Predicate | PythonPredicate] = ()) -> int:
        with self._database.reader() as connection:
            return Reading(connection, pattern, where).count()

    def refresh(self, pattern: str = "*") -> None:
        pass

    def indices(self, pattern: str) -> list[str]:
        statement = """SELECT name FROM indices
            WHERE name GLOB ? AND EXISTS (SELECT 1 FROM ids WHERE index_number = number) ORDER BY name"""
        return [name for (name,) in self._database.read(statement, [pattern])]

    def drop(self, index: str) -> None:
        with self._database.transaction() as connection:
            for table in (table_of(index).name, "ids", "blocks"):
                connection.execute(f"DELETE FROM {table} WHERE {_OF_INDEX}", [index])
            connection.execute("DELETE FROM indices WHERE name = ?", [index])

    def erase_deleted(self) -> None:
        for index in self.indices("*"):
            with self._database.transaction() as connection:
                blocks = Blocks(connection)
                for (block,) in connection.execute(
                    f"SELECT block FROM blocks WHERE {_OF_INDEX}", [index]
                ).fetchall():
                    blocks.sweep(table_of(index), block, thoroughly=True)
        self._database.compact()

    def close(self) -> None:
        self._database.close()
