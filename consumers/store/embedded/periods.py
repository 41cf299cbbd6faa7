"""Groups by day or a longer period: each period by a statement of its own, and several of those at once."""

import os
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import Any

from condorbus.common.system.database import Database
from condorbus.common.units import iso
from condorbus.consumers.store.aggregates import DAYS, TIME, Figure, Key, period_end
from condorbus.consumers.store.conditions import ORDERINGS, Condition, Predicate

from .reading import Reading

THREADS = min(4, os.cpu_count() or 1)
AHEAD = 10_000
"""So many of a period's groups are fetched before they are asked for."""
Groups = Iterator[tuple[Any, ...]]


def groups(
    database: Database,
    pattern: str,
    where: Sequence[Predicate],
    keys: Sequence[Key],
    figures: Sequence[Figure],
) -> Groups:
    def of_period(tests: Sequence[Predicate], at: float | None) -> Groups:
        with database.reader() as connection:
            # Where the periods do not share out the cores, SQLite's sorter may.
            connection.execute(f"PRAGMA threads = {THREADS if at is None else 0}")
            yield from Reading(connection, pattern, tests).groups(keys, figures, at)

    def fetched(rows: Groups) -> Groups:
        return chain(list(islice(rows, AHEAD)), rows)

    periods = [key for key in keys if key.period]
    if not periods or any(key.period not in DAYS for key in periods):
        yield from of_period(where, None)
        return
    with ThreadPoolExecutor(THREADS) as threads:
        begun = deque[Future[Groups]]()
        for tests, at in _periods(database, pattern, where, periods):
            begun.append(threads.submit(fetched, of_period(tests, at)))
            if len(begun) > THREADS:
                yield from begun.popleft().result()
        for each in begun:
            yield from each.result()


def _periods(
    database: Database, pattern: str, where: Sequence[Predicate], keys: Sequence[Key]
) -> Iterator[tuple[list[Predicate], float]]:
    """For each that has documents, `where` narrowed to it, and its first time. An index alone finds them."""
    # Of two bounds on one side, SQLite may scan by the wider.
    bounds = [
        t for t in where if isinstance(t, Condition) and t.field == TIME.field and t.operator in ORDERINGS
    ]
    others = [each for each in where if each not in bounds]
    with database.reader() as connection:
        whole = Reading(connection, pattern, bounds)
        first, last = whole.time("min"), whole.time("max")
        while first is not None and last is not None and first <= last:
            since = Condition(TIME.field, ">=", iso(first))
            if (end := min(period_end(first, key.period, key.zone) for key in keys)) > last:
                yield [*others, since, Condition(TIME.field, "<=", iso(last))], first
                return
            yield [*others, since, Condition(TIME.field, "<", iso(end))], first
            first = Reading(connection, pattern, [Condition(TIME.field, ">=", iso(end))]).time("min")
