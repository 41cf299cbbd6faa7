"""What is known of the jobs that are waited for. Their events, live ads and records may come in any order."""

from collections import Counter, defaultdict
from collections.abc import Collection
from functools import cached_property
from typing import NamedTuple

import msgspec

from condorbus.common.ads.holds import hold_fields
from condorbus.common.ads.jobevents import OF_A_DAG, OF_A_HOLD, OF_AN_EXIT, count
from condorbus.common.ads.jobs import (
    COMPLETED,
    HELD,
    REMOVED,
    RUNS,
    born_at,
    is_data_slot,
    of_last_submission,
    outcome,
    schedd_name,
)
from condorbus.common.ads.values import Ad, date, number, text
from condorbus.consumers.engine.language.meaning import JOB_ID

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
    *(*OF_A_HOLD, *OF_AN_EXIT, *OF_A_DAG),
)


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
    born_at: float
    jobs: dict[int, Job] = {}
    size: int = 0
    made: int = 0
    """By its factory, if it has one."""
    dag: int = 0
    node: str = ""
    results: dict[str, int] = {}
    """Of a DAGMan job that has completed: how many of its nodes succeeded and failed, by its own count."""

    def add(self, other: "Cluster") -> None:
        for proc, job in other.jobs.items():
            self.jobs[proc] = max(job, self.jobs.get(proc, job))
        self.size, self.made = max(self.size, other.size), max(self.made, other.made)
        self.dag, self.node = other.dag or self.dag, other.node or self.node
        self.results = other.results or self.results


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
        self._seen: defaultdict[ClusterId, dict[int, Cluster]] = defaultdict(dict)
        """For each id, the last job that got it, with what that job says of its cluster."""
        self._named_whole = {int(each) for each in ids if each.isdecimal()}
        self._named_procs = defaultdict[int, set[int]](set)
        for found in filter(None, map(JOB_ID.fullmatch, ids)):
            self._named_procs[int(found[1])].add(int(found[2] or 0))
        self._has_ids, self._has_query = bool(ids), has_query

    def see(self, ad: Ad) -> tuple[ClusterId, int] | None:
        """Returns which job it is of."""
        schedd, cluster_number, proc = schedd_name(ad), number(ad, "ClusterId"), number(ad, "ProcId")
        if schedd is None or cluster_number is None or proc is None or is_data_slot(ad):
            return None
        name, seen = (
            ClusterId(schedd, int(cluster_number)),
            Cluster(born_at(ad), {int(proc): _account_in(ad)}),
        )
        seen.size, seen.made, seen.dag = (
            int(number(ad, each) or 0)
            for each in ("TotalSubmitProcs", "JobMaterializeNextProcId", "DAGManJobId")
        )
        seen.node = text(ad, "DAGNodeName") or ""
        if number(ad, "JobStatus") == COMPLETED and any(nodes := [count(ad, each) for each in OF_A_DAG]):
            seen.results = dict(zip(("succeeded", "failed"), nodes, strict=True))
        known = self._seen[name].setdefault(int(proc), seen)
        if seen.born_at < known.born_at:
            return None
        if seen.born_at > known.born_at:
            self._seen[name][int(proc)] = seen
        self._note(name, int(proc), seen)
        return name, int(proc)

    def lose(self, name: ClusterId, proc: int) -> None:
        self._note(
            name, proc, Cluster(0, {proc: Job(1, 0, 0, "unknown", "has left the queue and is in no history")})
        )

    def _note(self, name: ClusterId, proc: int, seen: Cluster) -> None:
        self._seen[name][proc].add(seen)
        vars(self).pop("clusters", None)
        vars(self).pop("progress", None)

    @cached_property
    def clusters(self) -> dict[ClusterId, Cluster]:
        """Of those with one id, the last. A node that is older than its DAG is of an earlier DAG with that id."""
        found: dict[ClusterId, Cluster] = {}
        for name, procs in self._seen.items():
            for proc in of_last_submission({proc: each.born_at for proc, each in procs.items()}):
                if self._is_asked_for(name.number, proc):
                    found.setdefault(name, Cluster(procs[proc].born_at)).add(procs[proc])
        return {
            name: each
            for name, each in found.items()
            if each.born_at >= found.get(ClusterId(name.schedd, each.dag), each).born_at
        }

    @cached_property
    def progress(self) -> Progress:
        """DAGMan itself is counted only while it is held, and a node only with its last try.

        A node's scripts decide its result, not its job, so at the end DAGMan's own counts take the place of the jobs.
        """
        found = Progress(Counter(), Counter())
        dags = {ClusterId(name.schedd, cluster.dag) for name, cluster in self.clusters.items()}
        for name, cluster in self._last_tries().items():
            if self._is_counted_by_its_dag(name):
                continue
            jobs = [job for job in cluster.jobs.values() if name not in dags or job.state == "held"]
            found.states.update(cluster.results or (job.state for job in jobs))
            found.holds.update(job.why for job in jobs if job.state == "held")
            if not self._is_in_a_dag(name):
                found.deciding += [(name, proc, job) for proc, job in sorted(cluster.jobs.items())]
                found.unseen += self._unseen(name, cluster)
        return found

    def _is_asked_for(self, cluster: int, proc: int) -> bool:
        return cluster in self._named_whole or proc in self._named_procs.get(cluster, [proc])

    def _unseen(self, name: ClusterId, cluster: Cluster) -> int:
        if self._has_ids and name.number not in self._named_whole:
            return 0
        # A query may leave some jobs out, but those that a factory has yet to make may match.
        seen = cluster.made or cluster.size if self._has_query else len(cluster.jobs)
        return max(0, cluster.size - seen)

    def _is_in_a_dag(self, name: ClusterId) -> bool:
        dag = self.clusters[name].dag
        return dag != name.number and ClusterId(name.schedd, dag) in self.clusters

    def _is_counted_by_its_dag(self, name: ClusterId) -> bool:
        """Also through DAGs in between. A DAG has a lower number than its nodes."""
        while (dag := ClusterId(name.schedd, self.clusters[name].dag)) < name and dag in self.clusters:
            if self.clusters[name := dag].results:
                return True
        return False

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
