"""The declaration of `summary`: the stored summaries, or those of ads that are read for it."""

from collections.abc import Iterable, Iterator
from typing import Annotated, ClassVar, Self

from msgspec.structs import replace

from condorbus.common.ads.measures import DATE
from condorbus.common.ads.readable import readable
from condorbus.common.ads.values import Ad
from condorbus.common.config.loading import unknown
from condorbus.common.errors import UsageError
from condorbus.common.units import ago, brief, parse_range, parse_time
from condorbus.consumers.engine.athand import with_groups
from condorbus.consumers.engine.dataset import Dataset
from condorbus.consumers.engine.question import At, Question, Since, Texts, Until, option
from condorbus.consumers.engine.result import Column, Period, Result, columns_in
from condorbus.consumers.engine.storedads import StoredAds
from condorbus.consumers.engine.tables import Block
from condorbus.consumers.health.doubts import Age, Coverage, Doubt, joined
from condorbus.consumers.store import Store
from condorbus.consumers.summaries import fairshare
from condorbus.consumers.summaries.current import latest_rows
from condorbus.consumers.summaries.figures import uncounted
from condorbus.consumers.summaries.tallies import SUMMARISED

from . import history
from .direct import share_rows, summary_rows
from .layout import VIEWS, summary_tables
from .past import DIMENSIONS, nearest_summaries

_SEE_STATUS = "`condorbus status` shows what has been polled."
_NO_NUMBER = "have a size or count that is no number, and that is left out"
_UNCOUNTED = {
    "slots": _NO_NUMBER,
    "schedds": _NO_NUMBER,
    "jobs": uncounted("job"),
    "history": uncounted("history"),
}
_FIRST = ("pool", "kind", "by", "key", "complete")


