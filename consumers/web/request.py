"""One request's look at the store. What several parts of a page need is read once."""

from collections.abc import Sequence
from datetime import tzinfo
from functools import cached_property
from typing import Any, Literal, TypeVar

from msgspec.structs import replace

from condorbus.common.ads.values import Ad
from condorbus.common.config.settings import Config
from condorbus.common.errors import UsageError
from condorbus.common.units import parse_range, parse_zone
from condorbus.consumers.engine.dataset import Dataset
from condorbus.consumers.engine.question import Question, Texts
from condorbus.consumers.engine.result import Result
from condorbus.consumers.engine.terms import split_terms
from condorbus.consumers.health.freshness import LastPoll, last_polls
from condorbus.consumers.reports.findings.timeline import timeline
from condorbus.consumers.reports.query.options import QueryOptions
from condorbus.consumers.store import Store
from condorbus.consumers.store.aggregates import Key
from condorbus.consumers.store.local.grouping import sorted_here
from condorbus.consumers.summaries.current import latest_rows

from .link import Link

Form = Literal["html", "part", "json", "csv", "parquet"]
DOWNLOADS: dict[Form, str] = {"csv": "text/csv", "parquet": "application/vnd.apache.parquet"}
MANY = 5000
"""A pass over more ads than this is not made while a person waits for a page."""
ROWS: dict[Form, int] = {"html": 100, "part": 100, "json": 1000, "csv": 100_000, "parquet": 100_000}
Q = TypeVar("Q", bound=Question)


class Request:
    """`pools` are those that the server shows; none means all."""

    def __init__(self, config: Config, store: Store, pools: Sequence[str], form: Form) -> None:
        self.config, self.store, self.form = config, store, form
        self._pools = pools
        self._counts: dict[str, int] = {}
        self._datasets: dict[object, Dataset] = {}
        self._timelines: dict[object, list[Ad]] = {}

    def pools(self, link: Link) -> tuple[str, ...]:
        if self._pools and (others := set(link.pool) - set(self._pools)):
            raise UsageError(f"this server does not show the pool {min(others)}")
        return link.pool or tuple(self._pools)

    def dataset(self, link: Link) -> Dataset:
        if (key := (self.pools(link), link.timezone)) not in self._datasets:
            self._datasets[key] = Dataset(self.config, self.store, None, key[0], self.zone(link))
        return self._datasets[key]

    def has_many(self, *kinds: str) -> bool:
        for kind in set(kinds) - self._counts.keys():
            self._counts[kind] = self.store.count(QueryOptions(kind=kind).pattern)
        return sum(self._counts[kind] for kind in kinds) > MANY

    def summaries(self, link: Link, kind: str = "") -> list[Ad]:
        pools = self.pools(link)
        return [
            row
            for row in self._summaries
            if (not pools or row["pool"] in pools) and kind in ("", row["kind"])
        ]

    def polls(self, link: Link) -> list[tuple[str, LastPoll]]:
        pools = self.pools(link)
        return [each for each in self._polls if not pools or each[0] in pools]

    def timeline(self, pool: str, since: str, until: str, zone: tzinfo) -> list[Ad]:
        """The lines that a chart marks. Glideins come and go all the time, and would hide the rest."""
        if (key := (pool, since, until, zone)) not in self._timelines:
            lines = timeline(self.store, [pool], *parse_range(since, until, zone), with_glideins=False)
            self._timelines[key] = [each for each in lines if each["what"] != "ongoing"]
        return self._timelines[key]

    def known_pools(self, link: Link) -> list[str]:
        """Those with live ads or polls."""
        return sorted({pool for pool, _ in self.polls(link)} | {row["pool"] for row in self.summaries(link)})

    def zone(self, link: Link) -> tzinfo:
        return parse_zone(link.timezone or self.config.timezone)

    def question(self, link: Link, declared: type[Q], **more: Any) -> Q:
        """With the options that the address has. The paging is `paged`'s, and a subject is the first argument."""
        options = {each.name: each for each in declared.options() if each.name not in ("limit", "offset")}
        given: dict[str, Any] = {}
        for name, value in link.pairs():
            if name in options:
                given[name] = [*given.get(name, ()), value] if options[name].type == Texts else value
        if argument := next((name for name, each in options.items() if each.is_argument), ""):
            given[argument] = link.subject
        return declared.of(**given | more)

    def answer(self, link: Link, question: Question) -> tuple[Result, list[Ad]]:
        """One page of its result, and all the rows."""
        whole = question.answer(self.dataset(link))
        return self.paged(link, whole.rows, whole, is_sorted=hasattr(question, "sort")), whole.rows

    def limit(self, link: Link) -> int:
        return ROWS[self.form] if link.limit is None else link.limit

    def paged(
        self, link: Link, rows: list[Ad], rest: Result | None = None, *, is_sorted: bool = False
    ) -> Result:
        """Of rows that are all at hand. `rest` has the other fields."""
        if not is_sorted and (sort := split_terms(link.sort)):
            names = [each.lstrip("-") for each in sort]
            if rows and (unknown := set(names).difference(*rows)):
                raise UsageError(f"there is no column {min(unknown)!r} to sort by")
            keyed = [(row, [row.get(name) for name in names]) for row in rows]
            rows = sorted_here(keyed, [Key("", descending=each[0] == "-") for each in sort])
        return self.result(link, rows[link.offset : link.offset + self.limit(link) + 1], len(rows), rest)

    def result(
        self, link: Link, rows: list[Ad], total: int | None, rest: Result | None, after: str = ""
    ) -> Result:
        """`rows` are those from the offset on, with one more than the limit if there is such.

        `after` leads to the next page, where an offset need not.
        """
        limit = self.limit(link)
        has_more = len(rows) > limit
        if has_more and self.form in DOWNLOADS and link.limit is None:
            raise UsageError(
                f"a download may have {limit:,} rows; narrow it, or use the command with --format {self.form}"
            )
        if not has_more and (rows or not link.offset) and (total is None or not link.after):
            total = link.offset + len(rows)
        onward = link.but(after=after) if after else link.but(offset=link.offset + limit)
        following = onward.text("json") if has_more and limit else None
        return replace(
            rest or Result(), rows=rows[:limit], total=total, offset=link.offset, limit=limit, next=following
        )

    @cached_property
    def _summaries(self) -> list[Ad]:
        return latest_rows(self.store, self._pools)

    @cached_property
    def _polls(self) -> list[tuple[str, LastPoll]]:
        return last_polls(self.store, self._pools)
