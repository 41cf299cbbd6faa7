"""A question as it is asked, by a command, the page or a program."""

import msgspec

from condorbus.common.ads.kinds import KINDS
from condorbus.common.config.loading import unknown
from condorbus.common.errors import UsageError
from condorbus.consumers.store.indices import patterns_of

EVENTS = "events"
MAX_ROWS = 10**12


class Question(msgspec.Struct, frozen=True, kw_only=True):
    """Each part is as the option of `condorbus query` with that name takes it."""

    kind: str
    jobs: tuple[str, ...] = ()
    """Ids, of which one must fit."""
    where: tuple[str, ...] = ()
    since: str | None = None
    until: str | None = None
    at: str | None = None
    timezone: str = "UTC"
    by: tuple[str, ...] = ()
    show: tuple[str, ...] = ()
    sort: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()
    """None of them means whole documents."""
    limit: int | None = None
    offset: int = 0
    pools: tuple[str, ...] = ()

    def __post_init__(self) -> None:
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
        if not all(0 <= each <= MAX_ROWS for each in (self.limit or 0, self.offset)):
            raise UsageError(f"a limit and an offset are from 0 to {MAX_ROWS:,}")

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
