"""Says in a sentence where a job stands, and what to do about it."""

from collections.abc import Iterator
from typing import Literal

import msgspec

from condorbus.common.ads.derived import is_overloaded
from condorbus.common.ads.jobs import COMPLETED, HELD, REMOVED, as_it_ended, is_running
from condorbus.common.ads.measures import Unit, unit_of
from condorbus.common.ads.readable import counted, readable
from condorbus.common.ads.values import Ad, amount, date, number, text
from condorbus.common.config.addresses import collector_hosts
from condorbus.consumers.documents.jobfields import UNIVERSES, request
from condorbus.consumers.reports.usage import resources
from condorbus.consumers.summaries.fairshare import Shares

from .analysis import Analysis, Clause
from .remedies import remedy_for
from .timeline import exit_of

Name = Literal["unmatchable", "refused", "busy", "waiting", "unknown", "held", "running", "finished"]
MORE_MEMORY = 1.5
"""A job that was stopped at its limit has not shown how much it needs."""
_NEVER_MATCHED = ("Scheduler", "Local", "Grid")
_SUBMIT_UNITS = {"Memory": "MB", "Disk": "KB"}


class Verdict(msgspec.Struct):
    verdict: Name
    says: str
    advice: list[str] = []


class Surroundings(msgspec.Struct):
    """What the ads show of a job's pools, besides the slots."""

    shares: Shares
    schedd: Ad
    has_glideins: bool


def of_itself(job: Ad) -> Verdict | None:
    """Where the job's own ad says it all. None for an idle job, which takes a look at the slots."""
    status, universe = number(as_it_ended(job), "JobStatus"), UNIVERSES.get(number(job, "JobUniverse"))
    wall = readable(amount(job, "WallClockHr") or 0, Unit("duration", 3600))
    if status == HELD:
        return _held(job)
    if status == REMOVED:
        return Verdict(
            "finished",
            f"It was removed, after running for {wall}: {text(job, 'RemoveReason') or 'no reason is given'}.",
        )
    if status == COMPLETED:
        how = f" with {ending}" if (ending := exit_of(job)) else ""
        advice = ["Read its standard error."] if job.get("Outcome") == "failed" else []
        return Verdict(
            "finished",
            f"It {job.get('Outcome', 'ended')}{how}, after running for {wall}.",
            [*advice, *_better(job)],
        )
    if is_running(job):
        where = f" on {host}" if (host := text(job, "RemoteHost")) else ""
        return Verdict(
            "running", f"It is {(text(job, 'Status') or 'running').lower()}{where}, and has run for {wall}."
        )
    if universe in _NEVER_MATCHED:
        return Verdict(
            "unknown",
            f"A job of the {universe.lower()} universe is never matched with a slot; the schedd starts it.",
        )
    return None


def of_match(job: Ad, found: Analysis, around: Surroundings) -> Verdict:
    if not found.meet:
        return _unmatchable(found, around)
    if not found.willing:
        most = found.objections[0]
        slots = counted(found.meet, "slot")
        says = f"{slots} would meet its needs, and all refuse it, {most.slots} by `{most.clause}`."
        return Verdict(
            "refused", says, ["Give the job what that policy asks for, or ask the machines' administrator."]
        )
    if not found.fit_now:
        says = f"It would fit on {counted(found.machines, 'machine')} once there is room."
        return Verdict(
            "busy",
            says,
            ["Wait, or ask for less, since a smaller job finds room sooner.", *_obstacles(job, around)],
        )
    obstacles = list(_obstacles(job, around)) or [
        "The ads show nothing in its way; the negotiator may not have run since."
    ]
    return Verdict("waiting", f"It fits now in {counted(found.fit_now, 'slot')}.", obstacles)


def _unmatchable(found: Analysis, around: Surroundings) -> Verdict:
    def described(each: Clause) -> str:
        return f"`{each.clause}`" + (f" ({each.slots} do)" if each.slots else "")

    is_joint = all(each.slots for each in found.cause)
    clauses = (" and " if is_joint else ", nor ").join(map(described, found.cause))
    together = " together" if is_joint else ""
    none = "The only slot does not meet" if found.slots == 1 else f"None of the {found.slots:,} slots meets"
    says = f"{none} {clauses}{together}, even when empty."
    advice = [f"{each[0].upper()}{each[1:]}." for each in found.nearest]
    advice.append("Change the request with `condor_qedit`, or remove the job and submit it again.")
    if around.has_glideins:
        advice.append("This pool has glideins, and one that suits the job may yet come.")
    reached = collector_hosts(
        " ".join(text(around.schedd, name) or "" for name in ("CollectorHost", "EffectiveFlockList"))
    )
    if len(reached) > 1:
        advice.append(
            f"Its schedd reaches {', '.join(reached)}. Flocking may bring a slot from one that is not read here."
        )
    return Verdict("unmatchable", says, advice)


def _obstacles(job: Ad, around: Surroundings) -> Iterator[str]:
    """Only what the ads show."""
    rejected, since = date(job, "LastRejMatchTime"), date(job, "EnteredCurrentStatus") or 0
    if (reason := text(job, "LastRejMatchReason")) and rejected and rejected >= since:
        yield f"The negotiator last said: {reason.strip()}."
    if limits := text(job, "ConcurrencyLimits"):
        yield f"It is under the concurrency limits {limits}."
    if is_overloaded(around.schedd):
        yield "Its schedd is overloaded, and may be starting no jobs."
    yield from around.shares.standing_of(job)


def _held(job: Ad) -> Verdict:
    name, reason = (
        text(job, "HoldReasonName") or "Unspecified",
        text(job, "HoldReason") or "no reason is given",
    )
    advice, asked = [remedy_for(name)], request(job, "Memory")
    if (
        asked
        and "memory" in reason.lower()
        and name not in ("UserRequest", "TransferInputError", "TransferOutputError")
    ):
        better = resources.request_for("Memory", MORE_MEMORY * max(asked, amount(job, "MemoryMB") or 0))
        edit = f"condor_qedit {job.get('job_id', 'JOB')} RequestMemory {better}"
        sizes = f"It asked for {_shown('Memory', asked)}. Ask for {_shown('Memory', better)}"
        advice = [f"{sizes} with `{edit}`, then release it."]
    return Verdict("held", f"It is held, as {name}: {reason}", advice)


def _better(job: Ad) -> Iterator[str]:
    for row in resources.comparison(job):
        if "better" in row:
            name = row["resource"]
            yield (
                f"It asked for {_shown(name, row['requested'])} of {name} and used {_shown(name, row['used'])}:"
                f" `request_{name.lower()} = {row['better']}{_SUBMIT_UNITS.get(name, '')}` would suit it."
            )


def _shown(resource: str, value: float) -> str:
    return readable(value, unit_of(resource))
