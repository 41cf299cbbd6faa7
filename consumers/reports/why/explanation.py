"""Explains jobs: each one's story, a verdict with its reason, and what to do."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

import msgspec

from condorbus.common.ads.jobevents import JOB_EVENT
from condorbus.common.ads.jobs import IDLE
from condorbus.common.ads.readable import counted
from condorbus.common.ads.values import Ad, number, text
from condorbus.consumers.engine.dataset import Dataset
from condorbus.consumers.store.conditions import Condition

from . import states
from .commands import Commands
from .idle.analysis import Analysis
from .idle.causes import EDITABLE
from .idle.limits import OF_A_TURN, Negotiators
from .idle.negotiation import WEIGHT, Negotiation, Outcome
from .idle.waits import Waits, recent_waits
from .lookup import MAX_LISTED, UNMADE, id_of, idle_jobs
from .reasons import VERDICTS, Cause
from .timeline import Moment, timeline

MAX_RIVALS = 300
SAMPLE = 60
"""Of more jobs ahead than that, so many are matched."""
MAX_WAITS = 3
"""So many groups are told how long similar jobs have waited."""


class Explanation(msgspec.Struct, kw_only=True):
    """Of one job, or of several that need the same and stand alike."""

    verdict: str
    reason: str
    says: str
    advice: list[str]
    setting: str | None
    jobs: int
    job_ids: list[str]
    """The first few."""
    pool: str
    schedd: str | None
    """That of the first."""
    owner: str | None
    resources: list[Ad] = []
    match: Analysis | None = None
    ahead: int | None = None
    waited: Waits | None = None
    timeline: list[Moment] = []
    """Only for a single job."""


def tell_story(dataset: Dataset, job: Ad) -> Explanation:
    [explanation] = explain(dataset, [job])
    if UNMADE not in job:
        tests = [Condition("GlobalJobId", "is", text(job, "GlobalJobId") or "")]
        # The embedded store knows which files have a cluster.
        tests += [Condition("ClusterId", "=", job["ClusterId"])] if "job_id" in job else []
        epochs, events = (list(dataset.select(kind, tests).documents()) for kind in ("epoch", JOB_EVENT))
        explanation.timeline = timeline(job, epochs, events)
    return explanation


def explain(dataset: Dataset, jobs: list[Ad]) -> list[Explanation]:
    """The largest group comes first."""
    idle, alike, found = list[Ad](), defaultdict[object, list[Ad]](list), list[Explanation]()
    commands = Commands(dataset)
    for job in jobs:
        if UNMADE in job:
            found.append(_explained(_of_factory(job), job, [job["job_id"]], job[UNMADE]))
        elif number(job, "JobStatus") == IDLE:
            idle.append(job)
        else:
            alike[job["pool"], text(job, "ScheddName"), text(job, "Owner"), states.likeness(job)].append(job)
    for group in alike.values():
        found.append(
            _explained(
                states.cause_of(dataset, group, commands), group[0], list(map(id_of, group)), len(group)
            )
        )
        found[-1].resources = states.comparison(group)
    return sorted(
        [*_of_idle(dataset, idle, commands), *found] if idle else found, key=lambda each: -each.jobs
    )


def _explained(cause: Cause, job: Ad, ids: Sequence[str], count: int) -> Explanation:
    return Explanation(
        verdict=VERDICTS[cause.reason],
        reason=cause.reason,
        says=cause.says,
        advice=list(cause.advice),
        setting=cause.setting,
        jobs=count,
        job_ids=list(ids[:MAX_LISTED]),
        pool=job["pool"],
        schedd=text(job, "ScheddName"),
        owner=text(job, "Owner"),
    )


def _of_idle(dataset: Dataset, jobs: list[Ad], commands: Commands) -> Iterator[Explanation]:
    """They take their turns among the other idle jobs."""
    negotiators = Negotiators(dataset)
    rivals, groups = _rivals(dataset, jobs, negotiators), defaultdict[object, list[Outcome]](list)
    is_sample = any(each[WEIGHT] > 1 for each in rivals)
    for each in Negotiation(dataset, partial(iter, jobs + rivals), negotiators).outcomes():
        if not each.place.is_rival:
            groups[each.place.demand, each.cause].append(each)
    waits, named = iter(range(MAX_WAITS)), {(job.get("ScheddName"), id_of(job)): job for job in jobs}
    for group in sorted(groups.values(), key=len, reverse=True):
        (place, cause, ahead), ids = group[0], [each.place.job_id for each in group]
        if cause.reason in EDITABLE and cause.setting:
            own = [named[place.demand.job.get("ScheddName"), each] for each in ids]
            edit = f"{commands.of('condor_qedit', own, [cause.setting])} {cause.setting} VALUE"
            cause = cause.plus(f"Change that with `{edit}`, or submit anew.")
        found = _explained(cause, place.demand.job, ids, len(group))
        found.resources, found.ahead = states.comparison([place.demand.job]), ahead
        found.match = place.demand.match.analysis if place.demand.match else None
        if ahead is not None and cause.reason in ("none", "priority", "no_room"):
            count = f"{'About ' * is_sample}{counted(ahead, 'idle job')}" if ahead else "No idle job"
            whom = "it" if len(group) == 1 else "the first of them"
            found.advice.append(f"{count} {'are' if ahead > 1 else 'is'} ahead of {whom} for the same slots.")
            found.waited = recent_waits(dataset, place.demand.job) if next(waits, None) is not None else None
            found.advice += [found.waited.describe()] if found.waited else []
        yield found


def _rivals(dataset: Dataset, jobs: list[Ad], negotiators: Negotiators) -> list[Ad]:
    """The other idle jobs that come before the last of these, or an even sample of them."""
    own, last = {job["key"] for job in jobs}, max(map(negotiators.turn_of, jobs))
    others = (
        (negotiators.turn_of(each), each["key"])
        for each in idle_jobs(dataset, OF_A_TURN)
        if each["key"] not in own
    )
    ahead = [key for turn, key in sorted(others) if turn < last]
    step = math.ceil(len(ahead) / SAMPLE) if len(ahead) > MAX_RIVALS else 1
    weights = {ahead[at]: len(ahead[at : at + step]) for at in range(0, len(ahead), step)}
    found = dataset.select("job", [Condition("key", "in", tuple(weights))]).documents() if weights else ()
    return [each | {WEIGHT: weights[each["key"]]} for each in found]


def _of_factory(job: Ad) -> Cause:
    """`job` has the attributes of its cluster."""
    says = "It is not materialized yet. Its schedd makes the jobs of its cluster as earlier ones make way."
    limits = {
        "max_idle": number(job, "JobMaterializeMaxIdle"),
        "max_materialize": number(job, "JobMaterializeLimit"),
    }
    setting = next(
        (n for n, most in limits.items() if most is not None and most < job["TotalSubmitProcs"]), None
    )
    advice = [f"The cluster has `{setting} = {limits[setting]:.0f}`."] if setting else []
    if number(job, "JobMaterializePaused"):
        advice.append(f"The cluster is paused: {text(job, 'JobMaterializePauseReason') or 'it is held'}.")
    advice += [f"`condorbus why {job['ClusterId']}` explains the jobs that it waits for."] * (
        job[UNMADE] == 1
    )
    return Cause("not_materialized", says, tuple(advice), setting)
