"""Puts and deletes, inside a transaction."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable

from condorbus.consumers.store.aggregates import to_cell
from condorbus.consumers.store.base import Delete, Put

from .blocks import LINE_BITS, Blocks, as_line
from .schema import table_of


def write(connection: sqlite3.Connection, changes: Iterable[Put | Delete]) -> None:
    by_index = defaultdict[str, dict[str, Put | Delete]](dict)
    for change in changes:
        earlier = by_index[change.into].get(change.id)
        if earlier is None or isinstance(change, Delete) or change.replace:
            by_index[change.into][change.id] = change
        elif isinstance(earlier, Delete):
            by_index[change.into][change.id] = change._replace(replace=True)
    for index, last in by_index.items():
        _write_index(connection, index, last)


def entries_of(connection: sqlite3.Connection, index: str, ids: Iterable[str]) -> dict[str, int]:
    statement = "SELECT id, entry FROM indices JOIN ids ON index_number = number WHERE name = ? AND id = ?"
    return dict(row for each in ids for row in connection.execute(statement, (index, each)))


def _write_index(connection: sqlite3.Connection, index: str, changes: dict[str, Put | Delete]) -> None:
    """`changes` has the one change that counts for each id."""
    connection.execute("INSERT OR IGNORE INTO indices (name) VALUES (?)", [index])
    [(number,)] = connection.execute("SELECT number FROM indices WHERE name = ?", [index])
    table, blocks, stored = table_of(index), Blocks(connection), entries_of(connection, index, changes)
    gone = {name: entry for name, entry in stored.items() if getattr(changes[name], "replace", True)}
    connection.executemany("DELETE FROM ids WHERE index_number = ? AND id = ?", [(number, n) for n in gone])
    connection.executemany(f"DELETE FROM {table.name} WHERE entry = ?", [(entry,) for entry in gone.values()])
    for block in {entry >> LINE_BITS for entry in gone.values()}:
        blocks.sweep(table, block)

    puts = [
        each for each in changes.values() if isinstance(each, Put) and (each.replace or each.id not in stored)
    ]
    if not puts:
        return
    entries = list(blocks.append(table, number, (as_line(each.document) for each in puts)))
    placed = list(zip(entries, puts, strict=True))
    # In order, they leave fuller pages.
    connection.executemany(
        "INSERT INTO ids VALUES (?, ?, ?)", sorted((number, put.id, at) for at, put in placed)
    )
    connection.executemany(
        f"INSERT INTO {table.name} VALUES (?, ?{', ?' * len(table.keys)})",
        [
            (at, number, *[to_cell(put.document.get(key.field), key) for key in table.keys])
            for at, put in placed
        ],
    )
