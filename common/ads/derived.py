"""Facts that documents and summaries work out from ads, by one set of rules."""

from collections.abc import Iterable, Mapping

from .catalogue import typed
from .values import Ad, flag, number, text

NONE = "(none)"
MAX_SHADOW_SHARE = 0.97
MAX_DUTY_CYCLE = 0.98
MAX_GROUPS = 10_000
EVERY_DOCUMENT = typed(date="@timestamp", keyword="pool origin kind key scope", boolean="complete")
DERIVED_FIELDS = typed(
    keyword="group site gpu_model ExecutePool Outcome CountsAs Uncounted job_id HoldReasonName HoldCause EndUser"
    " GlideinResource RunEnding",
    date="RunStartDate RunEndDate",
    double="WallClockHr CoreHr GpuHr CpuTimeHr CpuEff BadputHr BadputCoreHr QueueHrs MemoryMB"
    " TotalRequestCpus TotalRequestGPUs UsedCoreHr UsedGpuHr MemoryGBHr UsedMemoryGBHr JobUnitHr"
    " ReservedCpus ReservedMemoryMB EarlierRunsHr ParallelNodes WaitHr HoldCount",
    boolean="IsShort",
)
OWN_FIELDS = EVERY_DOCUMENT | DERIVED_FIELDS | typed(keyword="digest first_pool long_text", boolean="partial")
"""What we add to an ad's document."""
SHORT_SECONDS = 60
"""A job or a run that took less is short."""
WORDS = {
    "user": "EndUser",
    "resource": "GlideinResource",
    "project": "ProjectName",
    "schedd": "ScheddName",
    "machine": "StartdName",
    "batch": "JobBatchName",
}
"""The field of a job that each of our words stands for, where the word is not itself the field's name."""
_OF_A_GLIDEIN = {"site": ("GLIDEIN_Site",), "GlideinResource": ("GLIDEIN_ResourceName",)}
_OF_A_MATCH = {
    "site": ("MachineAttrGLIDEIN_Site0", "MATCH_EXP_JOBGLIDEIN_Site", "MATCH_GLIDEIN_Site"),
    "GlideinResource": ("MachineAttrGLIDEIN_ResourceName0", "MATCH_EXP_JOBGLIDEIN_ResourceName"),
    "gpu_model": ("MachineAttrGPUs_DeviceName0", "MachineAttrCUDADeviceName0"),
}
_UNKNOWN = (None, "", "Unknown")
"""What `$$()` gives on a machine that is no glidein."""


class Groups:
    """A pool's accounting groups. `physics.ann.lee` alone does not tell where the user's name begins."""

    def __init__(self, known: Mapping[str, str] | None = None) -> None:
        self.known = dict(known or {})
        """The group for the name of each group, and of each submitter whose user's name has a dot."""

    def learn(self, kind: str, ads: Iterable[Ad]) -> bool:
        """From jobs and accounting ads. Returns whether they named anything new."""
        found: dict[str, str] = {}
        for ad in ads:
            if kind == "accounting" and flag(ad, "IsAccountingGroup") and (name := text(ad, "Name")):
                found[name] = name
            elif kind == "job" and (submitter := _submitter(ad)) and (name := _stated_group(ad)):
                found[name if submitter.rpartition(".")[0] == name else submitter] = name
        news = {name: each for name, each in found.items() if self.known.get(name) != each}
        self.known = dict([*(self.known | news).items()][-MAX_GROUPS:]) if news else self.known
        return bool(news)

    def is_sure(self, ad: Ad) -> bool:
        """Whether the ad alone tells its group."""
        return "." not in _submitter(ad) or _stated_group(ad) is not None

    def of(self, ad: Ad) -> str:
        if stated := _stated_group(ad):
            return stated
        return self.known_of(submitter := _submitter(ad)) or submitter.rpartition(".")[0] or NONE

    def known_of(self, submitter: str) -> str | None:
        start = submitter.partition("@")[0]
        while start and start not in self.known:
            start = start.rpartition(".")[0]
        return self.known.get(start)


def _submitter(ad: Ad) -> str:
    return (text(ad, "AccountingGroup") or "").partition("@")[0]


def _stated_group(ad: Ad) -> str | None:
    for name in ("RemoteGroup", "AcctGroup"):
        # The negotiator calls the root group "<none>".
        if (value := text(ad, name)) and value != "<none>":
            return value
    submitter = _submitter(ad)
    # A user's name may hold dots itself, so take it off whole where the ad gives it.
    for name in ("AcctGroupUser", "Owner", "RemoteOwner"):
        user = (text(ad, name) or "").partition("@")[0]
        if user and f".{submitter}".endswith(f".{user}"):
            return submitter[: -len(user) - 1] or NONE
    return None


def job_id(ad: Ad) -> str | None:
    """Such as `42.0`, as `condor_q` shows it."""
    cluster, proc = ad.get("ClusterId"), ad.get("ProcId")
    return f"{cluster}.{proc}" if type(cluster) is int and type(proc) is int else None


def end_user(ad: Ad) -> str | None:
    """The person behind a job, also where a portal submitted it, with the domain that tells namesakes apart."""
    login, _, domain = (text(ad, "User") or "").partition("@")
    name = text(ad, "AcctGroupUser", "Owner") or login
    return f"{name}@{domain}" if name and domain and "@" not in name else name or None


def slot_user(slot: Ad, group: str) -> str | None:
    """The `end_user` of the job that has claimed it. The slot has that name after its `group` in `AccountingGroup`."""
    login, at, domain = (text(slot, "RemoteOwner") or "").partition("@")
    submitter = _submitter(slot)
    if f"{submitter}.".lower().startswith(f"{group}.".lower()):
        submitter = submitter[len(group) + 1 :]
    name = text(slot, "AcctGroupUser") or submitter or login
    return None if not login else name if "@" in name else f"{name}{at}{domain}"


def gpu_model(ad: Ad) -> str | None:
    return text(ad, "GPUs_DeviceName", "CUDADeviceName") if (number(ad, "GPUs") or 0) > 0 else None


def where_it_ran(job: Ad) -> Ad:
    return _first_known(job, _OF_A_MATCH)


def slot_fields(ad: Ad, groups: Groups) -> Ad:
    group = groups.of(ad)
    fields = {"group": group, "EndUser": slot_user(ad, group), "gpu_model": gpu_model(ad)}
    return {name: value for name, value in fields.items() if value} | _first_known(ad, _OF_A_GLIDEIN)


def _first_known(ad: Ad, attributes: Mapping[str, tuple[str, ...]]) -> Ad:
    return {
        field: value
        for field, names in attributes.items()
        for name in reversed(names)
        if name in ad and (value := text(ad, name)) not in _UNKNOWN
    }


def shadow_share(schedd: Ad) -> float | None:
    running, limit = number(schedd, "ShadowsRunning"), number(schedd, "MaxJobsRunning")
    return running / limit if running is not None and limit is not None and limit >= 1 else None


def is_overloaded(schedd: Ad) -> bool:
    curbed = flag(schedd, "CurbMatchmaking")
    if curbed is not None:
        return curbed
    duty_cycle = number(schedd, "RecentDaemonCoreDutyCycle") or 0
    return (shadow_share(schedd) or 0) > MAX_SHADOW_SHARE or duty_cycle > MAX_DUTY_CYCLE
