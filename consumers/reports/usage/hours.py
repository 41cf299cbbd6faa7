"""Who used how much, and when.

Jobs are counted in the period in which they ended. Their hours go to where and when they were used.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import msgspec

from condorbus.common.ads.derived import OWN_FIELDS
from condorbus.common.ads.jobs import RUNS
from condorbus.common.ads.values import Ad, date
from condorbus.common.units import LAST_DATE, iso
from condorbus.consumers.engine.dataset import Dataset
from condorbus.consumers.engine.language.pushdown import NOTHING
from condorbus.consumers.engine.selection import Selection, at_hand, within
from condorbus.consumers.engine.terms import Term, attribute
from condorbus.consumers.health.departures import Reach
from condorbus.consumers.health.doubts import Coverage
from condorbus.consumers.store.aggregates import Cell, Figure, period_end, period_start, to_cell
from condorbus.consumers.store.conditions import AllOf, AnyOf, Condition, Not, Predicate

from . import resources
from .columns import HOURS
from .dimensions import OF_A_RUN, dimension, expander
from .spreading import Spreading

Place = tuple[Cell, ...]
"""A row's value in each dimension. A period goes by its start."""
IS_JOB = Not(Condition("CountsAs", "in", ("local", "routed", "data")))
_HAS_RUN = Condition("WallClockHr", ">", 0)
_AT_THE_END: dict[str, tuple[Figure, str]] = {
    "jobs": (Figure("count"), ""),
    **{
        each: (Figure("count", only=Condition("Outcome", "is", each)), "")
        for each in ("succeeded", "failed", "removed")
    },
    "short_jobs": (Figure("count", only=Condition("IsShort", "is", True)), ""),
    "uncounted": (Figure("count", only=Condition("Uncounted", "exists")), ""),
    "starts": (Figure("sum"), "NumJobStarts"),
    "holds": (Figure("sum"), "HoldCount"),
    "median_wait_hours": (Figure("percentile", percent=50), "WaitHr"),
    "p95_wait_hours": (Figure("percentile", percent=95), "WaitHr"),
}
_HOURS = {
    name: (Figure("sum", only=Condition(each.measured, "exists") if each.measured else None), each.field)
    for name, each in HOURS.items()
}
Figures = Mapping[str, tuple[Figure, str]]
"""Each with the field that it is of."""
_STARTS = ("JobStartDate", "RunStartDate")
_HAD_ONE_RUN = Not(Condition("EarlierRunsHr", "exists"))
MAX_SPANS = 100
"""A search server takes a query with tests for so many periods."""


class Asked(msgspec.Struct, frozen=True, kw_only=True):
    by: tuple[str, ...]
    where: tuple[str, ...] = ()
    since: float = 0
    until: float = LAST_DATE
    only_jobs: bool = True
    """As opposed to all that `CountsAs` tells apart."""


