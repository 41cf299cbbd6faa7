"""Says whether the stored data for a question is whole, and otherwise what is out of date or incomplete, and why.

Complete means that the store can show it, not that no gap is known.
"""

from collections.abc import Iterable, Iterator

from condorbus.common.ads.kinds import KINDS
from condorbus.common.ads.values import Ad, date
from condorbus.common.units import ago
from condorbus.consumers.store import Condition, Store
from condorbus.consumers.store.conditions import Not, Predicate
from condorbus.consumers.store.indices import current

from .doubts import Age, Coverage, Doubt, Scope, State
from .freshness import LastPoll, last_polls
from .holes import Holes

_OWN_DATES = ("LastHeardFrom", "MyCurrentTime", "ServerTime", "EnteredCurrentStatus")


def coverage_of(store: Store, scope: Scope) -> Coverage:
    every = last_polls(store, scope.pools)
    polls = [
        (pool, last)
        for pool, last in every
        if last.poll.ad_kind == scope.kind and scope.is_asked(pool, last.poll.scope)
    ]
    ages = [_age(pool, last) for pool, last in polls]
    if scope.kind not in KINDS:
        return Coverage()
    if KINDS[scope.kind].record:
        return Coverage(ages, Holes(store, scope, every).doubts())
    imports = list(_imported(store, scope, {pool for pool, last in every if last.poll.ad_kind == scope.kind}))
    doubts = [doubt for pool, last in polls if (doubt := of_live_ads(pool, last))]
    if not (imports or any(last.poll.ad_kind == scope.kind for _, last in every)):
        doubts.append(
            Doubt(
                "incomplete", scope.kind, "", "", f"the {scope.kind} ads", "none have been read or imported"
            )
        )
    return Coverage(ages + imports, doubts + list(map(imported_doubt, imports)))


def imported_age(pool: str, kind: str, ads: Iterable[Ad]) -> Age:
    newest = max((when for ad in ads for name in _OWN_DATES if (when := date(ad, name))), default=None)
    return Age(kind=kind, pool=pool, read_at=newest, complete=False, imported=True)


def imported_doubt(age: Age) -> Doubt:
    cause = "they were imported from a file, which may not have had all"
    return Doubt("incomplete", age.kind, age.pool, "", f"the {age.kind} ads of {age.pool}", cause)


def _age(pool: str, last: LastPoll) -> Age:
    poll = last.poll
    return Age(
        kind=poll.ad_kind,
        pool=pool,
        scope=poll.scope,
        read_at=last.ok_at,
        old=last.why_old(),
        complete=poll.ok and poll.complete,
    )


def of_live_ads(pool: str, last: LastPoll) -> Doubt | None:
    poll = last.poll
    subject = f"the {poll.ad_kind} ads of {' in '.join(filter(None, (poll.scope, pool)))}"
    if last.why_old():
        subject += f", last read {ago(last.ok_at)}" if last.ok_at else ""
        state: State = "out of date" if last.ok_at else "incomplete"
        return Doubt(state, poll.ad_kind, pool, poll.scope, subject, last.cause, last.ok_at or 0)
    cause = poll.error or "the last poll got only a part of them"
    return None if poll.complete else Doubt("incomplete", poll.ad_kind, pool, poll.scope, subject, cause)


def _imported(store: Store, scope: Scope, polled: set[str]) -> Iterator[Age]:
    """The pools that have such ads and no poll of them."""
    chosen = [Condition("pool", "in", tuple(scope.pools))] if scope.pools else []
    while not (scope.pools and polled.issuperset(scope.pools)):
        others: list[Predicate] = [*chosen, Not(Condition("pool", "in", tuple(polled)))]
        if not (ads := list(store.search(current(scope.kind), others, fields=["pool"], limit=1))):
            return
        polled.add(pool := ads[0]["pool"])
        if scope.is_asked(pool, ""):
            own = [Condition("pool", "is", pool)]
            yield imported_age(
                pool,
                scope.kind,
                store.search(current(scope.kind), own, fields=("key", *_OWN_DATES), limit=200),
            )
