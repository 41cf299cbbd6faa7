"""The rows of `usage` as they are shown: named, sorted, and marked where records may be lacking."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from condorbus.common.ads.measures import DATE, Unit
from condorbus.common.ads.readable import readable
from condorbus.common.ads.values import Ad
from condorbus.common.config.loading import unknown
from condorbus.common.errors import UsageError
from condorbus.common.units import MIB
from condorbus.consumers.engine import scratch
from condorbus.consumers.engine.dataset import Dataset
from condorbus.consumers.engine.terms import MAX_TERMS, attribute
from condorbus.consumers.health.gaps import holes
from condorbus.consumers.store.aggregates import TIME, Cell, Figure, Key, from_cell, period_label, to_cell

from .columns import COLUMNS
from .dimensions import NAMES
from .hours import Asked, Place, Usage
from .resources import WASTE_COLUMNS

View = Literal["when_used", "finished", "waste"]
HEADINGS = {
    "jobs": "jobs",
    "failed": "failed",
    "core_hours": "core h",
    "gpu_hours": "GPU h",
    "badput_core_hours": "badput",
    "cpu_efficiency": "CPU",
    "memory_efficiency": "memory",
    "gpu_efficiency": "GPU",
    "median_wait_hours": "wait",
    "unused_core_hours": "unused core h",
    "requested_cpus": "cores asked",
    "enough_cpus": "enough",
    "unused_memory_gb_hours": "unused GB h",
    "requested_memory_mb": "memory asked",
    "enough_memory_mb": "enough",
    "unused_gpu_hours": "unused GPU h",
    "requested_gpus": "GPUs asked",
    "enough_gpus": "enough",
}
"""The columns of a table for people, where a row has a figure in them."""


class Report(NamedTuple):
    names: list[str]
    rows: list[Ad]
    remarks: list[str]
    complete: bool


def usage_report(dataset: Dataset, asked: Asked, view: View, sort: Sequence[str] = ()) -> Report:
    """Raises UsageError."""
    columns = WASTE_COLUMNS if view == "waste" else COLUMNS
    if (
        len(asked.by) > MAX_TERMS
        or len(set(asked.by)) < len(asked.by)
        or set(asked.by) & {*columns, "complete"}
    ):
        raise UsageError(f"--by takes up to {MAX_TERMS} different names, such as {', '.join(NAMES)} or day")
    for name in (each.lstrip("-") for each in sort):
        if name not in (*asked.by, *columns):
            raise unknown("column", name, (*asked.by, *columns))
    usage = Usage(dataset, asked)
    found: dict[Place, Ad] = getattr(usage, view)()
    lacking = _Lacking(dataset)
    rows = {
        place: dict(zip(asked.by, _labels(usage, place), strict=True))
        | figures
        | {"complete": lacking.is_complete(*usage.span(place))}
        for place, figures in found.items()
    }
    ordered = _sorted(usage, rows, sort, "unused_core_hours" if view == "waste" else "core_hours")
    is_complete = lacking.is_complete(asked.since, asked.until)
    remarks = [*lacking.remarks(), *_remarks(usage, asked, ordered)]
    return Report([*asked.by, *columns, "complete"], ordered, remarks, is_complete)


def usual_by(view: View) -> tuple[str, ...]:
    return ("user", "batch") if view == "waste" else ("user",)


def shown_figures(by: Sequence[str], sort: Sequence[str], rows: list[Ad]) -> list[str]:
    """The columns that follow `by` in a table for people."""
    names = dict.fromkeys((*HEADINGS, *(name.lstrip("-") for name in sort)))
    figures = [name for name in names if name not in by and any(row.get(name) for row in rows)]
    return figures if all(row["complete"] for row in rows) else [*figures, "complete"]


def unit_of_figure(name: str) -> Unit | None:
    if name.endswith("efficiency"):
        return Unit("share", 1)
    if name.endswith("_hours"):
        return Unit("duration" if "wait" in name else "effort", 3600)
    return Unit("size", MIB) if name.endswith("_mb") else None


class _Lacking:
    def __init__(self, dataset: Dataset) -> None:
        store = dataset.store if dataset.is_stored("history") else None
        self._doubts = dataset.doubts
        self._holes = holes(store, "history", dataset.pools) if store else []
        self._first = _first_record(dataset) if store else 0
        self._schedds: set[str] = set()
        self._is_early = False

    def is_complete(self, start: float, end: float) -> bool:
        schedds = {hole.scope for hole in self._holes if hole.overlaps(start, end)}
        is_early = 0 < start < self._first
        self._schedds |= schedds
        self._is_early |= is_early
        return not (schedds or is_early or self._doubts)

    def remarks(self) -> Iterator[str]:
        yield from (f"Incomplete: {doubt}." for doubt in self._doubts)
        if self._schedds:
            yield f"Incomplete: records of {', '.join(sorted(self._schedds))} may be lacking; see `condorbus status`."
        if self._is_early:
            yield f"Incomplete: the records begin at {readable(self._first, DATE)}."


def _first_record(dataset: Dataset) -> float:
    time = attribute(dataset.vocabulary("history"), TIME.field)
    [(first,)] = dataset.select("history").groups([], [(Figure("min", time.key), time)])
    return first or 0


def _labels(usage: Usage, place: Place) -> Iterator[object]:
    for term, cell in zip(usage.terms, place, strict=True):
        is_period = term.key.period and isinstance(cell, int | float)
        yield period_label(cell, term.key.period, term.key.zone) if is_period else from_cell(cell)  # type: ignore[arg-type]


def _sorted(usage: Usage, rows: dict[Place, Ad], sort: Sequence[str], size: str) -> list[Ad]:
    """Then the largest consumer comes first, with its periods in order."""

    def consumer(place: Place) -> Place:
        return tuple(cell for cell, term in zip(place, usage.terms, strict=True) if not term.key.period)

    def cells(place: Place, row: Ad) -> list[Cell]:
        asked = [to_cell(row[name.lstrip("-")], Key("")) for name in sort]
        return [*asked, -totals[consumer(place)], *consumer(place), *place]

    totals: Counter[Place] = Counter()
    for place, row in rows.items():
        totals[consumer(place)] += row[size]
    keyed = [(row, cells(place, row)) for place, row in rows.items()]
    descending = [name.startswith("-") for name in sort]
    keys = [
        Key("", descending=at < len(sort) and descending[at])
        for at in range(len(keyed[0][1]) if keyed else 0)
    ]
    return list(scratch.sort(keyed, keys, None))


def _remarks(usage: Usage, asked: Asked, rows: list[Ad]) -> Iterator[str]:
    if not rows:
        yield "No job of that time matches." if asked.where else "No job of that time was found."
    for name, term in zip(asked.by, usage.terms, strict=True):
        if rows and all(row[name] is None for row in rows):
            yield f"No job has {' or '.join(term.fields)}" + (
                f", which {name} goes by." if name in NAMES else "."
            )
    if count := sum(row.get("uncounted", 0) for row in rows):
        yield (
            f"{count:,} jobs are not counted in full; see `condorbus query history --where 'Uncounted!=undefined'"
            " --columns key,Uncounted`, and for what 0.1.0 stored run `condorbus rewrite`."
        )
