"""What is known of the jobs that are waited for. Their events, live ads and records may come in any order."""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

import msgspec

from condorbus.common.ads.holds import hold_fields
from condorbus.common.ads.jobevents import OF_A_HOLD, OF_AN_EXIT
from condorbus.common.ads.jobs import COMPLETED, HELD, REMOVED, RUNS, is_data_slot, outcome, schedd_name
from condorbus.common.ads.values import Ad, date, number, text

NEEDS = (
    *(
        "GlobalJobId",
        "ScheddName",
        "ClusterId",
        "ProcId",
        "QDate",
        "TotalSubmitProcs",
        "JobMaterializeNextProcId",
    ),
    *("DAGManJobId", "DAGNodeName", "JobStatus", "EnteredCurrentStatus", "LastJobStatus", "sequence"),
    *(*OF_A_HOLD, *OF_AN_EXIT),
)
SUBMISSION_SECONDS = 3600
"""Jobs of one id that were submitted further apart are two, from a schedd that began to count anew."""


class ClusterId(NamedTuple):
    schedd: str
    number: int


class Job(NamedTuple):
    """Of two accounts of one job, the greater is the later."""

    end: int
    """0 while it lives. A job that has finished can still be removed, which counts for less."""
    time: float
    sequence: float
    state: str
    """`idle`, `running`, `held`, `succeeded`, `failed`, `removed`, or `unknown` for an end that is not known."""
    why: str = ""


class Cluster(msgspec.Struct):
    queued: float
    jobs: dict[int, Job] = {}
    size: int = 0
    made: int = 0
    """By its factory, if it has one."""
    dag: int = 0
    node: str = ""


class Progress(msgspec.Struct):
    states: Counter[str]
    holds: Counter[str]
    """By cause."""
    deciding: list[tuple[ClusterId, int, Job]] = []
    """The jobs on which the result depends. A DAG's result is DAGMan's own."""
    unseen: int = 0
    """Jobs that their clusters are known to have, or to be going to make."""


class Jobs:
    """`ids` are such as `42` and `42.0`."""

    def __init__(self, ids: Collection[str], *, has_query: bool) -> None:
        self.clusters: dict[ClusterId, Cluster] = {}
        self._progress: Progress | None = None
        self._named_whole = {int(each) for each in ids if each.isdecimal()}
        self._has_ids, self._has_query = bool(ids), has_query

    def see(self, ad: Ad) -> tuple[ClusterId, int] | None:
        """Returns which job it is of."""
        schedd, cluster_number, proc = schedd_name(ad), number(ad, "ClusterId"), number(ad, "ProcId")
        if schedd is None or cluster_number is None or proc is None or is_data_slot(ad):
            return None
        name, queued = ClusterId(schedd, int(cluster_number)), date(ad, "QDate") or 0
        if name not in self.clusters or queued > self.clusters[name].queued + SUBMISSION_SECONDS:
            self.clusters[name] = Cluster(queued)
        cluster = self.clusters[name]
        if queued < cluster.queued - SUBMISSION_SECONDS:
            return None
        cluster.size = max(cluster.size, int(number(ad, "TotalSubmitProcs") or 0))
        cluster.made = max(cluster.made, int(number(ad, "JobMaterializeNextProcId") or 0))
        cluster.dag = int(number(ad, "DAGManJobId") or cluster.dag)
        cluster.node = text(ad, "DAGNodeName") or cluster.node
        self.note(name, int(proc), _account_in(ad))
        return name, int(proc)

    def note(self, name: ClusterId, proc: int, job: Job) -> None:
        jobs = self.clusters[name].jobs
        jobs[proc], self._progress = max(job, jobs.get(proc, job)), None

    @property
    def progress(self) -> Progress:
        """DAGMan itself is counted only while it is held, and a node only with its last try."""
        if self._progress is None:
            found = self._progress = Progress(Counter(), Counter())
            dags = {ClusterId(name.schedd, cluster.dag) for name, cluster in self.clusters.items()}
            for name, cluster in self._last_tries().items():
                jobs = [job for job in cluster.jobs.values() if name not in dags or job.state == "held"]
                found.states.update(job.state for job in jobs)
                found.holds.update(job.why for job in jobs if job.state == "held")
                if not self._is_in_a_dag(name):
                    found.deciding += [(name, proc, job) for proc, job in sorted(cluster.jobs.items())]
                    found.unseen += self._unseen(name, cluster)
        return self._progress

    def _unseen(self, name: ClusterId, cluster: Cluster) -> int:
        if self._has_ids and name.number not in self._named_whole:
            return 0
        # A query may leave some jobs out, but those that a factory has yet to make may match.
        seen = cluster.made or cluster.size if self._has_query else len(cluster.jobs)
        return max(0, cluster.size - seen)

    def _is_in_a_dag(self, name: ClusterId) -> bool:
        dag = self.clusters[name].dag
        return dag != name.number and ClusterId(name.schedd, dag) in self.clusters

    def _last_tries(self) -> dict[ClusterId, Cluster]:
        last: dict[object, ClusterId] = {}
        for name, cluster in sorted(self.clusters.items()):
            last[(name.schedd, cluster.dag, cluster.node) if cluster.dag and cluster.node else name] = name
        return {name: self.clusters[name] for name in last.values()}


def _account_in(ad: Ad) -> Job:
    status, when = (
        number(ad, "JobStatus"),
        (date(ad, "EnteredCurrentStatus") or 0, number(ad, "sequence") or 0),
    )
    if status == COMPLETED or (status == REMOVED and number(ad, "LastJobStatus") == COMPLETED):
        result = outcome(ad | {"JobStatus": COMPLETED})
        return (
            Job(3, *when, result, _how_it_ended(ad))
            if result
            else Job(2, *when, "unknown", "has no exit code")
        )
    if status == REMOVED:
        return Job(2, *when, "removed", "was removed")
    if status == HELD:
        return Job(0, *when, "held", hold_fields(ad).get("HoldCause", "no reason is known"))
    return Job(0, *when, "running" if status in RUNS else "idle")


def _how_it_ended(ad: Ad) -> str:
    if ad.get("ExitBySignal") or number(ad, "ExitCode") is None:
        return f"was killed by signal {number(ad, 'ExitSignal') or 0:.0f}"
    return f"exited with {number(ad, 'ExitCode'):.0f}"
