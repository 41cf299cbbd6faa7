"""The fair share: each user's and group's priority, quota, use and idle demand, as the negotiator accounts for them."""

from collections import Counter
from collections.abc import Iterable

from condorbus.common.ads.derived import Groups, slot_user
from condorbus.common.ads.values import Ad, amount, date, flag, text

from .figures import tidy

KIND = "fair_share"
DIMENSIONS = ("user", "group")
NEEDS = {
    "accounting": (
        *("Name", "NegotiatorName", "IsAccountingGroup", "AccountingGroup", "Priority", "PriorityFactor"),
        *("LastHeardFrom", "Ceiling", "ConfigQuota", "EffectiveQuota", "SubtreeQuota", "SurplusPolicy"),
        *("WeightedResourcesUsed", "WeightedAccumulatedUsage"),
    ),
    "submitter": ("Name", "IdleJobs", "WeightedIdleJobs"),
}
_QUOTAS = {"quota": "EffectiveQuota", "config_quota": "ConfigQuota", "subtree_quota": "SubtreeQuota"}
_ROOT = "<none>"
_ROUND_SECONDS = 30
"""A negotiator sends all its ads at once. It sends none for a user who has left, whose last one lingers."""


class Shares:
    def __init__(
        self, accounting: Iterable[Ad], submitters: Iterable[Ad], groups: Groups | None = None
    ) -> None:
        """`groups` has those that jobs name, of which the negotiator knows only the ones in `GROUP_NAMES`."""
        idle_jobs, idle_weight = Counter[str](), Counter[str]()
        for ad in submitters:
            idle_jobs[text(ad, "Name") or ""] += int(amount(ad, "IdleJobs") or 0)
            idle_weight[text(ad, "Name") or ""] += round(
                amount(ad, "WeightedIdleJobs") or amount(ad, "IdleJobs") or 0
            )
        self._users: list[Ad] = []
        self._groups: list[Ad] = []
        self._is_root_full = False
        ads = sorted(accounting, key=lambda ad: date(ad, "LastHeardFrom") or 0)
        groups = groups or Groups()
        ads += _without_account(ads, +idle_jobs)
        last_round = {text(ad, "NegotiatorName"): date(ad, "LastHeardFrom") or 0 for ad in ads}
        for ad in sorted(ads, key=lambda ad: text(ad, "Name") or ""):
            name, heard = text(ad, "Name") or "", date(ad, "LastHeardFrom")
            if heard and heard < last_round[text(ad, "NegotiatorName")] - _ROUND_SECONDS:
                ad = ad | {"WeightedResourcesUsed": 0}
            if not flag(ad, "IsAccountingGroup"):
                demand = {"idle_jobs": idle_jobs[name], "idle_demand": idle_weight[name]}
                group = text(ad, "AccountingGroup") or _ROOT
                named = groups.known_of(name) or group
                user = slot_user({"RemoteOwner": name, "AccountingGroup": name}, named) or name
                self._users.append(
                    _row("user", ad) | {"key": user, "submitter": name, "group": group} | demand
                )
            elif name == _ROOT:
                self._is_root_full = (amount(ad, "WeightedResourcesUsed") or 0) >= (
                    amount(ad, "EffectiveQuota") or 0
                )
            else:
                quotas = {name: amount(ad, of) for name, of in _QUOTAS.items()}
                self._groups.append(_row("group", ad) | quotas | {"surplus": text(ad, "SurplusPolicy")})
        for row in self._groups:
            members = [
                each
                for each in self._users
                if (each["group"], each["negotiator"]) == (row["key"], row["negotiator"])
            ]
            row |= _sums(members, "idle_jobs", "idle_demand")

    def rows(self) -> list[Ad]:
        """None where there are no accounting ads."""
        total = {"by": "total", "key": "total"} | _sums(self._users, "in_use", "idle_jobs", "idle_demand")
        rows = [total, *self._users, *self._groups] if self._users or self._groups else []
        return [{name: tidy(value) for name, value in row.items() if value is not None} for row in rows]

    @property
    def is_root_full(self) -> bool:
        """Whether there are groups, and the users of none have all that the groups' quotas leave."""
        return self._is_root_full and bool(self._groups)

    def account_of(self, job: Ad) -> Ad:
        """The row of the job's submitter, or one for a submitter whom the negotiator has not listed."""
        login, at, domain = (text(job, "User") or "").partition("@")
        name = (text(job, "AccountingGroup", "Owner") or login).partition("@")[0]
        named = [each for each in self._users if each["submitter"].partition("@")[0] == name]
        exact = [each for each in named if each["submitter"] == f"{name}{at}{domain}"]
        if exact or len(named) == 1:
            return (exact or named)[0]
        return _row("user", {}) | {"submitter": f"{name}{at}{domain}"}

    def groups_above(self, name: str) -> list[Ad]:
        """The rows of the groups that a submitter or a group is in, innermost first."""
        found = [each for each in self._groups if _is_in(name, each)]
        return sorted(found, key=lambda each: -len(each["key"]))

    def use_within(self, group: Ad) -> float:
        """With that of its subgroups."""
        return float(sum(each["in_use"] for each in self._groups if _is_in(each["key"], group)))


def _is_in(name: str, group: Ad) -> bool:
    return f"{name.partition('@')[0]}.".lower().startswith(f"{group['key']}.".lower())


def _without_account(accounting: list[Ad], submitters: Iterable[str]) -> list[Ad]:
    """A negotiator sends no ad for a user who has never run, so each gets one that only has the names."""
    groups, known = Groups(), {text(ad, "Name") for ad in accounting}
    groups.learn("accounting", accounting)
    return [
        {name: latest.get(name) for name in ("NegotiatorName", "LastHeardFrom")}
        | {"Name": submitter, "AccountingGroup": groups.known_of(submitter)}
        for latest in accounting[-1:]
        for submitter in submitters
        if submitter not in known
    ]


def _row(by: str, ad: Ad) -> Ad:
    return {
        "by": by,
        "key": text(ad, "Name") or "",
        "negotiator": text(ad, "NegotiatorName"),
        "priority": amount(ad, "Priority"),
        "priority_factor": amount(ad, "PriorityFactor"),
        "ceiling": amount(ad, "Ceiling"),
        "in_use": amount(ad, "WeightedResourcesUsed") or 0,
        "used_hours": (amount(ad, "WeightedAccumulatedUsage") or 0) / 3600,
    }


def _sums(rows: list[Ad], *names: str) -> Ad:
    return {name: sum(row[name] for row in rows) for name in names}
