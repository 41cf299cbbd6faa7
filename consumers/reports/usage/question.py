"""The declaration of `usage`, and its rows: named, sorted, and marked where records may be lacking."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated, ClassVar

from condorbus.common.ads.derived import NONE
from condorbus.common.ads.readable import some_of, with_commas
from condorbus.common.ads.values import Ad
from condorbus.common.config.loading import unknown
from condorbus.common.errors import UsageError
from condorbus.common.units import parse_reported, period_before, range_text
from condorbus.consumers.accounting.rates import to_the_cent
from condorbus.consumers.engine.dataset import Dataset
from condorbus.consumers.engine.question import Question, ReportedSince, Texts, Until, Where, option
from condorbus.consumers.engine.result import Column, Period, Result
from condorbus.consumers.engine.tables import Block, Remark, Table, table_of
from condorbus.consumers.engine.terms import MAX_TERMS
from condorbus.consumers.health.doubts import Coverage, joined
from condorbus.consumers.store.aggregates import (
    PERIODS,
    Key,
    from_cell,
    period_end,
    period_label,
    period_start,
)
from condorbus.consumers.store.local.grouping import sorted_here
from condorbus.consumers.summaries.figures import change, share, tidy, uncounted

from .columns import COLUMNS, SHOWN, column_of, row_of
from .dimensions import NAMES
from .hours import Asked, Place, Span
from .resources import WASTE_COLUMNS
from .sums import Sums

_COMPARED = (
    *("jobs", "failed", "core_hours", "gpu_hours", "cost", "median_wait_hours", "p95_wait_hours"),
    *("unused_core_hours", "unused_memory_gb_hours", "unused_gpu_hours"),
)
_NOT_BESIDE_THE_PAST = (
    "failed",
    "badput_core_hours",
    "cpu_efficiency",
    "memory_efficiency",
    "gpu_efficiency",
)
MAX_UNLISTED = 20


class Usage(Question, frozen=True, kw_only=True):
    """Say who used how much, when, and at what cost."""

    reads_pools: ClassVar[bool] = False

    by: Annotated[
        Texts,
        option(
            f"{', '.join((*NAMES, *PERIODS))}, a column of the accounts file, any attribute or an expression."
            " Default: user.",
            "NAME,...",
        ),
    ] = ()
    since: ReportedSince = ""
    until: Until = ""
    where: Where = ()
    finished: Annotated[bool, option("Count each finished job whole, when it ended.")] = False
    waste: Annotated[bool, option("Rank by what was reserved and not used.")] = False
    compare: Annotated[bool, option("Set each row beside the period before.")] = False
    sort: Annotated[Texts, option("-NAME puts the largest first.", "NAME,...")] = ()
    limit: Annotated[int | None, option("Show only the first rows.", "N")] = None

    def __post_init__(self) -> None:
        by, figures = self.keys, self._figures(has_rates=True)
        if self.finished and self.waste:
            raise UsageError("give --finished or --waste, not both; waste always counts each job whole")
        if len(by) > MAX_TERMS or len(set(by)) < len(by) or set(by) & set(figures):
            raise UsageError(
                f"--by takes up to {MAX_TERMS} different names, such as {', '.join(NAMES)} or day"
            )
        if self.compare and (
            len(periods := [e for e in by if e.lower() in PERIODS]) > 1 or not (periods or self.since)
        ):
            raise UsageError("--compare needs --since, as in --since last-month, or one period in --by")
        for name in (each.lstrip("-") for each in self.sort):
            if name not in (*by, *figures):
                raise unknown("column", name, (*by, *figures))

    @property
    def keys(self) -> Texts:
        return self.by or (("user", "batch") if self.waste else ("user",))

    @property
    def _size(self) -> str:
        return "unused_core_hours" if self.waste else "core_hours"

    def _figures(self, *, has_rates: bool) -> Texts:
        own = WASTE_COLUMNS if self.waste else (*COLUMNS, *["cost"] * has_rates)
        before = (*(f"previous_{name}" for name in _COMPARED if name in own), "change")
        return (*own, "share", *before * self.compare, "complete")

    def answer(self, data: Dataset, before: Span | None = None) -> Result:
        """`before` is the period to compare with, if not the usual one."""
        since, until = parse_reported(self.since, self.until, data.zone, data.now)
        figures, period = self._figures(has_rates=bool(data.config.rates)), Period.of(since, until, data.now)
        if not {each.lstrip("-") for each in self.sort} <= {*self.keys, *figures}:
            raise UsageError("there is no cost to sort by, since the config has no [rates]")
        with data.at_one_moment():
            sums, coverage, rows, totals = self._rows(data, since, until)
            remarks = list(self._remarks(sums, rows, range_text(since, until, data.zone)))
            if self.compare:
                earlier, remark = self._compare(data, sums, period, before, rows, totals)
                coverage, remarks = joined([coverage, earlier]), [*remarks, remark]
        for place, row in rows.items():
            row |= zip(self.keys, _labels(sums, place), strict=True)
            pool, schedd = row.get("pool"), row.get("schedd") or row.get("ScheddName")
            row["complete"] = coverage.is_whole(*sums.span(place), pool or "", schedd or "")
            row["share"] = tidy(share(row[self._size], totals[self._size]))
            rows[place] = {name: row[name] for name in (*self.keys, *figures)}
        return Result(
            rows=_sorted(sums, rows, self.sort, self._size)[: self.limit],
            total=len(rows),
            limit=self.limit,
            columns=[*map(Column, self.keys), *map(column_of, figures)],
            totals=totals | {"share": 1 if totals[self._size] else None, "complete": coverage.is_whole()},
            period=period,
            timezone=str(data.zone),
            remarks=remarks,
        ).covered_by(coverage)

    def shown(self, result: Result) -> list[Column]:
        """Those that some row has a figure in."""
        usual = [name for name in SHOWN if not (self.compare and name in _NOT_BESIDE_THE_PAST)]
        usual = [name for name in usual if name != "share" or not (self.waste or result.total == 1)]
        names = dict.fromkeys((*usual, *(name.lstrip("-") for name in self.sort)))
        figures = [
            name for name in names if name not in self.keys and any(row.get(name) for row in result.rows)
        ]
        figures += ["complete"] * (not result.complete and "complete" not in figures)
        return [*map(Column, self.keys), *map(column_of, figures)]

    def blocks(self, result: Result, *, for_people: bool) -> Iterator[Block]:
        if not for_people:
            names = [each.name for each in result.columns]
            yield Table("", names, [list(row.values()) for row in result.rows])
        elif result.rows:
            what = "waste" if self.waste else "finished jobs" if self.finished else "usage"
            yield table_of(
                f"{what}, {result.when}", self.shown(result), result.rows, result.total_row, self.keys
            )
            if len(result.rows) != result.total:
                yield Remark(f"{len(result.rows)} of {result.total} rows; the total is of all")

    def _rows(self, data: Dataset, since: float, until: float) -> tuple[Sums, Coverage, dict[Place, Ad], Ad]:
        """With their total."""
        sums = Sums(data, self.keys, Asked(where=self.where, since=since, until=until))
        coverage = sums.jobs.coverage("ended" if self.waste or self.finished else "began")
        found = sums.waste() if self.waste else sums.finished() if self.finished else sums.when_used()
        rows = {place: each if self.waste else row_of(each) for place, each in found.items()}
        totals = self._totals(found.values())
        if sums.rates and not self.waste:
            # The order decides which of two equal rows gets a cent, so it must not depend on the store.
            places = sorted(rows, key=lambda place: repr(list(map(from_cell, place))))
            costs = to_the_cent([found[place].get("cost", 0) for place in places])
            for place, cost in zip(places, costs, strict=True):
                rows[place]["cost"] = cost
            totals["cost"] = round(sum(costs), 2)
        return sums, coverage, rows, totals

    def _compare(
        self,
        data: Dataset,
        sums: Sums,
        period: Period,
        before: Span | None,
        rows: dict[Place, Ad],
        totals: Ad,
    ) -> tuple[Coverage, str]:
        """Adds the past to the rows, and rows for those who have only a past. Returns its coverage, and a remark."""
        keys, zone = [term.key for term in sums.terms], data.zone
        if step := next((key.period for key in keys if key.period), ""):
            first, last = (
                period_start(max(0, each), step, zone) for each in (period.since, period.until - 1)
            )
            span: Span = max(0, period_start(max(0, first - 1), step, zone)), last
        else:
            span = before or period_before(period.since, period.until, zone, "" if self.until else self.since)
        _, coverage, found, total = self._rows(data, *span)
        earlier = {
            tuple(period_end(c, step, zone) if k.period else c for k, c in zip(keys, place, strict=True)): row  # type: ignore[arg-type]
            for place, row in found.items()
        }
        nothing = dict.fromkeys(WASTE_COLUMNS if self.waste else ()) | self._totals([]) | {"cost": 0}
        rows |= {place: dict(nothing) for place in earlier.keys() - rows.keys()}
        for row, past in [
            *((row, earlier.get(place, nothing)) for place, row in rows.items()),
            (totals, total),
        ]:
            row |= {f"previous_{name}": past[name] for name in _COMPARED if name in past}
            row["change"] = change(row[self._size], past[self._size])
        when = f"the whole {step} before each row's" if step else range_text(*span, zone)
        return coverage, f"The period before is {when}."

    def _totals(self, found: Iterable[Ad]) -> Ad:
        """Waits and requests do not add up."""
        sums = Counter[str]()
        for each in found:
            sums.update({n: v or 0 for n, v in each.items() if not n.endswith("wait_hours")})
        added = {name: tidy(sums[name]) for name in WASTE_COLUMNS if name.endswith(("jobs", "hours"))}
        return added if self.waste else row_of(sums)

    def _remarks(self, sums: Sums, rows: dict[Place, Ad], when: str) -> Iterator[str]:
        if not rows:
            yield f"No job of that time {'matches' if self.where else 'was found'}: {when}."
            yield from sums.jobs.filter.remarks
            yield from sums.hints()
        for at, (name, term) in enumerate(zip(self.by, sums.terms, strict=False)):
            if rows and not term.cell and all(place[at] is None for place in rows):
                yield f"No job has a {name}." if name in NAMES else f"No job has {' or '.join(term.fields)}."
        if count := sum(row.get("uncounted", 0) for row in rows.values()):
            yield f"{count:,} jobs {uncounted('history')}."
        if sums.accounts and sums.unlisted:
            names = some_of(sorted(str(each or NONE) for each in sums.unlisted), most=MAX_UNLISTED)
            yield f"Not in {sums.accounts.name} at the time, and counted under {NONE}: {names}."
        if hours := round(sums.modelless_gpu_hours, 2):
            yield (
                f"{with_commas(hours)} GPU hours are of no known model, and cost the plain gpu_hour. Jobs have their"
                " model where SYSTEM_JOB_MACHINE_ATTRS names GPUs_DeviceName."
            )


def _labels(sums: Sums, place: Place) -> Iterator[object]:
    for term, cell in zip(sums.terms, place, strict=True):
        is_period = term.key.period and isinstance(cell, int | float)
        yield period_label(cell, term.key.period, term.key.zone) if is_period else from_cell(cell)  # type: ignore[arg-type]


def _sorted(sums: Sums, rows: dict[Place, Ad], sort: Sequence[str], size: str) -> list[Ad]:
    """Then the largest consumer comes first, with its periods in order."""

    def consumer(place: Place) -> Place:
        return tuple(cell for cell, term in zip(place, sums.terms, strict=True) if not term.key.period)

    def cells(place: Place, row: Ad) -> list[object]:
        asked, own = [row[name.lstrip("-")] for name in sort], consumer(place)
        return [*asked, -totals[own], *map(from_cell, (*own, *place))]

    totals: Counter[Place] = Counter()
    for place, row in rows.items():
        totals[consumer(place)] += row[size]
    keyed = [(row, cells(place, row)) for place, row in rows.items()]
    descending = [name.startswith("-") for name in sort]
    keys = [
        Key("", descending=at < len(sort) and descending[at])
        for at in range(len(keyed[0][1]) if keyed else 0)
    ]
    return sorted_here(keyed, keys)
