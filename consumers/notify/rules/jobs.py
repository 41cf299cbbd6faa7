"""Rules about the jobs: those that are held, fail, match nothing, wait beside idle cores, or waste GPUs."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from condorbus.common.ads.derived import NONE
from condorbus.common.ads.jobevents import JOB_EVENT
from condorbus.common.ads.jobs import HELD, IDLE, RUNNING
from condorbus.common.ads.readable import counted, some_of
from condorbus.common.classad.raw import unparse
from condorbus.consumers.engine.selection import within
from condorbus.consumers.notify.bursts import DAY, TIMES_USUAL, usual_rate
from condorbus.consumers.notify.watch import NotKnownError, Symptom, Watch
from condorbus.consumers.reports.why.reasons import LIMITS, VERDICTS
from condorbus.consumers.reports.why.states import UNUSED_GPU_SHARE
from condorbus.consumers.store.conditions import Condition, Not, Predicate

JUMP_SECONDS = 1800
MIN_FAILED_SHARE = 0.2
IS_HELD: list[Predicate] = [
    Condition("JobStatus", "=", HELD),
    Not(Condition("HoldReasonName", "in", ("UserRequest", "SubmittedOnHold", "SpoolingInput"))),
]
"""And not on purpose."""
NEVER = ("unmatchable", "refused")
"""The verdicts of jobs that no slot would run."""
_LIMITS = tuple(each for each in LIMITS if each not in ("no_negotiator", "schedd_overloaded"))
"""Those two have their own rules."""
_CROWDED = ("no_room", "priority")
_MISFITS = ("no_match", "too_little_left")


def holds(watch: Watch) -> Iterator[Symptom]:
    """By cause. It lasts while those jobs are held, for a day at most."""
    known, tests = watch.seen(watch.rule), [*IS_HELD, *_on_sound_machines(watch)]
    recent = watch.groups("job", [*tests, _entered(watch.now - JUMP_SECONDS)], "HoldCause")
    for cause in dict.fromkeys(
        [*known, *(str(name) for name, count in recent if name and count >= watch.threshold)]
    ):
        start = (known[cause].since if cause in known else watch.now) - JUMP_SECONDS
        same = Condition("HoldCause", "is", cause)
        users = Counter(dict(watch.groups("job", [*tests, same, _entered(start)], "user")))
        if users.total() < max(1, watch.threshold_of(cause)):
            continue
        usual = usual_rate(watch, JOB_EVENT, [Condition("event", "is", "held"), same], start) * JUMP_SECONDS
        if users.total() >= TIMES_USUAL * usual:
            against = f", against {usual:,.0f} in a usual half hour" * (usual >= 1)
            where = f"Status=Held and HoldCause == {unparse(cause)}"
            yield Symptom(
                cause,
                f"{counted(users.total(), 'job')} of {_most(users)} went on hold{against}: {cause.rstrip('.')}.",
                f"`condorbus why --where {shlex.quote(where)}` says how to mend and release them.",
                watch.link("why", where=(where,)),
                is_dropped=watch.now - start > DAY,
            )


def failures(watch: Watch) -> Iterator[Symptom]:
    """By user, since an exit code means something only to its program."""
    start, sound = watch.now - JUMP_SECONDS, _on_sound_machines(watch)
    ended, failed = Counter[Any](), defaultdict[Any, Counter[str]](Counter)
    rows = watch.groups("history", [*within((), start), *sound], "user Outcome ExitCode ExitSignal")
    for user, outcome, code, signal, count in rows:
        ended[user] += count
        if outcome == "failed" and user:
            failed[user][f"signal {signal}" if code is None else f"exit code {code}"] += count
    for user, endings in sorted(failed.items(), key=lambda each: -each[1].total()):
        if endings.total() < max(watch.threshold_of(user), MIN_FAILED_SHARE * ended[user]):
            continue
        tests: list[Predicate] = [Condition("Outcome", "is", "failed"), Condition("EndUser", "is", user)]
        before = watch.open[user].since - JUMP_SECONDS if user in watch.open else start
        if endings.total() >= TIMES_USUAL * usual_rate(watch, "history", tests, before) * JUMP_SECONDS:
            where = f"Outcome=failed and EndUser == {unparse(user)}"
            yield Symptom(
                user,
                f"Of {counted(ended[user], 'job')} of {user} that ended in the last half hour, {endings.total():,}"
                f" failed, with {_most(endings)}.",
                f"`condorbus query history --since 1h --where {shlex.quote(where)}` lists them.",
                watch.link("query", "history", where=(where,), since=str(int(before))),
            )


def unmatchable(watch: Watch) -> Iterator[Symptom]:
    found = defaultdict[str, Counter[str]](Counter)
    for row in watch.reasons().rows:
        if row["of"] == "jobs" and VERDICTS[row["reason"]] in NEVER:
            found[row["key"]][row["says"]] += row["jobs"]
    for user, causes in sorted(found.items(), key=lambda each: -each[1].total()):
        if causes.total() >= watch.threshold_of(user):
            where = f"Status=Idle and EndUser == {unparse(user)}"
            says = (
                f"No slot would run {counted(causes.total(), 'idle job')} of {user}: {_most(causes, '; ')}."
            )
            remedy = f"`condorbus why --where {shlex.quote(where)}` says what to change."
            yield Symptom(user, says, remedy, watch.link("why", where=(where,)))


def idle_cores(watch: Watch) -> Iterator[Symptom]:
    """Cores that suit no job count only as far as jobs wait for room, so that one large job raises nothing.

    Jobs that wait for GPUs are not among those, since cores alone are of no use to them.
    """
    rows, cores = watch.reasons().rows, watch.summary("slots")[0]["cpus"]
    limited, crowded = (
        sum(row["jobs"] for row in rows if row["reason"] in own) for own in (_LIMITS, _CROWDED)
    )
    causes, settings = Counter[str](), list[str]()
    spare = max(0, crowded - (watch.summary("jobs")[0].get("idle_gpus") or 0))
    for row in sorted((each for each in rows if each["cores"]), key=lambda each: -each["cores"]):
        if row["reason"] in _MISFITS:
            causes[row["says"]] += min(spare, row["cores"])
            spare -= min(spare, row["cores"])
        elif row["reason"] in _LIMITS:
            causes[row["says"]] += row["cores"]
            settings += [f"`{row['setting']}{' N' * (row['reason'] == 'user_ceiling')}`"] * bool(
                row["setting"]
            )
    if causes.total() >= max(1, watch.threshold_of("") * cores):
        idle = f"{causes.total():,.0f} of its {counted(round(cores), 'core')} are kept idle"
        says = (
            f"The pool has {counted(limited + crowded, 'job')} waiting, and {idle}: {_most(+causes, '; ')}."
        )
        remedy = "`condorbus why` has every reason." + f" To change it, see {some_of(settings)}." * bool(
            settings
        )
        yield Symptom("", says, remedy, watch.link("why"))


def unused_gpus(watch: Watch) -> Iterator[Symptom]:
    """The threshold is in hours."""
    if not any(last.poll.ad_kind == "job" for last in watch.polls):
        raise NotKnownError
    if not watch.summary("jobs")[0].get("idle_gpus"):
        return
    idle = [Condition("JobStatus", "=", IDLE), Condition("RequestGPUs", ">", 0)]
    waiting = Counter(dict(watch.groups("job", idle, "user")))
    long = [Condition("JobStatus", "=", RUNNING), Condition("GpuHr", ">", 0.0)]
    unused = f"UsedGpuHr < {UNUSED_GPU_SHARE} * GpuHr && WallClockHr >= {watch.threshold:f}"
    rows = watch.groups(
        "job", long, "user", "count sum(GpuHr/WallClockHr) sum(UsedGpuHr) sum(GpuHr)", [unused]
    )
    for user, jobs, gpus, used, held in sorted(rows, key=lambda row: -row[2]):
        if user and (others := waiting.total() - waiting[user]):
            where = f"Status=Running and RequestGPUs>0 and EndUser == {unparse(user)}"
            yield Symptom(
                user,
                f"{user} holds {counted(round(gpus), 'GPU')} with {counted(jobs, 'job')} and has used {used / held:.0%}"
                f" of {held:,.1f} GPU hours, while others have {counted(others, 'GPU job')} waiting.",
                "Ask whether the program finds its GPUs, or free them with `condor_vacate_job`.",
                watch.link("why", where=(where,)),
            )


def _entered(since: float) -> Condition:
    return Condition("EnteredCurrentStatus", ">=", int(since))


def _on_sound_machines(watch: Watch) -> list[Predicate]:
    """What a suspect does to jobs is in its own finding."""
    suspects = {"StartdName": watch.seen("suspect_node"), "site": watch.seen("suspect_site")}
    return [Not(Condition(field, "in", tuple(names))) for field, names in suspects.items() if names]


def _most(counts: Counter[Any], between: str = ", ") -> str:
    """The largest few, each with its count if there are several."""
    parts = [
        f"{name or NONE}" + f" ({count:,.0f})" * (len(counts) > 1) for name, count in counts.most_common(3)
    ]
    return between.join(parts) + f" and {len(counts) - 3:,} more" * (len(counts) > 3)
