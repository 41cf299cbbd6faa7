"""What `usage`, `nodes` and `why` say of a pool, as rows for gauges."""

from collections import Counter
from collections.abc import Iterator

from condorbus.common.ads.derived import NONE
from condorbus.common.ads.values import Ad
from condorbus.common.config.settings import Config
from condorbus.common.system import clock
from condorbus.common.units import LAST_DATE, parse_time
from condorbus.consumers.engine.dataset import Dataset
from condorbus.consumers.reports.nodes.question import USUAL_SINCE, node_rows
from condorbus.consumers.reports.usage.hours import Asked
from condorbus.consumers.reports.usage.question import usage_report
from condorbus.consumers.reports.why.explanation import explain, find_jobs
from condorbus.consumers.store import Store

ANSWER_SECONDS = 600
"""They take a pass over many ads, so they are worked out only this often."""
LONG_IDLE_SECONDS = 6 * 3600
_IDLE_VERDICTS = ("unmatchable", "refused", "busy", "waiting", "unknown")


def answer_rows(config: Config, store: Store, pool: str) -> Iterator[tuple[str, list[Ad]]]:
    """Each kind's rows, in the form of a summary's."""
    dataset = Dataset(config, store, pools=[pool])
    for kind, gather in (("usage", _usage), ("nodes", _nodes), ("long_idle", _long_idle)):
        total, *others = gather(dataset)
        yield (
            kind,
            [
                {"by": "total", "key": "total", "complete": True, "observed_at": clock.now()} | total,
                *others,
            ],
        )


def _usage(dataset: Dataset) -> list[Ad]:
    rows = usage_report(dataset, Asked(by=("user",), since=clock.now() - 86400), "when_used").rows
    total = {
        name: sum(row[name] for row in rows)
        for name in ("core_hours", "gpu_hours", "badput_core_hours", "jobs")
    }
    users = [row | {"by": "user", "key": row["user"] or NONE} for row in rows]
    return [total | {"complete": all(row["complete"] for row in rows)}, *users]


def _nodes(dataset: Dataset) -> list[Ad]:
    rows = node_rows(dataset, parse_time(USUAL_SINCE), LAST_DATE)
    suspects = [
        {"by": "machine", "key": row["machine"], "suspects": 1, "core_hours_lost": row["core_hours_lost"]}
        for row in rows
        if row["suspect"]
    ]
    total = {"suspects": len(suspects), "core_hours_lost": sum(row["core_hours_lost"] for row in suspects)}
    return [total | {"in_trouble": sum(bool(row["slot_trouble"]) for row in rows)}, *suspects]


def _long_idle(dataset: Dataset) -> list[Ad]:
    where = f"JobStatus == 1 && EnteredCurrentStatus < {clock.now() - LONG_IDLE_SECONDS:.0f}"
    counts = Counter[str]()
    for each in explain(dataset, find_jobs(dataset, (), [where])):
        counts[each.verdict] += each.jobs
    return [
        {"jobs": counts.total()},
        *({"by": "verdict", "key": each, "jobs": counts[each]} for each in _IDLE_VERDICTS),
    ]
