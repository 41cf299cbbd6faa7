"""What `usage`, `nodes` and `why` say of a pool, as rows for gauges."""

from collections import Counter
from collections.abc import Iterator

from condorbus.common.ads.derived import NONE
from condorbus.common.ads.values import Ad
from condorbus.common.system import clock
from condorbus.consumers.engine.dataset import Dataset
from condorbus.consumers.engine.result import Result
from condorbus.consumers.reports.nodes.question import Nodes
from condorbus.consumers.reports.usage.question import Usage
from condorbus.consumers.reports.why.question import Why

ANSWER_SECONDS = 600
"""They take a pass over many ads, so they are worked out only this often."""
_IDLE_VERDICTS = ("unmatchable", "refused", "busy", "waiting", "unknown")


def answer_rows(data: Dataset) -> Iterator[tuple[str, list[Ad]]]:
    """Each kind's rows, in the form of a summary's."""
    long_idle = Why(where=("JobStatus == 1 && EnteredCurrentStatus < 6h",), may_be_none=True)
    for kind, question, rows_of in (
        ("usage", Usage(since="24h"), _usage),
        ("nodes", Nodes(), _nodes),
        ("long_idle", long_idle, _long_idle),
    ):
        total, *others = rows_of(result := question.answer(data))
        is_old = any(each.state == "out of date" for each in result.doubts)
        about = {"by": "total", "key": "total", "complete": result.complete, "observed_at": clock.now()}
        yield kind, [total | about | ({"old": "its records are out of date"} if is_old else {}), *others]


def _usage(result: Result) -> list[Ad]:
    return [result.totals or {}, *(row | {"by": "user", "key": row["user"] or NONE} for row in result.rows)]


def _nodes(result: Result) -> list[Ad]:
    suspects = [
        {"by": "machine", "key": row["machine"], "suspects": 1, "core_hours_lost": row["core_hours_lost"]}
        for row in result.rows
        if row["suspect"]
    ]
    total = {"suspects": len(suspects), "core_hours_lost": sum(row["core_hours_lost"] for row in suspects)}
    return [total | {"in_trouble": sum(bool(row["slot_trouble"]) for row in result.rows)}, *suspects]


def _long_idle(result: Result) -> list[Ad]:
    counts = Counter[str]()
    for row in result.rows:
        counts[row["verdict"]] += row["jobs"]
    return [
        {"jobs": counts.total()},
        *({"by": "verdict", "key": each, "jobs": counts[each]} for each in _IDLE_VERDICTS),
    ]
