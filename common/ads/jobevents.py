"""What a row of `job_event` holds. Producers make such rows, and consumers store and follow them."""

from .catalogue import typed
from .jobs import COMPLETED, RUNS
from .values import Ad, amount, number

JOB_EVENT = "job_event"
EVENT_FIELDS = typed(keyword="event", date="time", long="ordinal sequence", boolean="inferred")
"""Ours in this kind alone, so that a job may go on having an attribute such as `Time`."""
OF_THE_JOB = (
    *("GlobalJobId", "ClusterId", "ProcId", "QDate", "TotalSubmitProcs", "JobUniverse", "Owner", "User"),
    *("AcctGroup", "AcctGroupUser", "AccountingGroup", "ProjectName", "JobBatchName", "DAGManJobId"),
    *("DAGNodeName", "JobMaterializeNextProcId"),
)
"""The attributes that every event repeats."""
OF_A_HOLD = ("HoldReason", "HoldReasonCode", "HoldReasonSubCode")
OF_AN_EXIT = ("ExitCode", "ExitBySignal", "ExitSignal", "JobSuccessExitCode")
OF_A_DAG = ("DAG_NodesDone", "DAG_NodesFailed")
EVIDENCE = (
    *("JobStatus", "LastJobStatus", "EnteredCurrentStatus", "ServerTime", "CompletionDate", "EpochWriteDate"),
    *("JobRunCount", "NumJobStarts", "JobCurrentStartDate", "JobCurrentStartExecutingDate", "RemoteHost"),
    *("LastRemoteHost", "LastVacateTime", "VacateReason", "NumHolds", "NumHoldsByReason", "ReleaseReason"),
    *("TotalSuspensions", "LastSuspensionTime", "RemoveReason", "JobMaterializeDate"),
    *(*OF_A_HOLD, *(f"Last{name}" for name in OF_A_HOLD), *OF_AN_EXIT, *OF_A_DAG),
)
"""The attributes that events are worked out from."""
MAX_COUNT = 10**9
POLICIES = ("JobPolicy", "SystemPolicy", "JobDurationExceeded", "JobExecuteExceeded")
"""The holds that a shadow makes. It can count one several times, and the job's log has no eviction before it."""


def count(ad: Ad, name: str) -> int:
    return int(min(amount(ad, name) or 0, MAX_COUNT))


def holds_for(ad: Ad, *reasons: str) -> int:
    by_reason = ad.get("NumHoldsByReason")
    return sum(count(by_reason, each) for each in reasons) if isinstance(by_reason, dict) else 0


def runs_of(ad: Ad) -> int:
    """How often the job was given a slot."""
    return max(count(ad, "JobRunCount"), count(ad, "NumJobStarts"))


def hold_count(ad: Ad) -> int:
    """`NumHolds`, in which a policy counts at most once for each run that was lost, if any was."""
    if not (holds := count(ad, "NumHolds")):
        return 0
    lost = runs_of(ad) - (number(ad, "JobStatus") in (*RUNS, COMPLETED))
    return max(1, holds - max(0, holds_for(ad, *POLICIES) - lost)) if lost > 0 else holds
