"""One short job, submitted and followed. This is the only part of condorbus that changes a pool."""

import threading
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from typing import TypeVar

from condorbus.common.ads.jobs import COMPLETED, HELD, is_running
from condorbus.common.ads.kinds import KINDS
from condorbus.common.ads.values import Ad, date, number, text
from condorbus.common.config.settings import Config, Secrets
from condorbus.common.errors import CondorbusError, StoppedError, UsageError
from condorbus.producers.convert.converter import Converter
from condorbus.producers.htcondor.bindings import CondorDaemons
from condorbus.producers.htcondor.interface import ALL_JOBS, LOCATION, Jobs, Place, job_number, place_of
from condorbus.producers.htcondor.workers import Workers
from condorbus.producers.sources.connect import read_local
from condorbus.producers.sources.livepools import LivePools

from .checks import is_called

GRACE_SECONDS = 60
POLL_SECONDS = 0.5
T = TypeVar("T")
_WATCHED = ("GlobalJobId", "JobStatus", "JobStartDate", "HoldReason", "ExitCode", "CompletionDate")


def find_schedd(config: Config, name: str) -> tuple[str, Place]:
    """The schedd of this name and its pool. With no name, the local one or else the only one."""
    found: dict[Place, str] = {}
    with closing(Workers(config.workers)) as workers:
        pools = LivePools(config, workers)
        for pool, settings in config.pools.items():
            if settings.local:
                for local in workers.stream(config.parameters(settings), 30, read_local, "schedd"):
                    if name.lower() in ("", local.name.lower()):
                        return pool, local
            for ad in pools.read(pool, "schedd", LOCATION).ads:
                if is_called(ad, name or "*"):
                    found.setdefault(place_of(ad), pool)
    if not found:
        raise UsageError(f"no schedd {name} is advertised")
    if len(found) > 1:
        choices = ", ".join(sorted(place.name for place in found)[:20])
        raise UsageError(f"say which schedd with --schedd: {choices}")
    [(place, pool)] = found.items()
    return pool, place


class Canary:
    """It has workers of its own, so that it can still remove its job after a request to stop."""

    def __init__(self, config: Config, pool: str, schedd: Place, stop: threading.Event, limit: float) -> None:
        self._schedd = schedd
        self._stop = stop
        self._limit = limit
        self._began = time.monotonic()
        self._parameters = config.parameters(config.pools[pool])
        self._timeout = config.reading(config.pools[pool], KINDS["schedd"]).timeout
        self._workers = Workers(config.workers)
        self._tag = uuid.uuid4().hex
        self._ours = f'CondorbusCanary == "{self._tag}"'
        self._cluster = 0

    @property
    def seconds(self) -> float:
        return round(time.monotonic() - self._began, 1)

    def submit(self) -> None:
        description = {
            "executable": "/bin/sleep",
            "arguments": "1",
            "transfer_executable": "false",
            "initialdir": "/tmp",
            "should_transfer_files": "YES",
            "request_cpus": "1",
            "request_memory": "64",
            "request_disk": "10240",
            "batch_name": "condorbus-canary",
            "MY.CondorbusCanary": f'"{self._tag}"',
            # Should this process be killed, the schedd clears the job away itself.
            "periodic_remove": f"time() - QDate > {self._limit + GRACE_SECONDS:.0f}",
        }
        [self._cluster] = self._call(_submit, description)

    def follow(self, times: dict[str, float]) -> Ad:
        """Wait for the job's history record, and put the seconds to its `start` and `finish` into `times`."""
        self.wait_until(
            lambda: (ad := self._in_queue()) is None or is_running(ad) or date(ad, "JobStartDate"), "start"
        )
        started = self.seconds
        self.wait_until(lambda: self._in_queue() is None, "finish")
        [record] = self.wait_until(lambda: self._call(_find_in_history, self._cluster), "reach the history")
        if (number(record, "JobStatus"), number(record, "ExitCode")) != (COMPLETED, 0):
            raise CondorbusError("the job was removed, or did not exit with 0")
        times.update(start=started, finish=self.seconds)
        return record

    def wait_until(self, condition: Callable[[], T], what: str) -> T:
        """Raises CondorbusError at the time limit, or on a request to stop."""
        while not (result := condition()):
            if self.seconds > self._limit:
                raise CondorbusError(f"within {self._limit:g} s the job did not {what}")
            if self._stop.wait(POLL_SECONDS):
                raise StoppedError("stopped; the job is removed")
        return result

    def remove(self) -> None:
        """By its tag, which also finds a job whose submission seemed to fail."""
        if self._call(_find_in_queue, self._ours):
            self._call(_remove, self._ours)

    def close(self) -> None:
        self._workers.close()

    def _in_queue(self) -> Ad | None:
        ad = next(iter(self._call(_find_in_queue, self._ours)), None)
        if ad and number(ad, "JobStatus") == HELD:
            raise CondorbusError(f"the job was held: {text(ad, 'HoldReason')}")
        return ad

    def _call(self, query: Callable[..., Iterator[T]], argument: object) -> list[T]:
        return list(self._workers.stream(self._parameters, self._timeout, query, self._schedd, argument))


def _submit(schedd: Place, description: Mapping[str, str]) -> Iterator[int]:
    yield CondorDaemons().submit(schedd, description)


def _find_in_queue(schedd: Place, constraint: str) -> Iterator[Ad]:
    return map(
        Converter("job", Secrets()).convert, CondorDaemons().queue(schedd, constraint, ALL_JOBS, _WATCHED)
    )


def _find_in_history(schedd: Place, cluster: int) -> Iterator[Ad]:
    jobs = Jobs(job_number(cluster, 0), job_number(cluster, 1))
    found = CondorDaemons().history(schedd, KINDS["history"], jobs=jobs, projection=_WATCHED, limit=1)
    return map(Converter("job", Secrets()).convert, found)


def _remove(schedd: Place, constraint: str) -> Iterator[None]:
    CondorDaemons().remove(schedd, constraint)
    yield None