class Summary(Question, frozen=True, kw_only=True):
    """Add up each pool's slots, jobs and schedds, or its finished jobs."""

    finds_pool: ClassVar[bool] = True

    by: Annotated[Texts, option("Such as state, site, user or gpu_model.", "DIMENSION,...")] = ()
    history: Annotated[bool, option("Add up finished jobs instead.")] = False
    since: Since = ""
    until: Until = ""
    at: At = ""
    jobs: Annotated[bool, option("From a live pool, also read every queue.")] = False
    with_totals: bool = False
    """Whether each summary's row of totals is kept, whatever `by` says."""

    def __post_init__(self) -> None:
        if (self.since or self.until) and not self.history:
            raise UsageError("--since and --until go with --history")
        if self.at and self.history:
            raise UsageError("--at reads stored summaries, so it does not go with --history")
        of_live = (name for names in DIMENSIONS.values() for name in names)
        known = dict.fromkeys(("total", *(history.DIMENSIONS if self.history else of_live)))
        for dimension in self.by:
            if dimension not in known:
                raise unknown("dimension", dimension, known)

    @property
    def is_live(self) -> bool:
        return not self.history

    def for_table(self) -> Self:
        return replace(self, with_totals=True)

    def answer(self, data: Dataset) -> Result:
        result = Result(timezone=str(data.zone))
        if self.history:
            times = parse_range(self.since, self.until, data.zone)
            by = [each for each in history.DIMENSIONS if each in (self.by or VIEWS["history"].dimensions)]
            (rows, coverage), result.period = history.history_rows(data, by, *times), Period.of(*times)
        elif data.store and not data.source:
            rows = self._at(data, data.store, result.remarks) if self.at else self._latest(data, data.store)
            asked = [row for row in rows if row["by"] == "total" and self._asks_for(row["kind"])]
            coverage = joined(coverage_of_summary(data, row, is_past=bool(self.at)) for row in asked)
            coverage = coverage if rows or self.at else data.coverage("slot")
        else:
            rows = self._of_source(data)
            coverage = joined(data.coverage(kind) for kind in (*SUMMARISED, *fairshare.NEEDS))
        chosen = [row for row in rows if not self.by or row["by"] in self.by]
        result.rows = rows if self.with_totals else chosen
        result.total, result.columns = len(result.rows), columns_in(result.rows, *_FIRST)
        result.remarks += self._remarks(data, rows, chosen)
        return result.covered_by(coverage)

    def shown(self, result: Result) -> list[Column]:
        figures = ("cpus", "claimed_cpus", "gpus", "jobs", "idle", "running", "held", "core_hours", "in_use")
        present = [name for name in figures if any(name in row for row in result.rows)]
        return [*map(Column, _FIRST[:-1]), *(Column(name, is_figure=True) for name in (*present, "complete"))]

    def blocks(self, result: Result, *, for_people: bool) -> Iterator[Block]:
        def when(total: Ad) -> str:
            if self.history:
                return result.when * for_people
            return readable(total["observed_at"], DATE, result.zone) if self.at else ago(total["observed_at"])

        return summary_tables(result, self.by, when, for_people=for_people)

    def _asks_for(self, kind: str) -> bool:
        own = fairshare.DIMENSIONS if kind == fairshare.KIND else ("total", *DIMENSIONS[kind])
        return not self.by or not set(self.by).isdisjoint(own)

    def _latest(self, data: Dataset, store: Store) -> list[Ad]:
        pools = StoredAds(store, data.config).pools if self._asks_for(fairshare.KIND) else ()
        shares = (share_rows(data, pool) for pool in pools if not data.pools or pool in data.pools)
        return latest_rows(store, data.pools) + [row for rows in shares for row in rows]

    def _at(self, data: Dataset, store: Store, remarks: list[str]) -> list[Ad]:
        when = parse_time(self.at, zone=data.zone)
        found = nearest_summaries(store, when, data.pools)
        for pool in sorted(set(data.pools) - {each.pool for each in found}):
            remarks.append(f"No summary of the pool {pool} is stored. {_SEE_STATUS}")
        for each in (each for each in found if self._asks_for(each.kind)):
            none = f"pool {each.pool}: no summary of {each.kind} is"
            if not each.rows:
                remarks.append(f"{none} stored any more; see index.keep_summaries")
            elif each.is_far:
                away = f"{brief(abs(each.offset))} {'later' if each.offset > 0 else 'earlier'}"
                remarks.append(f"{none} near {readable(when, DATE, data.zone)}; the nearest is {away}")
        return [row for each in found for row in each.rows]

    def _of_source(self, data: Dataset) -> list[Ad]:
        from_files, with_jobs = data.ads.origin == "file", self.jobs or "hold_reason" in self.by
        if self.at:
            other = (
                "so it does not go with --ads" if from_files else "and --pool names a live pool; add --stored"
            )
            raise UsageError(f"--at reads stored summaries, {other}")
        kinds = [
            k for k in SUMMARISED if ((with_jobs or from_files) if k == "job" else self._asks_for(f"{k}s"))
        ]

        def summarise(pool: str) -> list[Ad]:
            found = [
                data.read(pool, kind, SUMMARISED[kind])
                for kind in sorted(kinds, key=["slot", "job", "schedd"].index)
            ]
            # That a file holds no schedds says nothing about the pool.
            kept = (
                with_groups(data.ads, each, jobs=with_jobs) for each in found if each.ads or not from_files
            )
            rows = [row for each in kept for row in summary_rows(each)]
            jobs = (ad for each in found if each.kind == "job" for ad in each.ads)
            return rows + (share_rows(data, pool, jobs) if self._asks_for(fairshare.KIND) else [])

        return [row for rows in data.each_pool(summarise) for row in rows]

    def _remarks(self, data: Dataset, rows: list[Ad], chosen: list[Ad]) -> Iterator[str]:
        if not rows and data.source:
            yield "No such ads were found."
        elif not rows and not (self.at and data.pools):
            yield f"No {'finished job of that time' if self.history else 'summary'} is stored. {_SEE_STATUS}"
        elif rows and not chosen:
            yield f"No summary has a row by {' or '.join(self.by)}."
        for row in rows:
            if (
                row["by"] == "total"
                and row.get("uncounted")
                and (self.history or self._asks_for(row["kind"]))
            ):
                yield f"pool {row['pool']}: {row['uncounted']} ads of its {row['kind']} {_UNCOUNTED[row['kind']]}."


def coverage_of_summary(data: Dataset, total: Ad, *, is_past: bool = False) -> Coverage:
    """Of a stored summary, given its row of totals. Where that does not give the cause, the ads' own coverage does."""
    kind, pool = total["kind"], total["pool"]

    def of_ads(kinds: Iterable[str]) -> Coverage:
        return joined(data.coverage(each, is_asked=lambda name, _: name == pool) for each in kinds)

    if kind == fairshare.KIND:
        return of_ads(fairshare.NEEDS)
    old, subject = total.get("old", ""), f"the {kind} of {pool}"
    age = Age(kind=kind, pool=pool, read_at=total["observed_at"], old=old, complete=total["complete"])
    doubts = [Doubt("out of date", kind, pool, "", f"{subject}, last read {ago(age.read_at)}", old)] * bool(
        old
    )
    if not total["complete"] and (total.get("missing") or not old):
        ads = Coverage() if is_past else of_ads([kind.removesuffix("s")])
        age = next((replace(each, kind=kind) for each in ads.freshness if each.imported), age)
        causes = [f"{each.schedd}: {each.cause}".removeprefix(": ") for each in ads.doubts]
        lacks = total.get("missing") and f"they lack {', '.join(total['missing'])}"
        doubts.append(
            Doubt(
                "incomplete",
                kind,
                pool,
                "",
                subject,
                lacks or next(iter(causes), "a poll got only a part of them"),
            )
        )
    return Coverage([age], doubts)
