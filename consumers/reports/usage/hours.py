"""The jobs of a question, and their hours where and when they were used."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any

import msgspec

from condorbus.common.ads.values import Ad, date
from condorbus.common.units import LAST_DATE
from condorbus.consumers.engine.dataset import Dataset
from condorbus.consumers.engine.selection import Selection, within
from condorbus.consumers.engine.terms import Term, attribute
from condorbus.consumers.health.departures import Reach
from condorbus.consumers.health.doubts import Coverage
from condorbus.consumers.store.aggregates import Cell, Figure, period_start, to_cell
from condorbus.consumers.store.conditions import AllOf, AnyOf, Condition, Not, Predicate

from .columns import Hours
from .dimensions import OF_A_RUN, dimension, expander
from .spreading import Spreading

Place = tuple[Cell, ...]
"""A row's value in each dimension. A period goes by its start."""
Span = tuple[float, float]
Figures = Mapping[str, tuple[Figure, str]]
"""Each with the field that it is of."""
IS_JOB = Not(Condition("CountsAs", "in", ("local", "routed", "data")))
HAS_RUN = Condition("WallClockHr", ">", 0)
_STARTS = ("JobStartDate", "RunStartDate")
_HAD_ONE_RUN = Not(Condition("EarlierRunsHr", "exists"))
MAX_SPANS = 100
"""A search server takes a query with tests for so many periods."""


class Asked(msgspec.Struct, frozen=True, kw_only=True):
    where: tuple[str, ...] = ()
    since: float = 0
    until: float = LAST_DATE
    tests: tuple[Predicate, ...] = (IS_JOB,)


class Jobs:
    """With a test of the accounts file, `history`, `live` and `parts` are of all who have passed it at any time."""

    def __init__(self, dataset: Dataset, asked: Asked) -> None:
        self.dataset, self.asked = dataset, asked
        self._expand = expander(dataset)
        self.history = self._select("history")
        self.filter = self.history.filter

    def coverage(self, reach: Reach) -> Coverage:
        return self.dataset.coverage_of_runs(self.asked.since, self.asked.until, self.filter.may_match, reach)

    def groups(self, jobs: Selection, terms: Sequence[Term], wanted: Figures) -> Iterator[tuple[Place, Ad]]:
        vocabulary, figures = self.filter.vocabulary, list[tuple[Figure, Term | None]]()
        for figure, field in wanted.values():
            # Values that did not fit the field are of no use here.
            term = attribute(vocabulary, field)._replace(is_plain=True, fields=(field,)) if field else None
            figures.append((figure._replace(of=term and term.key), term))
        for row in jobs.groups(terms, figures):
            yield place_of(row, terms), dict(zip(wanted, row[len(terms) :], strict=True))

    def parts(
        self,
        by: Sequence[str],
        hours: Mapping[str, Hours],
        cuts: Sequence[float],
        spans: Collection[Span],
        *,
        is_dated: bool = False,
    ) -> Iterator[tuple[Place, float | None, Ad]]:
        """Some hours with their place, and a time between two of the `cuts`. One place can come several times.

        The store adds up the jobs that lie within one of the `spans` by itself. Those have a time only if
        `is_dated`, which takes a query for each cut.
        """
        since, until, live = self.asked.since, self.asked.until, self.live()
        terms = [dimension(self.dataset, name) for name in by]
        of_a_run = [term for name, term in zip(by, terms, strict=True) if name in OF_A_RUN]
        has_run = self.history.narrowed(HAS_RUN, *within((), since))
        lost_none = [Not(Condition("BadputHr", ">", 0))] * any(e.part == "good" for e in hours.values())
        wholes = {
            start: AllOf((test, *[_HAD_ONE_RUN] * bool(of_a_run), *lost_none))
            for start, test in self._within_one(spans, [since, *(cuts if is_dated else ()), until]).items()
        }
        for start, is_whole in wholes.items():
            whole = has_run.narrowed(*within((), since, until), is_whole)
            for place, sums in self.groups(whole, terms, sums_of(hours)):
                yield place, start if is_dated else None, sums
        began = AnyOf(tuple(Condition(field, "<", math.ceil(until)) for field in _STARTS))
        others = has_run.narrowed(Not(AnyOf(tuple(wholes.values()))), *[began] * (until < LAST_DATE))
        keys = [term.key for term in terms]
        periods, plain = [key for key in keys if key.period], [each for each in terms if not each.key.period]
        spreading = Spreading(plain, of_a_run, periods, cuts, since, until, hours)
        for jobs in [others, live] if live else [others]:
            for values, start, sums in spreading.parts(jobs, self._epochs_of):
                own, when = iter(values), max(start, since)
                cells = (
                    period_start(when, k.period, k.zone) if k.period else to_cell(next(own), k) for k in keys
                )
                yield tuple(cells), when, sums

    @cached_property
    def ended_in_queue(self) -> list[Ad]:
        return self.dataset.ended_in_queue(self._select("job"))

    def live(self, *tests: Predicate) -> Selection | None:
        """The jobs in the queues that have used hours. One that has just finished can be in its last poll too."""
        jobs = self._select("job").narrowed(HAS_RUN, *tests)
        found = list(jobs.documents(["GlobalJobId", "EnteredCurrentStatus"]))
        since = min((date(job, "EnteredCurrentStatus") or 0 for job in found), default=0)
        ended = self.dataset.in_history(found, max(self.asked.since, since))
        return (
            jobs.narrowed(*[Not(Condition("GlobalJobId", "in", tuple(ended)))] * bool(ended))
            if found
            else None
        )

    def _select(self, kind: str) -> Selection:
        return self.dataset.select(kind, self.asked.tests, self.asked.where, (), self._expand, as_ever=True)

    def _within_one(self, spans: Collection[Span], cuts: Sequence[float]) -> dict[float, Predicate]:
        """For each cut, a test for the jobs that lie before the next one and within one of the spans."""
        pieces = {
            start: [(max(a, start), min(b, end)) for a, b in spans if a < end and b > start]
            for start, end in pairwise(cuts)
        }
        if sum(map(len, pieces.values())) > (1 if self.history.is_local else MAX_SPANS):
            return {}

        def begun(start: float) -> list[Predicate]:
            first, last = (Condition(field, ">=", math.ceil(start)) for field in _STARTS)
            return [last, AnyOf((first, _HAD_ONE_RUN))] if start else []

        return {
            start: AnyOf(tuple(AllOf((*within((), *span), *begun(span[0]))) for span in own))
            for start, own in pieces.items()
            if own
        }

    def _epochs_of(self, ids: Iterator[str], since: float) -> Selection:
        return self.dataset.of_jobs("epoch", ids, since).narrowed(Not(Condition("CountsAs", "is", "data")))


def sums_of(hours: Mapping[str, Hours]) -> Figures:
    return {name: (Figure("sum", only=each.only), each.field) for name, each in hours.items()}


def place_of(values: Sequence[Any], terms: Sequence[Term]) -> Place:
    return tuple(to_cell(value, term.key) for value, term in zip(values, terms, strict=False))
