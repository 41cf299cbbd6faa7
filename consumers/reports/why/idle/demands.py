"""Sorts idle jobs into those that stand alike, and finds what holds for each sort whatever else waits."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from condorbus.common.ads.jobs import RUNS
from condorbus.common.ads.readable import counted
from condorbus.common.ads.values import Ad, amount, text
from condorbus.common.classad.matcher import Mask, chosen
from condorbus.common.errors import CondorbusError, TooCostlyError
from condorbus.consumers.engine.dataset import Dataset
from condorbus.consumers.reports.slots import offers
from condorbus.consumers.reports.usage.hours import IS_JOB
from condorbus.consumers.reports.why.reasons import VERDICTS, Cause
from condorbus.consumers.store.conditions import Condition

from . import causes
from .analysis import Match
from .limits import REJECTIONS, Limit, last_rejection, limits_of_schedd
from .market import ON_THE_SCHEDD, Market, pools_of, universe_of
from .room import ALL, Room

MAX_LEAN_SHARE = 0.02
"""New slots are stored lean for some seconds, so a large pool always has a few."""
_OF_A_DEMAND = (
    "pool",
    "ScheddName",
    "Owner",
    "User",
    "AccountingGroup",
    "EndUser",
    "ConcurrencyLimits",
    "MinHosts",
)


@dataclass(eq=False)
class Demand:
    """Jobs of one submitter that need the same and stand alike. `job` is the first."""

    job: Ad
    need: object = None
    cause: Cause | None = None
    """What holds for them all, whatever else waits."""
    match: Match | None = None
    takes: dict[str, float] = field(default_factory=dict)
    nodes: int = 1
    limits: dict[str, list[Limit]] = field(default_factory=dict)
    """By pool."""


class Demands:
    def __init__(self, data: Dataset, market: Market, room: Room[Any]) -> None:
        self._data, self._market, self._room = data, market, room
        self._demands: dict[object, Demand] = {}

    def of(self, job: Ad) -> Demand:
        """A job in a loop has figures of its own, and the first stands for the others."""
        cause = _of_its_ad(job, self._market) or causes.of_its_time(job, self._data.zone)
        need = self._market.need_of(job) if cause is None or cause.reason == "deferred" else None
        key = need, cause, bool(causes.of_its_runs(job)), str([job.get(name) for name in _OF_A_DEMAND])
        if (demand := self._demands.get(key)) is None:
            demand = self._demands[key] = Demand(job, need, cause)
        elif last_rejection(job) and not last_rejection(demand.job):
            demand.job = demand.job | {name: job[name] for name in REJECTIONS if name in job}
        return demand

    def judge(self) -> None:
        """Once all jobs are sorted."""
        matches = self._market.matches()
        for demand in self._demands.values():
            self._judge(demand, matches.get(demand.need))

    def _judge(self, demand: Demand, found: Match | CondorbusError | None) -> None:
        """A job that is deferred is told now if it will match nothing then."""
        job, market = demand.job, self._market
        if isinstance(found, CondorbusError):
            reason = "too_costly" if isinstance(found, TooCostlyError) else "no_data"
            demand.cause = Cause(
                reason, f"It cannot be matched here: {found}.", brief="they cannot be matched here"
            )
        elif found and (universe := universe_of(job)) in ON_THE_SCHEDD:
            own = causes.of_schedds_own(job, market.schedd_of(job), universe, found.analysis)
            demand.cause = own if own.reason == "requirements" else demand.cause or own
        elif found:
            demand.match, sizes = found, market.sizes_of(demand.need)
            # A request that depends on the slot is most often for all of it.
            demand.takes = {
                n: sizes.get(n, ALL if f"Request{n}_EXPR" in job else 0) for n in offers.RESOURCES
            }
            demand.takes["Cpus"] = demand.takes["Cpus"] or 1
            demand.nodes = int(amount(job, "MinHosts") or 1) if universe == "Parallel" else 1
            demand.limits = {pool: list(self._limits(job, pool, sizes)) for pool in pools_of(self._data, job)}
            unmatched = self._unmatched(demand, found)
            is_final = unmatched and VERDICTS[unmatched.reason] in ("unmatchable", "refused")
            demand.cause = unmatched if is_final else demand.cause or unmatched

    def _limits(self, job: Ad, pool: str, sizes: dict[str, float]) -> Iterator[Limit]:
        own = self._market.negotiators.of_pool(pool)
        yield from own.of_negotiator(self._market.heard_at[pool])
        if universe_of(job) != "Parallel":
            yield from limits_of_schedd(self._market.schedd_of(job), self._running[job.get("ScheddName")])
            yield from own.of_submitter(job, sizes.get("Cpus", 1), self._market.smallest[pool])
        yield from own.of_concurrency(job)

    def _unmatched(self, demand: Demand, match: Match) -> Cause | None:
        """Where it does not fit now."""
        job, market, found, pools = demand.job, self._market, match.analysis, demand.limits
        doubts = [f"pool {pool}: {market.doubts[pool]}" for pool in pools if market.doubts[pool]]
        lean = sum(market.lean.get(pool, 0) for pool in pools)
        if lean > MAX_LEAN_SHARE * found.slots and not found.fit_now:
            doubts.append(f"{lean:,} slots are stored only in their lean form so far")
        if doubts or not found.slots:
            says = f"It is idle, and the slots cannot tell why: {'; '.join(doubts) or 'no slot is known'}."
            return Cause("no_data", says, brief="the slots are not known well enough")
        if cause := causes.of_no_match(job, found):
            others = causes.other_slots(market.schedd_of(job), has_glideins=self._has_glideins)
            new = [f"{counted(lean, 'new slot')} could not be looked at yet."] * bool(lean)
            return cause.plus(*(others if cause.reason != "slot_policy" else ()), *new)
        at_most = self._room.holds(match.willing, demand.takes, when_empty=True) if demand.nodes > 1 else 1
        if at_most < demand.nodes:
            return causes.too_few_nodes(demand.nodes, at_most)
        if found.fit_now and (
            demand.nodes == 1 or self._room.holds(match.fit_now, demand.takes) >= demand.nodes
        ):
            return None
        draining, unavailable = (match.willing & each for each in self._shut)
        machines = [text(slot, "Machine", "Name") or "" for slot in chosen(market.slots, draining)]
        cause = causes.of_no_room(found, machines, unavailable.bit_count())
        cause = cause.plus(loop.says) if (loop := causes.of_its_runs(job)) else cause
        return cause.plus(*(each.cause.says for each in next(iter(pools.values())) if not each.admits(0)))

    @cached_property
    def _running(self) -> Counter[object]:
        """By schedd, the jobs that have a shadow."""
        jobs = self._data.select("job", [Condition("JobStatus", "in", RUNS), IS_JOB])
        return Counter(job.get("ScheddName") for job in jobs.documents(["ScheddName"]))

    @cached_property
    def _shut(self) -> list[Mask]:
        """The slots that are draining, and those that no job can get for another cause."""
        draining = self._market.where(lambda slot: offers.obstacle(slot) == "draining")
        return [
            draining,
            self._market.where(lambda slot: offers.obstacle(slot) in ("offline", "broken", "retiring")),
        ]

    @cached_property
    def _has_glideins(self) -> bool:
        return any("GLIDEIN_Site" in slot for slot in self._market.slots)


def _of_its_ad(job: Ad, market: Market) -> Cause | None:
    """Where it cannot be matched."""
    if (universe := universe_of(job)) == "Grid":
        says = "A job of the grid universe is never matched with a slot. It waits at the system that it was sent to."
        return Cause("grid", says, brief="they wait at another batch system")
    if job.get("partial") or not ("Requirements" in job or "Requirements_EXPR" in job):
        says = "It is idle. It cannot be matched here, since only a part of its ad is known so far."
        return Cause("no_data", says, brief="only a part of their ads is known")
    if universe in ON_THE_SCHEDD and not market.schedd_of(job):
        says = f"A job of the {universe.lower()} universe is started by its schedd, whose ad is not known."
        return Cause("no_data", says, brief="their schedd's ad is not known")
    return None
