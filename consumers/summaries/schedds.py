"""The `schedds` summary: each schedd's load, by its own ad."""

from condorbus.common.ads.derived import NONE, is_overloaded, shadow_share
from condorbus.common.ads.values import Ad, amount, number, text, unusable

from .figures import TOTAL, rows_of, share

DIMENSIONS = ("schedd",)
_COUNTS = {
    "jobs": "TotalJobAds",
    "idle": "TotalIdleJobs",
    "running": "TotalRunningJobs",
    "held": "TotalHeldJobs",
    "shadows": "ShadowsRunning",
    "max_running": "MaxJobsRunning",
}
NEEDS = ("Name", "Machine", "RecentDaemonCoreDutyCycle", "CurbMatchmaking", *_COUNTS.values())


class ScheddTally:
    def __init__(self) -> None:
        self._each: dict[str, Ad] = {}

    def add(self, ad: Ad) -> None:
        overloaded = is_overloaded(ad)
        self._each["schedd#" + (text(ad, "Name", "Machine") or NONE)] = {
            "schedds": 1,
            **{name: amount(ad, attribute) for name, attribute in _COUNTS.items()},
            "shadow_share": shadow_share(ad),
            "duty_cycle": number(ad, "RecentDaemonCoreDutyCycle"),
            "overloaded": overloaded,
            "overloaded_schedds": int(overloaded),
            "uncounted": int(unusable(ad, *_COUNTS.values()) is not None),
        }

    def rows(self) -> list[Ad]:
        each = self._each.values()
        total: Ad = {
            name: sum(row[name] or 0 for row in each)
            for name in ("schedds", *_COUNTS, "overloaded_schedds", "uncounted")
        }
        total["shadow_share"] = share(total["shadows"], total["max_running"])
        total["duty_cycle"] = max(
            (r["duty_cycle"] for r in each if r["duty_cycle"] is not None), default=None
        )
        total["overloaded"] = total["overloaded_schedds"] > 0
        return rows_of({TOTAL: total} | self._each, DIMENSIONS)
