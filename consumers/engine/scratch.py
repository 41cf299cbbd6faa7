"""Sorts and groups any number of rows in little memory, by the SQL that the SQLite store uses too."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import msgspec

from condorbus.common.system.database import scratch
from condorbus.consumers.store.aggregates import Cell, Figure, Key
from condorbus.consumers.store.embedded.sql import Statement

BATCH = 2000


def sort(rows: Iterable[tuple[Any, Sequence[Cell]]], keys: Sequence[Key], limit: int | None) -> Iterator[Any]:
    """Each row comes with its cell for each key."""
    columns, rows = _columns(str(at) for at in range(len(keys))), iter(rows)
    with scratch() as connection:
        order = Statement(connection, columns).order(
            [key._replace(field=str(at)) for at, key in enumerate(keys)]
        )
        connection.execute(f"CREATE TABLE rows ({', '.join(['body', *columns.values()])})")
        held = 0
        while batch := [(msgspec.json.encode(row), *cells) for row, cells in islice(rows, BATCH)]:
            connection.executemany(f"INSERT INTO rows VALUES (?{', ?' * len(keys)})", batch)
            if limit is not None and (held := held + len(batch)) > 2 * limit:
                connection.execute(
                    f"DELETE FROM rows WHERE rowid NOT IN (SELECT rowid FROM rows{order} LIMIT ?)", [limit]
                )
                held = limit
        for (body,) in connection.execute(
            f"SELECT body FROM rows{order} LIMIT ?", [-1 if limit is None else limit]
        ):
            yield msgspec.json.decode(body)


def group(
    fields: Sequence[str], rows: Iterable[Sequence[Cell]], keys: Sequence[Key], figures: Sequence[Figure]
) -> Iterator[tuple[Any, ...]]:
    """Each row has a cell for each of `fields`."""
    columns = _columns(fields)
    with scratch() as connection:
        connection.execute(f"CREATE TABLE rows ({', '.join(['one', *columns.values()])})")
        connection.executemany(f"INSERT INTO rows VALUES (1{', ?' * len(columns)})", rows)
        yield from Statement(connection, columns).groups("rows", keys, figures)


def _columns(fields: Iterable[str]) -> dict[str, str]:
    """No name from a question gets into a statement."""
    return {field: f"c{at}" for at, field in enumerate(fields)}
