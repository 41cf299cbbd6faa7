"""The columns of the accounts file in a question. A job has those of its user, group or project at a time."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property, partial
from itertools import pairwise

from condorbus.common.ads.values import Ad
from condorbus.common.config.settings import Index
from condorbus.common.errors import UsageError
from condorbus.common.units import LAST_DATE
from condorbus.consumers.accounting.accounts import Accounts
from condorbus.consumers.documents.fields import Fields
from condorbus.consumers.store.aggregates import Key
from condorbus.consumers.store.conditions import AllOf, AnyOf, Condition, Not, Predicate
from condorbus.consumers.store.local.frame import Frame, Value, text

from .filter import Filter
from .language.syntax import parse
from .language.tree import Node, conjuncts, constant, walk
from .language.vocabulary import Vocabulary
from .selection import within
from .terms import Term


def names_in(where: Sequence[str]) -> set[str]:
    return {node.value for each in where for node in walk(parse(each)) if node.op == "name"}


def column_term(accounts: Accounts, column: str, since: float, until: float, unlisted: set[object]) -> Term:
    """As of the document's time, which is in this period. Whoever has no row then is added to `unlisted`."""
    tests = [f"WHEN time >= {each} THEN {each}" for each in reversed(accounts.dates) if since < each < until]
    era = f"CASE {' '.join(tests)} ELSE {since} END" if tests else since

    def value(job: Ad) -> str | None:
        if (columns := accounts.at(**job)) is None:
            unlisted.add(job["name"])
        return columns[column] if columns else None

    def cell(frame: Frame) -> Value:
        whose = f"{{'name': {text(frame.value(accounts.field))}, 'when': ({era})::DOUBLE}}"
        return frame.mapped(whose, value)

    return Term(Key(f"({column})", "keyword"), (accounts.field,), lambda _: None, False, cell=cell)


class Membership:
    """The tests in a `--where` that are about the file. `names` gives all that the jobs have for its first column."""

    def __init__(
        self, accounts: Accounts, where: Sequence[str], names: Callable[[], Collection[str]]
    ) -> None:
        self._accounts, self._names = accounts, names
        vocabulary = Vocabulary("accounts", Fields(None, Index()))
        self._filter = Filter(vocabulary, where, expand=lambda tree: self._tests(tree, of_file=True))
        self._verdicts: dict[object, bool] = {}

    def rest(self, tree: Node) -> Node:
        """The tests that are about the job."""
        return self._tests(tree, of_file=False)

    def holds(self, name: object, when: float) -> bool:
        columns = self._accounts.at(name, when) or {}
        if (key := tuple(columns.items())) not in self._verdicts:
            self._verdicts[key] = self._filter.passes({n: v for n, v in columns.items() if v is not None})
        return self._verdicts[key]

    def ever(self) -> Predicate:
        """The jobs of those who pass at any time."""
        return AnyOf(tuple(self._whose({name for names in self._spans.values() for name in names})))

    def at_its_time(self, during: Callable[[float, float], list[Predicate]] | None = None) -> Predicate:
        """The jobs of those who passed at the document's time: when it ended, or was last seen.

        `during` gives the tests for a period, where another time counts.
        """
        during = during or partial(within, ())
        return AnyOf(
            tuple(
                AllOf((test, *during(*span)))
                for span, names in self._spans.items()
                for test in self._whose(names)
            )
        )

    @cached_property
    def _spans(self) -> dict[tuple[float, float], set[str | None]]:
        found: dict[tuple[float, float], set[str | None]] = {}
        for name in (*self._names(), None):
            dates = sorted({0, *(since for since, _ in self._accounts.history(name)), LAST_DATE})
            for span in (each for each in pairwise(dates) if self.holds(name, each[0])):
                found.setdefault(span, set()).add(name)
        return found

    def _whose(self, names: Collection[str | None]) -> Iterator[Predicate]:
        if known := sorted(filter(None, names)):
            yield Condition(self._accounts.field, "in", tuple(known))
        if None in names:
            yield Not(Condition(self._accounts.field, "exists"))

    def _tests(self, tree: Node, *, of_file: bool) -> Node:
        chosen = []
        for test in conjuncts(tree):
            names = {each.value.lower() for each in walk(test) if each.op == "name"}
            names -= {"true", "false", "undefined"}
            if (own := names.intersection(self._accounts.columns)) and names != own:
                raise UsageError(
                    f"{min(own)} is a column of {self._accounts.name}, and {min(names - own)} is none;"
                    " join their tests with `and`, and put text in quotes"
                )
            chosen += [test] * (bool(own) == of_file)
        return Node("&&", (*chosen, constant(True))) if chosen else constant(True)
