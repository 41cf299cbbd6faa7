"""The `reasons` summary: why a pool's jobs and cores are idle. `why` works it out, and the service stores it."""

from collections import Counter, defaultdict

import msgspec

from condorbus.common.ads.values import Ad
from condorbus.common.system import clock

KIND = "reasons"
FIGURES = ("jobs", "cores", "gpus")
LONGEST_SECONDS = 600
"""The service renews it at least this often."""


class Standing(msgspec.Struct):
    observed_at: float
    is_complete: bool
    rows: list[Ad]
    """One for each cause and user."""

    @property
    def is_current(self) -> bool:
        return clock.now() - self.observed_at < 1.5 * LONGEST_SECONDS

    def summary_rows(self) -> list[Ad]:
        """For charts: the total and each reason."""
        sums = defaultdict[tuple[str, str], Counter[str]](Counter, {("total", "total"): Counter()})
        for row in self.rows:
            for place in (("total", "total"), ("reason", row["reason"])):
                sums[place].update({name: row[name] for name in FIGURES})
        return [
            {"by": by, "key": key} | {name: figures[name] for name in FIGURES}
            for (by, key), figures in sums.items()
        ]
