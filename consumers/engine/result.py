"""The answer to any question. The terminal, CSV, JSON, the page and the gauges only render it."""

from collections.abc import Iterable
from datetime import UTC, tzinfo

import msgspec

from condorbus.common.ads.measures import Unit
from condorbus.common.ads.readable import readable
from condorbus.common.ads.values import Ad
from condorbus.common.system import clock
from condorbus.common.units import LAST_DATE, parse_zone, range_text
from condorbus.consumers.health.doubts import Age, Coverage, Doubt


class Column(msgspec.Struct, frozen=True, omit_defaults=True):
    """`unit` is what it measures, and what 1 is worth in bytes or seconds."""

    name: str
    heading: str = ""
    unit: Unit | None = None
    is_figure: bool = False
    """A count or a sum, as opposed to an attribute, which may be an id."""
    has_bar: bool = False

    def text(self, value: object, zone: tzinfo = UTC) -> str:
        """For a person."""
        if self.is_figure and isinstance(value, bool):
            return "yes" if value else "no"
        return readable(value, self.unit, zone)


class Period(msgspec.Struct, frozen=True):
    """In epoch seconds. An open start is 0, and an open end the time of the answer."""

    since: float
    until: float

    @classmethod
    def of(cls, since: float, until: float, now: int = 0) -> "Period":
        return cls(since, max(since, now or int(clock.now())) if until >= LAST_DATE else until)


class Result(msgspec.Struct, kw_only=True):
    """A page of rows. `total` is null where counting them would take a pass over the ads; `/api/facets` makes it.

    `next` leads to the following page, from the top of the site. `complete` is false where it or a part has
    `doubts`, and `remarks` has those as sentences. `totals` adds up all rows, whatever the page. `parts` are the
    results of a page's other sections.
    """

    rows: list[Ad] = []
    total: int | None = 0
    offset: int = 0
    limit: int | None = None
    next: str | None = None
    complete: bool = True
    freshness: list[Age] = []
    remarks: list[str] = []
    parts: "dict[str, Result]" = {}
    verdict: str | msgspec.UnsetType = msgspec.UNSET
    doubts: list[Doubt] = []
    columns: list[Column] = []
    """None of them means whole ads."""
    totals: Ad | None = None
    period: Period | None = None
    timezone: str = "UTC"

    @property
    def zone(self) -> tzinfo:
        return parse_zone(self.timezone)

    @property
    def when(self) -> str:
        """The period and its time zone, in words."""
        return range_text(self.period.since, self.period.until, self.zone) if self.period else ""

    @property
    def total_row(self) -> Ad | None:
        """For a table. It would only repeat the one row of an answer that has no more."""
        return None if self.total == 1 else self.totals

    def covered_by(self, coverage: Coverage) -> "Result":
        self.freshness, self.doubts = list(coverage.freshness), list(coverage.doubts)
        self.complete = not coverage.doubts
        self.remarks[:0] = coverage.remarks()
        return self


def columns_in(rows: Iterable[Ad], *first: str) -> list[Column]:
    """For rows that differ in their names."""
    return list(map(Column, dict.fromkeys([*first, *(name for row in rows for name in row)])))
