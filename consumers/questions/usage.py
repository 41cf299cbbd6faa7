"""Who used how much, and when.

The store adds up all jobs by the period in which they ended. Only a job that began in an earlier period, or ran in
several places, is then fetched, and its hours are moved to where they were used.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

import msgspec

from condorbus.common.ads.jobs import filing_time
from condorbus.common.ads.values import Ad, date, number
from condorbus.common.units import LAST_DATE
from condorbus.consumers.reports import requests, runs
from condorbus.consumers.reports.usage import HOURS, SHORT_SECONDS, row_of
from condorbus.consumers.store.arranging import Cell, Figure, period_end, period_start, to_cell
from condorbus.consumers.store.conditions import AllOf, AnyOf, Condition, Not, Test, conditions_in

from .dimensions import OF_A_RUN, dimension, expander
from .finder import IDS_AT_ONCE, Finder
from .selection import Selection, within
from .terms import Term, attribute

Place = tuple[Cell, ...]
"""A row's value in each dimension. A period goes by its start."""
_IS_JOB = Not(Condition("CountsAs", "in", ("local", "routed", "data")))
_HAS_RUN = Condition("WallClockHr", ">", 0)
_AT_THE_END: dict[str, tuple[Figure, str]] = {
    "jobs": (Figure("count"), ""),
    **{
        each: (Figure("count", only=Condition("Outcome", "is", each)), "")
        for each in ("succeeded", "failed", "removed")
    },
    "short_jobs": (
        Figure("count", only=AllOf((_HAS_RUN, Condition("WallClockHr", "<", SHORT_SECONDS / 3600)))),
        "",
    ),
    # A document without CountsAs awaits `rewrite`.
    "uncounted": (
        Figure("count", only=AnyOf((Condition("Uncounted", "exists"), Not(Condition("CountsAs", "exists"))))),
        "",
    ),
    "starts": (Figure("sum"), "NumJobStarts"),
    "holds": (Figure("sum"), "NumHolds"),
    "median_wait_hours": (Figure("percentile", percent=50), "QueueHrs"),
    "p95_wait_hours": (Figure("percentile", percent=95), "QueueHrs"),
}
_FIGURES = _AT_THE_END | {
    name: (Figure("sum", only=Condition(each.measured, "exists") if each.measured else None), each.field)
    for name, each in HOURS.items()
}


class Asked(msgspec.Struct, frozen=True, kw_only=True):
    by: tuple[str, ...]
    where: tuple[str, ...] = ()
    since: float = 0
    until: float = LAST_DATE


