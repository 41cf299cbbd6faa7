"""Which slots meet a job's needs, which are willing, which have room, and if none does, why."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import combinations

import msgspec

from condorbus.common.ads.measures import unit_of
from condorbus.common.ads.readable import readable
from condorbus.common.ads.values import Ad, text
from condorbus.common.classad.jobmatch import SLOT_REFUSES, JobMatch
from condorbus.common.classad.raw import RawAd, is_expression, names_in, unparse
from condorbus.consumers.reports.slots import fit

MAX_VALUES = 4
_Vectors = dict[tuple[bool, ...], list[Ad]]
"""Slots, by which of the job's clauses they meet."""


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


def analyse(slots: Iterable[Ad], needs: RawAd) -> Analysis:
    """For the sandbox to run."""
    job = JobMatch(needs)
    clauses, found = _with_requests(job), Analysis()
    vectors: _Vectors = {}
    objections, machines = Counter[str](), set()
    for slot in filter(fit.is_offer, slots):
        empty = fit.emptied(slot)
        vectors.setdefault(vector := job.meets(clauses, empty), []).append(empty)
        found.slots += 1
        if not all(vector):
            continue
        found.meet += 1
        count, limit = fit.count_in(empty, job, 1)
        if count:
            found.willing += 1
            found.fit_now += fit.count_now(slot, job, 1)[0]
            machines.add(text(slot, "Machine", "Name"))
        elif limit == SLOT_REFUSES:
            objections.update(
                job.objections(empty) or ["its Start, asked again of the slot carved for the job"]
            )
        else:
            objections[f"too little left of: {limit}"] += 1
    found.machines = len(machines)
    found.objections = [Clause(*each) for each in objections.most_common()]
    found.clauses = [Clause(each, len(_meeting(vectors, [at]))) for at, each in enumerate(clauses)]
    if found.slots and not found.meet:
        cause = _cause(vectors, len(clauses))
        found.cause = [found.clauses[at] for at in cause]
        found.nearest = [each for at in cause for each in _nearest(job, clauses, at, cause, vectors)]
    return found


def _with_requests(job: JobMatch) -> list[str]:
    """Newer versions leave some resources out of `Requirements`, and to the startd."""
    clauses = job.clauses
    named = {name.lower() for clause in clauses for name in names_in(clause)}
    asked = [
        name for name in fit.RESOURCES if job.job.get(f"request{name.lower()}") and name.lower() not in named
    ]
    return [*clauses, *(f"TARGET.{name} >= Request{name}" for name in asked if _is_positive(job, name))]


def _is_positive(job: JobMatch, resource: str) -> bool:
    """A request that comes to nothing, or is undefined, asks for nothing."""
    return resource.lower() in map(str.lower, job.needs({}))


def _meeting(vectors: _Vectors, chosen: Iterable[int]) -> list[Ad]:
    chosen = list(chosen)
    return [slot for vector, slots in vectors.items() if all(vector[at] for at in chosen) for slot in slots]


def _cause(vectors: _Vectors, count: int) -> list[int]:
    """Each that no slot meets; else a pair; else a set from which none can be left out."""

    def is_met(chosen: Iterable[int]) -> bool:
        return any(all(vector[at] for at in chosen) for vector in vectors)

    if alone := [at for at in range(count) if not is_met([at])]:
        return alone
    if pair := next((pair for pair in combinations(range(count), 2) if not is_met(pair)), None):
        return list(pair)
    cause = list(range(count))
    for at in range(count):
        if not is_met(rest := [each for each in cause if each != at]):
            cause = rest
    return cause


def _nearest(
    job: JobMatch, clauses: list[str], at: int, cause: list[int], vectors: _Vectors
) -> Iterable[str]:
    """What the slots have of each attribute in this clause. In a set of clauses, those that meet the others."""
    others = [each for each in cause if each != at]
    is_joint = bool(others and _meeting(vectors, [at]))
    slots = _meeting(vectors, others if is_joint else ())
    among = f"of those with {' and '.join(clauses[each] for each in others)}, " if is_joint else ""
    targeted = {name.lower() for name in re.findall(r"target\.(\w+)", clauses[at], re.IGNORECASE)}
    for name in sorted(names_in(clauses[at])):
        if name.lower() in targeted or (name.lower() not in job.job and name.lower() != "currenttime"):
            values = [value for slot in slots for each, value in slot.items() if each.lower() == name.lower()]
            yield among + _on_offer(name, values, clauses[at])


def _on_offer(name: str, values: Sequence[object], clause: str) -> str:
    if not values:
        return f"no slot has {name}"
    numbers = [value for value in values if isinstance(value, int | float) and not isinstance(value, bool)]
    if len(numbers) == len(values) and (sign := re.search(r"[<>]", clause)):
        is_left = clause.lower().find(name.lower()) < sign.start()
        word, pick = ("most", max) if (sign[0] == ">") == is_left else ("least", min)
        return f"the {word} {name} that a slot has is {readable(pick(numbers), unit_of(name))}"
    counts = Counter("an expression" if is_expression(value) else unparse(value)[:60] for value in values)
    listed = ", ".join(f"{value} ({count})" for value, count in counts.most_common(MAX_VALUES))
    return f"slots have {name} {listed}" + (" and others" if len(counts) > MAX_VALUES else "")
