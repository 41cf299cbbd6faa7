"""The fields that are derived from a job's ad. Each is absent when its inputs are."""

from condorbus.common.ads.derived import Groups
from condorbus.common.ads.jobs import (
    COMPLETED,
    IDLE,
    REMOVED,
    is_data_slot,
    is_running,
    record_time,
    schedd_name,
)
from condorbus.common.ads.values import Ad, amount, date, flag, number, text, unusable

HOUR = 3600
STEP_SECONDS = 60
"""How far two dates of one machine may be out of order."""
SKEW_SECONDS = HOUR
"""How far a daemon's clock may be ahead of ours."""
MAX_CORES = 1024
"""Of a machine whose size the job's ad does not tell. A job can use more cores than it was given."""
PARALLEL = 11
STATUSES: dict[float | None, str] = {
    0: "Unexpanded",
    1: "Idle",
    2: "Running",
    3: "Removed",
    4: "Completed",
    5: "Held",
    6: "Transferring Output",
    7: "Suspended",
}
UNIVERSES: dict[float | None, str] = {
    1: "Standard",
    2: "Pipe",
    3: "Linda",
    4: "PVM",
    5: "Vanilla",
    6: "PVMD",
    7: "Scheduler",
    8: "MPI",
    9: "Grid",
    10: "Java",
    11: "Parallel",
    12: "Local",
    13: "VM",
}


def compatible_fields(ad: Ad, schedd: str = "") -> Ad:
    """The fields that condor_adstash adds, so that dashboards made for it carry over."""
    host = (text(ad, "RemoteHost", "LastRemoteHost") or "").split("@")
    return _present(
        RecordTime=record_time(ad),
        ScheddName=schedd_name(ad) or schedd or None,
        StartdSlot=host[0] or None,
        StartdName=host[-1] or None,
        Status=STATUSES.get(number(ad, "JobStatus")),
        Universe=UNIVERSES.get(number(ad, "JobUniverse")),
    )


def job_fields(ad: Ad, kind: str, observed_at: float, groups: Groups | None = None) -> Ad:
    """`observed_at` is when the ad was read, and the clock for a running job whose ad has none."""
    if kind == "transfer":
        return {}
    role = counts_as(ad)
    group, pool = (groups or Groups()).of(ad), text(ad, "RemotePool", "LastRemotePool")
    labels = _present(group=group, site=site(ad), ExecutePool=pool, CountsAs=role)
    if role == "data":
        return labels
    now = (kind == "job" and date(ad, "ServerTime")) or observed_at
    bad_date = _impossible_date(ad, kind, now)
    total, run = (None, None) if bad_date else _wall_seconds(ad, kind, now)
    nodes = 1 if kind == "startd_history" else nodes_of(ad)
    cores, gpus = (_times(_given(ad, resource), nodes) for resource in ("Cpus", "GPUs"))
    cpu, bad_cpu = _cpu_seconds(ad, total, nodes)
    lost = _badput_seconds(ad, total, run) if kind in ("job", "history") and role != "routed" else None
    started, queued = date(ad, "JobStartDate"), date(ad, "QDate")
    if started is None and _ran_once(ad):
        started = date(ad, "JobCurrentStartDate")
    return labels | _present(
        TotalRequestCpus=_times(request(ad, "Cpus"), nodes),
        TotalRequestGPUs=_times(request(ad, "GPUs"), nodes),
        WallClockHr=_hours(total),
        CoreHr=_hours(total, cores),
        GpuHr=_hours(total, gpus),
        CpuTimeHr=_hours(cpu),
        CpuEff=_efficiency(ad, cpu, run, cores),
        Outcome=outcome(ad),
        BadputHr=_hours(lost),
        BadputCoreHr=_hours(lost, cores),
        QueueHrs=_hours(started - queued) if started and queued and not bad_date else None,
        MemoryMB=memory_mb(ad),
        Uncounted=bad_date or _lacking(ad, kind, total, lost, cores) or bad_cpu,
    )


