"""What keeps a job from a slot that it fits: the limits of its schedd, its user, its group and the negotiator."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, cached_property, partial
from typing import NamedTuple

from condorbus.common.ads.jobs import IDLE
from condorbus.common.ads.readable import counted, readable
from condorbus.common.ads.source import PoolAds
from condorbus.common.ads.values import Ad, amount, date, flag, number, text
from condorbus.common.errors import UnavailableError
from condorbus.common.units import brief
from condorbus.consumers.engine.dataset import Dataset
from condorbus.consumers.engine.selection import within
from condorbus.consumers.reports.why.reasons import Cause, sentence
from condorbus.consumers.store.conditions import Condition
from condorbus.consumers.summaries import fairshare

UPDATE_SECONDS = 300
"""How often a negotiator sends its ad by default."""
REJECTION_SECONDS = 300
"""A rejection that is so much older than the negotiator's last cycle is no longer being repeated."""
START_NEGOTIATOR = (
    "Start it on the central manager with `condor_on -negotiator`, and read its `NegotiatorLog`."
)
PASSED_OVER_SECONDS = 60
OF_A_TURN = (
    *("pool", "key", "ScheddName", "Owner", "User", "AccountingGroup"),
    *("JobPrio", "ClusterId", "ProcId"),
)
ANY = 1e-6
"""As what a job needs of a limit: it may go past the limit if any is left."""
USUAL_PRIORITY = 500
"""That of a user who has never run."""
Turn = tuple[float, str, float, str, float, float]
REJECTIONS = ("LastRejMatchReason", "LastRejMatchTime", "EnteredCurrentStatus", "ConcurrencyLimits")
_AHEAD = "; the jobs ahead of it will take the rest"
_OF_A_NEGOTIATOR = (
    *("CondorVersion", "LastHeardFrom", "DaemonStartTime", "UpdateSequenceNumber"),
    *("LastNegotiationCycleTime0", "LastNegotiationCycleDuration0"),
)


class Limit(NamedTuple):
    """A job starts if it finds what it `needs` of the `room` under this `name`, and then takes `cost` of it."""

    name: str
    room: float
    needs: float
    cost: float
    cause: Cause

    def admits(self, taken: float) -> float:
        """How many more jobs, once so much of the room is taken."""
        needs = min(self.needs, self.cost) if taken else self.needs
        return 1 + (self.room - taken - needs) // self.cost if taken + needs <= self.room else 0


def closed(cause: Cause) -> Limit:
    return Limit(cause.brief, 0, 1, 1, cause)


def is_before_24(daemon: Ad) -> bool:
    return bool(re.match(r"\$CondorVersion: (\d|10|23)\.", text(daemon, "CondorVersion") or ""))


def last_rejection(job: Ad) -> str:
    """The reason stays in the ad after the job has started."""
    is_new = (date(job, "LastRejMatchTime") or 0) >= (date(job, "EnteredCurrentStatus") or 1)
    return (text(job, "LastRejMatchReason") or "").strip() if is_new else ""


def concurrency_limits(job: Ad) -> dict[str, float]:
    """Each with how much of it the job takes."""
    found = re.findall(r"([\w.]+)(?::(\d*\.?\d+))?", (text(job, "ConcurrencyLimits") or "").lower())
    return {name: float(weight or 1) for name, weight in found}


def limits_of_schedd(schedd: Ad, running: float) -> Iterator[Limit]:
    """`running` counts its jobs that are known to run, which may be newer than its ad."""
    running, most = max(running, amount(schedd, "ShadowsRunning") or 0), amount(schedd, "MaxJobsRunning")
    if most is not None:
        at = f"the schedd {text(schedd, 'Name')} is at its limit of {counted(int(most), 'running job')}"
        advice = ("It starts when another job of that schedd ends, or when `MAX_JOBS_RUNNING` is raised.",)
        says = f"Its schedd runs {running:,.0f} of at most {most:,.0f} jobs{_AHEAD * (running < most)}."
        yield Limit(at, most - running, 1, 1, Cause("schedd_limit", says, advice, "MAX_JOBS_RUNNING", at))
    if flag(schedd, "CurbMatchmaking"):
        curbed = f"the schedd {text(schedd, 'Name')} is overloaded, and takes no new matches"
        advice = ("It goes on by itself once its load or its queue of file transfers has fallen.",)
        yield closed(Cause("schedd_overloaded", sentence(curbed), advice, "CURB_MATCHMAKING", curbed))


