"""Tells a saved ad's kind from its content."""

import re

from condorbus.common.ads.kinds import COLLECTOR_KINDS, KINDS, Kind
from condorbus.common.ads.values import date, number, text
from condorbus.common.classad.raw import RawAd
from condorbus.common.errors import RejectedError

TRANSFER_BANNERS = ("INPUT", "OUTPUT", "CHECKPOINT", "COMMON")
_BY_MY_TYPE = {KINDS[name].my_type.lower(): name for name in COLLECTOR_KINDS if name != "generic"} | {
    "slot": "slot",
    "submittor": "submitter",
    "master": "master",
}
_PARALLEL = 11
_JOB = {"jobstatus", "clusterid", "procid", "qdate"}
# Attributes that only one kind has, for ads without MyType. The first row that fits wins.
_SIGNS = {
    "slot": "slotid slottype activity state cpus memory partitionableslot dynamicslot remoteowner",
    "job": "globaljobid",
    "schedd": "totalrunningjobs totalidlejobs totalheldjobs totaljobads maxjobsrunning collectorhost numusers",
    "collector": "collectoripaddr hoststotal machineads",
    "submitter": "scheddname heldjobs flockedjobs submittertag idlejobs runningjobs",
    "negotiator": "negotiatoripaddr lastnegotiationcycletime0 lastnegotiationcycleduration0",
    "accounting": "priorityfactor priority accumulatedusage isaccountinggroup weightedaccumulatedusage",
    "master": "masteripaddr",
    "had": "hadisactive hadlist hadindex",
    "startd": "totalslots totalinusecpus",
}


def banner_type(banner: str) -> str:
    """The word after `***` in an epoch file, such as EPOCH or INPUT. History files have none."""
    found = re.match(r"\*\*\*\s+([A-Z_]+)\s", banner)
    return found[1] if found else ""


def kind_of(raw: RawAd, banner: str = "") -> Kind | None:
    """None for an epoch file's entry that is neither a run nor a transfer. Raises RejectedError."""
    # Daemons' ads are too large to lower all their names.
    if not banner and (name := _BY_MY_TYPE.get((text(raw, "MyType") or "").lower())):
        return KINDS[name]
    ad = dict(zip(map(str.lower, raw), raw.values(), strict=True))
    entry = banner_type(banner) or (text(ad, "epochadtype") or "").upper()
    has_results = any(f"{way.lower()}pluginresultlist" in ad for way in TRANSFER_BANNERS)
    if entry in TRANSFER_BANNERS or (has_results and not entry and "jobstatus" not in ad):
        return KINDS["transfer"]
    if entry:
        return KINDS["epoch"] if entry == "EPOCH" else None
    my_type = (text(ad, "mytype") or "").strip().lower()
    if my_type == "job" or (not my_type and _JOB & ad.keys()):
        return KINDS[_job_kind(ad, banner)]
    if my_type:
        return KINDS[_BY_MY_TYPE.get(my_type, "generic")]
    if re.match(r"(slot|vm)[\d_]+@", text(ad, "name") or ""):
        return KINDS["slot"]
    for name, signs in _SIGNS.items():
        if not ad.keys().isdisjoint(signs.split()):
            return KINDS[_job_kind(ad, banner) if name == "job" else name]
    raise RejectedError("it has no MyType and nothing else tells its kind; say which with --kind")


def _job_kind(ad: RawAd, banner: str) -> str:
    if "epochwritedate" in ad:
        return "epoch"
    is_placed = "remotehost" in ad or "node" in ad
    from_starter = "jobstate" in ad and ("jobpid" in ad or "jobduration" in ad) and is_placed
    # The schedd's ad of a parallel job has those too. Only a schedd stamps it, or counts its hosts down.
    from_schedd = "servertime" in ad or number(ad, "currenthosts") == 0
    if from_starter and not (from_schedd and number(ad, "jobuniverse") in (_PARALLEL, None)):
        return "startd_history"
    status = number(ad, "jobstatus")
    ended = status in (3, 4) if status is not None else bool(date(ad, "completiondate"))
    # condor_q stamps each job with the time. A finished job that it shows is still in the queue.
    queued = (date(ad, "servertime") or 0) > (date(ad, "enteredcurrentstatus") or 0)
    return "history" if banner or (ended and not queued) else "job"
