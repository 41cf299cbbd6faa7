"""The standing reasons of whole pools: as the service has stored them or worked out now, and as tables."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from condorbus.common.ads.readable import counted
from condorbus.common.ads.values import Ad
from condorbus.common.system import clock
from condorbus.common.units import ago
from condorbus.consumers.engine.dataset import Dataset
from condorbus.consumers.engine.result import Column, Result
from condorbus.consumers.engine.tables import Block, Table
from condorbus.consumers.health.doubts import joined
from condorbus.consumers.store import indices, latest
from condorbus.consumers.summaries.standing import FIGURES, KIND, Standing

from .idle.pool import added_up, pool_rows

MANY_ADS = 20_000
"""With more jobs and slots, the stored reasons serve if they are current."""
SHOWN_USERS = 3


def worked_out(data: Dataset) -> dict[str, Standing]:
    """By pool. From the store, the pools that share a schedd with those asked for are looked at too."""
    began, asked = clock.now(), data.ads.pools
    if data.pools and data.source is None:
        shared = (each.listed_by for each in data.hosts.values() if not set(each.listed_by).isdisjoint(asked))
        data = Dataset(data.config, data.store, None, sorted(set(asked).union(*shared)), data.zone)
    rows, places = pool_rows(data)
    coverage = joined(map(data.coverage, ("job", "slot")))
    return {
        pool: Standing(
            began, coverage.is_whole(pool=pool), [row for row in rows if row["pool"] == pool], places[pool]
        )
        for pool in asked
    }


def answer(data: Dataset, by: Sequence[str], *, is_urgent: bool) -> Result:
    count = sum(data.store.count(indices.current(kind)) for kind in ("job", "slot")) if data.store else 0
    stored = stored_reasons(data) if is_urgent or count > MANY_ADS else {}
    found = stored or worked_out(data)
    rows = added_up((row | {"pool": pool} for pool, each in found.items() for row in each.rows), by)
    coverage = joined(map(data.coverage, ("job", "slot")))
    times = [each.observed_at for each in stored.values()] or [
        e.read_at for e in coverage.freshness if e.read_at
    ]
    remarks = [f"This is as of {ago(min(times))}."] if times and coverage.is_whole() else []
    if not rows:
        remarks.append(
            "No job and no core is idle."
            if found
            else "Nothing is stored. Name a collector with --pool NAME=HOST."
        )
    names = ("pool", "of", "reason", "says", "setting", *by, *FIGURES, "users")
    return Result(
        rows=rows,
        total=len(rows),
        columns=[Column(name, is_figure=name in FIGURES) for name in names],
        totals={name: sum(row[name] for row in rows) for name in FIGURES},
        remarks=remarks,
        timezone=str(data.zone),
    ).covered_by(coverage)


def tables(result: Result, *, for_people: bool) -> Iterator[Block]:
    """A pipe gets all rows as one table."""
    if not for_people:
        yield Table("", result.columns, [[row[each.name] for each in result.columns] for row in result.rows])
        return
    parts = defaultdict[tuple[str, str], list[Ad]](list)
    for row in result.rows:
        parts[row["pool"], row["of"]].append(row)
    for (pool, of), rows in parts.items():
        sums = {name: total for name in FIGURES if (total := sum(row[name] for row in rows))}
        cells: dict[Column, list[object]] = {
            **{
                Column(name, name.replace("gpus", "GPUs"), is_figure=True): [r[name] for r in rows]
                for name in sums
            },
            Column("why"): [row["says"] for row in rows],
            Column("whose" if of == "jobs" else "wanted by"): [_users_of(row) for row in rows],
            Column("setting"): [row["setting"] for row in rows],
        }
        cells = {column: own for column, own in cells.items() if any(own)}
        things = " and ".join(
            counted(n, "idle " + name[:-1].replace("gpu", "GPU")) for name, n in sums.items()
        )
        yield Table(f"{pool}: {things}", list(cells), zip(*cells.values(), strict=True))


def _users_of(row: Ad) -> str:
    users = row["users"]
    return ", ".join(users[:SHOWN_USERS]) + " and others" * (len(users) > SHOWN_USERS)


def stored_reasons(data: Dataset) -> dict[str, Standing]:
    """Empty unless every pool has current ones."""
    if data.source or (store := data.store) is None:
        return {}
    found = {pool: latest.get(store, KIND, pool, KIND, Standing) for pool in data.ads.pools}
    current = {pool: each for pool, each in found.items() if each and each.is_current}
    return current if current.keys() == found.keys() else {}
