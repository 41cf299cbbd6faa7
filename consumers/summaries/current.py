"""The latest summary of each pool and kind."""

from collections.abc import Collection

import msgspec

from condorbus.common.ads.values import Ad
from condorbus.common.system import clock
from condorbus.consumers.health.freshness import last_polls, why_old
from condorbus.consumers.store import Store, latest


class Summary(msgspec.Struct):
    """Its rows are kept in one document, so that they change together."""

    observed_at: float
    rows: list[Ad]
    schedds: list[str] = []
    """Those whose jobs it counts."""


def latest_rows(store: Store, pools: Collection[str] = ()) -> list[Ad]:
    """The rows of a summary that is out of date have `old`, which says why, and their `age` in seconds."""
    polls, rows = last_polls(store, pools), []
    for pool, kind, summary in latest.every(store, "summary", Summary):
        if pools and pool not in pools:
            continue
        sources = [last for name, last in polls if (name, f"{last.poll.ad_kind}s") == (pool, kind)]
        why = why_old(sources, summary.observed_at)
        mark: Ad = {"old": why, "age": round(clock.now() - summary.observed_at)} if why else {}
        if any(
            last.poll.scope in summary.schedds and not last.is_fresh(summary.observed_at) for last in sources
        ):
            mark["complete"] = False
        rows += [row | mark for row in summary.rows]
    return rows
