"""The `reasons` summary: why a pool's jobs and cores are idle. `why` works it out, and the service stores it."""

import msgspec

from condorbus.common.ads.values import Ad
from condorbus.common.system import clock

from .figures import TOTAL, Sums, add_up, rows_for, rows_of

KIND = "reasons"
FIGURES = ("jobs", "cores", "gpus")
LONGEST_SECONDS = 600
"""The service renews it at least this often."""
_FULL = ("no_room", "priority")
"""Jobs wait for these because the slots that suit them are taken."""


class Standing(msgspec.Struct):
    observed_at: float
    is_complete: bool
    rows: list[Ad]
    """One for each cause and user."""
    places: Sums = {}
    """The idle cores and GPUs in total, and of each site and GPU model, as `PART_cpus` and `PART_gpus`."""

    @property
    def is_current(self) -> bool:
        return clock.now() - self.observed_at < 1.5 * LONGEST_SECONDS

    def summary_rows(self) -> list[Ad]:
        """The total and each reason, for charts, and the places, for `capacity`."""
        sums: Sums = {TOTAL: {}}
        for row in self.rows:
            add_up(sums, rows_for({"reason": row["reason"]}), {name: row[name] for name in FIGURES})
        sums[TOTAL] = dict.fromkeys(FIGURES, 0) | sums[TOTAL]
        sums[TOTAL]["jobs_without_room"] = sum(row["jobs"] for row in self.rows if row["reason"] in _FULL)
        every = {row: sums.get(row, {}) | self.places.get(row, {}) for row in sums | self.places}
        return rows_of(every, ("reason", "site", "gpu_model"))
