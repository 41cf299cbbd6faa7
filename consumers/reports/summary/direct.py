"""Summaries of ads that were just read, by the same functions as the consumers use."""

from collections.abc import Iterable

from condorbus.common.ads.source import AdSource, PoolAds
from condorbus.common.ads.values import Ad
from condorbus.consumers.engine.dataset import Dataset
from condorbus.consumers.summaries import fairshare
from condorbus.consumers.summaries.tallies import summarise


def summary_rows(found: PoolAds) -> list[Ad]:
    rows = summarise(found.kind, found.ads, found.observed_at, found.groups, found.factories)
    if found.kind == "job":
        rows[0]["missing"] = found.missing
    shared = {"pool": found.pool, "kind": f"{found.kind}s", "complete": not found.doubt}
    return [shared | {"observed_at": found.observed_at} | row for row in rows]


def share_rows(source: AdSource | Dataset, pool: str, jobs: Iterable[Ad] = ()) -> list[Ad]:
    """The pool's fair share. It has no rows where there are no accounting ads."""
    accounting, submitters = (source.read(pool, kind, names) for kind, names in fairshare.NEEDS.items())
    shared = {"pool": pool, "kind": fairshare.KIND, "complete": not (accounting.doubt or submitters.doubt)}
    accounting.groups.learn("job", jobs)
    rows = fairshare.Shares(accounting.ads, submitters.ads, accounting.groups).rows()
    return [shared | {"observed_at": accounting.observed_at} | row for row in rows]
