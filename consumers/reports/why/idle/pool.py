"""Why a pool's jobs wait and its cores are idle: every idle job, core and GPU, each under one reason."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from condorbus.common.ads.derived import NONE
from condorbus.common.ads.values import Ad, amount, flag
from condorbus.common.classad.matcher import chosen, union
from condorbus.consumers.engine.dataset import Dataset
from condorbus.consumers.reports.slots import offers
from condorbus.consumers.reports.why.lookup import idle_jobs
from condorbus.consumers.reports.why.reasons import LIMITS, Cause
from condorbus.consumers.summaries.figures import Sums, add_up, tidy
from condorbus.consumers.summaries.slots import places_of, use_of
from condorbus.consumers.summaries.standing import FIGURES

from .demands import Demand
from .limits import Negotiators
from .negotiation import SERVED, Negotiation

MAX_USERS = 10
_RESOURCES = {"cores": "Cpus", "gpus": "GPUs"}
_TOO_LITTLE = {
    name: Cause("too_little_left", "", brief=f"too {words} left in their slots for any waiting job")
    for name, words in (
        ("Memory", "little memory is"),
        ("Disk", "little disk is"),
        ("GPUs", "few GPUs are"),
        ("Cpus", "few cores are"),
    )
}
_UNSUITED = Cause("too_little_left", "", brief="what is left in their slots suits no waiting job")
_SHUT = {
    "draining": Cause("drained", "", (), "condor_drain -cancel", "their machines are draining or drained"),
    "retiring": Cause("unavailable", "", brief="their glideins are retiring"),
}
_BETWEEN_JOBS = Cause("between_jobs", "", brief="a job has just left them")
_NOT_KNOWN = Cause("no_data", "", brief="their slots are not known well enough")
_NO_MATCH = Cause("no_match", "", brief="no waiting job may use them")
_NO_DEMAND = Cause("no_demand", "", brief="no more jobs wait for them")
_PARTS = {
    **dict.fromkeys(("group_quota", "user_ceiling"), "quota"),
    **dict.fromkeys(("schedd_limit", "schedd_overloaded"), "schedd_limit"),
    **dict.fromkeys((*SERVED, "priority", "between_jobs"), "turnover"),
    **{each: each for each in ("concurrency_limit", "no_negotiator", "no_match", "no_demand")},
    "too_little_left": "little_else",
}
"""The part of `capacity` that the idle cores of each reason count in."""
_Line = tuple[str, str, Cause, str | None]
"""The pool, `jobs` or `slots`, the cause, and whose they are."""


def pool_rows(data: Dataset) -> tuple[list[Ad], dict[str, Sums]]:
    """A row for each pool, cause and user, and each pool's places. A schedd that flocks counts in its own pool."""
    negotiation = Negotiation(data, partial(idle_jobs, data), Negotiators(data), data.ads.pools)
    sums, waiting = defaultdict[_Line, Counter[str]](Counter), Counter[tuple[Demand, Cause]]()
    waiting.update((each.place.demand, each.cause) for each in negotiation.outcomes())
    for (demand, cause), count in waiting.items():
        sums[demand.job["pool"], "jobs", _briefly(cause), demand.job.get("EndUser", NONE)]["jobs"] += count
    places = defaultdict[str, Sums](dict)
    for line, slot, sizes in _idle_slots(negotiation, waiting):
        sums[line].update(sizes)
        pool, _, cause, _ = line
        part = "little_memory" if cause is _TOO_LITTLE["Memory"] else _PARTS.get(cause.reason)
        if part and (own := {f"{part}_{_RESOURCES[n].lower()}": size for n, size in sizes.items() if size}):
            add_up(places[pool], places_of(slot), own)
    return [
        {"pool": pool, "of": of, "reason": cause.reason, "says": cause.brief, "setting": cause.setting}
        | {"by": "user", "key": user}
        | {name: tidy(figures[name]) for name in FIGURES}
        for (pool, of, cause, user), figures in sums.items()
        if any(figures.values())
    ], places


def added_up(rows: Iterable[Ad], by: Sequence[str]) -> list[Ad]:
    """The rows of `pool_rows` as they are shown: the largest first, each with its users, or with one `user`."""
    found: dict[object, Ad] = {}
    for row in sorted(rows, key=_place):
        shared = {name: row[name] for name in ("pool", "of", "reason", "says", "setting")}
        shared |= {"user": row["key"]} if "user" in by else {}
        sums = found.setdefault(tuple(shared.values()), shared | dict.fromkeys(FIGURES, 0) | {"users": []})
        sums.update({name: sums[name] + row[name] for name in FIGURES})
        sums["users"] += [row["key"]] * bool(row["key"] and len(sums["users"]) < MAX_USERS)
    return sorted(found.values(), key=_place)


def _place(row: Ad) -> tuple[object, ...]:
    return row["pool"], row["of"], *(-row[name] for name in FIGURES), row["says"]


def _briefly(cause: Cause) -> Cause:
    return Cause(cause.reason, "", (), cause.setting, cause.brief)


def _idle_slots(
    negotiation: Negotiation, waiting: Counter[tuple[Demand, Cause]]
) -> Iterator[tuple[_Line, Ad, Ad]]:
    """What the jobs that a limit holds back would take goes under that limit. The rest goes by its slot."""
    market, room, unplaced = negotiation.market, negotiation.room, list[Demand]()
    for (demand, cause), count in waiting.items():
        if demand.match and cause.reason in LIMITS:
            count -= room.take(demand.match.fit_now, demand.takes, count * demand.nodes, (cause, demand))
        if count > 0 and demand.match and cause.reason not in (*SERVED, "deferred"):
            unplaced.append(demand)
    pools = {at: pool for pool, mask in market.reach.items() for at in chosen(range(len(market.slots)), mask)}
    counted = {at: pool for at, pool in pools.items() if _is_idle(market.slots[at])}
    for at, sizes, (cause, demand) in (each for each in room.shares if each.slot in counted):
        line = counted[at], "slots", _briefly(cause), demand.job.get("EndUser", NONE)
        yield line, market.slots[at], {figure: sizes[name] for figure, name in _RESOURCES.items()}
    for figure, name in _RESOURCES.items():
        wanting = [each for each in unplaced if each.takes[name]]
        willing = {each: each.match.willing for each in wanting if each.match and each.match.willing}
        suited = set(chosen(pools, union(willing.values())))
        least = {n: min((each.takes[n] for each in willing), default=0) for n in offers.RESOURCES}
        unused = {pool: _NO_MATCH for each in wanting for pool in each.limits}
        for at, pool in counted.items():
            cause = _too_little(market.slots[at], least) if at in suited else unused.get(pool, _NO_DEMAND)
            cause = _SHUT.get(
                offers.obstacle(market.slots[at]) or "", _NOT_KNOWN if market.doubts[pool] else cause
            )
            yield (pool, "slots", cause, None), market.slots[at], {figure: room.free[at][name]}
        for pool, slots in market.others.items():
            for slot in filter(_is_idle, slots):
                cause = _BETWEEN_JOBS if offers.is_of_type(slot, "Dynamic") else _NOT_KNOWN
                yield (pool, "slots", cause, None), slot, {figure: amount(slot, name) or 0}


def _is_idle(slot: Ad) -> bool:
    """As in `summary`."""
    return use_of(slot) == "idle" and not flag(slot, "BackfillSlot")


def _too_little(slot: Ad, least: dict[str, float]) -> Cause:
    short = (cause for name, cause in _TOO_LITTLE.items() if (amount(slot, name) or 0) < least[name])
    return next(short, _UNSUITED)
