"""The kinds of ad. A new kind is one row in `KINDS`."""

from typing import Literal

import msgspec

from .jobevents import EVIDENCE, JOB_EVENT, OF_THE_JOB
from .values import Ad, text

Family = Literal["slot", "job", "daemon"]


class Kind(msgspec.Struct, frozen=True):
    name: str
    my_type: str = ""
    key: tuple[str, ...] = ("Name",)
    lean: tuple[str, ...] = ()
    """What its snapshots hold, or its records unless the config names the kind. Empty for whole ads."""
    family: Family = "daemon"
    daemon: Literal["collector", "schedd", "startd"] = "collector"
    record: bool = False
    """Happens once, as opposed to being alive for a while."""
    made: bool = False
    """The producer works it out from other ads. No daemon holds it, so it cannot be read again."""
    interval: float = 60
    timeout: float = 30

    @property
    def needs(self) -> tuple[str, ...]:
        """What keys and reports need, which every projection therefore holds."""
        if self.made:
            return OF_THE_JOB + EVIDENCE
        if self.record:
            return self.lean or _JOB + _RECORD
        return self.lean or (*_DAEMON, *self.key, *_FOR_REPORTS.get(self.name, ()))


def _names(names: str) -> tuple[str, ...]:
    return tuple(names.split())


_DAEMON = _names("""
    Name MyType Machine MyAddress CondorVersion DaemonStartTime LastHeardFrom MyCurrentTime
    UpdateSequenceNumber GLIDEIN_Site GLIDEIN_ResourceName
""")
_HOST = _names("OpSys OpSysAndVer Arch DetectedCpus DetectedMemory TotalCpus TotalMemory TotalDisk TotalGPUs")
_SLOT = _names("""
    State Activity EnteredCurrentState EnteredCurrentActivity SlotType PartitionableSlot DynamicSlot
    BackfillSlot Draining Offline Absent SlotBrokenReason SlotWeight Cpus Memory Disk GPUs
    TotalSlotCpus TotalSlotMemory TotalSlotDisk TotalSlotGPUs LoadAvg CpusUsage MemoryUsage Mips
    RemoteOwner RemoteUser RemoteGroup AcctGroup AccountingGroup ProjectName RemoteProject GlobalJobId
    GPUs_DeviceName CUDADeviceName GPUs_Capability GPUs_GlobalMemoryMb GLIDEIN_ToRetire GLIDEIN_Factory
    GLIDEIN_Entry_Name GLIDEIN_Gatekeeper GLIDEIN_SiteWMS GLIDEIN_Max_Walltime HasSingularity HAS_SINGULARITY
    SingularityVersion SINGULARITY_MODE HasFileTransferPluginMethods OSDF_PLUGIN_VERSION
    HAS_CVMFS_connect_opensciencegrid_org HAS_CVMFS_oasis_opensciencegrid_org HAS_CVMFS_stash_osgstorage_org
""")
_JOB = _names("""
    GlobalJobId MyType ClusterId ProcId Owner User AcctGroup AcctGroupUser AccountingGroup ProjectName Cmd
    JobBatchName DAGManJobId JobUniverse JobStatus LastJobStatus JobPrio QDate ServerTime EnteredCurrentStatus
    JobStartDate JobCurrentStartDate CompletionDate NumJobStarts NumHolds HoldReason HoldReasonCode
    HoldReasonSubCode RequestCpus RequestMemory RequestDisk RequestGPUs CpusProvisioned GPUsProvisioned
    MemoryUsage ResidentSetSize_RAW DiskUsage_RAW CpusUsage RemoteUserCpu RemoteSysCpu RemoteWallClockTime
    LastRemoteWallClockTime CommittedTime MaxWallTimeMins AllowedExecuteDuration RemoteHost LastRemoteHost
    RemotePool LastRemotePool MachineAttrGLIDEIN_Site0 MATCH_EXP_JOBGLIDEIN_ResourceName ExitCode
    ExitBySignal JobSuccessExitCode MaxHosts OrigMaxHosts MachineAttrCpus0 MemoryProvisioned DiskProvisioned
    RoutedToJobId Managed SuccessCheckpointExitCode MinHosts MachineAttrDetectedCpus0 MATCH_GLIDEIN_Site
    MATCH_EXP_JOBGLIDEIN_Site MachineAttrGLIDEIN_ResourceName0 MachineAttrGPUs_DeviceName0 MachineAttrCUDADeviceName0
    DeferralTime JobMaterializeDate JobRunCount NumHoldsByReason
""")
_DAG = _names("DAG_Status DAG_NodesTotal DAG_NodesDone DAG_NodesFailed DAG_NodesQueued")
"""Nothing else in DAGMan's own ad changes as its nodes end."""
_MATCH = _names("""
    AutoClusterId Requirements RequireGPUs ConcurrencyLimits LastRejMatchReason LastRejMatchTime
    GPUsAverageUsage
""")
"""A schedd gives a job another `AutoClusterId` after an edit of any attribute that a match reads."""
_SCHEDD = _names("""
    CollectorHost TotalJobAds TotalRunningJobs TotalIdleJobs TotalHeldJobs TotalRemovedJobs TotalFlockedJobs
    ShadowsRunning MaxJobsRunning RecentDaemonCoreDutyCycle CurbMatchmaking
""")
_RECORD = _names("""
    EpochWriteDate EpochAdType NumShadowStarts RemoveReason ExitSignal TransferClass InputPluginResultList
    OutputPluginResultList CheckpointPluginResultList CommonPluginResultList Node AllRemoteHosts
    ActivationExecutionDuration LastVacateTime VacateReasonCode LastHoldReasonCode
""")
_RUN = _names("""
    EpochWriteDate EpochAdType NumShadowStarts RunInstanceID Node AllRemoteHosts DAGNodeName JobBatchId
    JobCurrentStartExecutingDate ActivationDuration ActivationExecutionDuration ExitSignal ExitReason ToE
    LastVacateTime VacateReason VacateReasonCode VacateReasonSubCode RemoveReason LastHoldReason
    LastHoldReasonCode LastHoldReasonSubCode GPUsAverageUsage GPUsMemoryUsage
""")
_FOR_REPORTS = {"schedd": _SCHEDD, "accounting": ("IsAccountingGroup",)}
_JOB_KEY = ("GlobalJobId",)

