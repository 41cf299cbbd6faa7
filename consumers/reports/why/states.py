"""Says what has become of jobs that run or have ended, and what they should have asked for."""

from collections.abc import Iterator, Sequence

from condorbus.common.ads.holds import hold_cause
from condorbus.common.ads.jobs import HELD, REMOVED, as_it_ended, born_at, is_running
from condorbus.common.ads.measures import Unit, unit_of
from condorbus.common.ads.readable import counted, readable
from condorbus.common.ads.values import Ad, amount, number, text
from condorbus.consumers.engine.dataset import Dataset
from condorbus.consumers.engine.selection import within
from condorbus.consumers.reports.usage import resources
from condorbus.consumers.store.conditions import Condition

from . import holds
from .reasons import Cause
from .timeline import exit_of

UNUSED_GPU_SHARE = 0.1
MAX_NODES = 5
_SUBMIT_UNITS = {"Memory": "MB", "Disk": "KB"}
_OF_A_NODE = (
    *("job_id", "ClusterId", "DAGNodeName", "JobStatus", "Outcome", "HoldReason"),
    *("ExitCode", "ExitBySignal", "ExitSignal"),
)


def likeness(job: Ad) -> object:
    """What jobs that are not idle must share to be explained together."""
    status = number(as_it_ended(job), "JobStatus")
    if status == HELD:
        return holds.likeness(job)
    if "DAG_NodesTotal" in job:
        return job["key"]
    if is_running(job):
        return status, _leaves_gpus_unused(job)
    return status, hold_cause(text(job, "RemoveReason") or "") if status == REMOVED else exit_of(job)


def cause_of(data: Dataset, jobs: Sequence[Ad]) -> Cause:
    """Of jobs with one `likeness`."""
    job, status = jobs[0], number(as_it_ended(jobs[0]), "JobStatus")
    if status == HELD:
        return holds.cause_of(jobs)
    it, has, was = ("It", "has", "was") if len(jobs) == 1 else ("They", "have", "were")
    hours = sorted(each for job in jobs if (each := amount(job, "WallClockHr")) is not None)
    wall = " to ".join(
        dict.fromkeys(readable(each, Unit("duration", 3600)) for each in hours[:1] + hours[-1:])
    )
    after = f", after running for {wall}" * bool(wall)
    if is_running(job):
        hosts = {host for job in jobs if (host := text(job, "RemoteHost"))}
        where = f" on {min(hosts) if len(hosts) == 1 else counted(len(hosts), 'slot')}" if hosts else ""
        says = f"{it} {'is' if len(jobs) == 1 else 'are'} {(text(job, 'Status') or 'running').lower()}{where}"
        cause = Cause("running", says + f", and {has} run for {wall}" * bool(wall) + ".")
        cause = _of_unused_gpus(jobs).after(cause.says) if _leaves_gpus_unused(job) else cause
    elif status == REMOVED:
        cause = Cause(
            "removed", f"{it} {was} removed{after}: {text(job, 'RemoveReason') or 'no reason is given'}."
        )
    else:
        outcome, how = job.get("Outcome", "ended"), f" with {ending}" if (ending := exit_of(job)) else ""
        advice = [f"Read {'its' if len(jobs) == 1 else 'their'} standard error."] * (outcome == "failed")
        cause = Cause(outcome, f"{it} {outcome}{how}{after}.", (*advice, *_better(jobs)))
    return _of_dag(data, job, cause) if "DAG_NodesTotal" in job else cause


def comparison(jobs: Sequence[Ad]) -> list[Ad]:
    """For each resource, the row of the job that used the most."""
    rows = sorted(
        (row for job in jobs for row in resources.comparison(job)), key=lambda row: row["used"] or 0
    )
    most = {row["resource"]: row for row in rows}
    return [most[name] for name in ("Cpus", "GPUs", "Memory", "Disk") if name in most]


