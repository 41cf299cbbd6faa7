"""Gives an exporter its figures: from pools, files or the store, or from the bus."""

import threading
from collections import defaultdict
from collections.abc import Collection
from contextlib import closing
from functools import partial

import msgspec

from condorbus.common.ads.derived import Groups
from condorbus.common.ads.source import AdSource, PoolAds
from condorbus.common.ads.values import Ad, project
from condorbus.common.bus import open_bus
from condorbus.common.config.settings import Config
from condorbus.common.errors import UnavailableError
from condorbus.common.messages.events import Poll
from condorbus.common.messages.message import Message
from condorbus.common.messages.topics import DEAD
from condorbus.common.polllog import Journal
from condorbus.common.system import clock
from condorbus.common.system.retry import Retries, persist
from condorbus.consumers.engine.athand import with_groups
from condorbus.consumers.health.status import gather, queue_health
from condorbus.consumers.runtime.batches import OpenSnapshots
from condorbus.consumers.runtime.runner import Handler
from condorbus.consumers.state.scopes import Scopes
from condorbus.consumers.store import Store
from condorbus.consumers.summaries.current import latest_rows

from .exporters import Exporter, Prometheus, Statistics
from .gauges import Gauges


class Poller:
    """Each pool keeps its own pace, so a hung one holds up no other."""

    def __init__(
        self, config: Config, source: AdSource, exporter: Exporter, interval: float, stop: threading.Event
    ) -> None:
        self.failed = False
        self._interval = interval
        self._retries = Retries(config.metrics.max_retries, config.metrics.retry_delay)
        self._source = source
        self._exporter = exporter
        self._stop = stop
        self._journal = Journal()
        self._writing = threading.Lock()

    def round(self, pool: str) -> None:
        """A kind that fails leaves the others intact."""
        for kind, attributes in self._exporter.needs.items():
            poll, began = Poll(ad_kind=kind, interval=self._interval), clock.now()
            try:
                read = partial(self._source.read, pool, kind, attributes)
                found = persist(read, self._stop, retries=self._retries)
                poll.error = found.doubt
                if not isinstance(self._exporter, Statistics):
                    with_groups(self._source, found)
                # That a file holds no such ads says nothing about the pool.
                if found.ads or self._source.origin != "file":
                    with self._writing:
                        self._exporter.take(found)
            except UnavailableError as error:
                poll.ok, poll.error, self.failed = False, str(error), True
            poll.seconds = clock.now() - began
            self._journal.record(pool, kind, poll)
            if isinstance(self._exporter, Prometheus):
                if not poll.ok:
                    self._exporter.set_summary(pool, f"{kind}s", [])
                self._exporter.set_poll(pool, began, poll)


def read_pipeline(config: Config, store: Store, pools: Collection[str], gauges: Gauges) -> None:
    """The stored summaries, and all that `status` knows."""
    rows: dict[tuple[str, str], list[Ad]] = {}
    for row in latest_rows(store, pools):
        rows.setdefault((row["pool"], row["kind"]), []).append(row)
    for (pool, kind), each in rows.items():
        gauges.set_summary(pool, kind, each)
    with closing(open_bus(config)) as bus:
        health = gather(store, bus, config.namespace, pools)
    gauges.keep_only({*(pool for pool, _ in rows), *(each.pool for each in health.pools)})
    for each_pool in health.pools:
        for source in each_pool.sources:
            gauges.set_poll(each_pool.pool, source.observed_at, source)
    depths = {queue.queue: queue.messages for queue in health.queues if queue.messages is not None}
    # A pool that was forgotten keeps its gaps, for its totals, and alerts no more.
    gaps = {each.pool: [gap for gap in health.gaps if gap.pool == each.pool] for each in health.pools}
    depths[f"{config.namespace}.{DEAD.name}"] = health.dead_letters
    gauges.set_pipeline(depths, gaps, {each.pool: each.stale for each in health.pools}, health.findings)


