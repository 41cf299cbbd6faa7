"""A job's identity and its own time, which producers and consumers must agree on."""

from collections.abc import Mapping
from itertools import accumulate
from typing import NamedTuple

from .values import Ad, date, digest_of, flag, number, text

IDLE, RUNNING, REMOVED, COMPLETED, HELD, TRANSFERRING_OUTPUT, SUSPENDED = range(1, 8)
RUNS = (RUNNING, TRANSFERRING_OUTPUT, SUSPENDED)
"""The statuses in which a job holds a slot."""
DATA_PROC = -1000
"""From this `ProcId` down, a record is that of the slot which held a cluster's common input files."""
_OF_A_TRANSFER = (
    *("TransferStartTime", "TransferEndTime", "ConnectionTimeSeconds"),
    *("TransferLocalMachineName", "TransferTotalBytes"),
)
_OF_A_JOB = ("Owner", "LastRemoteHost", "RemoteWallClockTime")
_IDENTITY = (
    *(*_OF_A_JOB, *_OF_A_TRANSFER, "QDate", "CompletionDate", "EpochWriteDate"),
    *("ClusterId", "ProcId", "Node", "JobPid", "JobStatus", "ExitCode", "RemoteHost"),
    *("JobCurrentStartDate", "RequestCpus", "RemoteUserCpu"),
)


class Comparison(NamedTuple):
    """Some records against the store."""

    missing: list[str]
    """The keys that it lacks."""
    different: list[str]
    """The keys under which it has another record."""
    pools: list[str]
    """For each record that it has, the pool that it is under."""


def job_id(ad: Ad, schedd: str = "") -> str | None:
    """`GlobalJobId`. A projected ad may lack it, and then it is put together the way HTCondor does."""
    if known := text(ad, "GlobalJobId"):
        return known
    cluster, proc = number(ad, "ClusterId"), number(ad, "ProcId")
    if cluster is None or proc is None:
        return None
    return f"{schedd}#{cluster:.0f}.{proc:.0f}#{date(ad, 'QDate') or 0:.0f}"


def schedd_name(ad: Ad) -> str | None:
    parts = (text(ad, "GlobalJobId") or "").rsplit("#", 2)
    return parts[0] if len(parts) == 3 and parts[0] else text(ad, "ScheddName")


def born_at(ad: Ad) -> float:
    """When the schedd made the job, as its `GlobalJobId` says."""
    stamp = (text(ad, "GlobalJobId") or "").rpartition("#")[2]
    return int(stamp) if stamp.isdecimal() and len(stamp) < 20 else date(ad, "QDate") or 0


def of_last_submission(births: Mapping[int, float]) -> list[int]:
    """Of the procs that have one cluster's number, each with its `born_at`, those of the last cluster to get it.

    A schedd that loses its spool counts from 1 again. Within a cluster, no job is older than one before it.
    """
    procs = sorted(births)
    newest = accumulate(map(births.__getitem__, procs), max)
    return [proc for proc, so_far in zip(procs, newest, strict=True) if births[proc] == so_far]


def record_time(ad: Ad) -> int | None:
    finished = number(ad, "JobStatus") in (REMOVED, COMPLETED, None)
    when = (finished and date(ad, "CompletionDate")) or date(ad, "EpochWriteDate", "EnteredCurrentStatus")
    return int(when) if when else None


def record_key(job: str, ad: Ad) -> str:
    """That of the job's record in the history. An epoch's adds its run."""
    return f"{job}#{record_time(ad) or 0}"


def distinct_key(kind: str, key: str, ad: Ad) -> str:
    """With an ending, where a job's id, time and run do not tell a record from all others."""
    ending = _ending(kind, key, ad)
    return key.removesuffix(ending) + ending


def plain_key(kind: str, key: str, ad: Ad) -> str:
    return key.removesuffix(_ending(kind, key, ad))


def is_same_record(one: Ad, other: Ad) -> bool:
    """By what no reader, projection or redaction changes."""
    ours, theirs = _facts(one, _IDENTITY), _facts(other, _IDENTITY)
    return all(ours[name] == theirs[name] for name in ours.keys() & theirs.keys())


def identity_of(ad: Ad) -> Ad:
    """All that is needed to find the record in a store, and to know it there."""
    return {name: ad[name] for name in (*_IDENTITY, "EnteredCurrentStatus") if name in ad}


def is_data_slot(ad: Ad) -> bool:
    """Such a record has the `GlobalJobId` of the first job that needed the files, and is no run of it."""
    return (number(ad, "ProcId") or 0) <= DATA_PROC


def _ending(kind: str, key: str, ad: Ad) -> str:
    # The nodes of a parallel job fetch the same file in the same second. A key with no schedd is anyone's.
    if kind == "transfer" or key.startswith("#"):
        facts = _facts(ad, _OF_A_TRANSFER if kind == "transfer" else (*_OF_A_JOB, "Node"))
        return f"#{digest_of(facts)}" if facts else ""
    if is_data_slot(ad):
        return f"#data{DATA_PROC - ad['ProcId']:.0f}"
    node = number(ad, "Node") if kind == "startd_history" else None
    return "" if node is None else f"#node{node:.0f}"


def _facts(ad: Ad, names: tuple[str, ...]) -> Ad:
    """Readers differ in the last digits of a number, and in whether it has a point."""
    found = {name: text(ad, name) or number(ad, name) for name in names}
    return {
        name: value if isinstance(value, str) else round(float(value), 3)
        for name, value in found.items()
        if value is not None
    }


def run_number(ad: Ad) -> int:
    """Which run of its job an epoch or transfer record is about, from 0, as in the file's banner."""
    starts = number(ad, "NumShadowStarts")
    return int(max(0, starts - 1) if starts is not None else number(ad, "RunInstanceID") or 0)


def is_running(ad: Ad) -> bool:
    """Whether the job holds a slot, so that its clock runs."""
    return number(ad, "JobStatus") in RUNS


def is_removed_by_policy(ad: Ad) -> bool:
    reason = text(ad, "RemoveReason") or ""
    return "PeriodicRemove" in reason or "SYSTEM_PERIODIC_REMOVE" in reason


def outcome(ad: Ad) -> str | None:
    """`succeeded`, `failed` or `removed`. None while the job lives, or where its ad does not tell."""
    if (status := number(ad, "JobStatus")) != COMPLETED:
        return "removed" if status == REMOVED else None
    code, signalled = number(ad, "ExitCode"), flag(ad, "ExitBySignal")
    if signalled or (signalled is None and code is None and number(ad, "ExitSignal")):
        return "failed"
    success = number(ad, "JobSuccessExitCode") or 0
    return None if code is None else "succeeded" if code == success else "failed"


def as_it_ended(ad: Ad) -> Ad:
    """A job that completed, stayed in the queue and was then removed, as after `condor_transfer_data`, did complete."""
    is_cleared = ad.get("LastJobStatus") == COMPLETED and ad.get("JobStatus") == REMOVED
    return ad | {"JobStatus": COMPLETED} if is_cleared else ad


def filing_time(ad: Ad) -> float:
    """The time that a record is filed under. It follows from the record alone, so copies meet."""
    return record_time(ad) or date(ad, "QDate") or 0


def startd_name(ad: Ad) -> str | None:
    return (text(ad, "RemoteHost", "LastRemoteHost") or "").rpartition("@")[2] or None
