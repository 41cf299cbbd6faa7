"""What a row of `job_event` holds. Producers make such rows, and consumers store and follow them."""

from .catalogue import typed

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
EVIDENCE = (
    *("JobStatus", "LastJobStatus", "EnteredCurrentStatus", "ServerTime", "CompletionDate", "EpochWriteDate"),
    *("JobRunCount", "NumJobStarts", "JobCurrentStartDate", "JobCurrentStartExecutingDate", "RemoteHost"),
    *("LastRemoteHost", "LastVacateTime", "VacateReason", "NumHolds", "NumHoldsByReason", "ReleaseReason"),
    *("TotalSuspensions", "LastSuspensionTime", "RemoveReason", "JobMaterializeDate"),
    *(*OF_A_HOLD, *(f"Last{name}" for name in OF_A_HOLD), *OF_AN_EXIT),
)
"""The attributes that events are worked out from."""
