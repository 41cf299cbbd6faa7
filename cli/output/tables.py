"""Summary rows as tables with bars."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from condorbus.common.ads.derived import NONE
from condorbus.common.ads.holds import HOLD_NAMES
from condorbus.common.ads.measures import Unit
from condorbus.common.ads.values import Ad
from condorbus.common.units import ago
from condorbus.consumers.health.freshness import old_ads
from condorbus.consumers.health.status import pool_health
from condorbus.consumers.hostmap.entries import Entry
from condorbus.consumers.store import Store

from .printing import Measure, Share, is_terminal, say, value_of
from .rows import Table

TOP_ROWS = 10


class _View(NamedTuple):
    """How one kind of summary is shown. The first column orders the rows."""

    dimensions: tuple[str, ...]
    columns: dict[str, Callable[[Ad], object]]


def _figure(name: str) -> Callable[[Ad], object]:
    unit = Unit("effort", 3600) if name.endswith("_hours") else None
    return lambda row: Measure(row.get(name), unit)


def _share(name: str) -> Callable[[Ad], object]:
    return lambda row: Share(row[name]) if name in row else None


VIEWS = {
    "slots": _View(
        ("site", "gpu_model", "user"),
        {
            "cores": _figure("cpus"),
            "share claimed": _share("claimed_share"),
            "idle": _figure("idle_cpus"),
            "unusable": _figure("unusable_cpus"),
            "GPUs": _figure("gpus"),
            "free": _figure("idle_gpus"),
            "slots": _figure("slots"),
        },
    ),
    "jobs": _View(
        ("user", "hold_reason"),
        {
            **{name: _figure(name) for name in ("jobs", "idle", "running", "held")},
            "memory share": lambda row: (
                Share(row["used_memory_mb"] / row["requested_memory_mb"])
                if row["requested_memory_mb"]
                else None
            ),
            "core hours": _figure("core_hours"),
            "local": _figure("local_jobs"),
        },
    ),
    "history": _View(
        ("day", "user", "project"),
        {
            **{name: _figure(name) for name in ("jobs", "succeeded", "failed", "removed")},
            "core h": _figure("core_hours"),
            "GPU h": _figure("gpu_hours"),
            "badput core h": _figure("badput_core_hours"),
            "local": _figure("local_jobs"),
        },
    ),
    "schedds": _View(
        ("schedd",),
        {
            **{name: _figure(name) for name in ("running", "idle", "held")},
            "duty cycle": _share("duty_cycle"),
            "overloaded": lambda row: "yes" if row["overloaded"] else "no",
        },
    ),
    "fair_share": _View(
        ("group", "user"),
        {
            "in use": _figure("in_use"),
            "quota": _figure("quota"),
            "priority": _figure("priority"),
            "idle jobs": _figure("idle_jobs"),
            "idle demand": _figure("idle_demand"),
        },
    ),
}


_IF_ANY = {
    "offline": "offline_cpus",
    "broken": "broken_cpus",
    "unmaterialized": "unmaterialized",
    "routed": "routed_jobs",
    "routed core h": "routed_core_hours",
    "uncounted": "uncounted",
}
"""Columns that most pools have no use for."""


def summary_tables(
    rows: list[Ad], dimensions: Sequence[str] = (), when: Callable[[float], str] = ago
) -> Iterator[Table]:
    """`when` writes a summary's time for its title."""

    def place(row: Ad) -> tuple[str, int]:
        return row["pool"], list(VIEWS).index(row["kind"])

    for _, group in groupby(sorted(rows, key=place), key=place):
        own = list(group)
        if not dimensions or any(row["by"] in dimensions for row in own):
            yield _summary_table(own, dimensions, when)


def _summary_table(rows: list[Ad], dimensions: Sequence[str], when: Callable[[float], str]) -> Table:
    total = rows[0]
    view = VIEWS[total["kind"]]
    rare = {heading: _figure(name) for heading, name in _IF_ANY.items() if total.get(name)}
    if is_terminal() and any(
        "example" in row and row["by"] in (dimensions or view.dimensions) for row in rows
    ):
        rare["for example"] = _figure("example")
    view = view._replace(columns=view.columns | rare)
    title = f"{total['pool']}: {total['kind'].replace('_', ' ')}"
    if "observed_at" in total:
        title += f", {when(total['observed_at'])}"
    if "old" in total:
        title += f" (old: {total['old']})"
    if not total["complete"]:
        title += (
            f" (incomplete: lacks {', '.join(total['missing'])})" if total.get("missing") else " (incomplete)"
        )
    table: list[list[object]] = [["total", "", *(cell(total) for cell in view.columns.values())]]
    first = next(iter(view.columns.values()))
    for by in dimensions or view.dimensions:
        chosen = [row for row in rows if row["by"] == by != "total"]
        if not dimensions and all(row["key"] == NONE for row in chosen):
            continue
        if by == "day":
            chosen.reverse()
        else:
            chosen.sort(
                key=lambda row: -(value if isinstance(value := value_of(first(row)), int | float) else 0)
            )
        shown = chosen[:TOP_ROWS] if is_terminal() and not dimensions else chosen
        table += [[by, _label(row), *(cell(row) for cell in view.columns.values())] for row in shown]
        if len(shown) < len(chosen):
            table.append([by, f"{len(chosen) - len(shown)} more: --by {by}", *[None] * len(view.columns)])
    if is_terminal():
        return Table(title, ("", *view.columns), _in_sections(table))
    return Table(title, ("by", "key", *view.columns), table)


def _in_sections(table: list[list[object]]) -> Iterator[list[object]]:
    """A heading for each dimension leaves more of a narrow screen to the keys than a column does."""
    for by, rows in groupby(table, key=lambda row: row[0]):
        for at, (_, key, *cells) in enumerate(rows):
            if at == 0 and by != "total":
                yield [f"by {by}", *[None] * len(cells)]
            yield ["total" if by == "total" else f"  {key}", *cells]


def _label(row: Ad) -> str:
    """A hold reason goes by its code, so a person gets HTCondor's name for it too."""
    key = str(row["key"])
    is_code = is_terminal() and row["by"] == "hold_reason" and key.isdecimal()
    return f"{key} {HOLD_NAMES.get(int(key), '')}".rstrip() if is_code else key


def warn_of_old(store: Store, pools: list[str], kind: str = "") -> None:
    """For a command that shows what is alive now."""
    for pool in pool_health(store, pools):
        if pool.stale:
            say(f"The pool {pool.pool} is stale. Its last good poll: {ago(pool.ok_at)}.")
    for sentence in old_ads(store, kind, pools):
        say(sentence)


def host_table(entries: Iterable[Entry], title: str = "") -> Table:
    rows = [(entry.machine, " ".join(entry.hosts), entry.source, entry.home_pool) for entry in entries]
    return Table(title, ("machine", "collectors", "source", "home pool"), rows)
