"""Gathers a pool's schedds, which report one by one, into one summary of jobs for each round."""

from collections.abc import Sequence

from condorbus.common.ads.values import Ad
from condorbus.consumers.reports.jobs import JobTally


class Round:
    def __init__(self) -> None:
        self.observed_at = 0.0
        self.has_news = False
        self._expected: set[str] = set()
        self._tallies: dict[str, tuple[float, JobTally]] = {}
        self._failed: set[str] = set()
        self._reported: set[str] = set()
        self._was_complete = False

    def expect(self, schedds: Sequence[str]) -> None:
        self.has_news |= bool(self._expected - set(schedds))
        self._expected = set(schedds)
        self._tallies = {name: each for name, each in self._tallies.items() if name in self._expected}

    def has_reported(self, schedd: str) -> bool:
        """If so, its next report shows that the round has taken too long, and should be closed as it is."""
        return schedd in self._reported

    def report(self, schedd: str, observed_at: float, tally: JobTally | None) -> None:
        """No tally means that the schedd could not be read."""
        if observed_at < self._tallies.get(schedd, (0, None))[0]:
            return
        self._expected.add(schedd)
        self.observed_at = max(self.observed_at, observed_at)
        self.has_news = True
        if tally is None:
            self._failed.add(schedd)
            self._tallies.pop(schedd, None)
        else:
            self._failed.discard(schedd)
            self._reported.add(schedd)
            self._tallies[schedd] = (observed_at, tally)

    @property
    def missing(self) -> list[str]:
        return sorted(self._expected - self._tallies.keys())

    @property
    def is_due(self) -> bool:
        """All have had their say, or the total has just become complete, or just ceased to be."""
        turned = self._was_complete == bool(self.missing)
        return self.has_news and (turned or self._expected <= self._reported | self._failed)

    def rows(self) -> list[Ad]:
        total = JobTally(self.observed_at)
        for name in sorted(self._tallies):
            total.merge(self._tallies[name][1])
        rows = total.rows()
        rows[0]["missing"] = self.missing
        return rows

    def close(self) -> None:
        self.has_news, self._was_complete = False, not self.missing
        self._reported.clear()
