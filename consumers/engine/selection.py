"""The documents that pass a filter, sorted or grouped by DuckDB."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from copy import copy
from functools import cached_property
from typing import Any, Self

from condorbus.common.ads.values import Ad
from condorbus.common.classad.raw import names_in
from condorbus.common.units import LAST_DATE, iso
from condorbus.consumers.store.aggregates import TIME, Figure, Key, Order, keys_of
from condorbus.consumers.store.conditions import AnyOf, Condition, Predicate, fields_in
from condorbus.consumers.store.local import grouping
from condorbus.consumers.store.local.frame import Frame, Value, is_set, text
from condorbus.consumers.store.local.grouping import Cells
from condorbus.consumers.store.local.predicates import passes
from condorbus.consumers.store.local.segments import PRUNED_BY, Segments

from .filter import Filter
from .language.compiler import compiled, in_its_place
from .language.evaluation import Evaluation
from .language.operators import ERROR, truth
from .language.tree import conjuncts
from .terms import Term

FEW = 1001
Source = Callable[[Sequence[Predicate]], Segments]
"""Gives at least the documents that pass these tests."""
_WHOSE = ("Owner", "ClusterId", "GLIDEIN_Site", "Name", "pool")
"""These say whose budget of time pays for an expression in an ad."""


class Selection:
    """`within` narrows the documents before the filter sees them."""

    is_local = True
    """Whether DuckDB reads the documents where they are."""

    def __init__(self, chosen: Filter, within: Sequence[Predicate], source: Source) -> None:
        self.estimated: set[Figure] = set()
        """The figures that `groups` has only estimated."""
        self.filter, self._within, self._source = chosen, within, source
        self._more: Sequence[Ad] = ()

    def narrowed(self, *tests: Predicate) -> Self:
        return self._but(_within=[*self._within, *tests])

    def narrowed_by(self, other: Filter) -> Self:
        """The same documents, with another filter in the place of this one."""
        return self._but(filter=other)

    def in_parts(self, parts: Sequence[Predicate]) -> Self:
        """Those that pass one of these, which a search server is asked for in turn. None passes two."""
        return self.narrowed(AnyOf(tuple(parts)))

    def plus(self, documents: Sequence[Ad]) -> Self:
        """With those of these that pass too."""
        return self._but(_more=[*self._more, *documents])

    def documents(
        self, fields: Sequence[str] | None = None, order: Order = "any", limit: int | None = None
    ) -> Iterator[Ad]:
        keys = keys_of(order)
        frame, _ = self.frame([*(self._early(fields, limit) or ()), *(key.field for key in keys)])
        return grouping.documents(frame, grouping.stored_cells(frame, keys), keys, fields, limit)

    def is_empty(self) -> bool:
        return next(self.documents((), limit=1), None) is None

    def count(self) -> int | None:
        """None where that would take fetching a search server's documents."""
        return int(next(self.groups((), [(Figure("count"), None)]))[0])

    def sorted(
        self,
        fields: Sequence[str] | None,
        terms: Sequence[Term],
        limit: int | None,
        after: Sequence[Any] = (),
    ) -> Iterator[Ad]:
        """`after` has a value for each term, and only the documents that sort later come."""
        frame, cells = self.frame(self._early(fields, limit), terms)
        keys = [term.key for term in terms]
        if after:
            frame.keep(grouping.is_after(cells, keys, after))
        return grouping.documents(frame, cells, keys, fields, limit)

    def groups(
        self, by: Sequence[Term], figures: Sequence[tuple[Figure, Term | None]]
    ) -> Iterator[tuple[Any, ...]]:
        """The keys and the figures of each group, in any order."""
        tested = fields_in(figure.only for figure, _ in figures if figure.only)
        frame, cells = self.frame(tested, [*by, *(term for _, term in figures if term)])
        return grouping.groups(frame, cells, [term.key for term in by], [figure for figure, _ in figures])

    def frame(self, fields: Iterable[str] | None, terms: Sequence[Term] = ()) -> tuple[Frame, Cells]:
        """For SQL of one's own, with these fields and the cell of each term. None means that whole ones are fetched."""
        tests = [Evaluation(each, self.filter.vocabulary) for each in conjuncts(self.filter.tree)]
        wanted = [*(fields or ()), *fields_in(self._within)]
        frame, led_to = self._loaded(lambda _: self._segments, wanted, terms, tests)
        for each in self._within:
            frame.keep(passes(frame, each))
        ready = [(test, *compiled(test.tree, frame, self.filter.vocabulary, as_test=True)) for test in tests]
        # What Python has to work out, it works out for the rows that are left.
        for test, value, doubts in sorted(ready, key=lambda each: (each[2] == ["TRUE"], bool(each[2]))):
            self._keep(frame, test, value, doubts, led_to)
        return frame, self._cells(frame, terms, led_to)

    @cached_property
    def _segments(self) -> Segments:
        plan = self.filter.plan(lambda field: field in PRUNED_BY)
        return self._source([*self._within, *plan.candidates]).plus(self._more)

    def _early(self, fields: Sequence[str] | None, limit: int | None) -> Sequence[str] | None:
        """The fields to sort along with the keys. Those of a few documents are sooner fetched afterwards."""
        return () if self.is_local and limit is not None and limit <= FEW else fields

    def _but(self, **changes: object) -> Self:
        other = copy(self)
        vars(other).update(changes)
        for name in ("_segments", "_plan", "_exact"):
            vars(other).pop(name, None)
        return other

    def _loaded(
        self,
        segments_with: Callable[[list[str]], Segments],
        fields: Sequence[str],
        terms: Sequence[Term],
        tests: Sequence[Evaluation] = (),
    ) -> tuple[Frame, list[str]]:
        """An attribute that is only an expression needs the fields that it names. Those are returned too."""
        vocabulary, evaluations = (
            self.filter.vocabulary,
            [*tests, *(t.evaluation for t in terms if t.evaluation)],
        )
        evaluated = [field for each in evaluations for field in each.fields]
        led_to, texts = list[str](), set[str]()
        while True:
            wanted = [*fields, *(field for term in terms for field in term.fields), *evaluated, *led_to]
            frame, news = Frame(segments_with(wanted), wanted), set[str]()
            for field in {each for each in (*evaluated, *led_to) if each.endswith("_EXPR")} - texts:
                texts.add(field)
                if (name := field.removesuffix("_EXPR")) in frame.fields and "text" in frame.value(field):
                    own = f"{frame} AND NOT {is_set(frame.value(name))}"
                    found = frame.rows(f"SELECT DISTINCT {text(frame.value(field))} FROM {own}")
                    for (expression,) in (row for row in found if row[0]):
                        news.update(_WHOSE, map(vocabulary.spelt, names_in(expression)))
            news.update([each for name in news for each in vocabulary.stand_ins(name)])
            if not news.difference(led_to):
                return frame, led_to
            led_to += sorted(news.difference(led_to))

    def _keep(
        self, frame: Frame, test: Evaluation, value: Value, doubts: list[str], led_to: list[str]
    ) -> None:
        def verdict(document: Ad) -> bool | str:
            return "error" if (found := truth(test.value(document))) is ERROR else found is True

        found = frame.settled(value, doubts, _inputs(test, led_to), verdict)
        if "text" in found:
            [(errors,)] = frame.rows(f"SELECT count({found['text']}) FROM {frame}")
            self.filter.errors = max(self.filter.errors, errors)
        frame.keep(found.get("bool", "FALSE"))

    def _cells(self, frame: Frame, terms: Sequence[Term], led_to: list[str]) -> Cells:
        cells: dict[Key, Value] = {}
        for term in {term.key: term for term in terms}.values():
            if term.cell:
                cells[term.key] = term.cell(frame)
                continue
            inputs: Sequence[str] | None = term.fields
            if term.evaluation:
                value, doubts = compiled(term.evaluation.tree, frame, self.filter.vocabulary)
                inputs = _inputs(term.evaluation, led_to)
            elif self.filter.vocabulary.may_be_spelt_otherwise(term.key.field):
                value, doubts, inputs = {}, ["TRUE"], None
            elif term.key.field == term.fields[0]:
                value, doubts = (
                    frame.value(term.key.field),
                    in_its_place(frame, term.fields[0], term.fields[1:]),
                )
            else:
                value, doubts = {}, ["TRUE"]
            cells[term.key] = grouping.cell_of(frame, term.key, value, doubts, inputs, term.value)
        return cells


def _inputs(evaluation: Evaluation, led_to: list[str]) -> list[str] | None:
    has_expressions = any(field.endswith("_EXPR") for field in evaluation.fields)
    return None if evaluation.is_unbounded else [*evaluation.fields, *(led_to if has_expressions else ())]


def at_hand(chosen: Filter, tests: Sequence[Predicate], documents: Sequence[Ad]) -> Selection:
    return Selection(chosen, tests, lambda _: Segments()).plus(documents)


def within(pools: Collection[str], since: float = 0, until: float = LAST_DATE) -> list[Predicate]:
    """No pools means all."""
    tests: list[Predicate] = [Condition("pool", "in", tuple(pools))] if pools else []
    tests += [Condition(TIME.field, ">=", iso(since))] if since > 0 else []
    return tests + ([Condition(TIME.field, "<", iso(max(0, until)))] if until < LAST_DATE else [])