def read_depths(config: Config, gauges: Gauges) -> None:
    with closing(open_bus(config)) as bus:
        queues = queue_health(bus, config.namespace).values()
    gauges.set_pipeline({each.queue: each.messages for each in queues if each.messages is not None})


class Follower(Handler):
    """Gives an exporter each whole snapshot. With `once`, it stops after one round."""

    def __init__(
        self, exporter: Exporter, pools: Collection[str], once: threading.Event | None, store: Store | None
    ) -> None:
        self._exporter = exporter
        self._pools = pools
        self._once = once
        self._scopes = Scopes[list[Ad]](store, "", lambda _: [])
        self._summaries = OpenSnapshots[list[Ad]](lambda _: [])
        self._groups: defaultdict[str, Groups] = defaultdict(Groups)
        self._seen: set[tuple[str, str]] = set()
        self._errors: dict[str, str] = {}

    @property
    def bindings(self) -> tuple[str, ...]:
        topics = [f"snapshot.{{}}.{kind}" for kind in self._exporter.needs]
        topics += ["event.{}.poll", *(["summary.{}.jobs"] if isinstance(self._exporter, Prometheus) else [])]
        return tuple(topic.format(pool) for pool in self._pools or "*" for topic in topics)

    def handle(self, message: Message) -> None:
        if message.imported:
            return
        if message.stream == "snapshot":
            if snapshot := self._scopes.receive(message, self._gather):
                self._take(message, snapshot.value, snapshot.complete)
                self._scopes.commit(message, snapshot)
        elif message.stream == "event":
            for poll in msgspec.convert(message.ads, list[Poll]):
                if not poll.ok and poll.ad_kind in self._exporter.needs:
                    self._errors[message.pool] = poll.error
                if isinstance(self._exporter, Prometheus):
                    self._exporter.set_poll(message.pool, message.observed_at, poll)
        elif isinstance(self._exporter, Prometheus):
            summary = self._summaries.receive(message, lambda rows, batch: rows.extend(batch.ads))
            if summary and summary.is_whole:
                self._exporter.set_summary(message.pool, message.kind, summary.value)
                named = (row["key"] for row in summary.value if row["by"] == "group")
                self._groups[message.pool].known.update({name: name for name in named})
                self._summaries.done(message)

    def lacking(self, seconds: float) -> str:
        """Why a pool gave no snapshot in the round, which took so long at most."""
        heard = {pool for pool, _ in self._seen}
        silent = sorted({*self._pools, *self._errors} - heard)
        if failing := [f"pool {pool}: {self._errors[pool]}" for pool in silent if pool in self._errors]:
            return "; ".join(failing)
        if heard and not silent:
            return ""
        which = f" of {', '.join(silent)}" if silent else ""
        return (
            f"no snapshot{which} came over the bus within {seconds:g} s. Is its producer running?"
            " If it polls less often, give a longer --timeout"
        )

    def _gather(self, ads: list[Ad], batch: Message) -> None:
        ads.extend(project(ad, self._exporter.needs.get(batch.kind, ())) for ad in batch.ads)

    def _take(self, message: Message, ads: list[Ad], complete: bool) -> None:
        # A kind that comes a second time shows that the round is over, and that the others are not polled.
        again = (message.pool, message.kind) in self._seen
        if not (self._once and again):
            found = PoolAds(pool=message.pool, kind=message.kind, ads=ads, observed_at=message.observed_at)
            found.collector = next(iter(message.collectors), message.source)
            found.groups = self._groups[message.pool]
            found.doubt = "" if complete else "the snapshot is incomplete"
            self._exporter.take(found)
        self._seen.add((message.pool, message.kind))
        wanted = {(pool, kind) for pool in self._pools for kind in self._exporter.needs}
        has_all_pools = {pool for pool, _ in self._seen}.issuperset(self._pools)
        if self._once and ((again and has_all_pools) or (wanted and wanted <= self._seen)):
            self._once.set()
