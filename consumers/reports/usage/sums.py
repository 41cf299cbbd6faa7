"""Adds up the rows of `usage`.

Jobs are counted in the period in which they ended. Their hours go to where and when they were used, and to the
account and the rate of that time.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise

from condorbus.common.ads.derived import OWN_FIELDS
from condorbus.common.ads.jobs import RUNS
from condorbus.common.ads.readable import some_of
from condorbus.common.ads.values import Ad
from condorbus.common.units import iso
from condorbus.consumers.accounting.rates import Rates
from condorbus.consumers.engine.dataset import Dataset
from condorbus.consumers.engine.membership import column_term, names_in
from condorbus.consumers.engine.selection import Selection, at_hand, within
from condorbus.consumers.store.aggregates import PERIODS, Figure, period_end
from condorbus.consumers.store.conditions import Condition, Predicate

from . import resources
from .columns import HOURS
from .dimensions import RAN_IN, dimension
from .hours import HAS_RUN, Asked, Figures, Jobs, Place, Span, place_of, sums_of

_AT_THE_END: Figures = {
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


class Sums:
    """One of `counted`, `finished`, `when_used` and `waste` is asked, once."""

    def __init__(self, dataset: Dataset, by: Sequence[str], asked: Asked) -> None:
        self.jobs = jobs = Jobs(dataset, asked)
        words = [name for name in by if name.isidentifier() and name.lower() not in (*PERIODS, RAN_IN)]
        self._columns = dataset.account_columns(jobs.filter.vocabulary, words)
        self._members = dataset.membership(jobs.filter.vocabulary, asked.where)
        self.accounts = accounts = dataset.accounts if self._columns or self._members else None
        self.unlisted: set[object] = set()
        """Who had jobs or hours while the accounts file did not have them."""
        self.terms = [
            column_term(accounts, name.lower(), asked.since, asked.until, self.unlisted)
            if accounts and name in self._columns
            else dimension(dataset, name)
            for name in by
        ]
        self.rates = dataset.config.rates and Rates(dataset.config.rates, dataset.config.zone)
        self.modelless_gpu_hours = 0.0
        """Those whose GPU's model is not known, where the rates go by it."""
        self._by, self._asked = by, asked
        self._model = ["gpu_model"] * bool(self.rates and self.rates.go_by_model)
        self._within = within((), asked.since, asked.until)
        self._within += [self._members.at_its_time()] if self._members else []
        self._sums: defaultdict[Place, Ad] = defaultdict(dict)

    def counted(self, figures: Figures) -> dict[Place, Ad]:
        """The sums of each job whole, in the period in which it ended."""
        ended, *gained = self._ended()
        self._sums.update(self.jobs.groups(ended, self.terms, figures))
        # Percentiles do not add up, so a search server hands over the rows that gain jobs.
        percentiles = {name: each for name, each in figures.items() if each[0].function == "percentile"}
        more = {place: sums for each in gained for place, sums in self.jobs.groups(each, self.terms, figures)}
        for place, sums in more.items():
            self._add(place, {name: each for name, each in sums.items() if name not in percentiles})
        if more and percentiles:
            both = ended.narrowed(*self._around(more)).plus(self.jobs.ended_in_queue)
            for place, waits in self.jobs.groups(both, self.terms, percentiles):
                self._sums[place] |= waits if place in more else {}
        return self._sums

    def finished(self) -> dict[Place, Ad]:
        """A job costs what it would at the rates of its end."""
        self.counted({**_AT_THE_END, **sums_of(HOURS)})
        terms = [*self.terms, *(dimension(self.jobs.dataset, each) for each in self._model)]
        eras = (
            pairwise([self._asked.since, *self._cuts(self.rates.dates), self._asked.until])
            if self.rates
            else ()
        )
        for era in eras:
            for jobs in self._ended():
                for place, hours in self.jobs.groups(jobs.narrowed(*within((), *era)), terms, sums_of(HOURS)):
                    own = place[: len(self.terms)]
                    self._add(own, self._cost(hours, place[-1] if self._model else None, era[0]))
        return self._sums

    def when_used(self) -> dict[Place, Ad]:
        accounts, spans = self.accounts, set(map(self.span, self.counted(_AT_THE_END)))
        cuts = self._cuts([*(accounts.dates if accounts else ()), *(self.rates.dates if self.rates else ())])
        own = [name for name in self._by if name not in self._columns]
        by = list(dict.fromkeys([*own, *self._model, *([accounts.key] if accounts else [])]))
        for place, start, hours in self.jobs.parts(by, HOURS, cuts, spans, is_dated=True):
            cells, when = dict(zip(by, place, strict=True)), start or self._asked.since
            if accounts:
                if self._members and not self._members.holds(cells[accounts.key], when):
                    continue
                if (columns := accounts.at(cells[accounts.key], when)) is None and self._columns:
                    self.unlisted.add(cells[accounts.key])
                cells |= {name: (columns or {}).get(name.lower()) for name in self._columns}
            cost = self._cost(hours, cells.get("gpu_model"), when)
            self._add(tuple(cells[name] for name in self._by), hours | cost)
        return {
            place: sums
            for place, sums in self._sums.items()
            if any(round(sums.get(name) or 0, 6) > 0 for name in ("jobs", "core_hours", "gpu_hours"))
        }

    def waste(self) -> dict[Place, Ad]:
        """A running job counts as if it had ended when it was last seen."""
        live = self.jobs.live(Condition("JobStatus", "in", RUNS))
        running = [job | {"@timestamp": iso(job["RunEndDate"])} for job in live.documents()] if live else []
        jobs = self.jobs.history.narrowed(*self._within, HAS_RUN).plus([*self.jobs.ended_in_queue, *running])
        return {place_of(values, self.terms): row for values, row in resources.waste(jobs, self.terms)}

    def hints(self) -> Iterator[str]:
        """For a `where` that no job passes: what may be mistyped."""
        chosen, data = self.jobs.filter, self.jobs.dataset
        for name in (each for each in chosen.names if not chosen.vocabulary.is_known(each)):
            near = chosen.vocabulary.nearest(name, data.accounts.columns if data.accounts else ())
            yield f"There is no attribute or column {name}." + f" Did you mean {near}?" * bool(near)
        if accounts := self.accounts:
            for column in sorted(data.account_columns(chosen.vocabulary, names_in(self._asked.where))):
                known = sorted(accounts.values(column.lower()))
                yield f"For {column}, {accounts.name} has {some_of(known, most=20) or 'nothing'}."

    def span(self, place: Place) -> Span:
        """The time that a row is about."""
        start, end = self._asked.since, self._asked.until
        for term, cell in zip(self.terms, place, strict=True):
            if term.key.period and isinstance(cell, int | float):
                start, end = max(start, cell), min(end, period_end(cell, term.key.period, term.key.zone))
        return start, end

    def _ended(self) -> list[Selection]:
        """A search server adds up its own, so there the jobs that are still in the queue are a second selection."""
        ended, in_queue = self.jobs.history.narrowed(*self._within), self.jobs.ended_in_queue
        if ended.is_local or not in_queue:
            return [ended.plus(in_queue)]
        return [ended, at_hand(self.jobs.filter, self._within, in_queue)]

    def _cuts(self, dates: Collection[float]) -> list[float]:
        return sorted({each for each in dates if self._asked.since < each < self._asked.until})

    def _cost(self, hours: Ad, model: object, when: float) -> Ad:
        self.modelless_gpu_hours += (hours["gpu_hours"] or 0) * bool(self._model and model is None)
        return {"cost": self.rates.cost(hours, model, when)} if self.rates else {}

    def _around(self, places: Collection[Place]) -> Iterator[Predicate]:
        """Tests that the jobs of these rows pass, and few others."""
        starts, ends = zip(*map(self.span, places), strict=True)
        yield from within((), min(starts), max(ends))
        for term, cells in zip(self.terms, zip(*places, strict=True), strict=True):
            if term.is_plain and term.key.field in OWN_FIELDS and all(type(each) is str for each in cells):
                yield Condition(term.key.field, "in", tuple(set(cells)))

    def _add(self, place: Place, figures: Ad) -> None:
        sums = self._sums[place]
        for name, value in figures.items():
            sums[name] = (sums.get(name) or 0) + (value or 0)
