"""Which slots meet a job's needs, which are willing, which have room, and if none does, why. For the sandbox to run."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import msgspec

from condorbus.common.ads.measures import unit_of
from condorbus.common.ads.readable import readable
from condorbus.common.ads.values import Ad, amount, text
from condorbus.common.classad.matcher import Mask, Matcher, chosen, clauses_in, mask_of, union
from condorbus.common.classad.raw import RawAd, is_expression, names_in, unparse
from condorbus.consumers.reports.slots import offers

MAX_VALUES = 4
DEDICATED = "TARGET.DedicatedScheduler =?= MY.Scheduler"
SIZES = {f"TARGET.{name} >= Request{name}": name for name in offers.RESOURCES}
"""Newer versions leave some of these out of `Requirements`, and to the startd."""
GPU_PROPERTIES = "countMatches(MY.RequireGPUs,TARGET.AvailableGPUs) >= RequestGPUs"
_OWN_SPELLING = {clause.lower(): clause for clause in (*SIZES, GPU_PROPERTIES)}
_NOT_CARVED = "its Start, asked again of the slot carved for the job"


class Clause(msgspec.Struct):
    clause: str
    slots: int


class Analysis(msgspec.Struct):
    """Counts of slots, not counting dynamic ones. All but `fit_now` take each slot as if it were empty."""

    slots: int = 0
    meet: int = 0
    """The job's `Requirements` and requests."""
    willing: int = 0
    """Of those, the ones whose own policy takes the job."""
    machines: int = 0
    """That have a willing slot."""
    fit_now: int = 0
    clauses: list[Clause] = []
    """The job's, each with how many slots meet it."""
    cause: list[Clause] = []
    """Where none meets them all: the fewest that no slot meets together."""
    nearest: list[str] = []
    objections: list[Clause] = []
    """The clauses by which slots refuse the job, each with how many do."""


class Need(NamedTuple):
    job: RawAd
    """What a match reads of it, with the names in lower case."""
    sizes: dict[str, float]
    """Its requests that do not depend on the slot."""
    reach: Mask
    """The slots of the pools that it can get."""
    more: tuple[str, ...] = ()
    """Clauses that HTCondor holds it to, besides its `Requirements`."""


class Match(NamedTuple):
    analysis: Analysis
    willing: Mask
    fit_now: Mask


class Analyser:
    """What it has worked out for one need serves the next."""

    def __init__(self, slots: list[Ad]) -> None:
        self._slots = slots

    def __call__(self, need: Need) -> Match:
        job, count, matcher = need.job, len(self._slots), self._matcher
        # The matcher has each slot twice: as it is now, and after those as if it were empty.
        failing = {clause: matcher.failing(clause, job) for clause in _clauses_of(need)}
        met = {clause: need.reach & ~(mask >> count) for clause, mask in failing.items()}
        meet = need.reach & ~(union(failing.values()) >> count)
        carved = offers.DYNAMIC | {n.lower(): offers.carved_size(n, size) for n, size in need.sizes.items()}
        objections = matcher.objections(job) if meet else {}
        refusing = union(objections.values())
        if meet and (again := union(matcher.objections(job, carved).values()) & self._carving & ~refusing):
            objections[_NOT_CARVED], refusing = again, refusing | again
        willing = meet & ~(refusing >> count)
        fit_now = willing & self._free & ~(refusing | union(failing.values()))
        counts = Counter({each: (mask >> count & meet).bit_count() for each, mask in objections.items()})
        found = Analysis(
            slots=need.reach.bit_count(),
            meet=meet.bit_count(),
            willing=willing.bit_count(),
            machines=len(set(chosen(self._machines, willing))),
            fit_now=fit_now.bit_count(),
            clauses=[Clause(clause, mask.bit_count()) for clause, mask in met.items()],
            objections=[Clause(*each) for each in (+counts).most_common()],
        )
        if found.slots and not meet:
            cause = _cause(met)
            found.cause = [Clause(each, met[each].bit_count()) for each in cause]
            found.nearest = [line for each in cause for line in self._nearest(need, each, cause, met)]
        return Match(found, willing, fit_now)

    @cached_property
    def _offers(self) -> list[tuple[RawAd, RawAd]]:
        return list(map(offers.offers_of, self._slots))

    @cached_property
    def _matcher(self) -> Matcher:
        return Matcher([each[at] for at in (0, 1) for each in self._offers])

    @cached_property
    def _machines(self) -> list[str | None]:
        return [text(slot, "Machine", "Name") for slot in self._slots]

    @cached_property
    def _carving(self) -> Mask:
        both = enumerate(self._slots * 2)
        return mask_of(
            (at for at, slot in both if offers.is_of_type(slot, "Partitionable")), 2 * len(self._slots)
        )

    @cached_property
    def _free(self) -> Mask:
        """Every job takes a core and some memory."""
        free = (
            at
            for at, slot in enumerate(self._slots)
            if not offers.obstacle(slot) and amount(slot, "Cpus") != 0 != amount(slot, "Memory")
        )
        return mask_of(free, len(self._slots))

    def _nearest(self, need: Need, clause: str, cause: list[str], met: dict[str, Mask]) -> Iterator[str]:
        """What the slots have of each attribute in this clause. In a set of clauses, those that meet the others."""
        others = [each for each in cause if each != clause and met[clause]]
        slots = [empty for _, empty in chosen(self._offers, _meeting(met, others) & need.reach)]
        among = f"of those with {' and '.join(others)}, " if others else ""
        if clause != GPU_PROPERTIES:
            yield from (among + each for each in _on_offer(clause, need.job, slots, "slot"))
            return
        listed = (
            each for slot in slots if isinstance(own := slot.get("availablegpus"), list) for each in own
        )
        gpus = [{name.lower(): v for name, v in each.items()} for each in listed if isinstance(each, dict)]
        for part in clauses_in(need.job, "requiregpus"):
            yield from (among + each for each in _on_offer(part, need.job, gpus, "GPU"))


