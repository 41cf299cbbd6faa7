"""The fields that are derived from a job's ad. Each is absent when its inputs are."""

import math
import re

from condorbus.common.ads.derived import SHORT_SECONDS, Groups, end_user, where_it_ran
from condorbus.common.ads.jobevents import JOB_EVENT, hold_count
from condorbus.common.ads.jobs import (
    COMPLETED,
    IDLE,
    REMOVED,
    as_it_ended,
    is_data_slot,
    is_running,
    outcome,
    record_time,
    schedd_name,
    startd_name,
)
from condorbus.common.ads.values import Ad, amount, date, number, text, unusable

from .runs import run_fields

HOUR = 3600
STEP_SECONDS = 60
"""How far two dates of one machine may be out of order."""
SKEW_SECONDS = HOUR
"""How far a daemon's clock may be ahead of ours."""
MAX_CORES = 1024
"""Of a machine whose size the job's ad does not tell. A job can use more cores than it was given."""
UNIT_MB = 4096
"""A job unit is a core, or this much memory or disk."""
PARALLEL = 11
_DYNAMIC_SLOT = re.compile(r"[^@]*\d_\d+@")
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
COMPATIBLE_FIELDS = ("RecordTime", "ScheddName", "StartdSlot", "StartdName", "Status", "Universe")


def compatible_fields(ad: Ad, schedd: str = "") -> Ad:
    """The fields that condor_adstash adds, so that dashboards made for it carry over."""
    fields = {
        "RecordTime": record_time(ad),
        "ScheddName": schedd_name(ad) or schedd or None,
        "StartdSlot": (text(ad, "RemoteHost", "LastRemoteHost") or "").partition("@")[0] or None,
        "StartdName": startd_name(ad),
        "Status": STATUSES.get(number(ad, "JobStatus")),
        "Universe": UNIVERSES.get(number(ad, "JobUniverse")),
    }
    return _present(fields)


def job_fields(ad: Ad, kind: str, observed_at: float, groups: Groups | None = None) -> Ad:
    """`observed_at` is when the ad was read, and the clock for a running job whose ad has none."""
    if kind == "transfer":
        return {}
    role = counts_as(ad)
    labels = {
        "group": (groups or Groups()).of(ad),
        **where_it_ran(ad),
        "ExecutePool": text(ad, "RemotePool", "LastRemotePool"),
        "CountsAs": role,
        "EndUser": end_user(ad),
    }
    if kind == JOB_EVENT:
        return _present({"group": labels["group"], "EndUser": labels["EndUser"], "Outcome": outcome(ad)})
    return _present(
        labels if role == "data" else labels | _Job(as_it_ended(ad), kind, role).figures(observed_at)
    )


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
    """For one node. An expression's value is that for the next run, so a job that had a slot goes by what it got.

    A static slot's size says nothing of the request, unless the request depends on the slot.
    """
    asked = amount(ad, f"Request{resource}")
    expression = text(ad, f"Request{resource}_EXPR")
    if not expression or number(ad, "JobStatus") == IDLE:
        return asked
    is_dynamic = _DYNAMIC_SLOT.match(text(ad, "RemoteHost", "LastRemoteHost") or "")
    if is_dynamic or asked is None or "target" in expression.lower():
        given = (amount(ad, name) for name in (f"{resource}Provisioned", f"MachineAttr{resource}0"))
        return next((each for each in given if each is not None), asked)
    return asked


def current_run(ad: Ad, now: float) -> float | None:
    """Seconds since the job last started, by `now`."""
    started = date(ad, "JobCurrentStartDate")
    if started is None and is_running(ad) and number(ad, "JobUniverse") == PARALLEL:
        # Only the first proc of a parallel cluster gets a start date.
        started = date(ad, "EnteredCurrentStatus")
    return None if started is None else max(0, now - started)


