"""Summaries and documents from ads that were just read, by the same functions as the consumers use."""

from ..common.ads import Ad
from ..common.derived import slot_fields
from ..common.jobs import filing_time
from ..common.kinds import KINDS, daemon_key
from ..common.poolads import PoolAds
from ..common.units import iso
from ..consumers.reports import history, jobs, schedds, slots
from ..consumers.reports.jobfields import compatible_fields, job_fields

SUMMARY_NEEDS = {"slot": slots.NEEDS, "schedd": schedds.NEEDS, "job": KINDS["job"].lean}


def summary_rows(found: PoolAds) -> list[Ad]:
    if found.kind == "job":
        rows = jobs.summarise_jobs(found.ads, found.observed_at)
        rows[0]["missing"] = found.missing
    else:
        rows = (
            slots.summarise_slots(found.ads) if found.kind == "slot" else schedds.summarise_schedds(found.ads)
        )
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
        shared = {"@timestamp": iso(when), "pool": found.pool, "kind": kind.name}
        if kind.family == "job":
            return shared | compatible_fields(ad) | job_fields(ad, kind.name, found.observed_at)
        return shared | {"key": daemon_key(kind, ad)} | (slot_fields(ad) if kind.family == "slot" else {})

    return [ad | ours(ad) for ad in found.ads]