def site(ad: Ad) -> str | None:
    return text(ad, "MachineAttrGLIDEIN_Site0", "MATCH_EXP_JOBGLIDEIN_ResourceName")


def counts_as(ad: Ad) -> str:
    """`job` for one that uses slots. Totals keep the others apart."""
    universe, managed = UNIVERSES.get(number(ad, "JobUniverse")), text(ad, "Managed")
    if is_data_slot(ad):
        return "data"
    if universe in ("Scheduler", "Local"):
        return "local"
    # The job router's source mirrors its copy. It names the copy late, and still does after it is handed back.
    is_handed_back = managed == "Schedd" and number(ad, "JobStatus") != REMOVED
    is_taken = managed == "External" and universe != "Grid"
    return "routed" if is_taken or ("RoutedToJobId" in ad and not is_handed_back) else "job"


def nodes_of(ad: Ad) -> float | None:
    """A parallel job's requests are for each node. `CurrentHosts` counts those of all procs of its cluster."""
    if UNIVERSES.get(number(ad, "JobUniverse")) not in ("Parallel", "MPI"):
        return 1
    return amount(ad, "OrigMaxHosts") or amount(ad, "MaxHosts") or amount(ad, "MinHosts") or None


def request(ad: Ad, resource: str) -> float | None:
    """For one node. Where the request depends on the slot, it is what the slot gave, once there was one."""
    asked = amount(ad, f"Request{resource}")
    expression = text(ad, f"Request{resource}_EXPR")
    if expression and (asked is None or "target" in expression.lower()) and number(ad, "JobStatus") != IDLE:
        given = (amount(ad, name) for name in (f"{resource}Provisioned", f"MachineAttr{resource}0"))
        return next((each for each in given if each is not None), asked)
    return asked


def outcome(ad: Ad) -> str | None:
    status, code = number(ad, "JobStatus"), number(ad, "ExitCode")
    if status == REMOVED:
        return "removed"
    if status != COMPLETED:
        return None
    signalled = flag(ad, "ExitBySignal")
    if signalled or (signalled is None and code is None and number(ad, "ExitSignal")):
        return "failed"
    success = number(ad, "JobSuccessExitCode") or 0
    return None if code is None else "succeeded" if code == success else "failed"


def memory_mb(ad: Ad) -> float | None:
    resident = number(ad, "ResidentSetSize_RAW")
    return number(ad, "MemoryUsage") if resident is None else resident / 1024


def current_run(ad: Ad, now: float) -> float | None:
    """Seconds since the job last started, by `now`."""
    started = date(ad, "JobCurrentStartDate")
    if started is None and is_running(ad) and number(ad, "JobUniverse") == PARALLEL:
        # Only the first proc of a parallel cluster gets a start date.
        started = date(ad, "EnteredCurrentStatus")
    return None if started is None else max(0, now - started)


def _given(ad: Ad, resource: str) -> float | None:
    given = amount(ad, f"{resource}Provisioned")
    return request(ad, resource) if given is None else given


def _ran_once(ad: Ad) -> bool:
    return (number(ad, "NumJobStarts") or 0) <= 1


def _impossible_date(ad: Ad, kind: str, now: float) -> str | None:
    starts = list(filter(None, (date(ad, "JobStartDate"), date(ad, "JobCurrentStartDate"))))
    # A startd's dates are by another clock than the schedd's.
    slack = SKEW_SECONDS if kind == "startd_history" else STEP_SECONDS
    if starts and min(starts) < (date(ad, "QDate") or 0) - slack:
        return "it started before it was submitted"
    if max([0 if kind == "job" else record_time(ad) or 0, *starts]) > now + SKEW_SECONDS:
        return "it is dated in the future"
    return None


