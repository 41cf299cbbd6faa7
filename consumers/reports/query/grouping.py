"""The rows of a question with `--by` or `--show`."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from datetime import tzinfo
from typing import Any

from condorbus.common.ads.measures import Unit
from condorbus.common.ads.values import Ad
from condorbus.common.config.settings import Index
from condorbus.common.errors import UsageError
from condorbus.common.units import iso
from condorbus.consumers.documents.fields import Fields
from condorbus.consumers.engine.language.vocabulary import Vocabulary
from condorbus.consumers.engine.selection import Selection
from condorbus.consumers.engine.terms import (
    MAX_TERMS,
    Term,
    attribute,
    figure,
    figures_in,
    group_key,
    unit_in,
)
from condorbus.consumers.store.aggregates import TIME, Figure, Key, from_cell, period_label
from condorbus.consumers.store.local.grouping import sort, sorted_here

from .options import QueryOptions

DIGITS = 10
"""Of a figure with a fraction. Past them a sum depends on its order, which differs between the stores."""
_COUNTS = ("count", "distinct")


class Grouping:
    def __init__(self, question: QueryOptions, vocabulary: Vocabulary, zone: tzinfo) -> None:
        self._question = question
        self._by = {name: group_key(vocabulary, name, zone) for name in question.by}
        self.names = list(dict.fromkeys((*self._by, *(question.show or ["count"]))))
        if len(self.names) == len(self._by) or not self._by.keys().isdisjoint(question.show):
            raise UsageError("--by takes attributes, and --show takes figures such as count or sum(CoreHr)")
        has_period = any(term.key.period for term in self._by.values())
        if has_period and not question.is_past:
            raise UsageError(f"only records have periods; --at shows the {question.kind} ads of a past time")
        order = [*question.sort] or ([] if has_period else [f"-{self.names[len(self._by)]}"])
        as_typed = {name.lower(): name for name in self.names}
        self._sort = [(as_typed.get(n.lstrip("-").lower(), n.lstrip("-")), n[0] == "-") for n in order]
        shown = [*self.names[len(self._by) :], *(name for name, _ in self._sort if name not in self._by)]
        parts = {name: figures_in(name) for name in shown}
        if any("(" not in name and not parts[name][1] for name, _ in self._sort if name not in self._by):
            raise UsageError(
                f"groups sort by a figure, or by what they are grouped by: {', '.join(self.names)}"
            )
        self._calculations = {
            name: (_calculation(name, outer, len(inner)), inner)
            for name, (outer, inner) in parts.items()
            if inner and outer != "f0"
        }
        wanted = (
            each for name in shown for each in (parts[name][1] if name in self._calculations else [name])
        )
        self._figures = {name: figure(vocabulary, name, zone) for name in wanted}
        if len(self._by) + len(self._figures) > MAX_TERMS:
            raise UsageError(f"--by and --show take {MAX_TERMS} names together")
        self._keys = [Key(name, descending=each) for name, each in self._sort] + list(map(Key, self._by))
        question.check_after(self._keys)
        self.terms = [*self._by.values(), *(term for _, term in self._figures.values() if term)]
        self._left_out: Counter[str] = Counter()
        self._estimated: set[Figure] = set()
        self._totals = {
            name: 0.0 for name, (made, _) in self._figures.items() if made.function in ("count", "sum")
        }
        self.groups = self.ads = 0
        """How many there are in all, once the first row has been taken."""

    def rows(self, selection: Selection) -> Iterator[tuple[Ad, Ad]]:
        """Each with what `sort_key` takes."""
        keys, after = self._keys, self._question.after
        rows = ((row, self.sort_key(row)) for row in self._unsorted(selection))
        if after:
            rows = (each for each in rows if sorted_here([(False, each[1]), (True, after)], keys)[0])
        for row in sort(rows, keys, self._question.stop):
            yield {name: self._shown(name, row[name]) for name in self.names}, row

    def sort_key(self, group: Ad) -> tuple[Any, ...]:
        return tuple(group[key.field] for key in self._keys)

    def totals(self) -> Ad | None:
        """Of the figures that add up."""
        shown = {
            name: _tidy(float(each), Key("")) for name, each in self._totals.items() if name in self.names
        }
        return shown if shown and self._by and self._question.stop != 0 else None

    def unit(self, name: str) -> Unit | None:
        if name in self._by:
            return None if self._by[name].key.period else unit_in(name, self._question.kind)
        if name in self._calculations:
            return None
        made, _ = self._figures[name]
        unit = (
            unit_in(made.of.field, self._question.kind) if made.of and made.function not in _COUNTS else None
        )
        return None if unit and (unit.of, made.function) == ("date", "sum") else unit

    def remarks(self) -> Iterator[str]:
        for name, count in self._left_out.items():
            if count:
                shown = name[1:-1] if name[0] == "(" else name
                yield f"{count} of {self.ads} ads have no number in {shown}, and its figures leave them out."
        if names := [name for name, (made, _) in self._figures.items() if made in self._estimated]:
            yield f"There are so many values that the search server has estimated {', '.join(names)}."

    def _unsorted(self, selection: Selection) -> Iterator[Ad]:
        of_numbers = {t.key.field: t for f, t in self._figures.values() if t and f.function not in _COUNTS}
        checks: Sequence[tuple[Figure, Term | None]] = [
            *((Figure("numbers", term.key), term) for term in of_numbers.values()),
            (Figure("count"), None),
        ]
        found = selection.groups(list(self._by.values()), [*self._figures.values(), *checks])
        self._estimated = selection.estimated
        for *values, count in found:
            row = dict(zip([*self._by, *self._figures], values, strict=False))
            numbers = dict(zip(of_numbers, values[len(row) :], strict=True))
            for name, (made, _) in self._figures.items():
                if made.of and made.function not in _COUNTS:
                    row[name] = _tidy(row[name], made.of) if numbers[made.of.field] else None
            for name, (calculate, inner) in self._calculations.items():
                reals = {f"f{at}": float(row[each]) for at, each in enumerate(inner) if row[each] is not None}
                row[name] = _tidy(calculate(reals), Key(""))
            self._left_out.update({name: count - each for name, each in numbers.items()})
            self.groups, self.ads = self.groups + 1, self.ads + count
            for name in self._totals:
                self._totals[name] += row[name] or 0
            yield row

    def _shown(self, name: str, value: Any) -> Any:
        if name in self._calculations:
            return value
        made = self._figures[name][0] if name in self._figures else None
        key = self._by[name].key if made is None else None if made.function in (*_COUNTS, "sum") else made.of
        if key is None or key.field != TIME.field or value is None:
            return value
        return period_label(value, key.period, key.zone) if key.period else iso(value)


def _calculation(written: str, outer: str, figures: int) -> Callable[[Ad], Any]:
    """Figures count as reals, so that a quotient keeps its fraction."""
    term = attribute(Vocabulary("", Fields(None, Index())), f"({outer})")
    if strangers := set(term.fields) - {f"f{at}" for at in range(figures)}:
        raise UsageError(f"in {written}, {min(strangers)} stands outside a figure such as sum(…)")
    return term.value


def _tidy(value: Any, key: Key) -> Any:
    if not isinstance(value, float) or key.field == TIME.field:
        return value
    return from_cell(float(f"{value:.{DIGITS}g}") if abs(value) < 10**DIGITS else round(value, 0))
