"""The options of `query`, and what follows from them alone."""

from typing import Annotated, Literal

import msgspec

from condorbus.common.ads.kinds import KINDS
from condorbus.common.config.loading import unknown
from condorbus.common.errors import UsageError
from condorbus.consumers.engine.question import At, Question, Since, Texts, Until, Where, option
from condorbus.consumers.store.aggregates import PERIODS
from condorbus.consumers.store.indices import patterns_of

EVENTS = "events"
TABLE_ROWS = 50


class QueryOptions(Question, frozen=True, kw_only=True):
    kind: Annotated[str, option(f"{', '.join(KINDS)} or {EVENTS}.", "KIND", is_argument=True)]
    jobs: Annotated[Texts, option("A job's id such as 42.0, or a cluster's.", "JOB", is_argument=True)] = ()
    where: Where = ()
    since: Since = ""
    until: Until = ""
    at: At = ""
    by: Annotated[Texts, option(f"One row for each combination. Also {', '.join(PERIODS)}.", "ATTR,...")] = ()
    show: Annotated[
        Texts, option("count, or sum, avg, min, max, distinct or p95 as in sum(CoreHr).", "FIGURE,...")
    ] = ()
    sort: Annotated[Texts, option("Attributes or figures; -NAME puts the largest first.", "NAME,...")] = ()
    columns: Annotated[Texts, option("Show only these attributes.", "ATTR,...")] = ()
    limit: Annotated[int | None, option(f"Default: all, or {TABLE_ROWS} in a table.", "N")] = None
    offset: Annotated[int, option("Skip the first N rows.", "N")] = 0
    shown_in: Literal["", "table", "page"] = ""
    """There a list has the usual columns of its kind. A page's rows are whole ads too, for their links."""
    counts: bool = False
    """Whether the rows past the limit are counted."""

    def __post_init__(self) -> None:
        msgspec.structs.force_setattr(self, "kind", self.kind.lower())
        if self.kind not in (*KINDS, EVENTS):
            raise unknown("kind", self.kind, (*KINDS, EVENTS))
        if self.jobs and (self.kind == EVENTS or KINDS[self.kind].family != "job"):
            raise UsageError(f"{self.jobs[0]!r} would be a job's id, and {self.kind} has none; use --where")
        if self.at and self.is_past:
            raise UsageError(f"--at is for what is alive; for {self.kind} use --since and --until")
        if (self.since or self.until) and not self.is_past:
            raise UsageError(
                f"--since and --until are for records; --at shows the {self.kind} ads of a past time"
            )
        if self.columns and self.is_grouped:
            raise UsageError("--columns is for lists of ads; a group's columns are those of --by and --show")

    @property
    def is_past(self) -> bool:
        return self.kind == EVENTS or KINDS[self.kind].record

    @property
    def pattern(self) -> str:
        """Of the indices that it is about."""
        return "events-*" if self.kind == EVENTS else patterns_of(KINDS[self.kind])[bool(self.at)]

    @property
    def is_grouped(self) -> bool:
        return bool(self.by or self.show)

    @property
    def stop(self) -> int | None:
        """How many rows there are up to the end of the page."""
        return None if self.limit is None else self.offset + self.limit
