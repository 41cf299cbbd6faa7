"""What the stored records of finished jobs come to."""

from collections import defaultdict
from collections.abc import Collection

from condorbus.common.ads.values import Ad
from condorbus.common.units import LAST_DATE, iso
from condorbus.consumers.reports.history import FIELDS, summarise_history
from condorbus.consumers.state.freshness import last_polls
from condorbus.consumers.state.health import open_gaps
from condorbus.consumers.store import Condition, Store


def history_rows(
    store: Store,
    dimensions: tuple[str, ...],
    since: float = 0,
    until: float = LAST_DATE,
    pools: Collection[str] = (),
) -> list[Ad]:
    """A pool's rows are not `complete` while a schedd has an open gap in that time, or cannot be read."""
    where = [Condition("@timestamp", ">=", iso(since)), Condition("@timestamp", "<", iso(until))]
    if len(pools) == 1:
        where += [Condition("pool", "is", pool) for pool in pools]
    documents = store.search("records-history-*", where, fields=FIELDS)
    by_pool = summarise_history(
        (each for each in documents if not pools or each["pool"] in pools), dimensions
    )
    lacking: defaultdict[str, set[str]] = defaultdict(set)
    for pool, gap in open_gaps(store, pools):
        if gap.ad_kind == "history" and gap.start < until and gap.end >= since:
            lacking[pool].add(gap.scope)
    for pool, last in last_polls(store, pools):
        if last.poll.ad_kind == "history" and not last.poll.ok and (last.ok_at or 0) < until:
            lacking[pool].add(last.poll.scope)
    for pool, rows in by_pool.items():
        rows[0]["missing"] = sorted(lacking[pool])
    return [
        {"pool": pool, "kind": "history", "complete": not lacking[pool]} | row
        for pool, rows in by_pool.items()
        for row in rows
    ]
