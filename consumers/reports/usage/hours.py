"""Who used how much, and when.

The store adds up all jobs by the period in which they ended. The hours of a job that began in an earlier period, or
ran in several places, are then moved to where they were used. Most such jobs had one run, and for those the store
gives its two ends and the hours. Only the others are fetched.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain, islice
from typing import Any

import msgspec

from condorbus.common.ads.derived import SHORT_SECONDS
from condorbus.common.ads.jobs import COMPLETED, RUNS, filing_time
from condorbus.common.ads.values import Ad, date, number, text
from condorbus.common.units import LAST_DATE
from condorbus.consumers.engine.dataset import IDS_AT_ONCE, Dataset
from condorbus.consumers.engine.filter import Filter
from condorbus.consumers.engine.selection import Selection, within
from condorbus.consumers.engine.terms import Term, attribute
from condorbus.consumers.health.departures import Reach
from condorbus.consumers.health.doubts import Coverage
from condorbus.consumers.store.aggregates import (
    TIME,
    Cell,
    Figure,
    percentile,
    period_end,
    period_start,
    to_cell,
)
from condorbus.consumers.store.conditions import AllOf, AnyOf, Condition, Not, Predicate, conditions_in

from . import resources, runs
from .columns import HOURS
from .dimensions import OF_A_RUN, dimension, expander

Place = tuple[Cell, ...]
"""A row's value in each dimension. A period goes by its start."""
IS_JOB = Not(Condition("CountsAs", "in", ("local", "routed", "data")))
_HAS_RUN = Condition("WallClockHr", ">", 0)
_IS_SHORT = AllOf(
    (
        Condition("WallClockHr", "<", SHORT_SECONDS / 3600),
        AnyOf((_HAS_RUN, Condition("JobCurrentStartDate", ">", 0))),
    )
)
"""As `IsShort`, by fields that the embedded store has at hand."""
_AT_THE_END: dict[str, tuple[Figure, str]] = {
    "jobs": (Figure("count"), ""),
    **{
        each: (Figure("count", only=Condition("Outcome", "is", each)), "")
        for each in ("succeeded", "failed", "removed")
    },
    "short_jobs": (Figure("count", only=_IS_SHORT), ""),
    "uncounted": (Figure("count", only=Condition("Uncounted", "exists")), ""),
    "starts": (Figure("sum"), "NumJobStarts"),
    "holds": (Figure("sum"), "NumHolds"),
    "median_wait_hours": (Figure("percentile", percent=50), "QueueHrs"),
    "p95_wait_hours": (Figure("percentile", percent=95), "QueueHrs"),
}
_HOURS = {
    name: (Figure("sum", only=Condition(each.measured, "exists") if each.measured else None), each.field)
    for name, each in HOURS.items()
}
_FIGURES = _AT_THE_END | _HOURS
Figures = Mapping[str, tuple[Figure, str]]
"""Each with the field that it is of."""
_START = "JobCurrentStartDate"
_HAD_ONE_RUN = (
    *(Condition("JobStatus", "=", COMPLETED), Condition(_START, ">", 0)),
    *(Not(Condition("NumJobStarts", ">", 1)), Condition("BadputHr", "=", 0.0)),
)
_IN_ITS_FIRST_RUN = AllOf(
    (
        AnyOf(tuple(Condition("JobStatus", "=", status) for status in RUNS)),
        *(Condition(_START, ">", 0), Not(Condition("RemoteWallClockTime", ">", 0))),
    )
)


class Asked(msgspec.Struct, frozen=True, kw_only=True):
    by: tuple[str, ...]
    where: tuple[str, ...] = ()
    since: float = 0
    until: float = LAST_DATE
    only_jobs: bool = True
    """As opposed to all that `CountsAs` tells apart."""


