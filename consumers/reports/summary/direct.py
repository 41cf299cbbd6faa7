"""Summaries of ads that were just read, by the same functions as the consumers use."""

from condorbus.common.ads.source import AdSource, PoolAds
from condorbus.common.ads.values import Ad
from condorbus.common.config.settings import Config
from condorbus.consumers.documents.fitting import Fitter
from condorbus.consumers.engine.athand import documents_of
from condorbus.consumers.engine.selection import within
from condorbus.consumers.reports.summary.accounting import accounts
from condorbus.consumers.summaries import fairshare
from condorbus.consumers.summaries.tallies import summarise


def summary_rows(found: PoolAds) -> list[Ad]:
    rows = summarise(found.kind, found.ads, found.observed_at, found.groups, found.factories)
    if found.kind == "job":
        rows[0]["missing"] = found.missing
    shared = {"pool": found.pool, "kind": f"{found.kind}s", "complete": not found.doubt}
    return [shared | {"observed_at": found.observed_at} | row for row in rows]


def history_rows(
    found: PoolAds, config: Config, dimensions: tuple[str, ...], since: float, until: float
) -> list[Ad]:
    rows = accounts(
        dimensions,
        within((), since, until),
        at_hand=list(documents_of(found, config, Fitter(None, config.index))),
    )
    shared = {"pool": found.pool, "kind": "history", "complete": not found.doubt}
    return [shared | row for row in rows.get(found.pool, [])]


def share_rows(source: AdSource, pool: str) -> list[Ad]:
    """The pool's fair share. It has no rows where there are no accounting ads."""
    accounting, submitters = (source.read(pool, kind, names) for kind, names in fairshare.NEEDS.items())
    shared = {"pool": pool, "kind": fairshare.KIND, "complete": not (accounting.doubt or submitters.doubt)}
    rows = fairshare.Shares(accounting.ads, submitters.ads).rows()
    return [shared | {"observed_at": accounting.observed_at} | row for row in rows]
