"""The tables of the report. Each is another question's answer, beside that for the period before.

A column with no heading is only in the table's CSV and JSON. A table's remarks stand above it.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from msgspec.structs import replace

from condorbus.common.ads.measures import DATE
from condorbus.common.ads.readable import counted
from condorbus.common.ads.values import Ad
from condorbus.consumers.engine.dataset import Dataset
from condorbus.consumers.engine.question import Question, Texts
from condorbus.consumers.engine.result import Column, Result
from condorbus.consumers.health.doubts import Coverage, Doubt
from condorbus.consumers.reports.capacity.parts import hours
from condorbus.consumers.reports.capacity.question import EFFORT, SHARE, Capacity, by_part
from condorbus.consumers.reports.nodes.question import Nodes
from condorbus.consumers.reports.usage.columns import column_of
from condorbus.consumers.reports.usage.hours import Span
from condorbus.consumers.reports.usage.question import Usage
from condorbus.consumers.summaries.figures import change, share, tidy

from .causes import Counts, failures, holds

_STEPS = {"day": 14, "week": 100, "month": 800, "year": 10**7}
"""The chart's period, for a report of up to so many days."""
_WASTED = (
    ("unused_core_hours", "cpus", "request_cpus"),
    ("unused_memory_gb_hours", "memory_mb", "request_memory"),
    ("unused_gpu_hours", "gpus", "request_gpus"),
)
WORST = 3
"""Of each resource."""
SMALLEST_WASTE = 0.02
"""As a share of all."""


