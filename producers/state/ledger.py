"""Counts the distinct records that were sent for each daemon, kind and day, so that the store can be checked."""

import hashlib
import sqlite3
import threading
import uuid
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from datetime import date
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

import msgspec

from condorbus.common.messages.events import Count, Gap, Reread
from condorbus.common.system import clock
from condorbus.common.units import day_of

from .file import State

KEYS_SECONDS = 30 * 86400
"""A day's keys are kept for this long after it last got a record. Its count stays, and can then only be too low."""
MAX_GAPS = 100
_OF_SOURCE = "pool = ? AND kind = ? AND scope = ?"


class Source(NamedTuple):
    pool: str
    kind: str
    scope: str


class Entry(NamedTuple):
    """Where the store files one record."""

    key: str
    name: str
    time: float


class Ledger:
    def __init__(self, state: State) -> None:
        self._state = state
        self._naming = threading.Lock()

    def name(self) -> str:
        """It gets a new one when its file is lost."""
        with self._naming:
            if not (name := self._state.get("ledger", str)):
                self._state.put("ledger", name := uuid.uuid4().hex)
        return name

    def add(self, source: Source, entries: Iterable[Entry]) -> None:
        """A record that is in the ledger already is not counted again."""
        by_day: defaultdict[tuple[str, date], list[Entry]] = defaultdict(list)
        for entry in entries:
            by_day[entry.name, day_of(entry.time)].append(entry)

        def write(connection: sqlite3.Connection) -> None:
            for (name, day), of_day in by_day.items():
                _add(connection, (*source, name, day.isoformat()), of_day)

        self._state.change(write)

    def add_gap(self, source: Source, gap: Gap) -> None:
        def write(connection: sqlite3.Connection) -> None:
            connection.execute("REPLACE INTO gaps VALUES (?, ?, ?, ?, ?)", [*source, gap.key, text])
            oldest = (
                f"SELECT rowid FROM gaps WHERE {_OF_SOURCE} ORDER BY rowid DESC LIMIT -1 OFFSET {MAX_GAPS}"
            )
            connection.execute(f"DELETE FROM gaps WHERE rowid IN ({oldest})", source)

        text = msgspec.json.encode(gap)
        self._state.change(write)

    def not_reread_since(self, source: Source, when: float) -> set[date]:
        select = f"SELECT day FROM days WHERE {_OF_SOURCE} GROUP BY day HAVING total(reread_at > ?) = 0"
        return {date.fromisoformat(day) for (day,) in self._state.read(select, [*source, when])}

    def note_reread(
        self, source: Source, days: Collection[date], when: float, held: Mapping[tuple[str, date], int] | None
    ) -> None:
        """`held` is what the daemon gave, by name and day. None if the read broke off."""

        def write(connection: sqlite3.Connection) -> None:
            select = f"SELECT number, name, day, count FROM days WHERE {_OF_SOURCE}"
            for number, name, text, count in connection.execute(select, source).fetchall():
                if (day := date.fromisoformat(text)) in days:
                    gone = 0 if held is None else max(0, count - held.get((name, day), 0))
                    connection.execute(
                        "UPDATE days SET reread_at = ?, gone = ? WHERE number = ?", [when, gone, number]
                    )

        self._state.change(write)

    def counts(self, pool: str) -> list[Count]:
        select = """SELECT kind, scope, name, day, count, newest, reread_at, gone FROM days
            WHERE pool = ? ORDER BY kind, scope, name, day"""
        counts: dict[tuple[str, str, str], Count] = {}
        for place, rows in groupby(self._state.read(select, [pool]), itemgetter(0, 1, 2)):
            count = counts[place] = Count(ad_kind=place[0], scope=place[1], name=place[2])
            for _, _, _, text, sent, count.newest, reread_at, gone in rows:
                count.days[day := date.fromisoformat(text)] = sent
                if reread_at:
                    count.reread[day] = Reread(reread_at, gone)
        for kind, scope, text in self._state.read("SELECT kind, scope, gap FROM gaps WHERE pool = ?", [pool]):
            count = counts.setdefault((kind, scope, scope), Count(ad_kind=kind, scope=scope, name=scope))
            count.gaps.append(msgspec.json.decode(text, type=Gap))
        return list(counts.values())

    def drop_old_keys(self) -> None:
        def write(connection: sqlite3.Connection) -> None:
            connection.execute(
                f"DELETE FROM keys WHERE number IN (SELECT number FROM days WHERE {old})", when
            )
            connection.execute(f"UPDATE days SET keys = 0 WHERE {old}", when)

        old, when = "keys > 0 AND sent_at < ?", [clock.now() - KEYS_SECONDS]
        self._state.change(write)


def _add(connection: sqlite3.Connection, place: tuple[str, ...], entries: list[Entry]) -> None:
    connection.execute(
        "INSERT OR IGNORE INTO days (pool, kind, scope, name, day) VALUES (?, ?, ?, ?, ?)", place
    )
    [(number,)] = connection.execute(
        f"SELECT number FROM days WHERE {_OF_SOURCE} AND name = ? AND day = ?", place
    )
    digests = ((number, hashlib.blake2b(each.key.encode(), digest_size=8).digest()) for each in entries)
    new = connection.executemany("INSERT OR IGNORE INTO keys VALUES (?, ?)", digests).rowcount
    connection.execute(
        """UPDATE days SET keys = keys + :new, count = max(count, keys + :new), newest = max(newest, :newest),
            sent_at = :now WHERE number = :number""",
        {"new": new, "newest": max(each.time for each in entries), "now": clock.now(), "number": number},
    )
