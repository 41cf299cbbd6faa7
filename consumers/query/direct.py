"""Summaries and documents from ads that were just read, by the same functions as the consumers use."""

from contextlib import suppress

from condorbus.common.ads.jobs import filing_time
from condorbus.common.ads.kinds import KINDS, daemon_key
from condorbus.common.ads.source import AdSource, PoolAds
from condorbus.common.ads.values import Ad
from condorbus.common.errors import UnavailableError
from condorbus.common.units import iso
from condorbus.consumers.documents.builder import derived_fields
from condorbus.consumers.reports import history, jobs, schedds, slots
from condorbus.consumers.reports.jobfields import compatible_fields

SUMMARY_NEEDS = {"slot": slots.NEEDS, "schedd": schedds.NEEDS, "job": KINDS["job"].lean}
_NAMING_GROUPS = {
    "accounting": ("Name", "IsAccountingGroup"),
    "job": ("AccountingGroup", "AcctGroup", "AcctGroupUser", "Owner"),
}


def with_groups(source: AdSource, found: PoolAds, *, jobs: bool = False) -> PoolAds:
    """Where an ad's group is in doubt, it asks the accounting ads. Queues are asked only for `jobs`."""
    if not all(map(found.groups.is_sure, found.ads)):
        for kind in ("accounting", "job") if jobs or source.origin != "pool" else ("accounting",):
            with suppress(UnavailableError):
                found.groups.learn(kind, source.read(found.pool, kind, _NAMING_GROUPS[kind]).ads)
    return found


def summary_rows(found: PoolAds) -> list[Ad]:
    if found.kind == "job":
        rows = jobs.summarise_jobs(found.ads, found.observed_at, found.groups)
        rows[0]["missing"] = found.missing
    elif found.kind == "slot":
        rows = slots.summarise_slots(found.ads, found.groups)
    else:
        rows = schedds.summarise_schedds(found.ads)
    shared = {"pool": found.pool, "kind": f"{found.kind}s", "complete": not found.doubt}
    return [shared | {"observed_at": found.observed_at} | row for row in rows]


def history_rows(found: PoolAds, dimensions: tuple[str, ...], since: float, until: float) -> list[Ad]:
    chosen = (each for each in documents(found) if since <= filing_time(each) < until)
    rows = history.summarise_history(chosen, dimensions).get(found.pool, [])
    return [{"pool": found.pool, "kind": "history", "complete": not found.doubt} | row for row in rows]


def documents(found: PoolAds) -> list[Ad]:
    """The ads with our fields, much as the store would hold them."""
    kind = KINDS[found.kind]

    def ours(ad: Ad) -> Ad:
        when = filing_time(ad) if kind.record else found.observed_at
        shared: Ad = {"@timestamp": iso(when), "pool": found.pool, "kind": kind.name}
        shared |= compatible_fields(ad) if kind.family == "job" else {"key": daemon_key(kind, ad)}
        return shared | derived_fields(kind, ad, found.observed_at, found.groups)

    return [ad | ours(ad) for ad in found.ads]
