"""Explains jobs: each one's story, a verdict, and what to do."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial

import msgspec

from condorbus.common.ads.jobevents import JOB_EVENT
from condorbus.common.ads.values import Ad, text
from condorbus.common.classad import sandbox
from condorbus.common.classad.budget import SECONDS_A_MATCH, Budget, Budgets
from condorbus.common.classad.jobmatch import is_request
from condorbus.common.classad.matching import inputs_of, narrowed, restored
from condorbus.common.classad.raw import names_in, unparse
from condorbus.common.errors import CondorbusError, RejectedError, UnavailableError
from condorbus.consumers.engine.dataset import Dataset
from condorbus.consumers.reports.slots import fit
from condorbus.consumers.reports.usage import resources
from condorbus.consumers.store.conditions import Condition
from condorbus.consumers.summaries import fairshare

from . import verdicts
from .analysis import Analysis, analyse
from .lookup import MAX_LISTED
from .timeline import Moment, timeline
from .verdicts import Surroundings, Verdict

_SLOT_NEEDS = (*fit.NEEDS, "Requirements", "Start", "AvailableGPUs", "GLIDEIN_Site")
_SCHEDD_IN_THE_ID = re.compile(r'\bsplit\(GlobalJobId,"#"\)\[0\]', re.IGNORECASE)
"""Slots of HTCondor 25 ask this of every job. With its whole id, no two jobs would have the same needs."""


class Explanation(msgspec.Struct, kw_only=True):
    """Of one job, or of several that need the same and stand alike."""

    verdict: verdicts.Name
    says: str
    advice: list[str]
    jobs: int = 1
    job_ids: list[str]
    """The first few."""
    pool: str
    schedd: str | None
    """That of the first."""
    owner: str | None
    resources: list[Ad] = []
    match: Analysis | None = None
    timeline: list[Moment] = []
    """Only for a single job."""


def tell_story(dataset: Dataset, job: Ad) -> Explanation:
    [explanation] = explain(dataset, [job])
    tests = [Condition("GlobalJobId", "is", text(job, "GlobalJobId") or "")]
    # The embedded store knows which files have a cluster.
    tests += [Condition("ClusterId", "=", job["ClusterId"])] if "job_id" in job else []
    epochs, events = (list(dataset.select(kind, tests).documents()) for kind in ("epoch", JOB_EVENT))
    explanation.timeline = timeline(job, epochs, events)
    return explanation


def explain(dataset: Dataset, jobs: list[Ad]) -> list[Explanation]:
    """The largest group comes first. Each different need is matched against the slots once."""
    places: defaultdict[tuple[str, ...], list[Ad]] = defaultdict(list)
    judged: list[tuple[Ad, Verdict, Analysis | None]] = []
    for job in jobs:
        if verdict := verdicts.of_itself(job):
            judged.append((job, verdict, None))
        else:
            places[_pools_of(dataset, job)].append(job)
    for pools, idle in places.items():
        judged += _Market(dataset, pools, idle).judge()
    groups: dict[object, Explanation] = {}
    for job, verdict, found in judged:
        key = (job["pool"], job.get("Owner"), verdict.verdict, _likeness(job, verdict, found))
        if group := groups.get(key):
            group.jobs += 1
            group.job_ids += [_id_of(job)][: MAX_LISTED - len(group.job_ids)]
            continue
        groups[key] = Explanation(
            **msgspec.structs.asdict(verdict),
            job_ids=[_id_of(job)],
            pool=job["pool"],
            schedd=text(job, "ScheddName"),
            owner=text(job, "Owner"),
            resources=resources.comparison(job),
            match=found,
        )
    return sorted(groups.values(), key=lambda each: -each.jobs)


class _Market:
    """The slots that some idle jobs can get."""

    def __init__(self, dataset: Dataset, pools: tuple[str, ...], jobs: list[Ad]) -> None:
        self._dataset, self._pools, self._jobs = dataset, pools, jobs
        self._doubts: list[str] = []
        self._lean = 0

    def judge(self) -> Iterator[tuple[Ad, Verdict, Analysis | None]]:
        shapes: dict[str, tuple[Ad, Budget]] = {}
        budgets, shaped = Budgets(), []
        for job in self._jobs:
            try:
                needs = self._needs(job)
            except CondorbusError as error:
                yield _unmatched(job, error)
                continue
            shaped.append((job, shape := unparse(dict(sorted(needs.items())))))
            shapes.setdefault(shape, (needs, budgets.of(job)))
        if not shaped:
            return
        results = sandbox.run_each(partial(analyse, self._slots), shapes.values(), SECONDS_A_MATCH)
        by_shape = dict(zip(shapes, results, strict=True))
        for job, shape in shaped:
            found = by_shape[shape]
            yield (
                (job, self._verdict(job, found), found)
                if isinstance(found, Analysis)
                else _unmatched(job, found)
            )

    def _verdict(self, job: Ad, found: Analysis) -> Verdict:
        doubts = [*self._doubts, *([] if found.slots or self._lean else ["no slot is known"])]
        if self._lean and not found.fit_now:
            doubts.append(f"{self._lean:,} slots are stored only in their lean form so far")
        if doubts:
            return Verdict("unknown", f"It is idle, and the slots cannot tell why: {'; '.join(doubts)}.")
        schedd = self._schedds.get((text(job, "ScheddName") or "").lower(), {})
        return verdicts.of_match(job, found, Surroundings(self._shares, schedd, self._has_glideins))

    def _needs(self, job: Ad) -> Ad:
        """The attributes of the job that a match can look at."""
        if job.get("partial") or not ("Requirements" in job or "Requirements_EXPR" in job):
            raise RejectedError("its Requirements are not known, since only a part of its ad is")
        raw = restored(self._dataset.as_ad("job", job))
        names = ["Requirements", "RequireGPUs", *filter(is_request, raw), *self._asked_of_jobs]
        schedd = self._is_schedd_asked and (text(job, "GlobalJobId") or "").partition("#")[0]
        return ({"globaljobid": schedd} if schedd else {}) | inputs_of(raw, names)

    @cached_property
    def _asked_of_jobs(self) -> set[str]:
        return {name.lower() for each in self._policies for name in names_in(_SCHEDD_IN_THE_ID.sub("", each))}

    @cached_property
    def _is_schedd_asked(self) -> bool:
        return any(map(_SCHEDD_IN_THE_ID.search, self._policies))

    @cached_property
    def _policies(self) -> set[str]:
        return {str(value) for slot in self._slots for name, value in slot.items() if name.endswith("_EXPR")}

    @cached_property
    def _slots(self) -> list[Ad]:
        texts = {value for job in self._jobs for name, value in job.items() if name.endswith("_EXPR")}
        names = {*_SLOT_NEEDS, *(name for each in texts for name in names_in(str(each)))}
        names |= {name[7:] for job in self._jobs for name in job if is_request(name)}
        names |= {f"TotalSlot{name}" for name in names}
        # A slot's GPUs are nested ads, whose names are not known beforehand.
        is_picky = any(name.lower().startswith("requiregpus") for job in self._jobs for name in job)
        slots = []
        for pool in self._pools:
            found = self._dataset.parent_slots(pool, () if is_picky else sorted(names))
            self._doubts += [f"pool {pool}: {found.doubt}"] if found.doubt else []
            for slot, is_lean in zip(found.ads, found.lean or [False] * len(found.ads), strict=True):
                if fit.is_offer(slot):
                    self._lean += is_lean
                    gpus = [name for name in slot if name.lower().startswith("gpus_")]
                    slots += [] if is_lean else [narrowed(slot, [*names, *gpus]) if is_picky else slot]
        return slots

    @cached_property
    def _has_glideins(self) -> bool:
        return any("GLIDEIN_Site" in slot for slot in self._slots)

    @cached_property
    def _schedds(self) -> dict[str, Ad]:
        return {(text(ad, "Name") or "").lower(): ad for ad in self._others("schedd", ())}

    @cached_property
    def _shares(self) -> fairshare.Shares:
        accounting, submitters = (self._others(kind, names) for kind, names in fairshare.NEEDS.items())
        return fairshare.Shares(accounting, submitters)

    def _others(self, kind: str, names: Sequence[str]) -> list[Ad]:
        with suppress(UnavailableError):
            return self._dataset.read(self._pools[0], kind, names).ads
        return []


def _unmatched(job: Ad, error: CondorbusError) -> tuple[Ad, Verdict, None]:
    return job, Verdict("unknown", f"It cannot be matched here: {error}."), None


def _likeness(job: Ad, verdict: Verdict, found: Analysis | None) -> object:
    """What jobs must share to be explained together."""
    if found or verdict.verdict == "unknown":
        return id(found), verdict.says, *verdict.advice
    return job.get("HoldCause") or job.get("HoldReasonName") or job.get("Outcome")


def _pools_of(dataset: Dataset, job: Ad) -> tuple[str, ...]:
    """Its own first, and the others that list its schedd."""
    entry = dataset.hosts.get((text(job, "ScheddName") or "").lower()) if dataset.source is None else None
    return tuple(dict.fromkeys([job["pool"], *(entry.listed_by if entry else ())]))


def _id_of(job: Ad) -> str:
    return str(job.get("job_id") or job["key"])
