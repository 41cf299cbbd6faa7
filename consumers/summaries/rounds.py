"""Gathers a pool's schedds, which report one by one, into one summary of jobs for each round."""

from collections.abc import Collection

import msgspec

from condorbus.common.ads.values import Ad
from condorbus.common.system import clock
from condorbus.consumers.health.freshness import usual_lifetime

from .jobs import JobSums


class Report(msgspec.Struct):
    """One schedd's jobs at its last poll. There is no tally if that failed."""

    observed_at: float
    tally: JobSums | None
    schedds: list[str]
    """All that were read under its pool then."""
    lifetime: float = usual_lifetime("job")


class Round:
    def __init__(self, reports: dict[str, Report]) -> None:
        """`reports` are the last ones that were stored."""
        self.reports = reports
        self.has_news = False
        last = max(reports.values(), key=lambda each: each.observed_at, default=Report(0, None, []))
        self.observed_at = self._now = last.observed_at
        self.expected = set(last.schedds)
        self._reported: set[str] = set()
        self._was_complete = bool(reports) and not self.missing

    def expect(self, schedds: Collection[str], now: float) -> None:
        """Any word from the pool tells the time, by which a silent schedd's figures go stale."""
        missing = self.missing
        self._now = min(clock.newer(now, self._now), clock.now())
        self.has_news |= bool(self.expected - set(schedds))
        self.expected = set(schedds)
        self.has_news |= not set(self.missing) <= set(missing) and bool(self.reports)

    def has_reported(self, schedd: str) -> bool:
        """If so, its next report shows that the round has taken too long, and should be closed as it is."""
        return schedd in self._reported

    def report(self, schedd: str, report: Report) -> None:
        if last := self.reports.get(schedd):
            report.lifetime = last.lifetime
        self.reports[schedd] = report
        self.expected.add(schedd)
        self.observed_at = clock.newer(report.observed_at, self.observed_at)
        self.has_news = True
        if report.tally is not None:
            self._reported.add(schedd)

    @property
    def missing(self) -> list[str]:
        """The schedds that have not reported, or failed, or whose figures are stale."""
        return sorted(self.expected - self._tallies().keys())

    @property
    def is_blank(self) -> bool:
        """True when all schedds are missing, as after a pause. The last figures, marked as old, then say more."""
        return bool(self.expected) and not self._tallies()

    @property
    def is_due(self) -> bool:
        """True when every schedd has reported or failed, or when the total's completeness has changed."""
        failed = {name for name, each in self.reports.items() if each.tally is None}
        has_changed = self._was_complete == bool(self.missing)
        return self.has_news and (has_changed or self.expected <= self._reported | failed)

    def schedds(self) -> list[str]:
        """Those whose jobs are in the rows."""
        return sorted(self._tallies())

    def rows(self) -> list[Ad]:
        total = JobSums()
        for _, tally in sorted(self._tallies().items()):
            total.merge(tally)
        rows = total.rows()
        rows[0]["missing"] = self.missing
        return rows

    def close(self) -> None:
        self.has_news, self._was_complete = False, not self.missing
        self._reported.clear()

    def _tallies(self) -> dict[str, JobSums]:
        return {
            name: each.tally
            for name, each in self.reports.items()
            if name in self.expected and each.tally and self._now <= each.observed_at + each.lifetime
        }