def _lacking(ad: Ad, kind: str, total: float | None, lost: float | None, cores: float | None) -> str | None:
    """What the totals need of this job and do not have."""
    status = number(ad, "JobStatus")
    sizes = ("GPUs", "Memory", "Disk") if kind == "job" and is_running(ad) else ("GPUs",)
    requests = (f"Request{each}" for each in sizes if request(ad, each) is None)
    if name := unusable(ad, "JobStatus", "RemoteWallClockTime", "CommittedTime", *requests):
        return f"{name} is not a number from 0 up"
    if cores is None and (total or (kind == "job" and (status == IDLE or is_running(ad)))):
        return "its cores are not known"
    if total is None and (status == COMPLETED or is_running(ad) or date(ad, "JobCurrentStartDate")):
        return "its wall time is not known"
    if kind == "history" and total and lost is None and counts_as(ad) == "job":
        return "its badput is not known"
    if kind == "history" and len((text(ad, "AllRemoteHosts") or "").split(",")) > (nodes_of(ad) or 0):
        return "the nodes of its cluster's other procs left no record"
    return None


def _wall_seconds(ad: Ad, kind: str, now: float) -> tuple[float | None, float | None]:
    """The time that the document stands for, and that of its last run."""
    past = amount(ad, "RemoteWallClockTime")
    if kind == "epoch":
        # An epoch is one run. Its ad was written before the schedd added that run to the job's total.
        ended = date(ad, "EpochWriteDate")
        run = current_run(ad, ended) if ended else None
        return run, run
    if kind != "startd_history" and is_running(ad):
        run = current_run(ad, date(ad, "ServerTime") or now)
        return (past or None, None) if run is None else ((past or 0) + run, run)
    completed = number(ad, "JobStatus") == COMPLETED and date(ad, "CompletionDate")
    by_dates = current_run(ad, completed) if completed else None
    if kind == "startd_history" or _ran_once(ad):
        past = past or (past if by_dates is None else by_dates)
        return past, amount(ad, "LastRemoteWallClockTime") or past
    # Older versions do not record the last run's length.
    return past, amount(ad, "LastRemoteWallClockTime") or by_dates


def _cpu_seconds(ad: Ad, wall: float | None, nodes: float | None) -> tuple[float | None, str | None]:
    """Those of all nodes together, or why they cannot be right."""
    if name := unusable(ad, "RemoteUserCpu", "RemoteSysCpu"):
        return None, f"{name} is not a number from 0 up"
    user, system = amount(ad, "RemoteUserCpu"), amount(ad, "RemoteSysCpu")
    if user is None and system is None:
        return None, None
    seconds = (user or 0) + (system or 0)
    machine = amount(ad, "MachineAttrDetectedCpus0") or max(MAX_CORES, _given(ad, "Cpus") or 0)
    if wall is not None and seconds > (wall + STEP_SECONDS) * machine * (nodes or 1):
        return None, "it has more CPU time than its machine could have given"
    return seconds, None


def _efficiency(ad: Ad, cpu: float | None, run: float | None, cores: float | None) -> float | None:
    if "SuccessCheckpointExitCode" in ad:
        # Such a job is started anew after each checkpoint, and its CPU time is that of the last execution.
        run = None if is_running(ad) else amount(ad, "ActivationExecutionDuration")
    return cpu / run / cores if cpu is not None and run and cores and run >= 0.001 <= cores else None


def _badput_seconds(ad: Ad, total: float | None, last_run: float | None) -> float | None:
    wall = amount(ad, "RemoteWallClockTime") if is_running(ad) else total
    status, committed = number(ad, "JobStatus"), amount(ad, "CommittedTime")
    if total is None or wall is None:
        return None
    if status == REMOVED:
        return wall
    if status == COMPLETED and not committed:
        # Nothing commits the time of a grid job, but the run that completed it was no waste.
        committed = last_run
    return None if committed is None else max(0, wall - committed)


def _times(value: float | None, factor: float | None) -> float | None:
    return None if value is None or factor is None else value * factor


def _hours(seconds: float | None, times: float | None = 1) -> float | None:
    return None if seconds is None or times is None or seconds < 0 else seconds * times / HOUR


def _present(**fields: object) -> Ad:
    return {name: value for name, value in fields.items() if value is not None}
