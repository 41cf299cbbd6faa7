"""Finds the jobs that an id or a query means, in the queues and in the history."""

from collections import defaultdict
from collections.abc import Sequence

from condorbus.common.ads.jobevents import JOB_EVENT
from condorbus.common.ads.jobs import born_at, of_last_submission
from condorbus.common.ads.values import Ad, number, text
from condorbus.common.errors import NotFoundError, UsageError
from condorbus.consumers.engine.dataset import Dataset
from condorbus.consumers.engine.selection import within
from condorbus.consumers.store.conditions import Condition

MAX_LISTED = 10


def find_jobs(dataset: Dataset, ids: Sequence[str], where: Sequence[str]) -> list[Ad]:
    """Those in the queues, and with `ids` also those that have left. Of an id that was used again, the latest."""
    found = [
        job
        for kind in ("job", "history")[: 2 if ids else 1]
        for job in dataset.select(kind, (), where, ids).documents()
    ]
    if ids and found:
        # A job's first event can be stored minutes before its ad, and shows that an earlier job's id is now its.
        newest = max(map(born_at, found))
        events = dataset.select(JOB_EVENT, within((), newest), where, ids).documents()
        found += (each | {"partial": True} for each in events if born_at(each) > newest)
        found = [job for job in found if not _is_superseded(dataset, job, ids, where)]
    found.sort(
        key=lambda job: (
            born_at(job),
            job["kind"] == "history",
            job["@timestamp"],
            job.get("sequence", 0) if job["kind"] == JOB_EVENT else 0,
        )
    )
    clusters = defaultdict[tuple[str, float], dict[int, Ad]](dict)
    for job in found:
        cluster = text(job, "ScheddName") or "", number(job, "ClusterId") or 0
        clusters[cluster][int(number(job, "ProcId") or 0)] = job
    return [
        jobs[proc]
        for _, jobs in sorted(clusters.items())
        for proc in (
            of_last_submission({at: born_at(each) for at, each in jobs.items()}) if ids else sorted(jobs)
        )
    ]


def _is_superseded(dataset: Dataset, job: Ad, ids: Sequence[str], where: Sequence[str]) -> bool:
    """Of a job that is asked for alone: whether its schedd has since begun another cluster with that number."""
    if job.get("job_id") not in ids or not number(job, "ProcId") or job["kind"] == "job":
        return False
    tests = [*within((), born_at(job)), Condition("ScheddName", "is", text(job, "ScheddName") or "")]
    first = [f"{job['ClusterId']}.0"]
    others = (dataset.select(kind, tests, where, first).documents() for kind in ("job", "history", JOB_EVENT))
    return any(born_at(each) > born_at(job) for found in others for each in found)


def only_job(jobs: list[Ad], name: str) -> Ad:
    """Raises UsageError where the id is that of several jobs, or of none."""
    if not jobs:
        raise NotFoundError(f"no job {name} was found, in the queues or in the history")
    if len(jobs) > 1:
        listed = ", ".join(str(job.get("GlobalJobId")) for job in jobs[:MAX_LISTED])
        raise UsageError(
            f"{len(jobs)} jobs have the id {name}: {listed}; choose with --where ScheddName=NAME"
        )
    return jobs[0]
