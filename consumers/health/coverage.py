"""Says whether the stored data for a question is whole, and otherwise what is out of date or incomplete, and why.

Complete means that the store can show it, not that no gap is known.
"""

from collections.abc import Iterable, Iterator

from condorbus.common.ads.kinds import KINDS
from condorbus.common.ads.values import Ad, date
from condorbus.common.system import clock
from condorbus.common.units import ago
from condorbus.consumers.store import Condition, Store
from condorbus.consumers.store.conditions import Not, Predicate
from condorbus.consumers.store.indices import current

from .damage import doubts_of_damage
from .doubts import Age, Coverage, Doubt, Scope, State
from .freshness import NO_LATER_POLL, LastPoll, last_polls, usual_lifetime
from .holes import Holes
from .spans import spans_of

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
        return Coverage(ages, Holes(store, scope, every).doubts() + doubts_of_damage(store, scope))
    imports = list(_imported(store, scope, {pool for pool, last in every if last.poll.ad_kind == scope.kind}))
    needed_at = 0 if scope.is_up_to_now else scope.until
    doubts = [doubt for pool, last in polls if (doubt := of_live_ads(pool, last, needed_at))]
    if scope.kind == "job":
        doubts += _of_awaited_queues(store, scope, {(pool, last.poll.scope) for pool, last in polls})
    if not (imports or any(last.poll.ad_kind == scope.kind for _, last in every)):
        doubts.append(
            Doubt(
                "incomplete", scope.kind, "", "", f"the {scope.kind} ads", "none have been read or imported"
            )
        )
    return Coverage(
        ages + imports, doubts + list(map(imported_doubt, imports)) + doubts_of_damage(store, scope)
    )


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


def of_live_ads(pool: str, last: LastPoll, needed_at: float = 0) -> Doubt | None:
    """`needed_at` is a time that they must have been read after."""
    poll, is_early = last.poll, (last.ok_at or 0) < needed_at
    subject = f"the {poll.ad_kind} ads of {' in '.join(filter(None, (poll.scope, pool)))}"
    if last.why_old() or is_early:
        subject += f", last read {ago(last.ok_at)}" if last.ok_at else ""
        state: State = "out of date" if last.ok_at else "incomplete"
        return Doubt(
            state, poll.ad_kind, pool, poll.scope, subject, last.cause or NO_LATER_POLL, last.ok_at or 0
        )
    cause = poll.error or "the last poll got only a part of them"
    return None if poll.complete else Doubt("incomplete", poll.ad_kind, pool, poll.scope, subject, cause)


def _of_awaited_queues(store: Store, scope: Scope, polled: set[tuple[str, str]]) -> Iterator[Doubt]:
    """A schedd's history can be stored before the first poll of its queue is."""
    lately = clock.now() - usual_lifetime("job")
    spans = spans_of(store, "history", scope.pools)
    read = {(pool, span.scope) for pool, span in spans if span.reads_queue and span.end > lately}
    for pool, schedd in sorted(read - polled):
        if scope.is_asked(pool, schedd):
            subject = f"the job ads of {schedd} in {pool}"
            yield Doubt("incomplete", "job", pool, schedd, subject, "their first poll is not stored yet")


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
