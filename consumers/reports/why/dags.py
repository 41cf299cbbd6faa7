"""Says what holds up a DAG, or made it fail, by its nodes."""

from condorbus.common.ads.jobs import HELD, born_at, is_running
from condorbus.common.ads.readable import counted
from condorbus.common.ads.values import Ad, amount, number, text
from condorbus.consumers.engine.dataset import Dataset
from condorbus.consumers.engine.selection import within
from condorbus.consumers.store.conditions import Condition

from .reasons import Cause
from .timeline import exit_of

MAX_NODES = 5
_OF_A_NODE = (
    *("job_id", "ClusterId", "DAGNodeName", "JobStatus", "Outcome", "HoldReason"),
    *("ExitCode", "ExitBySignal", "ExitSignal"),
)


def cause_of(data: Dataset, dag: Ad, own: Cause) -> Cause:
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
    endings = {each["job_id"]: f"failed with {exit_of(each)}" for each in lost if each["Outcome"] == "failed"}
    lines = [
        f"The node `{each['DAGNodeName']}`, job {each['job_id']}, {endings.get(each['job_id'], 'was removed')}."
        for each in lost[:MAX_NODES]
    ]
    if len({each["DAGNodeName"] for each in lost}) != failed:
        lines = [
            "Its jobs do not show which, since scripts or failed submissions decided. The `.dagman.out` file does."
        ]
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
        Condition("DAGManJobId", "=", dag.get("ClusterId", 0)),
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
