"""The source for job events: the jobs of one schedd that may have changed since the last look."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress

import msgspec

from condorbus.common.ads.jobs import RUNNING, SUSPENDED
from condorbus.common.ads.values import Ad, date
from condorbus.common.classad.raw import RawAd
from condorbus.common.config.settings import Reading, Secrets
from condorbus.common.errors import UnavailableError
from condorbus.producers.convert.converter import Converter
from condorbus.producers.convert.secrets.quotes import with_quoted
from condorbus.producers.htcondor.interface import ALL_JOBS, Place, job_number, job_ranges
from condorbus.producers.sources.connect import connect

PAGE = 10_000
MAX_EPOCHS = 10_000
OVERLAP_SECONDS = 3
"""A schedd dates a change a little before it shows."""


class Known(msgspec.Struct):
    """What earlier looks have covered. Left empty, every job is read."""

    until: int = 0
    """By the schedd's clock."""
    cluster: int = 0
    """The newest. A slow submission has an old time."""
    factories: dict[int, int] = {}
    """For each cluster that has more jobs to make, the next proc. Such a job has its cluster's time."""

    def learn(self, ads: Iterable[Ad], read_at: int) -> None:
        """An empty answer has no time. Then `until` stays, which costs nothing while no job changes."""
        self.until = read_at - OVERLAP_SECONDS if read_at else self.until
        for ad in ads:
            cluster, following, total = map(
                ad.get, ("ClusterId", "JobMaterializeNextProcId", "TotalSubmitProcs")
            )
            if type(cluster) is int:
                self.cluster = max(self.cluster, cluster)
                if type(following) is int and following != total:
                    self.factories[cluster] = following
                else:
                    self.factories.pop(cluster, None)


def time_of_answer(ads: Iterable[Ad]) -> int:
    return int(next(filter(None, (date(ad, "ServerTime") for ad in ads)), 0))


def read_time(schedd: Place) -> Iterator[int]:
    yield connect().time(schedd)


def read_changed(
    schedd: Place, reading: Reading, secrets: Secrets, known: Known, also: Collection[str]
) -> Iterator[list[Ad]]:
    """Runs in a worker. `also` are ids such as `42.0`. The usual look is one question."""
    daemons, projection = connect(), with_quoted(reading.projection, secrets)
    constraint = " && ".join(f"({each})" for each in (_changed(known, also), reading.constraint) if each)
    found = daemons.queue(schedd, constraint, ALL_JOBS, projection, PAGE + 1)
    if len(found) <= PAGE:
        yield _converted(found, secrets)
        return
    found = daemons.queue(schedd, constraint, ALL_JOBS, ("ClusterId", "ProcId"))
    ranges = job_ranges((job_number(ad.get("ClusterId"), ad.get("ProcId")) for ad in found), PAGE)
    del found
    for jobs in ranges:
        yield _converted(daemons.queue(schedd, constraint, jobs, projection), secrets)


def read_runs(schedd: Place, reading: Reading, secrets: Secrets, since: int) -> Iterator[list[Ad]]:
    """The epochs from then on, oldest first. They only add times and hosts, so a schedd need keep none."""
    found: list[RawAd] = []
    with suppress(UnavailableError):
        found += connect().epochs(
            schedd, since, reading.constraint, with_quoted(reading.projection, secrets), MAX_EPOCHS
        )
    yield _converted(reversed(found), secrets)


def _converted(found: Iterable[RawAd], secrets: Secrets) -> list[Ad]:
    return list(map(Converter("job", secrets).convert, found))


def _changed(known: Known, also: Collection[str]) -> str:
    """The schedd tries it on every job, so the usual job must fail it early."""
    if not known.until:
        return ""
    # A program begins after its status has changed, and neither a suspension nor its end sets that date.
    in_a_run = f"JobCurrentStartExecutingDate >= {known.until} || LastJobStatus == {SUSPENDED}"
    clauses = [
        f"EnteredCurrentStatus >= {known.until}",
        f"ClusterId > {known.cluster}",
        f"(JobStatus == {RUNNING} ? ({in_a_run}) : JobStatus == {SUSPENDED})",
    ]
    if known.factories:
        table = _table(known.factories)
        clauses.append(f"(JobMaterializeNextProcId isnt undefined && ProcId >= {table}[string(ClusterId)])")
    if also:
        clauses.append(f'{_table(dict.fromkeys(also, 1))}[strcat(ClusterId, ".", ProcId)] =?= 1')
    return " || ".join(clauses)


def _table(values: Mapping[int, int] | Mapping[str, int]) -> str:
    """A nested ad, which the schedd looks up by hashing."""
    return "[" + ";".join(f"'{name}'={value}" for name, value in values.items()) + "]"
