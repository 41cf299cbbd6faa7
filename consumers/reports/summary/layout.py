"""Summary rows as tables with bars."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from condorbus.common.ads.derived import NONE
from condorbus.common.ads.holds import HOLD_NAMES
from condorbus.common.ads.measures import Unit
from condorbus.common.ads.values import Ad
from condorbus.consumers.engine.result import Column, Result
from condorbus.consumers.engine.tables import Table
from condorbus.consumers.health.doubts import states_of
from condorbus.consumers.summaries import fairshare
from condorbus.consumers.summaries.figures import share

TOP_ROWS = 10


class _View(NamedTuple):
    """How one kind of summary is shown. Each figure is `NAME` or `NAME=HEADING`, and the first orders the rows."""

    dimensions: tuple[str, ...]
    figures: str


VIEWS = {
    "slots": _View(
        ("site", "gpu_model", "user"),
        "cpus=cores,claimed_share=share claimed,idle_cpus=idle,unusable_cpus=unusable,gpus=GPUs,idle_gpus=free,slots",
    ),
    "jobs": _View(
        ("user", "hold_reason"),
        "jobs,idle,running,held,memory_share=memory share,core_hours=core hours,local_jobs=local",
    ),
    "history": _View(
        ("day", "user", "project"),
        "jobs,succeeded,failed,removed,core_hours=core h,gpu_hours=GPU h,"
        "badput_core_hours=badput core h,local_jobs=local",
    ),
    "schedds": _View(("schedd",), "running,idle,held,duty_cycle=duty cycle,overloaded"),
    "fair_share": _View(
        ("group", "user"), "in_use=in use,quota,priority,idle_jobs=idle jobs,idle_demand=idle demand"
    ),
}
_IF_ANY = (
    "offline_cpus=offline,broken_cpus=broken,unmaterialized,routed_jobs=routed,"
    "routed_core_hours=routed core h,uncounted"
)
"""Columns that most pools have no use for."""
_WORKED_OUT_FROM = {"history": ("history", "job"), fairshare.KIND: tuple(fairshare.NEEDS)}
"""The summaries that are not stored, with the kinds of ad that they add up."""


def summary_tables(
    result: Result, dimensions: Sequence[str], when: Callable[[Ad], str], *, for_people: bool
) -> Iterator[Table]:
    """`when` writes a summary's time for its title, given its row of totals."""

    def place(row: Ad) -> tuple[str, int]:
        return row["pool"], list(VIEWS).index(row["kind"])

    for _, group in groupby(sorted(result.rows, key=place), key=place):
        total, *others = group
        if not dimensions or any(row["by"] in dimensions for row in (total, *others)):
            yield _table(_title(total, when(total), result), total, others, dimensions, for_people)


def _columns(figures: str) -> Iterator[Column]:
    for name, _, heading in (each.partition("=") for each in figures.split(",")):
        is_share = name.endswith(("_share", "duty_cycle"))
        unit = Unit("share", 1) if is_share else Unit("effort", 3600) if name.endswith("_hours") else None
        yield Column(name, heading, unit, is_figure=True, has_bar=is_share)


def _title(total: Ad, when: str, result: Result) -> str:
    title = f"{total['pool']}: {total['kind'].replace('_', ' ')}" + f", {when}" * bool(when)
    if rests_on := _WORKED_OUT_FROM.get(total["kind"]):
        return title + states_of(
            d for d in result.doubts if d.kind in rests_on and d.pool in ("", total["pool"])
        )
    if total.get("missing"):
        title += f" (incomplete: lacks {', '.join(total['missing'])})"
    if "old" in total:
        return f"{title} (out of date: {total['old']})"
    return title + " (incomplete)" * (not total["complete"] and not total.get("missing"))


def _table(title: str, total: Ad, rows: list[Ad], dimensions: Sequence[str], for_people: bool) -> Table:
    def cells(row: Ad) -> list[object]:
        memory = share(row.get("used_memory_mb", 0), row.get("requested_memory_mb", 0))
        made = {"memory_share": memory, "overloaded": "yes" if row.get("overloaded") else "no"}
        return [made.get(each.name, row.get(each.name)) for each in columns]

    view = VIEWS[total["kind"]]
    columns = [*_columns(view.figures), *(each for each in _columns(_IF_ANY) if total.get(each.name))]
    if for_people and any("example" in row and row["by"] in (dimensions or view.dimensions) for row in rows):
        columns.append(Column("example", "for example"))
    table: list[list[object]] = [["total", "", *cells(total)]]
    for by in dimensions or view.dimensions:
        chosen = [row for row in rows if row["by"] == by]
        if not dimensions and all(row["key"] == NONE for row in chosen):
            continue
        chosen = chosen[::-1] if by == "day" else sorted(chosen, key=lambda row: -row.get(columns[0].name, 0))
        shown = chosen[:TOP_ROWS] if for_people and not dimensions else chosen
        table += [[by, _label(row) if for_people else row["key"], *cells(row)] for row in shown]
        if len(shown) < len(chosen):
            table.append([by, f"{len(chosen) - len(shown)} more: --by {by}", *[None] * len(columns)])
    return (
        Table(title, ("", *columns), _in_sections(table))
        if for_people
        else Table(title, ("by", "key", *columns), table)
    )


def _in_sections(table: list[list[object]]) -> Iterator[list[object]]:
    """A heading for each dimension leaves more of a narrow screen to the keys than a column does."""
    for by, rows in groupby(table, key=lambda row: row[0]):
        for at, (_, key, *cells) in enumerate(rows):
            if at == 0 and by != "total":
                yield [f"by {by}", *[None] * len(cells)]
            yield ["total" if by == "total" else f"  {key}", *cells]


def _label(row: Ad) -> str:
    """A hold reason goes by its code, and a user has a fair share in each group, so a person gets those names too."""
    key = str(row["key"])
    if row["by"] == "hold_reason" and key.isdecimal():
        return f"{key} {HOLD_NAMES.get(int(key), '')}".rstrip()
    return key if row.get("submitter", key) == key else f"{key} in {row['group']}"
