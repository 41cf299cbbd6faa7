"""The declaration of `capacity`, and its rows, whose parts add up."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Annotated, ClassVar

from condorbus.common.ads.derived import NONE
from condorbus.common.ads.measures import Unit
from condorbus.common.ads.readable import readable, with_commas
from condorbus.common.ads.values import Ad
from condorbus.common.config.loading import unknown
from condorbus.common.errors import UsageError
from condorbus.common.units import parse_reported, range_text
from condorbus.consumers.engine.dataset import Dataset
from condorbus.consumers.engine.question import Question, ReportedSince, Texts, Until, option
from condorbus.consumers.engine.result import Column, Period, Result
from condorbus.consumers.engine.tables import Block, Table, table_of
from condorbus.consumers.health.doubts import Coverage, Doubt, joined
from condorbus.consumers.health.freshness import last_polls
from condorbus.consumers.store import Store
from condorbus.consumers.store.aggregates import PERIODS, TIME, period_end, period_label, period_start
from condorbus.consumers.summaries.figures import share, tidy

from .claims import claimed_parts, job_hours
from .parts import PARTS, UNITS, WORDS, hours
from .rollups import DIMENSIONS, capacity_hours
from .spans import ByPool, Span, clipped, gaps, hours_in, merged

_PERIODS = PERIODS[1:]
_NAMES = ("pool", *DIMENSIONS, *_PERIODS)
EFFORT, SHARE, TIME_SPENT = Unit("effort", 3600), Unit("share", 1), Unit("duration", 3600)
DETAIL = "· "
"""Before a part of a part. A dash would begin a formula in a spreadsheet."""
MAX_PERIODS = 20_000
SURPLUS = 1.05
"""Jobs with more than so many times the claimed hours deserve a remark."""
_HEADINGS = {"waiting": "idle, jobs waited", "no_demand": "no demand", "unknown_demand": "demand not known"}
_COLUMNS = [
    *(
        Column(hours(name, unit), unit=EFFORT, is_figure=True)
        for unit in UNITS
        for name in ("capacity", *(each for part, own in PARTS.items() for each in (part, *own)), "job")
    ),
    *(Column(name, unit=SHARE, is_figure=True) for name in ("claimed_share", "claimed_gpu_share")),
    Column("full_hours", unit=TIME_SPENT, is_figure=True),
    Column("observed_hours", unit=TIME_SPENT, is_figure=True),
    Column("unobserved_hours", "not observed", TIME_SPENT, True),
    Column("complete", is_figure=True),
]
Place = tuple[str, str, float]
"""A pool, a site or GPU model, and the start of a period. Each is empty or 0 unless it is asked for."""


class Capacity(Question, frozen=True, kw_only=True):
    """Account for every core hour and GPU hour that the pool had."""

    reads_pools: ClassVar[bool] = False
    reads_files: ClassVar[bool] = False

    by: Annotated[Texts, option(f"{', '.join(_NAMES)}. Default: pool.", "NAME,...")] = ()
    since: ReportedSince = ""
    until: Until = ""

    def __post_init__(self) -> None:
        if strangers := set(self.by).difference(_NAMES):
            raise unknown("dimension", min(strangers), _NAMES)
        if any(sum(map(self.by.count, each)) > 1 for each in (["pool"], DIMENSIONS, _PERIODS)):
            raise UsageError("--by takes pool, one of site and gpu_model, and one period")

    @property
    def keys(self) -> Texts:
        return self.by or ("pool",)

    @property
    def period(self) -> str:
        return next((name for name in self.by if name in _PERIODS), "")

    @property
    def _dimension(self) -> str:
        return next((name for name in self.by if name in DIMENSIONS), "total")

    def answer(self, data: Dataset) -> Result:
        since, until = parse_reported(self.since, self.until, data.zone, data.now)
        result = Result(
            columns=[*map(Column, self.keys), *_COLUMNS], period=Period.of(since, until, data.now)
        )
        result.timezone, span = str(data.zone), (since, max(since, min(until, data.now)))
        with data.at_one_moment():
            sums, seen, coverage = self._sums(data, data.store, span) if data.store else ({}, {}, Coverage())
        # With no start given, each pool begins where it was first observed.
        unseen = {pool: gaps(own, since or (own or [span])[0][0], span[1]) for pool, own in seen.items()}
        coverage = joined([Coverage((), list(_doubts(unseen, data))), coverage])
        if not any(seen.values()):
            cause = f"no summary of slots is stored of {result.when}"
            return result.covered_by(
                Coverage((), [Doubt("incomplete", "slot", "", "", "the capacity", cause, *span)])
            )
        span = since or min(own[0][0] for own in seen.values() if own), span[1]
        result.period = Period.of(span[0], until, data.now)

        def row_of(sums: Counter[str], pools: Sequence[str], start: float, end: float) -> Ad:
            lacking = hours_in(clipped((each for pool in pools for each in unseen[pool]), start, end))
            times = hours_in(clipped((each for pool in pools for each in seen[pool]), start, end))
            figures = _figures(sums) | {"observed_hours": times, "unobserved_hours": lacking}
            # Where the pools are full at different times, no figure says for how long any was.
            figures["full_hours"] = (
                sums["full_hours"] if len(pools) == 1 and self._dimension == "total" else None
            )
            figures["complete"] = all(coverage.is_whole(start, end, pool) for pool in pools)
            return {each.name: tidy(figures[each.name]) for each in _COLUMNS}

        for (pool, key, start), (begin, end) in self._places(sums, list(seen), span, data):
            labels = {"pool": pool, self._dimension: None if key == NONE else key}
            labels[self.period] = self.period and period_label(start, self.period, data.zone)
            own = row_of(sums.get((pool, key, start), Counter()), [pool] if pool else list(seen), begin, end)
            result.rows.append({name: labels[name] for name in self.keys} | own)
        result.total, result.totals = (
            len(result.rows),
            row_of(sum(sums.values(), Counter()), list(seen), *span),
        )
        result.remarks = list(self._remarks(result.rows, result.totals))
        return result.covered_by(coverage)

    def shown(self, result: Result) -> list[Column]:
        """Those that some row has a figure in. The parts are in core hours, but by GPU model in GPU hours."""
        unit = "gpu" if self._dimension == "gpu_model" else "core"
        columns = [
            Column(hours("capacity", unit), f"{unit.replace('gpu', 'GPU')} h", EFFORT, True),
            Column("claimed_gpu_share" if unit == "gpu" else "claimed_share", "full", SHARE, True),
            *(Column(hours(part, unit), _HEADINGS.get(part, part), EFFORT, True) for part in PARTS),
            _COLUMNS[-2],
        ]
        figures = [each for each in columns if any(row[each.name] for row in result.rows)]
        return [*map(Column, self.keys), *figures]

    def blocks(self, result: Result, *, for_people: bool) -> Iterator[Block]:
        if not for_people:
            yield Table(
                "", [each.name for each in result.columns], [list(row.values()) for row in result.rows]
            )
        elif result.totals:
            rows = [row for row in result.rows if row.get("gpu_model", True) or row["capacity_gpu_hours"]]
            yield table_of(f"capacity, {result.when}", self.shown(result), rows, result.total_row, self.keys)
            parts = by_part(result.totals)
            yield table_of("what became of it", parts.columns, parts.rows, parts.totals)

    def _sums(
        self, data: Dataset, store: Store, span: Span
    ) -> tuple[dict[Place, Counter[str]], ByPool, Coverage]:
        """With when each pool was observed. A pool that is neither polled nor of that time is left out."""
        by, period = (
            self._dimension,
            TIME._replace(period=self.period, zone=data.zone) if self.period else None,
        )
        observed = capacity_hours(store, data.ads.pools, by, period, span)
        polled = {
            pool
            for pool, last in last_polls(store)
            if last.poll.ad_kind == "slot" and last.first_at < span[1]
        }
        seen = {p: own for p, own in observed.spans.items() if own or p in polled or p in data.pools}
        if not any(seen.values()):
            return {}, seen, Coverage()
        # Jobs of other times count for nothing.
        starts, ends = zip(*merged(each for own in seen.values() for each in own), strict=True)
        jobs, coverage = job_hours(data, store, seen, by, self.period, (starts[0], ends[-1]))
        sums = defaultdict[Place, Counter[str]](Counter)
        for pool, row, start in sorted(
            each for each in {*observed.hours, *jobs} if each[1].startswith(f"{by}#")
        ):
            own = observed.hours[pool, row, start]
            place = pool * ("pool" in self.keys), row.partition("#")[2] * (by != "total"), start
            sums[place].update({**own, **claimed_parts(own, jobs[pool, row, start])})
        return sums, seen, coverage

    def _places(
        self, sums: dict[Place, Counter[str]], pools: list[str], span: Span, data: Dataset
    ) -> Iterator[tuple[Place, Span]]:
        """The largest first, each with all its periods in order, also those in which it was not observed."""
        sizes = Counter(
            {(pool, ""): 0 for pool in pools if "pool" in self.keys and self._dimension == "total"}
        )
        for (pool, key, _), own in sums.items():
            sizes[pool, key] += _figures(own)[hours("capacity", "gpu" if "gpu_model" in self.by else "core")]
        periods, at = ({}, span[0]) if self.period else ({0.0: span}, span[1])
        while at < span[1]:
            start, end = (each(at, self.period, data.zone) for each in (period_start, period_end))
            periods[start], at = (at, min(end, span[1])), end
            if len(periods) > MAX_PERIODS:
                raise UsageError(
                    f"that is over {MAX_PERIODS:,} periods; give a later --since, or a longer period"
                )
        for pool, key in sorted(sizes, key=lambda each: (-round(sizes[each], 6), each)):
            yield from (((pool, key, start), own) for start, own in periods.items())

    def _remarks(self, rows: list[Ad], totals: Ad) -> Iterator[str]:
        for unit, things in (("core", "core hours"), ("gpu", "GPU hours")):
            beyond = (row[hours("job", unit)] - row[hours("claimed", unit)] for row in rows)
            if (extra := sum(max(0, each) for each in beyond)) > (SURPLUS - 1) * totals[
                hours("job", unit)
            ] + 0.01:
                why = "as where they are shorter than the time between polls"
                if self._dimension != "total":
                    why = f"as where their ads do not tell their {self._dimension}"
                yield (
                    f"The jobs have {with_commas(extra)} {things} more than their rows were seen to have claimed,"
                    f" {why}. Those hours are left out."
                )


def by_part(totals: Ad) -> Result:
    """A row for each part that has hours, followed by what it splits into."""
    units = [unit for unit in UNITS if totals[hours("capacity", unit)]]

    def row_of(name: str, words: str) -> Ad:
        own = {unit: totals[hours(name, unit)] for unit in units}
        shares = {f"{unit}_share": tidy(share(own[unit], totals[hours("capacity", unit)])) for unit in units}
        return {"part": name, "what": words} | {f"{unit}_hours": own[unit] for unit in units} | shares

    rows = [
        row_of(name, words)
        for part, own in PARTS.items()
        for name, words in {
            part: WORDS[part],
            **{each: DETAIL + words for each, words in own.items()},
        }.items()
        if any(totals[hours(name, unit)] for unit in units)
    ]
    columns = [Column("what", "part")]
    for unit in units:
        columns.append(Column(f"{unit}_hours", f"{unit.replace('gpu', 'GPU')} h", EFFORT, True))
        columns.append(Column(f"{unit}_share", "share", SHARE, True))
    return Result(rows=rows, total=len(rows), columns=columns, totals=row_of("capacity", "total"))


def _figures(sums: Counter[str]) -> Ad:
    """Each sum is of figures that are already rounded, so that what is printed adds up."""
    found: Ad = {}
    for unit in UNITS:
        for part, own in PARTS.items():
            split = {hours(each, unit): round(sums[hours(each, unit)], 6) for each in own or [part]}
            found |= split | {hours(part, unit): sum(split.values())}
        found[hours("capacity", unit)] = sum(found[hours(part, unit)] for part in PARTS)
        found[hours("job", unit)] = sums[hours("job", unit)]
    found["claimed_share"] = share(found["claimed_core_hours"], found["capacity_core_hours"])
    return found | {"claimed_gpu_share": share(found["claimed_gpu_hours"], found["capacity_gpu_hours"])}


def _doubts(unseen: ByPool, data: Dataset) -> Iterator[Doubt]:
    """One for each stretch. Those of a pool say the same, so that they are said once."""
    for pool, own in unseen.items():
        if own:
            longest = range_text(*max(own, key=lambda each: each[1] - each[0]), data.zone)
            cause = f"it was not observed for {readable(hours_in(own), TIME_SPENT)}"
            cause += (
                f", in {len(own):,} stretches; the longest is {longest}" if len(own) > 1 else f", {longest}"
            )
            yield from (
                Doubt("incomplete", "slot", pool, "", f"the capacity of {pool}", cause, *e) for e in own
            )
