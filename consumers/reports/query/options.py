"""The options of `query`, and what follows from them alone."""

from collections.abc import Sequence
from itertools import starmap
from typing import Annotated, Any, Literal

import msgspec

from condorbus.common.ads.kinds import KINDS
from condorbus.common.config.loading import unknown
from condorbus.common.errors import UsageError
from condorbus.consumers.engine.language.vocabulary import SUMMARY
from condorbus.consumers.engine.question import At, Question, Since, Texts, Until, Where, option
from condorbus.consumers.store.aggregates import PERIODS, Key, to_cell
from condorbus.consumers.store.indices import patterns_of

EVENTS = "events"
ALL_KINDS = (*KINDS, EVENTS, SUMMARY)
TABLE_ROWS = 50


class QueryOptions(Question, frozen=True, kw_only=True):
    kind: Annotated[str, option(f"{', '.join(KINDS)}, {EVENTS} or {SUMMARY}.", "KIND", is_argument=True)]
    jobs: Annotated[Texts, option("A job's id such as 42.0, or a cluster's.", "JOB", is_argument=True)] = ()
    where: Where = ()
    since: Since = ""
    until: Until = ""
    at: At = ""
    by: Annotated[Texts, option(f"One row for each combination. Also {', '.join(PERIODS)}.", "EXPR,...")] = ()
    show: Annotated[
        Texts, option("count, or sum, avg, min, max, distinct or p95 as in sum(CoreHr).", "FIGURE,...")
    ] = ()
    sort: Annotated[
        Texts, option("Attributes, expressions or figures; -X puts the largest first.", "X,...")
    ] = ()
    columns: Annotated[Texts, option("Show only these attributes or expressions.", "EXPR,...")] = ()
    limit: Annotated[int | None, option(f"Default: all, or {TABLE_ROWS} in a table.", "N")] = None
    offset: Annotated[int, option("Skip the first N rows.", "N")] = 0
    shown_in: Literal["", "table", "page"] = ""
    """There a list has the usual columns of its kind. A page's rows also have what their links need."""
    after: tuple[Any, ...] = ()
    """A sort key from `Query.page`. Only the rows that sort later come."""
    counts: bool = False
    """Whether the rows past the limit are counted."""

    def __post_init__(self) -> None:
        msgspec.structs.force_setattr(self, "kind", self.kind.lower())
        if self.kind not in ALL_KINDS:
            raise unknown("kind", self.kind, ALL_KINDS)
        if self.jobs and (self.kind not in KINDS or KINDS[self.kind].family != "job"):
            raise UsageError(f"{self.jobs[0]!r} would be a job's id, and {self.kind} has none; use --where")
        if self.at and self.is_past:
            raise UsageError(f"--at is for what is alive; for {self.kind} use --since and --until")
        if (self.since or self.until) and not self.is_past:
            raise UsageError(
                f"--since and --until are for records; --at shows the {self.kind} ads of a past time"
            )
        if self.columns and self.is_grouped:
            raise UsageError("--columns is for lists of ads; a group's columns are those of --by and --show")

    def check_after(self, keys: Sequence[Key]) -> None:
        try:
            if self.after:
                list(starmap(to_cell, zip(self.after, keys, strict=True)))
        except ValueError as error:
            raise UsageError("after is wrong: it is no sort key of this query") from error

    @property
    def is_past(self) -> bool:
        return self.kind not in KINDS or KINDS[self.kind].record

    @property
    def pattern(self) -> str:
        """Of the indices that it is about."""
        return patterns_of(KINDS[self.kind])[bool(self.at)] if self.kind in KINDS else f"{self.kind}-*"

    @property
    def is_grouped(self) -> bool:
        return bool(self.by or self.show)

    @property
    def stop(self) -> int | None:
        """How many rows there are up to the end of the page."""
        return None if self.limit is None else self.offset + self.limit
