"""Says what has become of jobs that run or have ended, and what they should have asked for."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import tzinfo
from pathlib import PurePosixPath

from condorbus.common.ads.holds import hold_cause
from condorbus.common.ads.jobs import HELD, REMOVED, SUSPENDED, as_it_ended, is_running
from condorbus.common.ads.measures import DATE, Unit, unit_of
from condorbus.common.ads.readable import counted, readable
from condorbus.common.ads.values import Ad, amount, date, number, text
from condorbus.common.system import clock
from condorbus.consumers.engine.dataset import Dataset
from condorbus.consumers.reports.usage import resources

from . import dags, holds
from .commands import Commands
from .idle.causes import of_its_runs
from .lookup import LATELY_SECONDS
from .reasons import Cause
from .timeline import exit_of

UNUSED_GPU_SHARE = 0.1
_SUBMIT_UNITS = {"Memory": "MB", "Disk": "KB"}


def likeness(job: Ad) -> object:
    """What jobs that are not idle must share to be explained together."""
    status = number(as_it_ended(job), "JobStatus")
    if status == HELD:
        return holds.likeness(job)
    if "DAG_NodesTotal" in job:
        return job["key"]
    if is_running(job):
        return status, _leaves_gpus_unused(job), _awaited_start(job)
    return status, hold_cause(text(job, "RemoveReason") or "") if status == REMOVED else exit_of(job)


def cause_of(data: Dataset, jobs: Sequence[Ad], commands: Commands) -> Cause:
    """Of jobs with one `likeness`."""
    job, status = jobs[0], number(as_it_ended(jobs[0]), "JobStatus")
    if status == HELD:
        return holds.cause_of(jobs, commands)
    it, was, its = ("It", "was", "its") if len(jobs) == 1 else ("They", "were", "their")
    wall = _span(3600 * hours for each in jobs if (hours := amount(each, "WallClockHr")) is not None)
    after = f", after running for {wall}" * bool(wall)
    if is_running(job):
        cause = _of_running(jobs, commands, data.zone)
    elif status == REMOVED:
        cause = Cause(
            "removed", f"{it} {was} removed{after}: {text(job, 'RemoveReason') or 'no reason is given'}."
        )
    else:
        outcome, how = job.get("Outcome", "ended"), f" with {ending}" if (ending := exit_of(job)) else ""
        advice = [f"Read {its} standard error{_error_file(jobs)}."] * (outcome == "failed")
        if advice and "condor_dagman" in (text(job, "Cmd") or ""):
            advice = ["Read the DAG's `.dagman.out` file."]
        cause = Cause(outcome, f"{it} {outcome}{how}{after}.", (*advice, *_better(jobs)))
    return dags.cause_of(data, job, cause) if "DAG_NodesTotal" in job else cause


def _error_file(jobs: Sequence[Ad]) -> str:
    if (name := text(jobs[0], "Err")) == "/dev/null":
        return ", which `error = FILE` in the submit file would keep"
    path = PurePosixPath(text(jobs[0], "Iwd") or "", name or "")
    return f", {'such as ' * (len(jobs) > 1)}`{path}`" if name else ""


def _of_running(jobs: Sequence[Ad], commands: Commands, zone: tzinfo) -> Cause:
    job, now = jobs[0], clock.now()
    it_is, has = ("It is", "has") if len(jobs) == 1 else ("They are", "have")
    hosts = {host for each in jobs if (host := text(each, "RemoteHost"))}
    where = f" on {min(hosts) if len(hosts) == 1 else counted(len(hosts), 'slot')}" if hosts else ""
    if start := _awaited_start(job):
        return Cause(
            "running", f"{it_is} waiting{where} for the deferred start at {readable(start, DATE, zone)}."
        )
    runs = [(each["RunStartDate"], each["RunEndDate"]) for each in jobs if "RunEndDate" in each]
    wall = _span(round(now if 0 < now - read < LATELY_SECONDS else read) - began for began, read in runs)
    again = " since the last start" * any("EarlierRunsHr" in each for each in jobs)
    says = f"{it_is} {(text(job, 'Status') or 'running').lower()}{where}"
    says += f", and {has} run for {wall}{again}." if wall else "."
    if number(job, "JobStatus") == SUSPENDED:
        return Cause(
            "running", says, (f"`{commands.of('condor_continue', jobs, ())}` ends a user's suspension.",)
        )
    cause = _of_unused_gpus(jobs).after(says) if _leaves_gpus_unused(job) else Cause("running", says)
    return cause.plus(loop.says, *loop.advice) if len(jobs) == 1 and (loop := of_its_runs(job)) else cause


def _awaited_start(job: Ad) -> float | None:
    """A deferred job is given its slot early."""
    return start if (start := date(job, "DeferralTime")) and start > clock.now() else None


def _span(seconds: Iterable[float]) -> str:
    found = sorted(seconds)
    return " to ".join(dict.fromkeys(readable(each, Unit("duration", 1)) for each in found[:1] + found[-1:]))


def comparison(jobs: Sequence[Ad]) -> list[Ad]:
    """For each resource, the row of the job that used the most."""
    rows = sorted(
        (row for job in jobs if "DAG_NodesTotal" not in job for row in resources.comparison(job)),
        key=lambda row: row["used"] or 0,
    )
    most = {row["resource"]: row for row in rows}
    return [most[name] for name in ("Cpus", "GPUs", "Memory", "Disk") if name in most]


def _better(jobs: Sequence[Ad]) -> Iterator[str]:
    for row in comparison(jobs):
        if "better" in row:
            name = row["resource"]
            asked, used = (readable(row[each], unit_of(name)) for each in ("requested", "used"))
            better = f"`request_{name.lower()} = {row['better']}{_SUBMIT_UNITS.get(name, '')}` would suit"
            yield (
                f"It asked for {asked} of {name} and used {used}: {better} it."
                if len(jobs) == 1
                else f"The one that used the most {name} asked for {asked} and used {used}: {better} them all."
            )


def _leaves_gpus_unused(job: Ad) -> bool:
    """A job that has only just started has not been measured yet."""
    used, held = amount(job, "UsedGpuHr"), amount(job, "GpuHr")
    return used is not None and bool(held) and used < UNUSED_GPU_SHARE * (held or 0)


def _of_unused_gpus(jobs: Sequence[Ad]) -> Cause:
    gpus = counted(round(max(job["GpuHr"] / job["WallClockHr"] for job in jobs)), "GPU")
    share = max(job["UsedGpuHr"] / job["GpuHr"] for job in jobs)
    says = (
        f"It holds {gpus} and uses {share:.0%}"
        if len(jobs) == 1
        else f"Each holds up to {gpus} and uses at most {share:.0%}"
    )
    advice = "Check that the program finds its GPUs, or ask for fewer, so that others can have them."
    return Cause("gpu_unused", f"{says} of that.", (advice,), "RequestGPUs")
