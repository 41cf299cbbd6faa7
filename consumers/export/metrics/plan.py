"""When an exporter is fed: once or on a steady beat, and all pools together or each at its own pace."""

import logging
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import product
from typing import Protocol

from condorbus.common.ads.kinds import KINDS
from condorbus.common.ads.source import AdSource
from condorbus.common.config.settings import Config, Pool
from condorbus.common.errors import UnavailableError
from condorbus.consumers.engine.dataset import Dataset
from condorbus.consumers.engine.storedads import StoredAds
from condorbus.consumers.health.freshness import last_polls
from condorbus.consumers.runtime.runner import Handler
from condorbus.consumers.store import existing_store

from .answers import ANSWER_SECONDS, answer_rows
from .exporters import Collectd, Exporter, Prometheus
from .feeds import Follower, Poller, read_depths, read_pipeline

log = logging.getLogger(__name__)
POLL_SECONDS = 15


class Listener(Protocol):
    """What following the bus needs of a running pipeline."""

    stop: threading.Event

    def listen(self, patterns: tuple[str, ...], handler: Handler) -> None: ...

    def finish(self) -> None: ...


class Plan:
    """No `pools` means all. Gauges are printed after each round, unless they are `served`."""

    def __init__(
        self, config: Config, pools: list[str], exporter: Exporter, interval: float, once: bool, served: bool
    ) -> None:
        self._config = config
        self._pools = pools
        self._exporter = exporter
        self._gauges = exporter if isinstance(exporter, Prometheus) else None
        self._interval = interval
        self._once = once
        self._served = served
        self._answer_at = 0.0

    def name_pools(self, pools: Mapping[str, Pool]) -> None:
        """Before live pools are polled, so that collectd's names do not depend on which answers first."""
        if isinstance(self._exporter, Collectd):
            collectors = {name: pool.collectors[0] for name, pool in pools.items() if pool.collectors}
            self._exporter.name_pools(collectors)

    def poll(self, source: AdSource, stop: threading.Event) -> bool:
        """Until `stop`, or for one round. False if a part of that one round failed."""
        poller = Poller(self._config, source, self._exporter, self._interval, stop)

        def whole_round() -> None:
            if self._gauges and isinstance(source, StoredAds):
                read_pipeline(self._config, source.store, self._pools, self._gauges)
                self._answer(source, self._gauges)
            else:
                _in_parallel(poller.round, source.pools)
            self._print()

        def keep_polling(pool: str) -> None:
            try:
                self._repeat(partial(poller.round, pool), stop)
            finally:
                stop.set()

        if self._once:
            whole_round()
        elif not source.pools or (self._gauges and (not self._served or isinstance(source, StoredAds))):
            self._repeat(whole_round, stop)
        else:
            _in_parallel(keep_polling, source.pools)
        return not (self._once and poller.failed)

    def follow(self, pipeline: Listener) -> None:
        def tend() -> None:
            if self._gauges:
                read_depths(self._config, self._gauges)
                self._print()

        with existing_store(self._config) as store:
            follower = Follower(self._exporter, self._pools, pipeline.stop if self._once else None, store)
            pipeline.listen(follower.bindings, follower)
            if self._once:
                seconds = self._config.timeout or self._usual_wait()
                pipeline.stop.wait(seconds)
                pipeline.finish()
                tend()
                if lacking := follower.lacking(seconds):
                    raise UnavailableError(lacking)
            else:
                self._repeat(tend, pipeline.stop)

    def _usual_wait(self) -> float:
        """Long enough for a producer with this config to poll each kind once."""
        pools, kinds = self._config.pools.values() or [Pool()], map(KINDS.__getitem__, self._exporter.needs)
        return POLL_SECONDS + max(self._config.reading(*each).interval for each in product(pools, kinds))

    def _answer(self, source: StoredAds, gauges: Prometheus) -> None:
        if time.monotonic() < self._answer_at:
            return
        for pool in {pool for pool, _ in last_polls(source.store, self._pools)}:
            for kind, rows in answer_rows(Dataset(self._config, source.store, pools=[pool])):
                gauges.set_summary(pool, kind, rows)
        self._answer_at = time.monotonic() + ANSWER_SECONDS

    def _repeat(self, action: Callable[[], None], stop: threading.Event) -> None:
        """An outage costs the round, and is logged once."""
        began, complaint = time.monotonic(), ""
        while True:
            try:
                action()
                complaint = ""
            except UnavailableError as error:
                if str(error) != complaint:
                    log.error("%s", complaint := str(error))
            if stop.wait(self._interval - (time.monotonic() - began) % self._interval):
                return

    def _print(self) -> None:
        if self._gauges and not self._served:
            self._gauges.print()


def _in_parallel(work: Callable[[str], None], pools: list[str]) -> None:
    with ThreadPoolExecutor(len(pools) or 1) as threads:
        list(threads.map(work, pools))
