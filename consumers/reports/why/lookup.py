"""Finds the jobs that an id or a query means, in the queues and in the history."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from condorbus.common.ads.jobevents import JOB_EVENT, OF_AN_EXIT
from condorbus.common.ads.jobs import COMPLETED, IDLE, REMOVED, born_at, is_running, of_last_submission
from condorbus.common.ads.values import Ad, number, text
from condorbus.common.errors import NotFoundError, UsageError
from condorbus.common.system import clock
from condorbus.consumers.engine.dataset import Dataset
from condorbus.consumers.engine.selection import within
from condorbus.consumers.store.conditions import Condition

MAX_LISTED = 10
UNMADE = "not materialized"
"""In a job that a factory has yet to make: for how many it stands. No attribute can have this name."""
LATELY_SECONDS = 900
"""A job that has left its queue stays in the store until the next poll, which is sooner than this."""
_OF_AN_EVENT = ("JobStatus", "Status", "EnteredCurrentStatus", "Outcome", "RemoveReason", *OF_AN_EXIT)


def id_of(job: Ad) -> str:
    return str(job.get("job_id") or job["key"])


def idle_jobs(dataset: Dataset, fields: Sequence[str] | None = None) -> Iterator[Ad]:
    """`fields` must have `key`."""
    ended = endings(dataset)
    jobs = dataset.select("job", [Condition("JobStatus", "=", IDLE)]).documents(fields)
    return (job for job in jobs if job["key"] not in ended)


def find_jobs(dataset: Dataset, ids: Sequence[str], where: Sequence[str]) -> list[Ad]:
    """Those in the queues, and with `ids` also those that have left. Of an id that was used again, the latest."""
    found, ended = list(dataset.select("job", (), where, ids).documents()), endings(dataset)
    if not ids:
        found = [job for job in found if job["key"] not in ended or _has_ended(job)]
    else:
        found = [_after(job, ended.get(job["key"])) for job in found]
        found += dataset.select("history", (), where, ids).documents()
        # A job's first event can be stored before its ad, and may show that an earlier job's id is now its.
        newest, known = max(map(born_at, found), default=0), {job.get("GlobalJobId") for job in found}
        events = dataset.select(JOB_EVENT, within((), newest), where, ids).documents()
        found += (
            e | {"partial": True}
            for e in events
            if born_at(e) >= newest and e.get("GlobalJobId") not in known
        )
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


def unmade_jobs(dataset: Dataset, name: str, where: Sequence[str], made: Sequence[Ad]) -> list[Ad]:
    """For a job or a cluster, those that a factory has yet to make, as one. Its other jobs tell of it."""
    cluster, _, proc = name.partition(".")
    if not (cluster + proc).isdecimal() or (proc and made):
        return []
    jobs = find_jobs(dataset, [cluster], where) if proc else made
    found = []
    for job in {each.get("ScheddName"): each for each in jobs if "JobMaterializeNextProcId" in each}.values():
        first, total = int(number(job, "ProcId") or 0) + 1, int(number(job, "TotalSubmitProcs") or 0)
        # A factory stops when its cluster is removed.
        is_removed = job["kind"] != "job" and number(job, "JobStatus") == REMOVED
        if first <= int(proc or first) < total and not is_removed:
            found.append(job | {"job_id": f"{cluster}.{proc or first}", UNMADE: 1 if proc else total - first})
    return found


def endings(dataset: Dataset) -> dict[str, Ad]:
    """The last events of the jobs that have lately ended, by their keys."""
    if not dataset.is_stored("job"):
        return {}
    tests = [*within((), clock.now() - LATELY_SECONDS), Condition("event", "in", ("finished", "removed"))]
    events = dataset.select(JOB_EVENT, tests).documents(["GlobalJobId", "sequence", *_OF_AN_EVENT])
    return {each["GlobalJobId"]: each for each in sorted(events, key=lambda each: -each.get("sequence", 0))}


def _has_ended(job: Ad) -> bool:
    return number(job, "JobStatus") in (COMPLETED, REMOVED)


def _after(job: Ad, ending: Ad | None) -> Ad:
    """A live job as it is after its last event."""
    if ending is None or _has_ended(job):
        return job
    ended, hours = ending["EnteredCurrentStatus"], None
    if is_running(job) and "RunEndDate" in job:
        hours = job["WallClockHr"] + max(0, ended - job["RunEndDate"]) / 3600
        job = job | {"RunEndDate": ended, "LastRemoteHost": job.get("RemoteHost")}
    unmeasured = dict.fromkeys(("UsedCoreHr", "UsedGpuHr", "MemoryMB", "DiskUsage_RAW", "DiskUsage"))
    return job | ending | unmeasured | {"WallClockHr": hours}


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
