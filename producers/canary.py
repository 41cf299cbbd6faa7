"""One short job, submitted and followed. This is the only part of condorbus that changes a pool."""

import uuid
from collections.abc import Callable, Iterator, Mapping
from typing import TypeVar

from condorbus.common.ads.kinds import KINDS
from condorbus.common.ads.values import Ad
from condorbus.common.config.settings import Config, Secrets

from .convert.converter import Converter
from .htcondor.bindings import CondorDaemons
from .htcondor.interface import ALL_JOBS, Jobs, Place, job_number
from .htcondor.workers import Workers

GRACE_SECONDS = 60
T = TypeVar("T")
_WATCHED = ("GlobalJobId", "JobStatus", "JobStartDate", "HoldReason", "ExitCode", "CompletionDate")


class Canary:
    """It has workers of its own, so that it can still remove its job after a request to stop."""

    def __init__(self, config: Config, pool: str, schedd: Place) -> None:
        self._schedd = schedd
        self._parameters = config.parameters(config.pools[pool])
        self._timeout = config.reading(config.pools[pool], KINDS["schedd"]).timeout
        self._workers = Workers(config.workers)
        self._tag = uuid.uuid4().hex
        self._ours = f'CondorbusCanary == "{self._tag}"'
        self._cluster = 0

    def submit(self, seconds: float) -> None:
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
            "periodic_remove": f"time() - QDate > {seconds + GRACE_SECONDS:.0f}",
        }
        [self._cluster] = self._call(_submit, description)

    def in_queue(self) -> Ad | None:
        return next(iter(self._call(_find_in_queue, self._ours)), None)

    def in_history(self) -> Ad | None:
        return next(iter(self._call(_find_in_history, self._cluster)), None)

    def remove(self) -> None:
        """By its tag, which also finds a job whose submission seemed to fail."""
        if self.in_queue():
            self._call(_remove, self._ours)

    def close(self) -> None:
        self._workers.close()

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
