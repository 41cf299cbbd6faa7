"""Says why an idle job waits, from its own ad and from its match with the slots."""

import re
import shlex
from collections.abc import Iterator
from datetime import tzinfo

from condorbus.common.ads.measures import DATE, unit_of
from condorbus.common.ads.readable import counted, readable
from condorbus.common.ads.values import Ad, amount, date, number, text
from condorbus.common.classad.raw import names_in, unescape
from condorbus.common.config.addresses import collector_hosts
from condorbus.common.system import clock
from condorbus.common.units import brief
from condorbus.consumers.documents.runs import was_vacated
from condorbus.consumers.reports.why.lookup import LATELY_SECONDS
from condorbus.consumers.reports.why.reasons import Cause, sentence

from .analysis import DEDICATED, GPU_PROPERTIES, Analysis, Clause

UNHINDERED = "nothing is in the way, and jobs should start soon"
EDITABLE = ("too_large", "requirements", "gpu_property", "missed_start")
"""For these reasons, `setting` is an attribute of the job."""
LOOP_RUNS = 4
LOOP_SECONDS = 900
"""A job is in a loop when it has lost so many runs, each within this time of the last."""
_A_REQUEST = re.compile(r"TARGET\.(\w+) >= Request\1", re.IGNORECASE)


def of_its_time(job: Ad, zone: tzinfo) -> Cause | None:
    now, start = clock.now(), date(job, "DeferralTime")
    # It may have started since its queue was read.
    was_idle_at = max(date(job, "ServerTime") or 0, now - LATELY_SECONDS)
    if start and was_idle_at >= start + (amount(job, "DeferralWindow") or 0):
        says = f"It was to start at {readable(start, DATE, zone)}, and its `deferral_window` has passed."
        return Cause("missed_start", says, (), "DeferralTime", "their deferred start has passed")
    if start and now < start - sum(amount(job, name) or 0 for name in ("DeferralPrepTime", "ScheddInterval")):
        by = ", by its cron schedule" * any(name.lower().startswith("cron") for name in job)
        says = f"It is deferred until {readable(start, DATE, zone)}{by}."
        return Cause(
            "deferred",
            says,
            ("Change nothing: it is matched shortly before then.",),
            None,
            "they are deferred",
        )
    if (until := date(job, "JobCoolDownExpiration") or 0) > now:
        says = f"Its last run went wrong, and the schedd rests it until {readable(until, DATE, zone)}."
        return Cause("cool_down", says, (), "SYSTEM_ON_VACATE_COOL_DOWN", "they rest after a failed run")
    return None


def of_its_runs(job: Ad) -> Cause | None:
    """A run that ended in a hold is no part of a loop, nor are those of a cron job or of one that exits with 0."""
    matches = int(max(amount(job, name) or 0 for name in ("NumShadowStarts", "NumJobStarts")))
    span = (date(job, "JobCurrentStartDate") or 0) - (date(job, "JobStartDate") or 0)
    lost = matches - (amount(job, "NumHolds") or 0)
    if lost < LOOP_RUNS or span > LOOP_SECONDS * (matches - 1) or "DeferralTime" in job:
        return None
    if (has_exited := bool(amount(job, "NumJobCompletions"))) and job.get("ExitCode") == 0:
        return None
    where = f", on {host}" if (host := text(job, "LastRemoteHost")) else ""
    advice = f"Read the job's log, and the `StarterLog` of its last run{where}. `condorbus nodes` shows a bad machine."
    if has_exited and number(job, "ExitCode") is not None:
        how = f"It exits with code {job['ExitCode']}, and `max_retries` or `on_exit_remove` queues it again"
        advice = "Read its standard error."
    elif was_vacated(job):
        how = f"The last ended so: {text(job, 'VacateReason') or 'it was evicted'}"
    else:
        how = "The ad does not say why"
    says = f"It was matched {matches:,} times in {brief(max(span, 1))}, and no run has finished it. {how.rstrip('.')}."
    return Cause("restart_loop", says, (advice,), None, "they start and lose their runs again and again")


def of_no_match(job: Ad, found: Analysis) -> Cause | None:
    """Where no slot would take it, even when empty."""
    if found.willing:
        return None
    if found.meet:
        most = found.objections[0]
        slots = counted(found.meet, "slot")
        says = f"{slots} would meet its needs, and all refuse it, {most.slots} by `{most.clause}`."
        advice = ["Give the job what that policy asks for, or ask the machines' administrator."]
        return Cause("slot_policy", says, tuple(advice), "START", f"the slots refuse them by `{most.clause}`")
    clauses = [each.clause for each in found.cause]
    if DEDICATED in clauses:
        says = "No slot that meets its needs is dedicated to its schedd, as a parallel job requires."
        advice = [
            f'Machines for it need `DedicatedScheduler = "{text(job, "Scheduler")}"` in their `STARTD_ATTRS`.'
        ]
        return Cause(
            "too_few_nodes", says, tuple(advice), "DedicatedScheduler", "no slot is dedicated to their schedd"
        )
    if "DeferralTime_EXPR" in job and any("deferraltime" in each.lower() for each in clauses):
        says = (
            f"Its `DeferralTime` is `{job['DeferralTime_EXPR']}`, which never comes. It must be a fixed time."
        )
        return Cause("requirements", says, (), "DeferralTime", "their deferred start never comes")
    requests = [asks[1] for each in clauses if (asks := _A_REQUEST.fullmatch(each))]
    if len(requests) == len(clauses):
        reason, setting = "too_large", f"Request{requests[0]}"
    else:
        is_picky = len(requests) + (GPU_PROPERTIES in clauses) == len(clauses)
        reason, setting = ("gpu_property", "RequireGPUs") if is_picky else ("requirements", "Requirements")
    is_joint = all(each.slots for each in found.cause)
    unmet = (" and " if is_joint else ", nor ").join(_described(each, job) for each in found.cause)
    unmet += " together" * is_joint
    none = "The only slot does not meet" if found.slots == 1 else f"None of the {found.slots:,} slots meets"
    advice = [*map(sentence, found.nearest), *(_asked_for(job, each) for each in requests)]
    return Cause(
        reason, f"{none} {unmet}, even when empty.", tuple(advice), setting, f"no slot meets {unmet}"
    )