def _clauses_of(need: Need) -> list[str]:
    job = need.job
    asked = [
        clause
        for clause, name in SIZES.items()
        if need.sizes.get(name) or "target" in unparse(job.get(f"request{name.lower()}")).lower()
    ]
    picky = [GPU_PROPERTIES] * ("requiregpus" in job and "GPUs" in map(SIZES.get, asked))
    found = (*clauses_in(job), *asked, *picky, *need.more)
    return list(dict.fromkeys(_OWN_SPELLING.get(each.lower(), each) for each in found))


def _meeting(met: dict[str, Mask], clauses: Iterable[str]) -> Mask:
    return ~union(~met[each] for each in clauses)


def _cause(met: dict[str, Mask]) -> list[str]:
    """Each that no slot meets; else a pair; else a set from which none can be left out."""
    others = {each: mask for each, mask in met.items() if each != GPU_PROPERTIES}
    # With too few GPUs, their kind is beside the point.
    met = met if _meeting(others, others) else others
    if alone := [each for each, mask in met.items() if not mask]:
        return alone
    if pair := next((pair for pair in combinations(met, 2) if not _meeting(met, pair)), None):
        return list(pair)
    cause = list(met)
    for clause in met:
        if not _meeting(met, rest := [each for each in cause if each != clause]):
            cause = rest
    return cause


def _on_offer(clause: str, job: RawAd, ads: Sequence[RawAd], thing: str) -> Iterator[str]:
    targeted = set(re.findall(r"target\.(\w+)", clause.lower()))
    for name in sorted(names_in(clause)):
        if (lower := name.lower()) not in targeted and (lower in job or lower in ("currenttime", "error")):
            continue
        values = [ad[lower] for ad in ads if lower in ad]
        if not values:
            yield f"no {thing} has {name}"
        elif {int, float}.issuperset(map(type, values)) and (sign := re.search(r"[<>]", clause)):
            is_left = clause.lower().find(lower) < sign.start()
            word, pick = ("most", max) if (sign[0] == ">") == is_left else ("least", min)
            unit = unit_of(name) if thing == "slot" else None
            yield f"the {word} {name} that a {thing} has is {readable(pick(values), unit)}"
        else:
            counts = Counter(
                "an expression" if is_expression(each) else unparse(each)[:60] for each in values
            )
            listed = ", ".join(f"{value} ({count})" for value, count in counts.most_common(MAX_VALUES))
            yield f"{thing}s have {name} {listed}" + " and others" * (len(counts) > MAX_VALUES)