class Accounts:
    def __init__(self, dataset: Dataset, asked: Asked) -> None:
        self.terms = [dimension(dataset, name) for name in asked.by]
        self._dataset, self._asked = dataset, asked
        self._roles = [IS_JOB] if asked.only_jobs else []
        self._expand = expander(dataset)
        self._history = self._select("history")
        self.filter = self._history.filter
        self._within = within((), asked.since, asked.until)
        self._sums: defaultdict[Place, Ad] = defaultdict(dict)

    def finished(self, figures: Figures = _AT_THE_END | _HOURS) -> dict[Place, Ad]:
        """The sums of each job whole, in the period in which it ended."""
        ended, in_queue = self._history.narrowed(*self._within), self._ended_in_queue
        if ended.is_local or not in_queue:
            self._sums.update(self._groups(ended.plus(in_queue), figures))
            return self._sums
        # A search server adds up its own. Percentiles do not add up, so it hands over the rows that gain jobs.
        self._sums.update(self._groups(ended, figures))
        gained = dict(self._groups(at_hand(self.filter, self._within, in_queue), figures))
        percentiles = {name: each for name, each in figures.items() if each[0].function == "percentile"}
        for place, sums in gained.items():
            self._add(place, {name: each for name, each in sums.items() if name not in percentiles})
        if gained and percentiles:
            for place, waits in self._groups(
                ended.narrowed(*self._around(gained)).plus(in_queue), percentiles
            ):
                self._sums[place] |= waits if place in gained else {}
        return self._sums

    def when_used(self) -> dict[Place, Ad]:
        asked, live = self._asked, self._live()
        has_run = self._history.narrowed(_HAS_RUN, *within((), asked.since))
        in_one_row = self._in_one_row({self.span(place) for place in self.finished(_AT_THE_END)})
        if in_one_row != NOTHING:
            for place, hours in self._groups(has_run.narrowed(*self._within, in_one_row), _HOURS):
                self._add(place, hours)
        began = AnyOf(tuple(Condition(field, "<", math.ceil(asked.until)) for field in _STARTS))
        others = has_run.narrowed(Not(in_one_row), *[began] * (asked.until < LAST_DATE))
        terms = [term for term in self.terms if not term.key.period]
        of_a_run = [term for name, term in zip(asked.by, self.terms, strict=True) if name in OF_A_RUN]
        periods = [term for term in self.terms if term.key.period]
        spreading = Spreading(terms, of_a_run, periods, asked.since, asked.until)
        for jobs in [others, live] if live else [others]:
            for values, when, hours in spreading.parts(jobs, self._epochs_of):
                own = iter(values)
                keys = (term.key for term in self.terms)
                cells = (
                    period_start(when, k.period, k.zone) if k.period else to_cell(next(own), k) for k in keys
                )
                self._add(tuple(cells), hours)
        return {
            place: sums
            for place, sums in self._sums.items()
            if any(round(sums.get(name) or 0, 6) > 0 for name in ("jobs", "core_hours", "gpu_hours"))
        }

    def waste(self) -> dict[Place, Ad]:
        """A running job counts as if it had ended when it was last seen."""
        live = self._live(Condition("JobStatus", "in", RUNS))
        running = [job | {"@timestamp": iso(job["RunEndDate"])} for job in live.documents()] if live else []
        jobs = self._history.narrowed(*self._within, _HAS_RUN).plus([*self._ended_in_queue, *running])
        return {self._place(values): row for values, row in resources.waste(jobs, self.terms)}

    def coverage(self, reach: Reach) -> Coverage:
        asked = self._asked
        return self._dataset.coverage_of_runs(asked.since, asked.until, self.filter.may_match, reach)

    def span(self, place: Place) -> tuple[float, float]:
        """The time that a row is about."""
        start, end = self._asked.since, self._asked.until
        for term, cell in zip(self.terms, place, strict=True):
            if term.key.period and isinstance(cell, int | float):
                start, end = max(start, cell), min(end, period_end(cell, term.key.period, term.key.zone))
        return start, end

    def _select(self, kind: str) -> Selection:
        return self._dataset.select(kind, self._roles, self._asked.where, (), self._expand)

    @cached_property
    def _ended_in_queue(self) -> list[Ad]:
        return self._dataset.ended_in_queue(self._select("job"))

    def _live(self, *tests: Predicate) -> Selection | None:
        """The jobs in the queues that have used hours. One that has just finished can be in its last poll too."""
        jobs = self._select("job").narrowed(_HAS_RUN, *tests)
        found = list(jobs.documents(["GlobalJobId", "EnteredCurrentStatus"]))
        since = min((date(job, "EnteredCurrentStatus") or 0 for job in found), default=0)
        ended = self._dataset.in_history(found, max(self._asked.since, since))
        return (
            jobs.narrowed(*[Not(Condition("GlobalJobId", "in", tuple(ended)))] * bool(ended))
            if found
            else None
        )

    def _in_one_row(self, spans: Collection[tuple[float, float]]) -> Predicate:
        """Jobs whose hours all belong in the row of their end, so that the store can add them up as they are."""
        if len(spans) > (1 if self._history.is_local else MAX_SPANS):
            return NOTHING

        def begun(start: float) -> list[Predicate]:
            first, last = (Condition(field, ">=", math.ceil(start)) for field in _STARTS)
            return [last, AnyOf((first, _HAD_ONE_RUN))] if start else []

        in_one_period = AnyOf(tuple(AllOf((*within((), *span), *begun(span[0]))) for span in spans))
        return (
            in_one_period
            if set(self._asked.by).isdisjoint(OF_A_RUN)
            else AllOf((_HAD_ONE_RUN, in_one_period))
        )

    def _around(self, places: Collection[Place]) -> Iterator[Predicate]:
        """Tests that the jobs of these rows pass, and few others."""
        starts, ends = zip(*map(self.span, places), strict=True)
        yield from within((), min(starts), max(ends))
        for term, cells in zip(self.terms, zip(*places, strict=True), strict=True):
            if term.is_plain and term.key.field in OWN_FIELDS and all(type(each) is str for each in cells):
                yield Condition(term.key.field, "in", tuple(set(cells)))

    def _epochs_of(self, ids: Iterator[str], since: float) -> Selection:
        return self._dataset.of_jobs("epoch", ids, since).narrowed(Not(Condition("CountsAs", "is", "data")))

    def _groups(self, selection: Selection, wanted: Figures) -> Iterator[tuple[Place, Ad]]:
        vocabulary, figures = self.filter.vocabulary, list[tuple[Figure, Term | None]]()
        for figure, field in wanted.values():
            # Values that did not fit the field are of no use here.
            term = attribute(vocabulary, field)._replace(is_plain=True, fields=(field,)) if field else None
            figures.append((figure._replace(of=term and term.key), term))
        for row in selection.groups(self.terms, figures):
            yield self._place(row), dict(zip(wanted, row[len(self.terms) :], strict=True))

    def _place(self, values: Sequence[Any]) -> Place:
        return tuple(to_cell(value, term.key) for value, term in zip(values, self.terms, strict=False))

    def _add(self, place: Place, figures: Ad) -> None:
        sums = self._sums[place]
        for name, value in figures.items():
            sums[name] = (sums.get(name) or 0) + (value or 0)
