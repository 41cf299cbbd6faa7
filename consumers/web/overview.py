"""Gathers what the first page shows."""

from collections import defaultdict
from contextlib import closing
from itertools import pairwise
from statistics import median

import msgspec

from condorbus.common import clock
from condorbus.common.ads.values import Ad
from condorbus.common.bus import open_bus
from condorbus.common.config.settings import Config
from condorbus.common.errors import CondorbusError
from condorbus.common.messages.events import Gap
from condorbus.common.units import iso
from condorbus.consumers.reports.hostmap import Entry
from condorbus.consumers.state.gaps import open_gaps
from condorbus.consumers.state.health import PoolHealth, QueueHealth, pool_health, queue_health
from condorbus.consumers.state.hosts import stored_entries
from condorbus.consumers.state.summaries import latest_rows
from condorbus.consumers.store import Condition, Store

TREND_SECONDS = 86400
WIDTH, HEIGHT = 1000, 100
HOLE = 5
"""A line breaks where polls are this many times further apart than usual."""


class Trend(msgspec.Struct):
    start: float
    end: float
    top: float
    lines: dict[str, list[str]]
    """For each figure, the points of each unbroken stretch."""


class PoolView(msgspec.Struct):
    name: str
    health: PoolHealth | None = None
    rows: dict[tuple[str, str], list[Ad]] = {}
    """By the summary's kind, and the dimension."""
    trend: Trend | None = None


class Overview(msgspec.Struct):
    now: float
    pools: list[PoolView]
    hosts: list[Entry]
    gaps: list[tuple[str, Gap]]
    queues: list[QueueHealth] = []
    bus_error: str = ""


def overview(config: Config, store: Store, wanted: list[str]) -> Overview:
    now = clock.now()
    pools = {each.pool: PoolView(each.pool, each) for each in pool_health(store, wanted)}
    for row in latest_rows(store, wanted):
        pool = pools.setdefault(row["pool"], PoolView(row["pool"]))
        pool.rows.setdefault((row["kind"], row["by"]), []).append(row)
    for name, totals in _totals(store, now - TREND_SECONDS).items():
        if name in pools and len(totals) > 1:
            pools[name].trend = _trend(sorted(totals, key=lambda row: row["observed_at"]))
    entries = sorted(stored_entries(store, config.hostmap).items())
    hosts = [entry for _, entry in entries if not wanted or set(wanted) & set(entry.pools)]
    found = Overview(now, [pools[name] for name in sorted(pools)], hosts, list(open_gaps(store, wanted)))
    try:
        with closing(open_bus(config)) as bus:
            found.queues = list(queue_health(bus, config.namespace).values())
    except CondorbusError as error:
        found.bus_error = str(error)
    return found


def _totals(store: Store, since: float) -> dict[str, list[Ad]]:
    where = [Condition("key", "is", "total"), Condition("@timestamp", ">=", iso(since))]
    fields = ("pool", "by", "complete", "observed_at", "cpus", "claimed_cpus")
    by_pool = defaultdict(list)
    for row in store.search("summary-slots-*", where, fields=fields):
        if row["by"] == "total" and row["complete"]:
            by_pool[row["pool"]].append(row)
    return by_pool


def _trend(totals: list[Ad]) -> Trend:
    start, end = totals[0]["observed_at"], totals[-1]["observed_at"]
    top = max(1, *(row["cpus"] for row in totals))
    usual = median(later["observed_at"] - earlier["observed_at"] for earlier, later in pairwise(totals))
    stretches = [totals[:1]]
    for earlier, later in pairwise(totals):
        if later["observed_at"] - earlier["observed_at"] > max(60, HOLE * usual):
            stretches.append([])
        stretches[-1].append(later)

    def points(rows: list[Ad], figure: str) -> str:
        across = [(row["observed_at"] - start) / (end - start or 1) * WIDTH for row in rows]
        line = [(x, HEIGHT * (1 - row[figure] / top)) for x, row in zip(across, rows, strict=True)]
        return " ".join(f"{x:.1f},{y:.1f}" for x, y in [(across[0], HEIGHT), *line, (across[-1], HEIGHT)])

    lines = {figure: [points(rows, figure) for rows in stretches] for figure in ("cpus", "claimed_cpus")}
    return Trend(start, end, top, lines)