KINDS = {
    kind.name: kind
    for kind in (
        Kind("slot", "Machine", lean=_DAEMON + _HOST + _SLOT, family="slot"),
        Kind("startd", "StartD", lean=(*_DAEMON, *_HOST, "TotalSlots", "Draining"), family="slot"),
        Kind("schedd", "Scheduler"),
        Kind("collector", "Collector"),
        Kind("negotiator", "Negotiator"),
        Kind("master", "DaemonMaster", lean=(*_DAEMON, "CondorPlatform"), family="slot"),
        Kind("had", "HAD"),
        Kind("submitter", "Submitter", key=("Name", "ScheddName")),
        Kind("accounting", "Accounting", key=("Name", "NegotiatorName")),
        Kind("generic", key=("MyType", "Name")),
        Kind("job", "Job", _JOB_KEY, _JOB + _DAG + _MATCH, "job", "schedd", interval=120, timeout=120),
        Kind("history", "Job", _JOB_KEY, (), "job", "schedd", record=True, timeout=300),
        Kind("epoch", "Job", _JOB_KEY, _JOB + _RUN, "job", "schedd", record=True, timeout=300),
        Kind("transfer", "", (), (), "job", "schedd", record=True, timeout=300),
        Kind("startd_history", "Job", _JOB_KEY, (), "job", "startd", record=True, timeout=300),
        Kind(JOB_EVENT, "", _JOB_KEY, (), "job", "schedd", record=True, made=True, interval=6, timeout=120),
    )
}
COLLECTOR_KINDS = tuple(kind.name for kind in KINDS.values() if kind.daemon == "collector")
DEFAULT_KINDS = (*COLLECTOR_KINDS, "job", "history", "epoch", JOB_EVENT)


def daemon_key(kind: Kind, ad: Ad) -> str | None:
    """The key of a collector's ad, or None when it has no name."""
    if text(ad, "Name") is None:
        return None
    return "#".join(text(ad, name) or "" for name in kind.key)