def _better(jobs: Sequence[Ad]) -> Iterator[str]:
    for row in comparison(jobs):
        if "better" in row:
            name = row["resource"]
            asked, used = (readable(row[each], unit_of(name)) for each in ("requested", "used"))
            better = f"`request_{name.lower()} = {row['better']}{_SUBMIT_UNITS.get(name, '')}` would suit"
            yield (
                f"It asked for {asked} of {name} and used {used}: {better} it."
                if len(jobs) == 1
                else f"The one that used the most {name} asked for {asked} and used {used}: {better} them all."
            )


def _leaves_gpus_unused(job: Ad) -> bool:
    """A job that has only just started has not been measured yet."""
    used, held = amount(job, "UsedGpuHr"), amount(job, "GpuHr")
    return used is not None and bool(held) and used < UNUSED_GPU_SHARE * (held or 0)


def _of_unused_gpus(jobs: Sequence[Ad]) -> Cause:
    gpus = counted(round(max(job["GpuHr"] / job["WallClockHr"] for job in jobs)), "GPU")
    share = max(job["UsedGpuHr"] / job["GpuHr"] for job in jobs)
    says = (
        f"It holds {gpus} and uses {share:.0%}"
        if len(jobs) == 1
        else f"Each holds up to {gpus} and uses at most {share:.0%}"
    )
    advice = "Check that the program finds its GPUs, or ask for fewer, so that others can have them."
    return Cause("gpu_unused", f"{says} of that.", (advice,), "RequestGPUs")


def _of_dag(data: Dataset, dag: Ad, own: Cause) -> Cause:
    """DAGMan's own exit code and requests say nothing. A script can turn a node's result, so its counts decide."""
    done, total, failed, futile = (
        int(amount(dag, f"DAG_Nodes{n}") or 0) for n in ("Done", "Total", "Failed", "Futile")
    )
    says, nodes = f"{own.says} Of its {counted(total, 'node')}, {done:,} succeeded.", _last_tries(data, dag)
    held = [each for each in nodes if number(each, "JobStatus") == HELD]
    if is_running(dag) and held:
        lines = [
            f"The node `{n['DAGNodeName']}`, job {n['job_id']}, is held: {text(n, 'HoldReason')}"
            for n in held
        ]
        advice = (
            *lines[1:MAX_NODES],
            f"`condorbus why {held[0]['job_id']}` says how to mend it. The DAG then goes on.",
        )
        return Cause(
            "dag_node_held", f"{says} It waits for {counted(len(held), 'held job')}. {lines[0]}", advice
        )
    if not failed:
        return Cause(own.reason, says, ("Read the DAG's `.dagman.out` file.",) * (own.reason == "failed"))
    lost = [each for each in nodes if each.get("Outcome") in ("failed", "removed")]
    lines = [
        f"The node `{each['DAGNodeName']}`, job {each['job_id']}, "
        + ("was removed." if each["Outcome"] == "removed" else f"failed with {exit_of(each)}.")
        for each in lost[:MAX_NODES]
    ]
    if len({each["DAGNodeName"] for each in lost}) != failed:
        lines.append(
            "PRE and POST scripts and failed submissions decide too; the `.dagman.out` file has those."
        )
    says += f" {failed:,} failed" + f", so {futile:,} never ran" * bool(futile) + f". {lines[0]}"
    again = (
        []
        if is_running(dag)
        else ["Mend that, and submit the DAG again: its rescue file skips what is done."]
    )
    return Cause("running" if is_running(dag) else "dag_node_failed", says, (*lines[1:], *again))


def _last_tries(data: Dataset, dag: Ad) -> list[Ad]:
    """The jobs of each node's latest cluster."""
    tests = [
        Condition("DAGManJobId", "=", dag["ClusterId"]),
        Condition("ScheddName", "is", dag.get("ScheddName", "")),
    ]
    found = [
        *data.select("job", tests).documents(_OF_A_NODE),
        *data.select("history", [*tests, *within((), born_at(dag))]).documents(_OF_A_NODE),
    ]
    named = sorted(
        (each for each in found if "DAGNodeName" in each and "job_id" in each), key=lambda n: n["ClusterId"]
    )
    last = {each["DAGNodeName"]: each["ClusterId"] for each in named}
    return list(
        {each["job_id"]: each for each in named if last[each["DAGNodeName"]] == each["ClusterId"]}.values()
    )