class Accounts:
    def __init__(self, dataset: Dataset, asked: Asked) -> None:
        self.terms = [dimension(dataset, "history", name) for name in asked.by]
        self._dataset, self._asked = dataset, asked
        self._within = within((), asked.since, asked.until)
        self._roles = [IS_JOB] if asked.only_jobs else []
        self._periods = [term.key.period for term in self.terms if term.key.period]
        self._expanders = {kind: expander(dataset, kind) for kind in ("history", "job")}
        self.filter = self._select("history", []).filter
        self._sums: defaultdict[Place, Ad] = defaultdict(dict)

    def finished(self, figures: Figures = _FIGURES) -> dict[Place, Ad]:
        """The sums of each job whole, in the period in which it ended."""
        self._sums.update(self._ended(figures))
        self._add_ended_in_queue(figures)
        return self._sums

    def when_used(self) -> dict[Place, Ad]:
        asked, is_stored, spans = self._asked, self._dataset.is_stored("history"), set()
        # The store goes on adding up later periods meanwhile.
        for place, sums in self._ended(_FIGURES):
            moved, self._sums[place] = self._sums[place], sums
            self._add(place, moved, 1, 1)
            if is_stored and (span := self.span(place)) not in spans:
                spans.add(span)
                self._move(*span, is_counted=True)
        if not is_stored:
            self._spread("history", self._documents("history", self._within), is_counted=True)
        if asked.until < LAST_DATE:
            self._move(asked.until, LAST_DATE, is_counted=False)
        self._add_live()
        self._add_ended_in_queue(_AT_THE_END)
        return {
            place: sums
            for place, sums in self._sums.items()
            if any(round(sums.get(name) or 0, 6) > 0 for name in ("jobs", "core_hours", "gpu_hours"))
        }

    def waste(self) -> dict[Place, Ad]:
        groups = defaultdict[Place, resources.Waste](resources.Waste)
        fields = [*resources.NEEDS, *runs.NEEDS, "QDate", *_fields(self.terms)]
        records = self._select("history", [*self._within, _HAS_RUN]).documents(fields)
        for job in chain(records, self._in_queue([_HAS_RUN]).documents()):
            groups[self._place(self.terms, job, None, filing_time(job))].add(job)
        return {place: waste.row() for place, waste in groups.items()}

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

    def _select(self, kind: str, tests: Sequence[Predicate]) -> Selection:
        return self._dataset.select(
            kind, [*self._roles, *tests], self._asked.where, (), self._expanders[kind]
        )

    def _in_queue(self, tests: Sequence[Predicate] = ()) -> Selection:
        everything = Filter(self._dataset.vocabulary("job"))
        return Selection(everything, [*self._within, *tests], at_hand=self._ended_in_queue)

    @cached_property
    def _ended_in_queue(self) -> list[Ad]:
        return self._dataset.ended_in_queue(self._roles, self._asked.where, self._expanders["job"])

    def _terms(self, kind: str) -> list[Term]:
        return [dimension(self._dataset, kind, name) for name in self._asked.by]

    def _groups(
        self, kind: str, selection: Selection, by: Sequence[Term], wanted: Figures
    ) -> Iterator[tuple[Any, ...]]:
        vocabulary, figures = self._dataset.vocabulary(kind), list[tuple[Figure, Term | None]]()
        for figure, field in wanted.values():
            term = self._plain(kind, field) if field else None
            figures.append((figure._replace(of=term and term.key), term))
        names = {each.field for figure, _ in figures if figure.only for each in conditions_in(figure.only)}
        return selection.groups(by, figures, [attribute(vocabulary, name) for name in names])

    def _plain(self, kind: str, field: str) -> Term:
        """Values that did not fit the field are of no use here."""
        return attribute(self._dataset.vocabulary(kind), field)._replace(is_plain=True)

    def _ended(self, figures: Figures, kind: str = "history", *more: Term) -> Iterator[tuple[Place, Ad]]:
        """Of the records, or of the jobs that have ended in the queue. `more` terms follow in each place."""
        selection = self._select(kind, self._within) if kind == "history" else self._in_queue()
        terms = [*self._terms(kind), *more]
        for row in self._groups(kind, selection, terms, figures):
            place = tuple(to_cell(value, term.key) for value, term in zip(row, terms, strict=False))
            yield place, dict(zip(figures, row[len(place) :], strict=True))

    def _add_ended_in_queue(self, figures: Figures) -> None:
        percents = {
            name: each.percent for name, (each, _) in figures.items() if each.function == "percentile"
        }
        waits: dict[Place, list[float]] = {}
        for place, sums in self._ended(figures, "job") if self._ended_in_queue else ():
            own, waits[place] = self._sums[place], []
            own |= {
                name: (own.get(name) or 0) + (each or 0)
                for name, each in sums.items()
                if name not in percents
            }
        # Percentiles do not add up, so those of the rows that have gained jobs are worked out again.
        for kind in ("history", "job") if waits and percents else ():
            for (*cells, wait), sums in self._ended(
                {"jobs": _FIGURES["jobs"]}, kind, self._plain(kind, "QueueHrs")
            ):
                if isinstance(wait, int | float) and tuple(cells) in waits:
                    waits[tuple(cells)] += [wait] * sums["jobs"]
        for place, hours in waits.items():
            hours.sort()
            self._sums[place] |= {
                name: percentile(at, len(hours), hours.__getitem__) for name, at in percents.items()
            }

    def _move(self, start: float, end: float, *, is_counted: bool) -> None:
        """Of the jobs that ended in this time, those whose hours may belong in another row."""
        ended, reasons = within((), start, end), [_began_before(start)] if start else []
        is_even = AllOf((_began_before(start), Condition(_START, "<", int(start)), *_HAD_ONE_RUN))
        for cells, rows in self._runs("history", [*ended, is_even], TIME.field).items() if start else ():
            self._spread_evenly(cells, [(began, left - began, *hours) for began, left, *hours in rows])
            if is_counted:
                totals = dict(zip(HOURS, map(sum, list(zip(*rows, strict=True))[2:]), strict=True))
                self._add(self._place_at(cells, start), totals, -1, -1)
        if is_counted and not set(self._asked.by).isdisjoint(OF_A_RUN):
            reasons.append(Condition("NumJobStarts", ">", 1))
        if reasons:
            others = self._documents("history", [*ended, AnyOf(tuple(reasons)), Not(is_even)])
            self._spread("history", others, is_counted=is_counted)

    def _add_live(self) -> None:
        """A job that has just finished can be in its last poll too."""
        first = self._runs("job", [_IN_ITS_FIRST_RUN], "WallClockHr", "GlobalJobId")
        others = list(self._documents("job", [Not(_IN_ITS_FIRST_RUN)]))
        begun: dict[str | None, float] = {
            str(name): began for rows in first.values() for began, _, name, *_ in rows
        }
        begun |= {text(job, "GlobalJobId"): date(job, "EnteredCurrentStatus") or 0 for job in others}
        since = max(self._asked.since, min(begun.values(), default=0)) - 86400
        records = self._dataset.of_jobs("history", filter(None, begun), since, ["GlobalJobId"])
        ended = {record["GlobalJobId"] for record in records}
        for cells, rows in first.items():
            live = [
                (began, wall * 3600, *hours) for began, wall, name, *hours in rows if str(name) not in ended
            ]
            self._spread_evenly(cells, live)
        self._spread("job", (job for job in others if text(job, "GlobalJobId") not in ended))

    def _runs(self, kind: str, tests: Sequence[Predicate], *fields: str) -> dict[Place, list[Sequence[Any]]]:
        """Each has its start, these fields and the `HOURS`. They go by their values in all but the periods."""
        terms = [term for term in self._terms(kind) if not term.key.period]
        by = [*terms, *(self._plain(kind, field) for field in (_START, *fields))]
        keys, found = [term.key for term in terms], defaultdict[Place, list[Sequence[Any]]](list)
        for row in self._groups(kind, self._select(kind, [_HAS_RUN, *tests]), by, _HOURS):
            # A list of dates fits the field too.
            if isinstance(row[len(keys)], int):
                found[tuple(map(to_cell, row, keys))].append(row[len(keys) :])
        return found

    def _spread_evenly(self, cells: Place, found: Sequence[tuple[float, ...]]) -> None:
        for at, hours in runs.even_parts(found, self._next_cut) if found else ():
            if self._asked.since <= at < self._asked.until:
                self._add(self._place_at(cells, at), dict(zip(HOURS, hours, strict=True)), 1, 1)

    def _place_at(self, cells: Place, when: float) -> Place:
        others = iter(cells)
        return tuple(_cell(term, {}, when) if term.key.period else next(others) for term in self.terms)

    def _documents(self, kind: str, tests: Sequence[Predicate]) -> Iterator[Ad]:
        terms = self._terms(kind)
        fields = [
            "GlobalJobId",
            "QDate",
            *runs.NEEDS,
            *(each.field for each in HOURS.values()),
            *_fields(terms),
        ]
        return self._select(kind, [_HAS_RUN, *tests]).documents(fields)

    def _spread(self, kind: str, jobs: Iterator[Ad], *, is_counted: bool = False) -> None:
        terms = self._terms(kind)
        while batch := list(islice(jobs, IDS_AT_ONCE)):
            epochs = self._epochs([job for job in batch if runs.has_earlier_runs(job)])
            for job in batch:
                hours = {
                    name: number(job, of.field) or 0
                    for name, of in HOURS.items()
                    if (of.measured or of.field) in job
                }
                if is_counted:
                    self._add(self._place(terms, job, None, filing_time(job)), hours, -1, -1)
                for part in runs.parts_of(
                    job, runs.runs_of(job, epochs[text(job, "GlobalJobId")]), self._next_cut
                ):
                    if self._asked.since <= part.at < self._asked.until:
                        self._add(
                            self._place(terms, job, part.epoch, part.at), hours, part.share, part.lost_share
                        )

    def _epochs(self, jobs: list[Ad]) -> defaultdict[object, list[Ad]]:
        found: defaultdict[object, list[Ad]] = defaultdict(list)
        fields = ["GlobalJobId", "JobCurrentStartDate", "EpochWriteDate", "CountsAs", *_fields(self.terms)]
        ids, since = (
            filter(None, (text(job, "GlobalJobId") for job in jobs)),
            min((job["JobStartDate"] for job in jobs), default=0),
        )
        for epoch in self._dataset.of_jobs("epoch", ids, since, fields):
            if epoch.get("CountsAs") != "data":
                found[epoch["GlobalJobId"]].append(epoch)
        return found

    def _place(self, terms: list[Term], job: Ad, epoch: Ad | None, when: float) -> Place:
        return tuple(
            _cell(term, epoch if epoch and name in OF_A_RUN else job, when)
            for name, term in zip(self._asked.by, terms, strict=True)
        )

    def _add(self, place: Place, hours: Mapping[str, float], share: float, lost_share: float) -> None:
        sums = self._sums[place]
        for name, value in hours.items():
            sums[name] = (sums.get(name) or 0) + value * (
                lost_share if name == "badput_core_hours" else share
            )

    def _next_cut(self, when: float) -> float:
        ends = (period_end(when, period, self._dataset.zone) for period in self._periods)
        if when < self._asked.since:
            return self._asked.since
        return min(self._asked.until, *ends, LAST_DATE) if when < self._asked.until else LAST_DATE


def _began_before(when: float) -> Predicate:
    """Or has no date that says otherwise."""
    return Not(Condition("JobStartDate", ">=", int(when)))


def _cell(term: Term, job: Ad, when: float) -> Cell:
    return period_start(when, term.key.period, term.key.zone) if term.key.period else term.cell(job)


def _fields(terms: Iterable[Term]) -> list[str]:
    return list(chain.from_iterable(term.fields for term in terms))