@dataclass
class Sections:
    data: Dataset
    where: Texts
    now: Span
    before: Span
    is_open: bool
    """Whether the period runs up to now, so that its answers can do without the last minutes."""
    doubts: dict[Doubt, None] = field(default_factory=dict)
    notes: dict[str, None] = field(default_factory=dict)
    """What the answers said besides their doubts."""

    @cached_property
    def capacity(self) -> Result:
        step = next(name for name, days in _STEPS.items() if self.now[1] - self.now[0] <= days * 86400 + 3600)
        return self._ask(Capacity, self.now, self._pools, by=step)

    @cached_property
    def capacity_before(self) -> Ad:
        """Empty if most of that time was not observed."""
        totals = self._ask(Capacity, self.before, self._pools).totals
        return totals if totals and totals["observed_hours"] >= totals["unobserved_hours"] else {}

    @cached_property
    def share_of_all(self) -> float | None:
        """Of the core hours that all jobs used, those of the jobs that `where` chooses."""
        totals = self._ask(Usage, self.now, self.data, by="CountsAs", is_aside=True).totals or {}
        return share(self.overall["core_hours"], totals["core_hours"])

    @property
    def has_jobs(self) -> bool:
        return bool(self.overall["jobs"] or self.overall["core_hours"] or self.overall["gpu_hours"])

    @cached_property
    def overall(self) -> Ad:
        """All jobs count as `job`, so that this is one row, with the waits that a total lacks."""
        result = self._usage(by="CountsAs")
        return result.rows[0] if len(result.rows) == 1 else result.totals or {}

    def over_time(self) -> Result:
        shown = {
            (step := self.capacity.columns[0].name): step.replace("week", "week of"),
            "capacity_core_hours": "core h in all",
        }
        shown |= {"claimed_share": "cores claimed", "claimed_gpu_share": "GPUs claimed"}
        shown |= {"unobserved_hours": "not observed"}
        columns = [replace(each, heading=shown.get(each.name, "")) for each in self.capacity.columns]
        result = _table(columns, self.capacity.rows)
        result.remarks += ["This table and the next are of the whole pool."] * bool(
            self.where and result.rows
        )
        return result

    def parts(self) -> Result:
        if not self.capacity.totals:
            return Result()
        result = by_part(self.capacity.totals)
        for unit in ("core", "gpu"):
            if whole := self.capacity_before.get(hours("capacity", unit)):
                for row in result.rows:
                    row[f"previous_{unit}_share"] = tidy(
                        self.capacity_before[hours(row["part"], unit)] / whole
                    )
                for at in [n for n, each in enumerate(result.columns) if each.name == f"{unit}_share"]:
                    result.columns.insert(at + 1, Column(f"previous_{unit}_share", "before", SHARE, True))
        result.columns.append(Column("part"))
        result.remarks = [
            "Claimed means given to a user. Good work includes jobs that then failed, or whose use was not measured."
        ]
        return result

    def groups(self) -> Result:
        """By the first column of the accounts file. Without one by project, or else by group."""
        if accounts := self.data.accounts:
            table = self._consumers(accounts.columns[0])
            return Result(remarks=table.remarks) if self.where and len(table.rows) == 1 else table
        found = (
            self._consumers(by) for by in ("project", "group") if len(self.data.values_of(_FIELDS[by])) > 1
        )
        return next((each for each in found if len(each.rows) > 1), Result())

    def users(self) -> Result:
        return self._consumers("user")

    def waits(self, of: Result) -> Result:
        rows = [row for row in of.rows if row["median_wait_hours"] is not None]
        shown = {"jobs": "jobs", "median_wait_hours": "median wait", "previous_median_wait_hours": "before"}
        shown |= {"p95_wait_hours": "95% within", "previous_p95_wait_hours": "before"}
        return _table([*of.columns[:1], *_headed(shown)], rows)

    def failures(self) -> Result:
        return self._by_cause(failures, "No job failed or was removed.")

    def holds(self) -> Result:
        return self._by_cause(holds, "No job was held.")

    def waste(self) -> Result:
        """The worst few for each resource, of those that a smaller request would serve."""
        found, worst = self._usage(waste=True).rows, dict[int, Ad]()
        for lost, name, _ in _WASTED:
            least = SMALLEST_WASTE * sum(row[lost] for row in found)
            own = [row for row in found if row[lost] > least and _is_too_large(row, name)]
            worst |= {id(row): row for row in sorted(own, key=lambda row: -row[lost])[:WORST]}
        rows = [
            row | {"who": ": ".join(str(row[n]) for n in ("user", "batch") if row[n]), "advice": _advice(row)}
            for row in worst.values()
        ]
        shown = {"unused_core_hours": "unused core h", "previous_unused_core_hours": "before"}
        shown |= {
            "unused_memory_gb_hours": "unused memory, GB h",
            "unused_gpu_hours": "unused GPU h",
            "jobs": "",
        }
        columns = [
            Column("who", "user and batch"),
            *_headed(shown),
            Column("advice", "a request that would do"),
        ]
        result = _table(columns, rows, if_empty="No user asked for much more than their jobs used.")
        result.remarks += ["Here each job counts whole, also with its hours before the period."] * bool(rows)
        return result

    def nodes(self) -> Result:
        now, before = (
            self._ask(Nodes, span, self.data, where=self.where) for span in (self.now, self.before)
        )
        lost = {row["machine"]: row["jobs_lost"] for row in before.rows if row["suspect"]}
        rows = [row | {"previous_jobs_lost": lost.get(row["machine"])} for row in now.rows if row["suspect"]]
        columns = [Column("machine", "machine"), Column("since", "", DATE)]
        columns += _headed({"spoiled_share": "its runs spoiled"})
        columns += [Column("share_elsewhere", "elsewhere", SHARE, True)]
        columns += _headed({"jobs_lost": "jobs lost", "previous_jobs_lost": "before"})
        columns += [Column("core_hours_lost", "core h lost", EFFORT, True), Column("requirements")]
        result = _table(columns, rows, if_empty="No machine spoiled more jobs than others did.")
        if mended := len(lost.keys() - {row["machine"] for row in rows}):
            result.remarks.append(f"In the period before, {counted(mended, 'other machine')} did.")
        return result

    @cached_property
    def _pools(self) -> Dataset:
        """Those that `where` leaves."""
        if not (self.where and self.data.store):
            return self.data
        chosen, every = self.data.select("history", (), self.where).filter, self.data.ads.pools
        pools = [pool for pool in every if chosen.may_match(pool, "")]
        is_narrower = 0 < len(pools) < len(every)
        return (
            Dataset(self.data.config, self.data.store, None, pools, self.data.zone)
            if is_narrower
            else self.data
        )

    def _ask(
        self, question: type[Question], span: Span, data: Dataset, *, is_aside: bool = False, **options: Any
    ) -> Result:
        """One that `is_aside` adds no doubts or notes."""
        until = None if self.is_open and span == self.now else span[1]
        asked = question.of(since=span[0], until=until, **options)
        result = asked.answer(data, self.before) if isinstance(asked, Usage) else asked.answer(data)
        if is_aside:
            return result
        self.doubts |= dict.fromkeys(result.doubts)
        del result.remarks[: len(Coverage((), result.doubts).remarks())]
        if span == self.now and question is not Nodes:
            self.notes |= dict.fromkeys(e for e in result.remarks if not e.startswith(_SAID_ELSEWHERE))
        return result

    def _usage(self, **options: Any) -> Result:
        return self._ask(Usage, self.now, self.data, where=self.where, compare=True, **options)

    def _consumers(self, by: str) -> Result:
        result = self._usage(by=by)
        shown = {
            "core_hours": "core h",
            "share": "share",
            "previous_core_hours": "before",
            "change": "change",
        }
        shown |= {"gpu_hours": "GPU h"} | (
            {"cost": "cost", "previous_cost": "before"} if self.data.config.rates else {}
        )
        rest = [replace(each, heading="") for each in result.columns[1:] if each.name not in shown]
        table = _table([Column(by, by.replace("_", " ")), *_headed(shown), *rest], result.rows, result.totals)
        table.remarks += [each for each in result.remarks if each.startswith("Not in")]
        return table

    def _by_cause(self, count: Callable[[Dataset, Texts, Span], Iterator[Counts]], if_empty: str) -> Result:
        users, sums = defaultdict[str, Counter[object]](Counter), defaultdict[str, Counter[str]](Counter)
        for cause, user, jobs, lost in count(self.data, self.where, self.now):
            users[cause][user] += jobs
            sums[cause].update({"jobs": jobs, "core_hours": lost})
        for cause, _, jobs, _ in count(self.data, self.where, self.before):
            sums[cause]["previous_jobs"] += jobs

        def row_of(figures: Counter[str]) -> Ad:
            row = {name: tidy(figures[name]) for name in ("jobs", "previous_jobs", "core_hours")}
            return row | {"change": change(figures["jobs"], figures["previous_jobs"])}

        rows = [
            {
                "cause": cause,
                "user": min(users[cause], key=lambda u: (-users[cause][u], str(u)), default=None),
            }
            | row_of(sums[cause])
            for cause in sorted(sums, key=lambda each: (-sums[each]["jobs"], each))
        ]
        shown = _headed(
            {"jobs": "jobs", "previous_jobs": "before", "change": "change", "core_hours": "core h"}
        )
        columns = [Column("cause", "cause"), *shown, Column("user", "most often")]
        return _table(columns, rows, row_of(sum(sums.values(), Counter())), if_empty)