def _asked_for(job: Ad, resource: str) -> str:
    own = {name.lower(): value for name, value in job.items()}
    if (size := amount(own, name := f"request{resource.lower()}")) is not None:
        return f"It asks for {readable(size, unit_of(resource))} of {resource}."
    return (
        f"Its `Request{resource}` is `{own.get(f'{name}_expr', 'undefined')}`, which has no value of its own."
    )


def too_few_nodes(nodes: int, at_most: int) -> Cause:
    says = f"It needs {counted(nodes, 'node')} at once, and the empty pool holds {at_most:,} for its schedd."
    advice = ("Submit it with a smaller `machine_count` or smaller nodes, or have more machines dedicated.",)
    return Cause("too_few_nodes", says, advice, "machine_count", "they need more nodes than the pool has")


def other_slots(schedd: Ad, *, has_glideins: bool) -> Iterator[str]:
    """Where a slot for a job that matches none may yet come from."""
    if has_glideins:
        yield "This pool has glideins, and one that suits the job may yet come."
    reached = collector_hosts(
        " ".join(text(schedd, n) or "" for n in ("CollectorHost", "EffectiveFlockList"))
    )
    if len(reached) > 1:
        yield f"Its schedd reaches {', '.join(reached)}. Flocking may bring a slot from one that is not read here."


def of_no_room(found: Analysis, draining: list[str], unavailable: int) -> Cause:
    """Of the willing slots that no job can get: the machines of those that drain, and how many others."""
    machines = counted(found.machines, "machine")
    if len(draining) + unavailable < found.willing:
        advice = ["Wait, or ask for less, since a smaller job finds room sooner."]
        advice += [f"Of the slots that suit it, {len(draining):,} are draining."] * bool(draining)
        says = f"It would fit on {machines} once there is room."
        return Cause("no_room", says, tuple(advice), None, "the slots that suit them are in use")
    if draining:
        says = f"It would fit on {machines}, but every slot that suits it is draining or drained."
        cancel = f"condor_drain -cancel {shlex.quote(draining[0])}"
        advice = ["A smaller job would not start there either.", f"`{cancel}` ends the draining of one."]
        return Cause(
            "drained", says, tuple(advice), "condor_drain -cancel", "the slots that suit them are drained"
        )
    gone = "offline, broken or retiring"
    says = f"It would fit on {machines}, but every slot that suits it is {gone}."
    return Cause(
        "unavailable", says, ("Ask the administrator.",), None, f"the slots that suit them are {gone}"
    )


def of_schedds_own(job: Ad, schedd: Ad, universe: str, found: Analysis) -> Cause:
    """For a job of the scheduler or local universe, which was matched with its schedd's ad."""
    if found.cause:
        unmet = " and ".join(_described(each, job) for each in found.cause)
        says = f"A job of the {universe.lower()} universe runs on its schedd, and that does not meet {unmet}."
        advice = [
            sentence(each.replace("that a slot", "that it").replace("no slot has", "it has no"))
            for each in found.nearest
        ]
        return Cause(
            "requirements", says, tuple(advice), "Requirements", f"their schedd does not meet {unmet}"
        )
    if found.objections:
        policy, setting = f"Start{universe}Universe", f"START_{universe.upper()}_UNIVERSE"
        running = counted(int(amount(schedd, f"Total{universe}JobsRunning") or 0), "such job")
        says = f"Its schedd's `{policy}` is false, by `{found.objections[0].clause}`, with {running} running."
        advice = [f"It starts when that holds again, or when `{setting}` is changed."]
        at = f"the schedd {text(schedd, 'Name')} starts no more {universe.lower()} jobs"
        return Cause("schedd_limit", says, tuple(advice), setting, at)
    return Cause("none", "Its schedd starts it, and the ads show nothing in its way.", (), None, UNHINDERED)


def _described(clause: Clause, job: Ad) -> str:
    shown = f"`{unescape(clause.clause)}`"
    if clause.clause == GPU_PROPERTIES:
        wanted = text(job, "RequireGPUs_EXPR") or str(job.get("RequireGPUs")).lower()
        values = {name.lower(): readable(each) for name, each in job.items() if type(each) in (int, float)}
        names = names_in(wanted)
        wanted = re.sub(
            r"(?i)(?:my\.)?(\w+)", lambda m: values.get(m[1].lower(), m[0]) if m[1] in names else m[0], wanted
        )
        shown = f"its request for {counted(int(amount(job, 'RequestGPUs') or 1), 'GPU')} with `{wanted}`"
    return shown + f" ({clause.slots:,} {'does' if clause.slots == 1 else 'do'})" * bool(clause.slots)
