"""What `usage`, `nodes`, `why` and the fair share say of a pool, as rows for gauges."""

from collections import Counter
from collections.abc import Iterator

from condorbus.common.ads.derived import NONE
from condorbus.common.ads.values import Ad
from condorbus.common.system import clock
from condorbus.consumers.engine.dataset import Dataset
from condorbus.consumers.engine.result import Result
from condorbus.consumers.health.doubts import Coverage, joined
from condorbus.consumers.reports.nodes.question import Nodes
from condorbus.consumers.reports.summary.direct import share_rows
from condorbus.consumers.reports.usage.question import Usage
from condorbus.consumers.reports.why.question import Why
from condorbus.consumers.summaries import fairshare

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
        result = question.answer(data)
        yield kind, _marked(rows_of(result), Coverage((), result.doubts))
    shares = [row for pool in data.pools for row in share_rows(data, pool)]
    yield fairshare.KIND, shares and _marked(shares, joined(map(data.coverage, fairshare.NEEDS)))


def _marked(rows: list[Ad], coverage: Coverage) -> list[Ad]:
    total = (
        {"by": "total", "key": "total", "observed_at": clock.now()}
        | rows[0]
        | {"complete": coverage.is_whole()}
    )
    old = next((each.cause for each in coverage.doubts if each.state == "out of date"), "")
    return [total | {"old": old} if old else total, *rows[1:]]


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
