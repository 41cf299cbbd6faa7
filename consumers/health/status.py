"""The state of the pipeline, gathered from the bus and the store."""

from collections.abc import Collection, Iterable

import msgspec

from condorbus.common.bus import Bus
from condorbus.common.messages.events import Gap, Poll
from condorbus.common.messages.findings import Finding
from condorbus.common.messages.topics import DEAD, QUEUES, Queue
from condorbus.consumers.store import Condition, Store
from condorbus.consumers.store.indices import FIELDS

from .findings import current_findings, loud
from .freshness import LastPoll, last_polls
from .gaps import open_gaps
from .recordlog import LogHealth
from .transfers import unfinished_transfers

_WORST_FIRST = ("failing", "stale", "incomplete", "ok")


class SourceHealth(Poll, kw_only=True):
    state: str
    observed_at: float
    ok_at: float | None


class PoolHealth(msgspec.Struct):
    pool: str
    state: str
    error: str
    sources: list[SourceHealth]
    stale: bool = False
    """No source has been read in time, so all that is stored of the pool is out of date."""

    @property
    def ok_at(self) -> float | None:
        return max((each.ok_at for each in self.sources if each.ok_at), default=None)

    def state_given(self, findings: Iterable[Finding]) -> str:
        """With sources that are all ok, the severity of the worst of its findings that asks for attention."""
        own = (each for each in loud(findings) if each.pool == self.pool)
        worst = max(own, key=lambda each: each.rank, default=None)
        return worst.severity if worst and self.state == "ok" else self.state


class PoolGap(Gap, kw_only=True):
    pool: str


class QueueHealth(msgspec.Struct):
    queue: str
    messages: int | None
    """None if the queue does not exist."""
    consumers: int | None


class Unfinished(msgspec.Struct):
    """A restore or a move."""

    what: str
    remedy: str


class Health(msgspec.Struct, kw_only=True):
    findings: list[Finding]
    store: str
    pools: list[PoolHealth]
    queues: list[QueueHealth]
    gaps: list[PoolGap]
    dead_letters: int
    fields: dict[str, int]
    logs: list[LogHealth] = []
    unfinished: list[Unfinished] = []


def gather(store: Store, bus: Bus, namespace: str, pools: Collection[str] = ()) -> Health:
    description = store.check()
    queues = queue_health(bus, namespace)
    dead = queues.pop(DEAD)
    return Health(
        findings=current_findings(store, pools),
        store=description,
        pools=pool_health(store, pools),
        queues=list(queues.values()),
        gaps=[PoolGap(pool=pool, **msgspec.structs.asdict(gap)) for pool, gap in open_gaps(store, pools)],
        unfinished=[Unfinished(each.describe(), each.remedy) for each in unfinished_transfers(store)],
        dead_letters=dead.messages or 0,
        fields={
            "indexed": store.count(FIELDS, [Condition("indexed", "is", True)]),
            "generated": store.count(FIELDS, [Condition("reason", "is", "generated")]),
            "over_budget": store.count(FIELDS, [Condition("reason", "is", "budget")]),
        },
    )


def queue_health(bus: Bus, namespace: str) -> dict[Queue, QueueHealth]:
    return {
        each: QueueHealth(f"{namespace}.{each.name}", *(bus.depth(each) or (None, None))) for each in QUEUES
    }


def pool_health(store: Store, wanted: Collection[str] = ()) -> list[PoolHealth]:
    fresh: set[str] = set()
    sources: dict[str, list[SourceHealth]] = {}
    for pool, last in last_polls(store, wanted):
        fields = msgspec.structs.asdict(last.poll)
        health = SourceHealth(**fields, state=_state(last), observed_at=last.observed_at, ok_at=last.ok_at)
        sources.setdefault(pool, []).append(health)
        if last.is_fresh():
            fresh.add(pool)
    found = []
    for pool, each in sources.items():
        worst = min(each, key=lambda source: _WORST_FIRST.index(source.state))
        found.append(PoolHealth(pool, worst.state, worst.error, each, pool not in fresh))
    return found


def in_words(state: str) -> str:
    return "out of date" if state == "stale" else state


def _state(last: LastPoll) -> str:
    if not last.poll.ok:
        return "failing"
    return "stale" if last.is_overdue else "ok" if last.poll.complete else "incomplete"
