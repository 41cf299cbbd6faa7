"""The declaration of `usage`, and its rows: named, sorted, and marked where records may be lacking."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Annotated, ClassVar

from condorbus.common.ads.values import Ad
from condorbus.common.config.loading import unknown
from condorbus.common.errors import UsageError
from condorbus.common.units import parse_range, range_text
from condorbus.consumers.engine.dataset import Dataset
from condorbus.consumers.engine.question import Question, Since, Texts, Until, Where, option
from condorbus.consumers.engine.result import Column, Period, Result
from condorbus.consumers.engine.tables import Block, Remark, Table, table_of
from condorbus.consumers.engine.terms import MAX_TERMS
from condorbus.consumers.store.aggregates import PERIODS, Key, from_cell, period_label
from condorbus.consumers.store.local.grouping import sorted_here
from condorbus.consumers.summaries.figures import tidy, uncounted

from .columns import COLUMNS, SHOWN, column_of, row_of
from .dimensions import NAMES
from .hours import Accounts, Asked, Place
from .resources import WASTE_COLUMNS


class Usage(Question, frozen=True, kw_only=True):
    """Say who used how much, and when."""

    reads_pools: ClassVar[bool] = False

    by: Annotated[
        Texts,
        option(
            f"{', '.join((*NAMES, *PERIODS))}, any attribute or an expression. Default: user.", "NAME,..."
        ),
    ] = ()
    since: Since = ""
    until: Until = ""
    where: Where = ()
    finished: Annotated[bool, option("Count each finished job whole, when it ended.")] = False
    waste: Annotated[bool, option("Rank by what was reserved and not used.")] = False
    sort: Annotated[Texts, option("-NAME puts the largest first.", "NAME,...")] = ()
    limit: Annotated[int | None, option("Show only the first rows.", "N")] = None

    def __post_init__(self) -> None:
        by = self.keys
        if self.finished and self.waste:
            raise UsageError("give --finished or --waste, not both; waste always counts each job whole")
        if len(by) > MAX_TERMS or len(set(by)) < len(by) or set(by) & set(self._figures):
            raise UsageError(
                f"--by takes up to {MAX_TERMS} different names, such as {', '.join(NAMES)} or day"
            )
        for name in (each.lstrip("-") for each in self.sort):
            if name not in (*by, *self._figures):
                raise unknown("column", name, (*by, *self._figures))

    @property
    def keys(self) -> Texts:
        return self.by or (("user", "batch") if self.waste else ("user",))

    @property
    def _figures(self) -> Texts:
        return (*(WASTE_COLUMNS if self.waste else COLUMNS), "complete")

    def answer(self, data: Dataset) -> Result:
        since, until = parse_range(self.since, self.until, data.zone)
        with data.at_one_moment():
            accounts = Accounts(data, Asked(by=self.keys, where=self.where, since=since, until=until))
            coverage, rows = accounts.coverage("ended" if self.waste or self.finished else "began"), {}
            found = (
                accounts.waste()
                if self.waste
                else accounts.finished()
                if self.finished
                else accounts.when_used()
            )
        for place, sums in found.items():
            row: Ad = dict(zip(self.keys, _labels(accounts, place), strict=True))
            pool, schedd = row.get("pool"), row.get("schedd") or row.get("ScheddName")
            is_whole = coverage.is_whole(*accounts.span(place), pool or "", schedd or "")
            rows[place] = row | (sums if self.waste else row_of(sums)) | {"complete": is_whole}
        ordered = _sorted(accounts, rows, self.sort, "unused_core_hours" if self.waste else "core_hours")
        return Result(
            rows=ordered[: self.limit],
            total=len(rows),
            limit=self.limit,
            columns=[*map(Column, self.keys), *map(column_of, self._figures)],
            totals=self._totals(list(found.values())) | {"complete": coverage.is_whole()},
            period=Period.of(since, until),
            timezone=str(data.zone),
            remarks=list(self._remarks(accounts, ordered, range_text(since, until, data.zone))),
        ).covered_by(coverage)

    def shown(self, result: Result) -> list[Column]:
        """Those that some row has a figure in."""
        names = dict.fromkeys((*SHOWN, *(name.lstrip("-") for name in self.sort)))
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

    def _totals(self, found: list[Ad]) -> Ad:
        """Waits and requests do not add up."""
        sums = Counter[str]()
        for each in found:
            sums.update({n: v or 0 for n, v in each.items() if not n.endswith("wait_hours")})
        added = {name: tidy(sums[name]) for name in WASTE_COLUMNS if name.endswith(("jobs", "hours"))}
        return added if self.waste else row_of(sums)

    def _remarks(self, accounts: Accounts, rows: list[Ad], when: str) -> Iterator[str]:
        if not rows:
            yield f"No job of that time {'matches' if self.where else 'was found'}: {when}."
            yield from accounts.filter.remarks
        for name, term in zip(self.by, accounts.terms, strict=False):
            if rows and all(row[name] is None for row in rows):
                yield f"No job has a {name}." if name in NAMES else f"No job has {' or '.join(term.fields)}."
        if count := sum(row.get("uncounted", 0) for row in rows):
            yield f"{count:,} jobs {uncounted('history')}."


def _labels(accounts: Accounts, place: Place) -> Iterator[object]:
    for term, cell in zip(accounts.terms, place, strict=True):
        is_period = term.key.period and isinstance(cell, int | float)
        yield period_label(cell, term.key.period, term.key.zone) if is_period else from_cell(cell)  # type: ignore[arg-type]


def _sorted(accounts: Accounts, rows: dict[Place, Ad], sort: Sequence[str], size: str) -> list[Ad]:
    """Then the largest consumer comes first, with its periods in order."""

    def consumer(place: Place) -> Place:
        return tuple(cell for cell, term in zip(place, accounts.terms, strict=True) if not term.key.period)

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
