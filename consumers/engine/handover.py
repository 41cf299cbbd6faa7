"""A selection on a search server. That does what it can do exactly, and hands documents to DuckDB for the rest."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import chain, islice
from typing import Any, Self, cast

from condorbus.common.ads.values import Ad
from condorbus.consumers.store import Store
from condorbus.consumers.store.aggregates import TIME, Figure, Key, Order
from condorbus.consumers.store.base import SearchServer
from condorbus.consumers.store.conditions import AllOf, Not, Predicate, PythonPredicate, in_python
from condorbus.consumers.store.local.frame import Frame
from condorbus.consumers.store.local.grouping import Cells
from condorbus.consumers.store.local.segments import Segments

from .filter import Filter
from .language.pushdown import NOTHING, Plan
from .selection import Selection
from .terms import Term


def stored_selection(chosen: Filter, within: Sequence[Predicate], store: Store, pattern: str) -> Selection:
    if store.is_embedded:
        return Selection(chosen, within, partial(store.segments, pattern))
    return _OnServer(chosen, within, cast(SearchServer, store), pattern)


class _OnServer(Selection):
    is_local = False

    def __init__(
        self, chosen: Filter, within: Sequence[Predicate], server: SearchServer, pattern: str
    ) -> None:
        super().__init__(chosen, within, partial(server.segments, pattern))
        self._server, self._pattern = server, pattern
        self._parts: Sequence[Predicate] | None = None
        self._may_use_values = True

    def in_parts(self, parts: Sequence[Predicate]) -> Self:
        return self._but(_parts=parts)

    def documents(
        self, fields: Sequence[str] | None = None, order: Order = "any", limit: int | None = None
    ) -> Iterator[Ad]:
        if self._more and order == "any":
            return islice(chain(self._passing_more(), self._search(fields, order, limit)), limit)
        if self._more:
            return Selection.documents(self._but(_may_use_values=False), fields, order, limit)
        return self._search(fields, order, limit)

    def count(self) -> int | None:
        return (
            None if self._exact is None or self._is_pieced else self._server.count(self._pattern, self._exact)
        )

    def sorted(
        self,
        fields: Sequence[str] | None,
        terms: Sequence[Term],
        limit: int | None,
        after: Sequence[Any] = (),
    ) -> Iterator[Ad]:
        if self._can_arrange(self._candidates, terms):
            return self._search(fields, [term.key for term in terms], limit, after)
        # The rows are shown, so they must be as they are stored.
        return Selection.sorted(self._but(_may_use_values=False), fields, terms, limit, after)

    def groups(
        self, by: Sequence[Term], figures: Sequence[tuple[Figure, Term | None]]
    ) -> Iterator[tuple[Any, ...]]:
        if self._exact is not None and self._can_arrange(self._exact, [*by, *(t for _, t in figures if t)]):
            keys, wanted = [term.key for term in by], [figure for figure, _ in figures]
            return self._server.group(self._pattern, self._exact, keys, wanted, self.estimated.add)
        return super().groups(by, figures)

    def frame(self, fields: Iterable[str] | None, terms: Sequence[Term] = ()) -> tuple[Frame, Cells]:
        is_whole = fields is None or any(term.evaluation and term.evaluation.is_unbounded for term in terms)
        is_calculated = is_whole or not self._may_use_values or any(term.evaluation for term in terms)

        def handed_over(wanted: list[str]) -> Segments:
            names = list(dict.fromkeys([TIME.field, *wanted]))
            found = None if is_calculated else self._values(names)
            found = found or self._search(None if is_whole else names, "any", None)
            return Segments().plus(chain(found, self._passing_more()))

        frame, led_to = self._loaded(handed_over, list(fields or ()), terms)
        return frame, self._cells(frame, terms, led_to)

    def _passing_more(self) -> Iterator[Ad]:
        is_within = in_python(AllOf(tuple(self._within))).by_whole
        return (each for each in self._more if is_within(each) and self.filter.passes(each))

    def _values(self, names: list[str]) -> Iterator[Ad] | None:
        """None where the server's index does not have them exactly. There 4 and 4.0 are one."""
        vocabulary = self.filter.vocabulary
        if self._exact is None or not all(map(vocabulary.is_searchable, names)):
            return None
        # A field of text has been given numbers too, which its index has as text.
        if any(each.endswith("_NUMBER") for name in names for each in vocabulary.stand_ins(name)):
            return None
        keys = [Key(field.name, field.type) for field in filter(None, map(vocabulary.field, names))]
        if not self._server.can_arrange(self._pattern, self._exact, keys):
            return None
        parts = [AllOf(())] if self._parts is None else self._parts
        return chain.from_iterable(
            self._server.values(self._pattern, [*self._exact, part], keys) for part in parts
        )

    def _search(
        self, fields: Sequence[str] | None, order: Order, limit: int | None, after: Sequence[Any] = ()
    ) -> Iterator[Ad]:
        where: list[Predicate | PythonPredicate] = [*self._candidates]
        where += [] if self._plan.doubt == NOTHING else [self.filter.in_python()]
        search = partial(
            self._server.search, self._pattern, fields=fields, order=order, limit=limit, after=after
        )
        if self._parts is None:
            return search(where)
        assert order == "any"
        return chain.from_iterable(search([*where, part]) for part in self._parts)

    @cached_property
    def _plan(self) -> Plan:
        return self.filter.plan(lambda _: True)

    @property
    def _is_pieced(self) -> bool:
        return bool(self._more) or self._parts is not None

    @property
    def _candidates(self) -> list[Predicate]:
        return [*self._within, *self._plan.candidates]

    @cached_property
    def _exact(self) -> list[Predicate] | None:
        """Tests that the matches pass and no other document, if the server can make such."""
        if (doubt := self._plan.doubt) is None:
            return None
        if doubt == NOTHING:
            return self._candidates
        odd: list[Predicate | PythonPredicate] = [*self._candidates, doubt, self.filter.in_python()]
        has_odd_match = next(self._server.search(self._pattern, odd, fields=(), limit=1), None) is not None
        return None if has_odd_match else [*self._candidates, Not(doubt)]

    def _can_arrange(self, where: Sequence[Predicate], terms: Sequence[Term]) -> bool:
        is_plain = not self._is_pieced and all(term.is_plain for term in terms)
        return is_plain and self._server.can_arrange(self._pattern, where, [term.key for term in terms])
