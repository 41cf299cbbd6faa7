"""Goes through idle jobs in about the negotiator's order, and gives each its room or the cause that it lacks it."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from condorbus.common.ads.readable import counted, readable
from condorbus.common.ads.values import Ad
from condorbus.common.classad.matcher import Mask
from condorbus.consumers.engine.dataset import Dataset
from condorbus.consumers.reports.why.lookup import id_of
from condorbus.consumers.reports.why.reasons import Cause

from . import causes
from .demands import Demand, Demands
from .limits import Negotiators, Turn, concurrency_limits, last_rejection
from .market import Market
from .room import Room

WEIGHT = "stands for"
"""In a job that is not asked about and only competes: for how many jobs. No attribute can have this name."""
SERVED = ("none", "not_tried", "restart_loop")
"""The reasons of the jobs that get room."""
_COMPETING = (*SERVED, "priority", "no_room")


class Place(NamedTuple):
    """A job in the queue."""

    turn: Turn
    demand: Demand
    job_id: str
    jobs: int
    is_rival: bool


class Outcome(NamedTuple):
    place: Place
    cause: Cause
    ahead: int | None
    """How many jobs come before it that could start and want some of the same slots. Only the first of a run has it."""


class Negotiation:
    """`jobs` gives the idle jobs, and is called twice, so that they need not fit in memory."""

    def __init__(
        self,
        data: Dataset,
        jobs: Callable[[], Iterable[Ad]],
        negotiators: Negotiators,
        pools: Iterable[str] = (),
    ) -> None:
        self.market = Market(data, jobs(), negotiators, pools)
        self.room = Room[tuple[Cause, Demand]](self.market.slots)
        demands = Demands(data, self.market, self.room)
        places = [
            Place(negotiators.turn_of(job), demands.of(job), id_of(job), job.get(WEIGHT, 1), WEIGHT in job)
            for job in jobs()
        ]
        demands.judge()
        self._places = sorted(places, key=lambda each: each.turn)

    def outcomes(self) -> Iterator[Outcome]:
        used, competing, last = Counter[object](), Counter[Mask](), dict[Demand, Outcome]()
        for place in self._places:
            demand, before = place.demand, last.get(place.demand)
            is_settled = before and before.cause.reason not in SERVED
            cause = before.cause if before and is_settled else demand.cause or self._served(place, used)
            willing = demand.match.willing if demand.match and cause.reason in _COMPETING else 0
            is_first = not before or before.cause != cause or before.place.is_rival != place.is_rival
            ahead = (
                sum(n for mask, n in competing.items() if mask & willing) if willing and is_first else None
            )
            last[demand] = Outcome(place, cause, ahead)
            competing[willing] += place.jobs
            yield last[demand]

    def _served(self, place: Place, used: Counter[object]) -> Cause:
        """It fits now, and gets its room unless a limit or the jobs before it are in the way."""
        demand, job, stopped = place.demand, place.demand.job, list[Cause]()
        assert demand.match is not None
        fits = f"It fits now in {counted(demand.match.analysis.fit_now, 'slot')}."
        for pool, limits in demand.limits.items():
            if not (fitting := demand.match.fit_now & self.market.reach[pool]):
                continue
            if reached := [each.cause for each in limits if not each.admits(used[each.name])]:
                stopped += reached
                continue
            cause = (self.market.negotiators.of_pool(pool).unseen_ceiling(job) or _unhindered(job)).after(
                fits
            )
            most = min([place.jobs, *(each.admits(used[each.name]) for each in limits)])
            if (
                taken := self.room.take(fitting, demand.takes, int(most) * demand.nodes, (cause, demand))
            ) >= demand.nodes:
                used.update({each.name: each.cost * taken for each in limits})
                return cause
        if stopped:
            return stopped[0].after(fits).plus(*(each.says for each in stopped[1:]))
        account, advice = self.market.negotiators.account_of(job), ["`condor_prio` orders one user's jobs."]
        if account["priority"]:
            advice.append(
                f"Of users, a lower priority goes first. {account['submitter']} has {readable(account['priority'])}."
            )
        says = f"{fits} The jobs ahead of it are likely to take that room, and it then waits for more."
        return Cause("priority", says, tuple(advice), None, "the jobs ahead of them will take the room")


def _unhindered(job: Ad) -> Cause:
    if loop := causes.of_its_runs(job):
        return loop
    if limits := ", ".join(concurrency_limits(job)):
        says = f"It needs the concurrency limit {limits}, and only the negotiator knows what is left of that."
        later = (
            "When its queue was last read, no job had been turned away for that. Ask again in a few minutes."
        )
        return Cause("not_tried", says, (later,), None, f"the negotiator has yet to try the limit {limits}")
    advice = ["The ads show nothing in its way, so it should start within a few cycles of the negotiator."]
    # That it found no match is often out of date.
    if (said := last_rejection(job)) and said != "no match found":
        advice.append(f"The negotiator last said: {said}.")
    return Cause("none", "", tuple(advice), None, causes.UNHINDERED)
