"""Collects the ads of live pools for one-shot commands, which need no bus and no store."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import msgspec

from condorbus.common.ads.kinds import KINDS
from condorbus.common.ads.source import PoolAds
from condorbus.common.ads.values import Ad
from condorbus.common.config.settings import Config, Reading
from condorbus.common.errors import UnavailableError
from condorbus.common.system import clock
from condorbus.producers.htcondor.interface import LOCATION, Place, place_of
from condorbus.producers.htcondor.workers import Workers

from .failover import Collectors
from .queue import QueuePage, is_wanted, read_queue


class LivePools:
    """Asks only for the attributes that are wanted, and writes nothing to disk."""

    origin = "pool"

    def __init__(self, config: Config, workers: Workers) -> None:
        self.pools = list(config.pools)
        self.config = config
        self.workers = workers
        self._collectors = {pool: Collectors(config, pool, workers) for pool in config.pools}

    def read(self, pool: str, kind: str, attributes: Sequence[str] = (), constraint: str = "") -> PoolAds:
        collectors, reading = self._collectors[pool], self._reading(pool, kind, attributes, constraint)
        if not collectors.hosts:
            raise UnavailableError("it has no collector")
        found = PoolAds(pool=pool, kind=kind, ads=[], observed_at=clock.now(), collector=collectors.hosts[0])
        if kind == "job":
            self._read_queues(found, reading)
        else:
            answer = collectors.snapshot(reading)
            for key, item in sorted(answer.items.items()):
                found.add(key, "", msgspec.json.decode(item.body))
            found.doubt = answer.doubt
        return found

    def trouble_of_collector(self, pool: str, host: str) -> str:
        """Why it does not answer, or nothing."""
        reading = self._reading(pool, "collector", ("Name",), "")
        return self._collectors[pool].trouble_of(host, reading, time.monotonic())

    def trouble_of_schedd(self, pool: str, schedd: Ad) -> str:
        reading = self._reading(pool, "job", ("ClusterId",), "false")
        timeout = self.config.reading(self.config.pools[pool], KINDS["schedd"]).timeout
        try:
            self._jobs(pool, place_of(schedd), msgspec.structs.replace(reading, timeout=timeout), expected=0)
        except UnavailableError as error:
            return str(error)
        return ""

    def _jobs(
        self, pool: str, schedd: Place, reading: Reading, expected: int | None = None
    ) -> list[QueuePage]:
        parameters = self.config.parameters(self.config.pools[pool])
        arguments = (schedd, reading, self.config.secrets, expected)
        return list(self.workers.stream(parameters, reading.timeout, read_queue, *arguments))

    def _reading(self, pool: str, kind: str, attributes: Sequence[str], constraint: str) -> Reading:
        reading = self.config.reading(self.config.pools[pool], KINDS[kind])
        names = (name.removesuffix("_EXPR") for name in (*reading.kind.key, *attributes))
        return msgspec.structs.replace(
            reading,
            constraint=" && ".join(f"({each})" for each in (reading.constraint, constraint) if each),
            projection=tuple(dict.fromkeys(names)) if attributes and "*" not in "".join(attributes) else (),
            lean=False,
        )

    def _read_queues(self, found: PoolAds, reading: Reading) -> None:
        settings = self.config.pools[found.pool]
        listed = self.read(found.pool, "schedd", LOCATION, settings.schedd_constraint)
        places = [place for place in map(place_of, listed.ads) if is_wanted(settings, "schedd", place.name)]
        doubts = [listed.doubt] if listed.doubt else []
        with ThreadPoolExecutor(self.config.workers) as threads:
            answers = [threads.submit(self._jobs, found.pool, place, reading) for place in places]
        for place, answer in zip(places, answers, strict=True):
            try:
                for page in answer.result():
                    found.factories += page.factories
                    for item in page.items:
                        found.add(item.key, place.name, msgspec.json.decode(item.body))
            except UnavailableError as error:
                found.missing.append(place.name)
                doubts.append(f"schedd {place.name}: {error}")
        found.doubt = "; ".join(doubts)