class PoolLimits:
    def __init__(self, data: Dataset, pool: str) -> None:
        self._data, self._pool = data, pool
        self._accounting, submitters = (self.read(kind, names).ads for kind, names in fairshare.NEEDS.items())
        self.shares = fairshare.Shares(self._accounting, submitters)

    def read(self, kind: str, names: Sequence[str]) -> PoolAds:
        with suppress(UnavailableError):
            return self._data.read(self._pool, kind, names)
        return PoolAds(pool=self._pool, kind=kind, ads=[], observed_at=0, doubt="it cannot be read")

    def of_submitter(self, job: Ad, cores: float, smallest_slot: float) -> Iterator[Limit]:
        account = self.shares.account_of(job)
        if account["ceiling"] is not None:
            yield _ceiling(account, cores, smallest_slot)
        groups = self.shares.groups_above(account["submitter"])
        for group in groups if groups and groups[0]["surplus"] != "regroup" else ():
            quota = group["quota"] if group["subtree_quota"] is None else group["subtree_quota"]
            if group["surplus"] == "no" and quota is not None:
                yield _quota(group["key"], self.shares.use_within(group), quota, cores)
        if not groups and self.shares.is_root_full and self._last_word(job) == "submitter limit exceeded":
            full = "the jobs of no group have all the cores that the groups' quotas leave them"
            advice = (
                "It starts when one of those ends. Parallel jobs count among them, and ask for no surplus.",
            )
            yield closed(Cause("group_quota", sentence(full), advice, None, full))

    def of_concurrency(self, job: Ad) -> Iterator[Limit]:
        """Only the negotiator knows how large a limit is. It names those that are used up on the jobs that it tried."""
        own = concurrency_limits(job)
        for refused in self._refused if own else ():
            if all(own.get(name, 0) >= weight for name, weight in refused):
                names, setting = " or ".join(name for name, _ in refused), f"{refused[0][0].upper()}_LIMIT"
                full, weight = f"the concurrency limit {names} is used up", own[refused[0][0]]
                says = (
                    sentence(full)
                    if weight == 1
                    else sentence(f"{full}, or has less left than the {weight:g} it needs")
                )
                advice = (
                    f"It starts when jobs that hold that limit make room, or when `{setting}` is raised.",
                )
                yield closed(Cause("concurrency_limit", says, advice, setting, full))
                return

    def unseen_ceiling(self, job: Ad) -> Cause | None:
        """HTCondor 23 publishes none for a user who has never run. It passes her jobs over with no reason."""
        account, since = (
            self.shares.account_of(job),
            (date(job, "EnteredCurrentStatus") or 0) + PASSED_OVER_SECONDS,
        )
        cycles = (
            date(ad, "LastNegotiationCycleTime0") or 0 for ad in self._negotiators.ads if is_before_24(ad)
        )
        if account["priority"] or last_rejection(job) or max(cycles, default=0) < since:
            return None
        says = "The negotiator has run and not tried it. Its user has never run, and may have a ceiling."
        advice = "`condor_userprio -negotiator -allusers -all` shows that, and the collector's ads do not."
        setting = f"condor_userprio -setceiling {account['submitter']}"
        return Cause(
            "not_tried", says, (advice,), setting, "the negotiator has not tried them, perhaps for a ceiling"
        )

    def _last_word(self, job: Ad) -> str:
        return last_rejection(job).lower() if (date(job, "LastRejMatchTime") or 0) > self._lately else ""

    def of_negotiator(self, now: float) -> Iterator[Limit]:
        """One that was killed leaves its ad behind for a quarter of an hour. `now` is by the collector's clock."""
        found = self._negotiators
        heard = max((date(ad, "LastHeardFrom") or 0 for ad in (*found.ads, *self._accounting)), default=0)
        silence = min(now, found.observed_at) - heard
        if found.doubt:
            return
        if not found.ads and found.collector:
            gone = "the pool has no negotiator"
        elif found.ads and heard and silence > max(map(_longest_silence, found.ads)):
            gone = "the pool's negotiator has stopped"
        else:
            return
        says = f"No job is matched: {gone}" + f", and was last heard {brief(silence)} ago" * bool(found.ads)
        yield closed(Cause("no_negotiator", f"{says}.", (START_NEGOTIATOR,), "condor_on -negotiator", gone))

    @cached_property
    def _negotiators(self) -> PoolAds:
        return self.read("negotiator", _OF_A_NEGOTIATOR)

    @cached_property
    def _lately(self) -> int:
        cycle = max((date(ad, "LastNegotiationCycleTime0") or 0 for ad in self._negotiators.ads), default=0)
        return max(0, int(cycle) - REJECTION_SECONDS)

    @cached_property
    def _refused(self) -> list[tuple[tuple[str, float], ...]]:
        """Amounts of limits that were refused together, the fewest first. A rejection lists others' limits too."""
        tests = [
            Condition("JobStatus", "=", IDLE),
            Condition("ConcurrencyLimits", "exists"),
            *within([self._pool]),
        ]
        found = set()
        for job in self._data.select("job", tests).documents(REJECTIONS):
            if said := re.fullmatch(r"concurrency limit (.+) reached", self._last_word(job)):
                found.add(
                    tuple(each for each in concurrency_limits(job).items() if each[0] in said[1].split(", "))
                )
        return sorted(found - {()}, key=lambda each: (len(each), each))


