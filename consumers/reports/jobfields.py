"""The fields that are derived from a job's ad. Each is absent when its inputs are."""

from ...common.ads import Ad, date, flag, number, text
from ...common.derived import group
from ...common.jobs import COMPLETED, REMOVED, is_running, record_time, schedd_name

HOUR = 3600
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


def job_fields(ad: Ad, kind: str, observed_at: float) -> Ad:
    """`observed_at` is the clock for a running job whose ad has none."""
    if kind == "transfer":
        return {}
    total, run = _wall_seconds(ad, kind, observed_at)
    cores, gpus = number(ad, "CpusProvisioned", "RequestCpus"), number(ad, "GPUsProvisioned", "RequestGPUs")
    cpu = _cpu_seconds(ad)
    started, queued = date(ad, "JobStartDate"), date(ad, "QDate")
    if started is None and (number(ad, "NumJobStarts") or 0) <= 1:
        started = date(ad, "JobCurrentStartDate")
    return _present(
        group=group(ad),
        site=site(ad),
        ExecutePool=text(ad, "RemotePool", "LastRemotePool"),
        WallClockHr=_hours(total),
        CoreHr=_hours(total, cores),
        GpuHr=_hours(total, gpus),
        CpuTimeHr=_hours(cpu),
        CpuEff=cpu / run / cores if cpu is not None and run and cores and run >= 0.001 <= cores else None,
        Outcome=outcome(ad),
        BadputHr=_hours(_badput_seconds(ad)) if kind in ("job", "history") else None,
        QueueHrs=_hours(started - queued) if started and queued else None,
        MemoryMB=memory_mb(ad),
    )


def site(ad: Ad) -> str | None:
    return text(ad, "MachineAttrGLIDEIN_Site0", "MATCH_EXP_JOBGLIDEIN_ResourceName")


def is_local(ad: Ad) -> bool:
    """Scheduler and local universe jobs, such as DAGMan, run on the schedd's machine and use no slot."""
    return UNIVERSES.get(number(ad, "JobUniverse")) in ("Scheduler", "Local")


def outcome(ad: Ad) -> str | None:
    status, code = number(ad, "JobStatus"), number(ad, "ExitCode")
    if status == REMOVED:
        return "removed"
    if status != COMPLETED:
        return None
    signalled = flag(ad, "ExitBySignal")
    if signalled or (signalled is None and code is None and number(ad, "ExitSignal")):
        return "failed"
    return None if code is None else "succeeded" if code == 0 else "failed"


def memory_mb(ad: Ad) -> float | None:
    resident = number(ad, "ResidentSetSize_RAW")
    return number(ad, "MemoryUsage") if resident is None else resident / 1024


def current_run(ad: Ad, now: float) -> float | None:
    """Seconds since the job last started, by `now`."""
    started = date(ad, "JobCurrentStartDate")
    return None if started is None else max(0, now - started)


def _wall_seconds(ad: Ad, kind: str, observed_at: float) -> tuple[float | None, float | None]:
    """The time that the document stands for, and that of the run whose CPU time the ad holds."""
    past = number(ad, "RemoteWallClockTime")
    if kind == "epoch":
        # An epoch is one run. Its ad was written before the schedd added that run to the job's total.
        ended = date(ad, "EpochWriteDate")
        run = current_run(ad, ended) if ended else None
        return run, run
    if kind == "startd_history":
        return past, past
    if is_running(ad):
        run = current_run(ad, date(ad, "ServerTime") or observed_at)
        return (past or None, None) if run is None else (max(0, past or 0) + run, run)
    last = number(ad, "LastRemoteWallClockTime")
    if last is None and (number(ad, "NumJobStarts") or 0) <= 1:
        last = past
    elif last is None and (ended := date(ad, "CompletionDate")):
        # Older versions do not record the last run's length.
        last = current_run(ad, ended)
    return past, last


def _cpu_seconds(ad: Ad) -> float | None:
    user, system = number(ad, "RemoteUserCpu"), number(ad, "RemoteSysCpu")
    seconds = (user or 0) + (system or 0)
    return None if (user is None and system is None) or seconds < 0 else seconds


def _badput_seconds(ad: Ad) -> float | None:
    wall, committed = number(ad, "RemoteWallClockTime"), number(ad, "CommittedTime")
    if wall is not None and number(ad, "JobStatus") == REMOVED:
        return max(0, wall)
    return None if wall is None or committed is None else max(0, wall - committed)


def _hours(seconds: float | None, times: float | None = 1) -> float | None:
    return None if seconds is None or times is None or seconds < 0 or times < 0 else seconds * times / HOUR


def _present(**fields: object) -> Ad:
    return {name: value for name, value in fields.items() if value is not None}