class Usage:
    def __init__(self, finder: Finder, asked: Asked) -> None:
        self.terms = [dimension(finder, "history", name) for name in asked.by]
        self._finder, self._asked = finder, asked
        self._periods = [term.key.period for term in self.terms if term.key.period]
        self._expanders = {kind: expander(finder, kind) for kind in ("history", "job")}
        self._sums: defaultdict[Place, Ad] = defaultdict(dict)

    def finished(self) -> dict[Place, Ad]:
        """Each job whole, in the period in which it ended."""
        self._add_finished()
        return {place: row_of(sums) for place, sums in self._sums.items()}

    def when_used(self) -> dict[Place, Ad]:
        asked = self._asked
        self._add_finished()
        for tests in self._to_move():
            self._spread("history", self._documents("history", tests), is_counted=True)
        if asked.until < LAST_DATE:
            later = [*within((), asked.until), _began_before(asked.until)]
            self._spread("history", self._documents("history", later))
        self._spread("job", self._live())
        rows = {place: row_of(sums) for place, sums in self._sums.items()}
        return {
            place: row for place, row in rows.items() if row["jobs"] or row["core_hours"] or row["gpu_hours"]
        }

    def waste(self) -> dict[Place, Ad]:
        groups = defaultdict[Place, requests.Waste](requests.Waste)
        selection = self._select("history", [*within((), self._asked.since, self._asked.until), _HAS_RUN])
        for job in selection.documents([*requests.NEEDS, *runs.NEEDS, "QDate", *_fields(self.terms)]):
            groups[self._place(self.terms, job, None, filing_time(job))].add(job)
        return {place: waste.row() for place, waste in groups.items()}

    def span(self, place: Place) -> tuple[float, float]:
        """The time that a row is about."""
        start, end = self._asked.since, self._asked.until
        for term, cell in zip(self.terms, place, strict=True):
            if term.key.period and isinstance(cell, int | float):
                start, end = max(start, cell), min(end, period_end(cell, term.key.period, term.key.zone))
        return start, end

    def _select(self, kind: str, tests: Sequence[Test]) -> Selection:
        return self._finder.select(kind, [_IS_JOB, *tests], self._asked.where, (), self._expanders[kind])

    def _add_finished(self) -> None:
        vocabulary, figures = self._finder.vocabulary("history"), list[tuple[Figure, Term | None]]()
        for figure, field in _FIGURES.values():
            term = attribute(vocabulary, field)._replace(is_plain=True) if field else None
            figures.append((figure._replace(of=term and term.key), term))
        names = {each.field for figure, _ in figures if figure.only for each in conditions_in(figure.only)}
        selection = self._select("history", within((), self._asked.since, self._asked.until))
        for row in selection.groups(self.terms, figures, [attribute(vocabulary, name) for name in names]):
            place = tuple(to_cell(value, term.key) for value, term in zip(row, self.terms, strict=False))
            self._sums[place] = dict(zip(_FIGURES, row[len(place) :], strict=True))

    def _to_move(self) -> Iterator[list[Test]]:
        """Tests for the jobs that were counted, and some of whose hours may belong in another row."""
        spans = sorted(set(map(self.span, self._sums)))
        if spans and not self._finder.is_stored("history"):
            yield within((), self._asked.since, self._asked.until)
            return
        moved = [] if set(self._asked.by).isdisjoint(OF_A_RUN) else [Condition("NumJobStarts", ">", 1)]
        for start, end in spans:
            if tests := (*moved, *([_began_before(start)] if start else [])):
                yield [*within((), start, end), AnyOf(tests)]

    def _documents(self, kind: str, tests: Sequence[Test]) -> Iterator[Ad]:
        terms = [dimension(self._finder, kind, name) for name in self._asked.by]
        fields = [
            "GlobalJobId",
            "QDate",
            *runs.NEEDS,
            *(each.field for each in HOURS.values()),
            *_fields(terms),
        ]
        return self._select(kind, [_HAS_RUN, *tests]).documents(fields)

    def _live(self) -> Iterator[Ad]:
        """A job that has just finished can be in its last poll too."""
        jobs = {job.get("GlobalJobId") or "": job for job in self._documents("job", ())}
        since = min((date(job, "EnteredCurrentStatus") or 0 for job in jobs.values()), default=0) - 86400
        for record in self._finder.of_jobs("history", list(jobs), since, ["GlobalJobId"]):
            jobs.pop(record["GlobalJobId"], None)
        yield from jobs.values()

    def _spread(self, kind: str, jobs: Iterator[Ad], *, is_counted: bool = False) -> None:
        terms = [dimension(self._finder, kind, name) for name in self._asked.by]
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
                    job, runs.runs_of(job, epochs[job.get("GlobalJobId")]), self._next_cut
                ):
                    if self._asked.since <= part.at < self._asked.until:
                        self._add(
                            self._place(terms, job, part.epoch, part.at), hours, part.share, part.lost_share
                        )

    def _epochs(self, jobs: list[Ad]) -> defaultdict[object, list[Ad]]:
        found: defaultdict[object, list[Ad]] = defaultdict(list)
        fields = ["GlobalJobId", "JobCurrentStartDate", "EpochWriteDate", "CountsAs", *_fields(self.terms)]
        ids, since = (
            (job["GlobalJobId"] for job in jobs if "GlobalJobId" in job),
            min((job["JobStartDate"] for job in jobs), default=0),
        )
        for epoch in self._finder.of_jobs("epoch", ids, since, fields):
            if epoch.get("CountsAs") != "data":
                found[epoch["GlobalJobId"]].append(epoch)
        return found

    def _place(self, terms: list[Term], job: Ad, epoch: Ad | None, when: float) -> Place:
        return tuple(
            _cell(term, epoch if epoch and name in OF_A_RUN else job, when)
            for name, term in zip(self._asked.by, terms, strict=True)
        )

    def _add(self, place: Place, hours: dict[str, float], share: float, lost_share: float) -> None:
        sums = self._sums[place]
        for name, value in hours.items():
            sums[name] = (sums.get(name) or 0) + value * (
                lost_share if name == "badput_core_hours" else share
            )

    def _next_cut(self, when: float) -> float:
        ends = (period_end(when, period, self._finder.zone) for period in self._periods)
        if when < self._asked.since:
            return self._asked.since
        return min(self._asked.until, *ends, LAST_DATE) if when < self._asked.until else LAST_DATE


def _began_before(when: float) -> Test:
    """Or has no date that says otherwise."""
    return Not(Condition("JobStartDate", ">=", int(when)))


def _cell(term: Term, job: Ad, when: float) -> Cell:
    return period_start(when, term.key.period, term.key.zone) if term.key.period else term.cell(job)


def _fields(terms: Iterable[Term]) -> list[str]:
    return list(chain.from_iterable(term.fields for term in terms))
