"""Answers a question, from the store or from documents at hand, and says what could mislead."""

from collections.abc import Iterator, Sequence
from typing import Any

from condorbus.common.ads.catalogue import ATTRIBUTES
from condorbus.common.ads.values import Ad
from condorbus.common.classad.raw import quoted, unparse
from condorbus.common.units import LAST_DATE, parse_range, parse_time
from condorbus.consumers.engine.dataset import Dataset
from condorbus.consumers.engine.filter import Filter
from condorbus.consumers.engine.language.tree import conjuncts, walk
from condorbus.consumers.engine.result import Column, Period, Result
from condorbus.consumers.engine.selection import Selection, within
from condorbus.consumers.engine.terms import unit_in
from condorbus.consumers.health.doubts import Coverage
from condorbus.consumers.health.freshness import last_polls

from . import remarks
from .grouping import Grouping
from .listing import Listing
from .options import QueryOptions
from .samples import nearest_samples

_USUAL_ERRORS = "as for a wrong function or argument, or text compared with a number."


class Answer:
    """Raises UsageError for a question that makes no sense."""

    def __init__(self, question: QueryOptions, data: Dataset) -> None:
        self._question, self._data = question, data
        self._store = store = data.store if data.is_stored(question.kind) else None
        self._vocabulary = vocabulary = data.vocabulary(question.kind)
        self._times = parse_range(question.since, question.until, data.zone)
        tests, remarks, self._of_samples = within((), *self._times), list[str](), Coverage()
        if question.at and store:
            when = parse_time(question.at, zone=data.zone)
            test, remarks, self._of_samples = nearest_samples(data, store, question, when)
            tests.append(test)
        self._selection = data.select(
            question.kind, tests, question.where, question.jobs, pattern=question.pattern
        )
        self.filter = self._selection.filter
        self._shape = (
            Grouping(question, vocabulary, data.zone)
            if question.is_grouped
            else Listing(question, vocabulary, data.zone, self.filter.names)
        )
        self._is_empty = True
        self.sort_key: tuple[Any, ...] = ()
        """See `Query.page`."""
        self.result = Result(
            columns=self.columns(self._shape.names),
            remarks=remarks,
            offset=question.offset,
            limit=question.limit,
            period=Period.of(*self._times) if question.is_past else None,
            timezone=str(data.zone),
        )
        """Without its rows, and final once those are taken."""

    @property
    def asked_about(self) -> list[str]:
        """The attributes that the question names."""
        return list(
            dict.fromkeys([*self.filter.names, *(name for term in self._shape.terms for name in term.names)])
        )

    def columns(self, names: Sequence[str]) -> list[Column]:
        shape, kind = self._shape, self._question.kind
        if isinstance(shape, Grouping):
            return [Column(name, "", shape.unit(name), name not in self._question.by) for name in names]
        return [Column(name, unit=unit_in(name, kind)) for name in names]

    def rows(self) -> Iterator[Ad]:
        question, shape, result, count = self._question, self._shape, self.result, 0
        self._is_empty = question.limit != 0 and not question.after
        coverage = (
            self._of_samples
            if question.at
            else self._data.coverage(question.kind, *self._times, self.filter.may_match)
        )
        for count, (row, source) in enumerate(shape.rows(self._selection), 1):
            if count + 1 == question.stop:
                self.sort_key = shape.sort_key(source)
            self._is_empty = isinstance(shape, Grouping) and not shape.ads
            if count > question.offset:
                yield row
        is_cut = count == question.stop
        if isinstance(shape, Grouping):
            result.total, result.totals = shape.groups if question.stop != 0 else None, shape.totals()
        elif is_cut or question.after:
            result.total = self._selection.count() if question.counts else None
        else:
            result.total = count
        result.remarks += self._remarks()
        result.covered_by(coverage if question.at else self._relevant(coverage, is_cut))

    def _relevant(self, found: Coverage, is_cut: bool) -> Coverage:
        question = self._question
        if self._store and question.is_past and not (question.is_grouped or self._is_empty):
            if question.jobs:
                return found.only(lambda _: False) if all("." in job for job in question.jobs) else found
            if is_cut and not (question.since or question.sort):
                # The newest records do not depend on those from before the first.
                return found.only(lambda doubt: doubt.since > 0 or doubt.until == LAST_DATE)
        return found

    def _remarks(self) -> list[str]:
        question, data, found = self._question, self._data, list[str]()
        is_gone = question.kind == "job" and question.jobs
        elsewhere = (
            [f"If it has finished, try `condorbus query history {question.jobs[0]}`."] if is_gone else []
        )
        if self._is_empty and self._with("true").is_empty():
            return [remarks.of_no_ads(question, self._store, data.pools), *elsewhere]
        if self._is_empty:
            found += ["Nothing matches.", *self.filter.remarks, *elsewhere]
        if self._is_empty and self.filter.errors:
            found.append(f"The query was an error for {self.filter.errors} ads, {_USUAL_ERRORS}")
        found += self._of_pools_left_out()
        grouped_by = (
            [name for term in self._shape.terms for name in term.names] if question.is_grouped else []
        )
        of_lean = self._of_lean_ads()
        for name in self._needed():
            why = remarks.why_not_kept(question, data, name) if self._store else ""
            if self._no_ad_has(name, is_likely=self._is_empty or bool(why)):
                may_be_text = name in self.filter.names and not of_lean
                found.append(remarks.of_absent(self._vocabulary, name, why, is_tested=may_be_text))
            elif (self._is_empty or name in grouped_by) and self._is_never_known(name):
                found.append(f"{name} is an expression with no value of its own; its text is in {name}_EXPR.")
        return [*found, *of_lean, *(self._shape.remarks() if isinstance(self._shape, Grouping) else ())]

    def _needed(self) -> list[str]:
        """Of the attributes that it names, all but the well-known ones that are one of several places to look in."""
        either = (node for test in conjuncts(self.filter.tree) if test.op == "||" for node in walk(test))
        spare = {node.value for node in either if node.op == "name" and self._vocabulary.fixed(node.value)}
        return [name for name in self.asked_about if name not in spare]

    def _of_pools_left_out(self) -> list[str]:
        question, store = self._question, self._store
        pools = set(
            self._data.pools or (pool for pool, _ in (last_polls(store) if store and question.at else ()))
        )
        what = "sample of that time" if question.at else f"such {question.kind} ads"
        lacking = [
            pool
            for pool in sorted(pools)
            if store and len(pools) > 1 and self._with(f"pool == {unparse(pool)}").is_empty()
        ]
        return [f"The pool {pool} has no {what}." for pool in lacking]

    def _of_lean_ads(self) -> list[str]:
        if not (
            self._store and (remark := remarks.of_lean_ads(self._question, self._data, self.asked_about))
        ):
            return []
        lean = Filter(self._vocabulary, ["partial == true"], self._question.jobs)
        return [] if self._selection.narrowed_by(lean).is_empty() else [remark]

    def _is_never_known(self, name: str) -> bool:
        is_expression = f"{name}_EXPR" in self._vocabulary.stand_ins(name)
        return is_expression and self._with(f"{quoted(name)} != undefined").is_empty()

    def _no_ad_has(self, name: str, *, is_likely: bool) -> bool:
        """Looking can take a pass over all ads, so it is done only where there is cause."""
        vocabulary = self._vocabulary
        if not vocabulary.is_known(name) and not vocabulary.may_be_spelt_otherwise(name):
            return True
        is_foreign = (
            bool(vocabulary.family) and name.lower() in ATTRIBUTES and not vocabulary.is_catalogued(name)
        )
        names = [name, *vocabulary.stand_ins(name)]
        has_it = " || ".join(f"{quoted(each)} != undefined" for each in names)
        return (is_likely or is_foreign) and self._with(has_it).is_empty()

    def _with(self, where: str) -> Selection:
        return self._selection.narrowed_by(Filter(self._vocabulary, [where]))