_FIELDS = {"project": "ProjectName", "group": "group"}
_SAID_ELSEWHERE = ("The period before", "Not in", "No job")


def _headed(headings: dict[str, str]) -> list[Column]:
    return [replace(column_of(name), heading=heading) for name, heading in headings.items()]


def _table(columns: Sequence[Column], rows: list[Ad], totals: Ad | None = None, if_empty: str = "") -> Result:
    """A column in which no row has a figure loses its heading."""
    return Result(
        rows=[{each.name: row.get(each.name) for each in columns} for row in rows],
        total=len(rows),
        columns=[
            each
            if at == 0 or any(_says(row.get(each.name), each) for row in rows)
            else replace(each, heading="")
            for at, each in enumerate(columns)
        ],
        totals=totals,
        remarks=[if_empty] * bool(if_empty and not rows),
    )


def _says(value: object, column: Column) -> bool:
    """A wait of nothing is news, unlike no GPU hours."""
    return value is not None if column.name.endswith("wait_hours") else bool(value)


def _is_too_large(row: Ad, resource: str) -> bool:
    """By a quarter or more."""
    enough = row[f"enough_{resource}"]
    return enough is not None and enough <= 0.75 * row[f"requested_{resource}"]


def _advice(row: Ad) -> str:
    return "; ".join(
        f"{setting} = {row[f'enough_{name}']:.0f}{'M' * (name == 'memory_mb')},"
        f" not {row[f'requested_{name}']:.0f}{'M' * (name == 'memory_mb')}"
        for _, name, setting in _WASTED
        if _is_too_large(row, name)
    )
