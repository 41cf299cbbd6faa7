"""What `usage --by` takes, and `ran_in`, which its `--where` takes too."""

from collections.abc import Callable

from condorbus.common.ads.derived import WORDS
from condorbus.common.ads.values import Ad, text
from condorbus.common.config.addresses import collector_hosts
from condorbus.consumers.engine.dataset import Dataset
from condorbus.consumers.engine.language.tree import Node, constant
from condorbus.consumers.engine.terms import Term, group_key
from condorbus.consumers.store.aggregates import Key

RAN_IN = "ran_in"
OF_A_RUN = ("site", "resource", "gpu_model", "machine", RAN_IN, "ExecutePool")
"""These can differ between the runs of one job."""
NAMES = ("user", "owner", "group", "project", "schedd", "batch", *OF_A_RUN[:-1])


def dimension(dataset: Dataset, written: str) -> Term:
    if written != RAN_IN:
        return group_key(dataset.vocabulary("history"), WORDS.get(written, written), dataset.zone)
    fields = ("ExecutePool", "ScheddName")
    return Term(
        Key(f"({RAN_IN})", "keyword"), fields, lambda job: ",".join(_ran_in(dataset, job)) or None, False
    )


def expander(dataset: Dataset) -> Callable[[Node], Node]:
    """Writes a test of `ran_in` out as one of the pools and schedds that the jobs have."""

    def among(name: str, host: str) -> Node:
        chosen = [value for value in dataset.values_of(name) if host in _ran_in(dataset, {name: value})]
        tests = tuple(_equals(name, Node("quoted", (), value)) for value in chosen)
        return Node("||", (*tests, constant(False), constant(False)))

    def expand(node: Node) -> Node:
        if node.op not in ("=", "==", "!=") or node.parts[0].value != RAN_IN:
            return node._replace(parts=tuple(map(expand, node.parts)))
        [host, *_] = collector_hosts(str(node.parts[1].value)) or [""]
        at_home = Node(
            "&&", (_equals("ExecutePool", Node("word", (), "undefined")), among("ScheddName", host))
        )
        test = Node("||", (among("ExecutePool", host), at_home))
        return Node("=!=", (test, constant(True))) if node.op == "!=" else test

    return expand


def _equals(name: str, value: Node) -> Node:
    return Node("=", (Node("name", (), name), value))


def _ran_in(dataset: Dataset, job: Ad) -> list[str]:
    if pool := text(job, "ExecutePool"):
        return collector_hosts(pool)
    schedd = (text(job, "ScheddName") or "").lower()
    entry = dataset.hosts.get(schedd) or dataset.hosts.get(schedd.rpartition("@")[2])
    return entry.hosts if entry else []