class Negotiators:
    """Each pool's limits, and about the order in which it serves jobs."""

    def __init__(self, data: Dataset) -> None:
        self.of_pool = cache(partial(PoolLimits, data))
        self._accounts: dict[object, Ad] = {}

    def account_of(self, job: Ad) -> Ad:
        key = job["pool"], text(job, "AccountingGroup", "Owner"), text(job, "User")
        if key not in self._accounts:
            self._accounts[key] = self.of_pool(job["pool"]).shares.account_of(job)
        return self._accounts[key]

    def turn_of(self, job: Ad) -> Turn:
        account = self.account_of(job)
        return (
            *(account["priority"] or USUAL_PRIORITY, account["submitter"], -(number(job, "JobPrio") or 0)),
            *(text(job, "ScheddName") or "", number(job, "ClusterId") or 0, number(job, "ProcId") or 0),
        )


def _ceiling(account: Ad, cores: float, smallest_slot: float) -> Limit:
    """The negotiator serves a user while the ceiling leaves room for some slot, whatever the size of the job."""
    name, used, ceiling = account["submitter"], account["in_use"], account["ceiling"]
    at, setting = (
        f"{name} is at the ceiling of {readable(ceiling)} cores",
        f"condor_userprio -setceiling {name}",
    )
    says = f"Its user {name} has {readable(used)} of a ceiling of {readable(ceiling)}"
    if used < ceiling:
        is_coarse = used + smallest_slot > ceiling
        says += f", and the pool's smallest slot has {readable(smallest_slot)} cores" if is_coarse else _AHEAD
    advice = [f"`{setting} N` raises the ceiling, and -1 lifts it."]
    advice += ["Otherwise it starts when other jobs of that user have ended."] * bool(used)
    cause = Cause("user_ceiling", f"{says}.", tuple(advice), setting, at)
    return Limit(at, ceiling - used, max(ANY, smallest_slot), cores, cause)


def _quota(group: str, used: float, quota: float, cores: float) -> Limit:
    at, setting = f"{group} is at its quota of {readable(quota)} cores", f"GROUP_ACCEPT_SURPLUS_{group}"
    says = f"Its group {group} takes no surplus, and uses {readable(used)} of a quota of {readable(quota)}"
    advice = [f"`{setting} = true` lets the group use idle cores, or `GROUP_QUOTA_{group}` can be raised."]
    advice += ["Otherwise it starts when other jobs of the group have ended."] * bool(quota)
    cause = Cause("group_quota", f"{says}{_AHEAD * (used < quota)}.", tuple(advice), setting, at)
    return Limit(at, quota - used, ANY, cores, cause)


def _longest_silence(negotiator: Ad) -> float:
    """It sends no ad during a cycle. Its interval shows once it has sent a few."""
    age = (date(negotiator, "LastHeardFrom") or 0) - (date(negotiator, "DaemonStartTime") or 0)
    sent = amount(negotiator, "UpdateSequenceNumber") or 0
    interval = min(UPDATE_SECONDS, age / sent) if sent >= 10 else UPDATE_SECONDS
    return 30 + 2 * (interval + (amount(negotiator, "LastNegotiationCycleDuration0") or 0))
