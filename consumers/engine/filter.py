"""Which documents a question is about."""

from collections.abc import Callable, Iterable
from datetime import UTC, tzinfo
from functools import cached_property

from condorbus.common.ads.values import Ad
from condorbus.consumers.store.conditions import PythonPredicate

from .language.evaluation import Evaluation
from .language.meaning import Meaning, job_test
from .language.operators import ERROR, truth
from .language.pushdown import Plan, Pushdown
from .language.syntax import parse
from .language.tree import Node, conjuncts, walk
from .language.vocabulary import Vocabulary

_PLACES = {"pool", "ScheddName"}


class Filter:
    """All of `where` must hold, and one of the ids in `jobs` must fit. Raises UsageError."""

    def __init__(
        self,
        vocabulary: Vocabulary,
        where: Iterable[str] = (),
        jobs: Iterable[str] = (),
        zone: tzinfo = UTC,
        expand: Callable[[Node], Node] = lambda tree: tree,
    ) -> None:
        """`expand` writes out names that only one command knows."""
        meaning = Meaning(vocabulary, zone)
        tests = [meaning.of_test(expand(parse(text))) for text in where]
        if ids := tuple(map(job_test, jobs)):
            tests.append(Node("||", ids) if len(ids) > 1 else ids[0])
        self.tree = Node("&&", tuple(tests)) if len(tests) != 1 else tests[0]
        self.remarks = meaning.remarks
        self.names = list(dict.fromkeys(each.value for each in walk(self.tree) if each.op == "name"))
        self.evaluation = Evaluation(self.tree, vocabulary)
        self.errors = 0
        """For how many documents it has been an error."""
        self.vocabulary = vocabulary

    def passes(self, document: Ad) -> bool:
        found = truth(self.evaluation.value(document))
        self.errors += found is ERROR
        return found is True

    def may_match(self, pool: str, schedd: str) -> bool:
        """False where the tests of `pool` and `ScheddName` alone rule out all their ads. The schedd may be unknown."""
        known = {"pool": pool} | ({"ScheddName": schedd} if schedd else {})
        return all(
            truth(test.value(known)) is True for names, test in self._of_places if names <= known.keys()
        )

    @cached_property
    def _of_places(self) -> list[tuple[set[str], Evaluation]]:
        tests = (({n.value for n in walk(each) if n.op == "name"}, each) for each in conjuncts(self.tree))
        found = [
            (names, Evaluation(each, self.vocabulary)) for names, each in tests if names and names <= _PLACES
        ]
        return [(names, test) for names, test in found if not test.is_unbounded]

    def in_python(self) -> PythonPredicate:
        needs_whole, passes = self.evaluation.needs_whole, self.passes
        return PythonPredicate(
            self.evaluation.fields, lambda part: None if needs_whole(part) else passes(part), passes
        )

    def plan(self, can_test: Callable[[str], bool]) -> Plan:
        return Pushdown(self.vocabulary, can_test).plan(self.tree)