class _Job:
    """Reads once what several figures rest on, since every job that is stored comes through here."""

    def __init__(self, ad: Ad, kind: str, role: str) -> None:
        self._ad = ad
        self._kind = kind
        self._role = role
        self._status = number(ad, "JobStatus")
        self._is_running = is_running(ad)
        self._ran_once = (number(ad, "NumJobStarts") or 0) <= 1
        self._queued = date(ad, "QDate")
        self._first_start = date(ad, "JobStartDate")
        self._last_start = date(ad, "JobCurrentStartDate")
        self._past_seconds = amount(ad, "RemoteWallClockTime")
        self._nodes = 1 if kind == "startd_history" else nodes_of(ad)

    def figures(self, observed_at: float) -> Ad:
        ad, nodes = self._ad, self._nodes
        now = (self._kind == "job" and date(ad, "ServerTime")) or observed_at
        asked_cpus, asked_gpus = request(ad, "Cpus"), request(ad, "GPUs")
        node_cpus = _either(amount(ad, "CpusProvisioned"), asked_cpus)
        node_gpus = _either(amount(ad, "GPUsProvisioned"), asked_gpus)
        if node_gpus is None and not unusable(ad, "RequestGPUs"):
            node_gpus = 0
        cores, resident = _times(node_cpus, nodes), number(ad, "ResidentSetSize_RAW")
        bad_date = self._impossible_date(now)
        total, run = (None, None) if bad_date else self._wall_seconds(now)
        cpu, bad_cpu = self._cpu_seconds(total, node_cpus)
        lost = self._badput_seconds(total, run)
        has_ended = total is not None and (total or self._last_start) and self._kind != "job"
        figures = {
            "TotalRequestCpus": _times(asked_cpus, nodes),
            "TotalRequestGPUs": _times(asked_gpus, nodes),
            "ReservedCpus": cores,
            "ReservedMemoryMB": _times(memory := request(ad, "Memory"), nodes),
            "ParallelNodes": None if nodes == 1 else nodes,
            "WallClockHr": _hours(total),
            **run_fields(ad, self._kind, total),
            "IsShort": (total or 0) < SHORT_SECONDS if has_ended else None,
            "CoreHr": _hours(total, cores),
            "GpuHr": _hours(total, _times(node_gpus, nodes)),
            "CpuTimeHr": _hours(cpu),
            "CpuEff": self._efficiency(cpu, run, cores),
            "Outcome": outcome(ad),
            "BadputHr": _hours(lost),
            "BadputCoreHr": _hours(lost, cores),
            **({} if bad_date else self._waits()),
            "HoldCount": hold_count(ad) or None,
            "MemoryMB": number(ad, "MemoryUsage") if resident is None else resident / 1024,
            "Uncounted": bad_date
            or self._unusable(asked_gpus)
            or self._lacking(total, lost, cores)
            or bad_cpu,
        }
        has_use = total and self._kind in ("job", "history")
        return figures | self._use(figures, node_cpus, memory) if has_use else figures

    def _waits(self) -> Ad:
        started = self._first_start or (self._last_start if self._ran_once else None)
        if not (started and self._queued):
            return {}
        # A deferred job is given its slot a little before its time.
        allowed = max(
            self._queued, date(self._ad, "JobMaterializeDate") or 0, date(self._ad, "DeferralTime") or 0
        )
        return {"QueueHrs": _hours(started - self._queued), "WaitHr": _hours(max(0, started - allowed))}

    def _use(self, figures: Ad, node_cpus: float | None, memory: float | None) -> Ad:
        """Hours that add up, so that a store can work out efficiencies."""
        ad, node_hours = self._ad, _times(figures["WallClockHr"], self._nodes)
        disk = request(ad, "Disk")
        units = node_cpus and math.ceil(max(node_cpus, (memory or 0) / UNIT_MB, (disk or 0) / 1024 / UNIT_MB))
        gb_hours = _times(node_hours, 1 / 1024) if memory else None
        return {
            "UsedCoreHr": _times(figures["CpuEff"], figures["CoreHr"]),
            "UsedGpuHr": _times(amount(ad, "GPUsAverageUsage"), node_hours) if figures["GpuHr"] else None,
            "MemoryGBHr": _times(memory, gb_hours),
            "UsedMemoryGBHr": _times(figures["MemoryMB"], gb_hours),
            "JobUnitHr": _times(units, node_hours),
        }

    def _impossible_date(self, now: float) -> str | None:
        first, last = self._first_start or self._last_start, self._last_start or self._first_start
        # A startd's dates are by another clock than the schedd's.
        slack = SKEW_SECONDS if self._kind == "startd_history" else STEP_SECONDS
        if first and last and min(first, last) < (self._queued or 0) - slack:
            return "it started before it was submitted"
        ended = None if self._kind == "job" else record_time(self._ad)
        if max(ended or 0, first or 0, last or 0) > now + SKEW_SECONDS:
            return "it is dated in the future"
        return None

    def _wall_seconds(self, now: float) -> tuple[float | None, float | None]:
        """The time that the document stands for, and that of its last run."""
        ad, past = self._ad, self._past_seconds
        if self._kind == "epoch":
            # An epoch is one run. Its ad was written before the schedd added that run to the job's total.
            ended = date(ad, "EpochWriteDate")
            run = current_run(ad, ended) if ended else None
            return run, run
        if self._kind != "startd_history" and self._is_running:
            run = current_run(ad, date(ad, "ServerTime") or now)
            return (past or None, None) if run is None else ((past or 0) + run, run)
        completed = self._status == COMPLETED and date(ad, "CompletionDate")
        by_dates = max(0, completed - self._last_start) if completed and self._last_start else None
        if self._kind == "startd_history" or self._ran_once:
            past = past or _either(by_dates, past)
            return past, amount(ad, "LastRemoteWallClockTime") or past
        # Older versions do not record the last run's length.
        return past, amount(ad, "LastRemoteWallClockTime") or by_dates

    def _cpu_seconds(self, wall: float | None, node_cpus: float | None) -> tuple[float | None, str | None]:
        """Those of all nodes together, or why they cannot be right."""
        user, system = amount(self._ad, "RemoteUserCpu"), amount(self._ad, "RemoteSysCpu")
        if None in (user, system) and (name := unusable(self._ad, "RemoteUserCpu", "RemoteSysCpu")):
            return None, f"{name} is not a number from 0 up"
        if user is None and system is None:
            return None, None
        seconds = (user or 0) + (system or 0)
        machine = amount(self._ad, "MachineAttrDetectedCpus0") or max(MAX_CORES, node_cpus or 0)
        if wall is not None and seconds > (wall + STEP_SECONDS) * machine * (self._nodes or 1):
            return None, "it has more CPU time than its machine could have given"
        return seconds, None

    def _efficiency(self, cpu: float | None, run: float | None, cores: float | None) -> float | None:
        if "SuccessCheckpointExitCode" in self._ad:
            # Such a job is started anew after each checkpoint, and its CPU time is that of the last execution.
            run = None if self._is_running else amount(self._ad, "ActivationExecutionDuration")
        return cpu / run / cores if cpu is not None and run and cores and run >= 0.001 <= cores else None

    def _badput_seconds(self, total: float | None, last_run: float | None) -> float | None:
        wall = self._past_seconds if self._is_running else total
        if self._kind not in ("job", "history") or self._role == "routed" or total is None or wall is None:
            return None
        if self._status == REMOVED:
            return wall
        committed = amount(self._ad, "CommittedTime")
        if self._status == COMPLETED and last_run is not None:
            # The run that completed it was no waste, though HTCondor may commit less of it, or for a grid job none.
            committed = max(committed or 0, last_run)
        return None if committed is None else max(0, wall - committed)

    def _unusable(self, asked_gpus: float | None) -> str | None:
        """What the totals need of this job, and it has in a form that they cannot use."""
        names = ["JobStatus", "RemoteWallClockTime", "CommittedTime"]
        if asked_gpus is None:
            names.append("RequestGPUs")
        if self._kind == "job" and self._is_running:
            names += (f"Request{each}" for each in ("Memory", "Disk") if request(self._ad, each) is None)
        name = unusable(self._ad, *names)
        return name and f"{name} is not a number from 0 up"

    def _lacking(self, total: float | None, lost: float | None, cores: float | None) -> str | None:
        """What the totals need of this job and do not have."""
        if cores is None and (total or (self._kind == "job" and (self._status == IDLE or self._is_running))):
            return "its cores are not known"
        if total is None and (self._status == COMPLETED or self._is_running or self._last_start):
            return "its wall time is not known"
        if self._kind != "history":
            return None
        if total and lost is None and self._role == "job":
            return "its badput is not known"
        if (text(self._ad, "AllRemoteHosts") or "").count(",") + 1 > (self._nodes or 0):
            return "the nodes of its cluster's other procs left no record"
        return None


def _either(value: float | None, otherwise: float | None) -> float | None:
    return otherwise if value is None else value


def _times(value: float | None, factor: float | None) -> float | None:
    return None if value is None or factor is None else value * factor


def _hours(seconds: float | None, times: float | None = 1) -> float | None:
    return None if seconds is None or times is None or seconds < 0 else seconds * times / HOUR


def _present(fields: Ad) -> Ad:
    return {name: value for name, value in fields.items() if value is not None}
