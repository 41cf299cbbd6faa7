"""The documents that pass a filter, sorted or grouped: by the store where it can, and else here."""

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property, partial
from operator import itemgetter
from typing import Any

from condorbus.common.ads.values import Ad
from condorbus.common.units import LAST_DATE, iso
from condorbus.consumers.store import Store
from condorbus.consumers.store.aggregates import TIME, Figure, Order, keys_of
from condorbus.consumers.store.conditions import Condition, Not, Predicate, PythonPredicate, in_python

from . import scratch
from .filter import Filter
from .language.pushdown import NOTHING
from .terms import Term


class Selection:
    """`within` narrows the documents before the filter sees them. Without a store they are those `at_hand`."""

    def __init__(
        self,
        chosen: Filter,
        within: Sequence[Predicate],
        store: Store | None = None,
        pattern: str = "",
        at_hand: Sequence[Ad] = (),
    ) -> None:
        self.estimated: set[Figure] = set()
        """The figures that `groups` has only estimated."""
        self.store, self._pattern, self._at_hand = store, pattern, at_hand
        self.filter, self._within = chosen, within
        self._plan = chosen.plan(partial(store.can_test, pattern) if store else lambda _: False)
        self._candidates = [*within, *self._plan.candidates]

    def narrowed_by(self, other: Filter) -> "Selection":
        """The same documents, with another filter in the place of this one."""
        return Selection(other, self._within, self.store, self._pattern, self._at_hand)

    def documents(
        self, fields: Sequence[str] | None = None, order: Order = "any", limit: int | None = None
    ) -> Iterator[Ad]:
        check = [] if self._plan.doubt == NOTHING else [self.filter.in_python()]
        return self._search([*self._candidates, *check], fields, order, limit)

    def is_empty(self) -> bool:
        return next(self.documents((), limit=1), None) is None

    def count(self) -> int | None:
        """None where that would take reading the store's documents."""
        if self.store is None:
            return sum(1 for _ in self.documents())
        return None if self._exact is None else self.store.count(self._pattern, self._exact)

    def sorted(self, fields: Sequence[str] | None, terms: Sequence[Term], limit: int | None) -> Iterator[Ad]:
        if self._can_arrange(self._candidates, terms):
            return self.documents(fields, [term.key for term in terms], limit)
        documents = self.documents(None if fields is None else [*fields, *_fields(terms)])
        rows = ((document, [term.cell(document) for term in terms]) for document in documents)
        return scratch.sort(rows, [term.key for term in terms], limit)

    def groups(
        self, by: Sequence[Term], figures: Sequence[tuple[Figure, Term | None]], tested: Sequence[Term] = ()
    ) -> Iterator[tuple[Any, ...]]:
        """The keys and the figures of each group, in any order. `tested` are the fields in a figure's `only`."""
        terms = [*by, *(term for _, term in figures if term), *tested]
        keys, wanted = [term.key for term in by], [figure for figure, _ in figures]
        if self.store and self._exact is not None and self._can_arrange(self._exact, terms):
            return self.store.group(self._pattern, self._exact, keys, wanted, self.estimated.add)
        distinct = {term.key.field: term for term in terms}
        rows = ([term.cell(each) for term in distinct.values()] for each in self.documents(_fields(terms)))
        return scratch.group(list(distinct), rows, keys, wanted)

    @cached_property
    def _exact(self) -> list[Predicate] | None:
        """Tests that the matches pass and no other document, if the store can make such."""
        doubt = self._plan.doubt
        if doubt is None or doubt == NOTHING:
            return None if doubt is None else self._candidates
        odd_match = next(
            self._search([*self._candidates, doubt, self.filter.in_python()], (), "any", 1), None
        )
        return [*self._candidates, Not(doubt)] if odd_match is None else None

    def _can_arrange(self, where: Sequence[Predicate], terms: Sequence[Term]) -> bool:
        if self.store is None or not all(term.is_plain for term in terms):
            return False
        return self.store.can_arrange(self._pattern, where, [term.key for term in terms])

    def _search(
        self,
        where: Sequence[Predicate | PythonPredicate],
        fields: Sequence[str] | None,
        order: Order,
        limit: int | None,
    ) -> Iterator[Ad]:
        if self.store:
            return self.store.search(self._pattern, where, fields=fields, order=order, limit=limit)
        checks = [each if isinstance(each, PythonPredicate) else in_python(each) for each in where]
        found = [each for each in self._at_hand if all(check.by_whole(each) for check in checks)]
        for key in reversed(keys_of(order)):
            found.sort(key=itemgetter(key.field), reverse=key.descending)
        return iter(found[:limit])


def _fields(terms: Sequence[Term]) -> list[str]:
    return [field for term in terms for field in term.fields]


def within(pools: Collection[str], since: float = 0, until: float = LAST_DATE) -> list[Predicate]:
    """No pools means all."""
    tests: list[Predicate] = [Condition("pool", "in", tuple(pools))] if pools else []
    tests += [Condition(TIME.field, ">=", iso(since))] if since > 0 else []
    return tests + ([Condition(TIME.field, "<", iso(max(0, until)))] if until < LAST_DATE else [])
