"""Where a value leads: to the page of what it names, or to the ads that have it."""

from collections.abc import Sequence
from datetime import tzinfo

from condorbus.common.ads.values import Ad, number, text
from condorbus.common.classad.raw import quoted, unparse
from condorbus.common.units import iso, parse_time
from condorbus.consumers.engine.language.vocabulary import Vocabulary
from condorbus.consumers.engine.terms import is_expression
from condorbus.consumers.store.aggregates import PERIODS, period_end

from .link import Link

_PAGES = {
    **dict.fromkeys(("Owner", "owner", "EndUser", "user"), "user"),
    **dict.fromkeys(("ScheddName", "schedd"), "schedd"),
    **dict.fromkeys(("StartdName", "Machine", "machine"), "machine"),
    **dict.fromkeys(("JobBatchName", "batch"), "batch"),
}
_WITH_STORY = ("job", "history", "epoch", "job_event")


def equal(name: str, value: object, vocabulary: Vocabulary | None = None) -> str:
    """A query for the ads that have this value, whatever text it holds. With a vocabulary, also of an expression."""
    if vocabulary and is_expression(vocabulary, name):
        if value is None:
            return f"(({name}) =?= undefined || ({name}) =?= error)"
        return f"({name}) {'=?=' if isinstance(value, str | bool) else '=='} {unparse(value)}"
    written = name if name.replace(".", "_").isidentifier() else quoted(name)
    return f"{written}=undefined" if value is None else f"{written}=={unparse(value)}"


def to_named(here: Link, row: Ad, name: str) -> Link | None:
    """The page of a user, schedd, machine or batch."""
    if name not in _PAGES or not (value := text(row, name)):
        return None
    return here.to("user", owner=value) if name.lower() == "owner" else here.to(_PAGES[name], name=value)


def to_ad(here: Link, ad: Ad) -> Link:
    """A job's address stays the same when it finishes."""
    if ad["kind"] in _WITH_STORY and "job_id" in ad:
        queued = number(ad, "QDate")
        qdate = int(queued) if queued and queued > 0 else None
        return here.to("job", ad["job_id"], schedd=text(ad, "ScheddName") or "", qdate=qdate)
    return here.to("ad", kind=ad["kind"], pool=(ad["pool"],), key=ad["key"])


def from_ad(here: Link, ad: Ad, name: str) -> Link | None:
    if name in ("ClusterId", "DAGManJobId") and type(ad.get(name)) is int and ad[name] >= 0:
        return here.to("batch", cluster=ad[name], schedd=text(ad, "ScheddName") or "")
    if name == "GlobalJobId" and ad["kind"] == "slot" and text(ad, name):
        return here.to("search", q=ad[name])
    return to_named(here, ad, name)


def to_group(
    ads: Link, row: Ad, by: Sequence[str], zone: tzinfo, vocabulary: Vocabulary | None = None
) -> Link | None:
    """Narrows a list of ads to those of one group."""
    for name in by:
        if name.lower() in PERIODS:
            start = parse_time(row[name], zone=zone)
            end = period_end(start, name.lower(), zone)
            since = ads.since if ads.since and parse_time(ads.since, zone=zone) > start else row[name]
            until = ads.until if ads.until and parse_time(ads.until, zone=zone) < end else iso(end)
            ads = ads.but(since=since, until=until)
        elif isinstance(row[name], list | dict):
            return None
        else:
            ads = ads.but(where=(*ads.where, equal(name, row[name], vocabulary)))
    return ads
