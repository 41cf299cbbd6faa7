"""The declaration of `report`. Its rows are the main figures, and its parts the tables."""

from collections.abc import Iterator
from typing import Annotated, ClassVar

from msgspec.structs import replace

from condorbus.common.config.loading import unknown
from condorbus.common.errors import UsageError
from condorbus.common.units import parse_reported, period_before, range_text
from condorbus.consumers.engine.dataset import Dataset
from condorbus.consumers.engine.question import Question, Until, Where, option
from condorbus.consumers.engine.result import Column, Period, Result
from condorbus.consumers.engine.tables import Block, table_of
from condorbus.consumers.health.doubts import Coverage

from .gist import COLUMNS, main_figures, sentences
from .sections import Sections

TABLES = ("capacity", "parts", "groups", "users", "waits", "failures", "holds", "waste", "nodes")


class Report(Question, frozen=True, kw_only=True):
    """Write one document on a period: how full the pool was, who used it at what cost, and what went wrong."""

    reads_pools: ClassVar[bool] = False

    since: Annotated[
        str,
        option("From this time on. Default: last-month, which without --until is that month alone.", "TIME"),
    ] = "last-month"
    until: Until = ""
    where: Where = ()
    title: Annotated[str, option("In place of the usual one.", "TEXT")] = ""
    table: Annotated[str, option(f"Only this table, with all its rows: {', '.join(TABLES)}.", "NAME")] = ""

    def __post_init__(self) -> None:
        if self.table not in ("", *TABLES):
            raise unknown("table", self.table, TABLES)

    def answer(self, data: Dataset) -> Result:
        since, end = map(int, parse_reported(self.since, self.until, data.zone, data.now))
        if not 0 < since < (until := min(end, data.now)):
            raise UsageError("a report needs a period that has begun, as in --since last-month")
        before = period_before(since, until, data.zone, "" if self.until else self.since)
        sections = Sections(data, self.where, (since, until), before, until < end)
        with data.at_one_moment():
            parts = {"capacity": sections.over_time(), "parts": sections.parts()}
            parts |= {"groups": sections.groups(), "users": sections.users()}
            parts["waits"] = sections.waits(parts["groups" if len(parts["groups"].rows) > 1 else "users"])
            parts |= {name: getattr(sections, name)() for name in TABLES[-4:]}
            rows, gist = main_figures(sections), list(sentences(sections, parts))
        if not sections.has_jobs:
            # That no job failed would read as good news.
            parts |= {name: Result() for name in TABLES[4:] if not parts[name].rows}
        doubts = Coverage((), list(sections.doubts))
        about = {
            "title": self.title or ("Usage report" if self.where else "Pool report"),
            "pools": list(data.ads.pools),
            "where": list(self.where),
            "before": range_text(*sections.before, data.zone),
            "is_before_complete": doubts.is_whole(*sections.before),
            "currency": data.config.rates.currency if data.config.rates else "",
        }
        parts["about"] = Result(rows=[about], total=1, remarks=gist)
        whole = Result(rows=rows, total=len(rows), columns=COLUMNS, parts=parts, remarks=list(sections.notes))
        result = replace(parts.get(self.table, whole), period=Period(since, until), timezone=str(data.zone))
        return result.covered_by(doubts.only(lambda each: each.since < until and each.until > since))

    def shown(self, result: Result) -> list[Column]:
        return [each for each in result.columns if each.heading or not self.table]

    def blocks(self, result: Result, *, for_people: bool) -> Iterator[Block]:
        columns = self.shown(result) if for_people else [replace(each, heading="") for each in result.columns]
        yield table_of(
            result.when, columns, result.rows, result.total_row, [each.name for each in columns[:1]]
        )
