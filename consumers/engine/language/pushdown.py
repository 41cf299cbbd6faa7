"""What a store can test of a query.

A store knows true and false, where ClassAds also have undefined and error, and it sees only the values that fit
their fields. So each test comes with the documents for which it is not to be trusted.
"""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from condorbus.common.ads.derived import OWN_FIELDS
from condorbus.common.units import LAST_DATE, iso
from condorbus.consumers.documents.fields import Field
from condorbus.consumers.store.conditions import (
    LONG_TEXT,
    AllOf,
    AnyOf,
    Condition,
    Not,
    Predicate,
    conditions_in,
)

from .operators import COMPARISONS, NUMBERS, Literal
from .tree import Node, conjuncts, equalities
from .vocabulary import Vocabulary

MAX_DEPTH = 6
MAX_CONDITIONS = 300
MAX_TEXT = 200
"""Search servers refuse queries that are much deeper or longer."""
MANY = 8
EVERYTHING, NOTHING = AllOf(()), AnyOf(())
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
_LIKE_A_NUMBER = re.compile(r"[-.0-9].*|true|false", re.IGNORECASE | re.DOTALL)


class Plan(NamedTuple):
    candidates: list[Predicate]
    """Every match passes all of these."""
    doubt: Predicate | None
    """A candidate that does not pass this is a match. None where that can be said of no candidate."""


class Pushdown:
    def __init__(self, vocabulary: Vocabulary, can_test: Callable[[str], bool]) -> None:
        self._vocabulary = vocabulary
        self._can_test: Callable[[str], bool] = lambda name: vocabulary.is_searchable(name) and can_test(name)
        self._doubts: list[Predicate] = []
        self._is_exact = True

    def plan(self, tree: Node) -> Plan:
        candidates: list[Predicate] = []
        doubts, room = [], MAX_CONDITIONS
        for node in conjuncts(tree):
            self._doubts = []
            found = self._test(node, True, 0)
            test = _any([*(found.tests if isinstance(found, AnyOf) else [found]), *self._doubts])
            # The doubts stand in the query twice.
            if (size := _size(test, *dict.fromkeys(self._doubts))) > room:
                self._is_exact, self._doubts, size = False, [], _size(test := _loosened(test))
            if size <= room:
                room -= size
                candidates += [] if test == EVERYTHING else [test]
                doubts += self._doubts
        return Plan(candidates, _any(doubts) if self._is_exact else None)

    def _test(self, node: Node, wanted: bool, depth: int) -> Predicate:
        """For where the node is `wanted`, which is true or false."""
        if node.op == "!":
            return self._test(node.parts[0], not wanted, depth or 1)
        if node.op == "||" and wanted and len(node.parts) > MANY and self._can_test("job_id"):
            ids = [equalities(part) for part in node.parts]
            if all(list(each) == ["ClusterId", "ProcId"] for each in ids):
                return Condition(
                    "job_id", "in", tuple("{ClusterId}.{ProcId}".format_map(each) for each in ids)
                )
        if node.op in ("&&", "||") and depth < MAX_DEPTH:
            tests = [self._test(part, wanted, depth + 1) for part in node.parts]
            return AllOf(tuple(tests)) if (node.op == "&&") == wanted else _any(tests)
        if node.op == "value" and (node.value is None or type(node.value) in NUMBERS):
            return EVERYTHING if node.value is not None and bool(node.value) == wanted else NOTHING
        found = self._leaf(node, is_alone=not depth)
        self._is_exact &= found is not None
        return EVERYTHING if found is None else found[not wanted]

    def _leaf(self, node: Node, is_alone: bool) -> tuple[Predicate, Predicate] | None:
        """Where it is true and where it is false, if it compares one field with one value."""
        op, parts = node.op, node.parts
        if op == "name":
            op, parts = "!=", (node, Node("value", (), 0))
        if len(parts) == 2 and parts[0].op == "value":
            op, parts = _MIRRORED.get(op, op), parts[::-1]
        if not parts or parts[0].op != "name" or any(part.op != "value" for part in parts[1:]):
            return None
        name, value = parts[0].value, parts[-1].value
        if not (field := self._vocabulary.field(name)) or not self._can_test(name):
            return None
        exists = Condition(name, "exists")
        is_text = field.type in ("keyword", "text")
        is_short_match = is_alone and op in ("=", "==")
        self._doubts += self._odd(name) + (self._long(name) if is_text and not is_short_match else [])
        if op == "has":
            return exists, Not(exists)
        if op in ("=?=", "=!=") and value is None:
            # An empty list is not in the index, and is not undefined.
            self._doubts.append(Not(exists))
            return (NOTHING, exists) if op == "=?=" else (exists, NOTHING)
        equal = {"!=": "==", "=?=": "==", "=!=": "=="}.get(op, op)
        if (test := (self._of_text if is_text else _of_number)(field, equal, value)) is None:
            return None
        if op in ("=?=", "=!="):
            # What is equal may differ in type or case, and what is not is surely not the same.
            self._doubts.append(test)
            return (NOTHING, EVERYTHING) if op == "=?=" else (EVERYTHING, NOTHING)
        if is_text and self._minds_numbers(op, value, is_alone):
            self._doubts += _numbers_as_text(name)
        other = AllOf((exists, Not(test)))
        return (other, test) if op == "!=" else (test, other)

    def _of_text(self, field: Field, op: str, value: Any) -> Predicate | None:
        if len(value.text if isinstance(value, Literal) else str(value)) > MAX_TEXT:
            return None
        if isinstance(value, Literal):
            return Condition(field.name, "~" if op == "~" else "=", value.text)
        # A store orders text with regard to case, and ClassAds do not.
        return Condition(field.name, "=", value) if op == "==" and type(value) is str else None

    def _minds_numbers(self, op: str, value: Any, is_alone: bool) -> bool:
        """A field of text holds a number as text too, where to ClassAds the two cannot be compared."""
        if isinstance(value, Literal):
            return value.typed is not None
        return not (is_alone and op == "==") or bool(_LIKE_A_NUMBER.fullmatch(value))

    def _long(self, name: str) -> list[Predicate]:
        """The documents whose text is not in the index."""
        may_be_long = self._can_test(LONG_TEXT) and name not in OWN_FIELDS
        return [Condition(LONG_TEXT, "is", name)] if may_be_long else []

    def _odd(self, name: str) -> list[Predicate]:
        """The documents that may have it in another field."""
        stand_ins = self._vocabulary.stand_ins(name)
        tests = [
            _any([Condition(each, "exists"), *self._long(each)]) if self._can_test(each) else EVERYTHING
            for each in stand_ins
        ]
        return [AllOf((Not(Condition(name, "exists")), _any(tests)))] if tests else []


def _of_number(field: Field, op: str, value: Any) -> Predicate | None:
    if isinstance(value, Literal):
        op, value = ("==", value.typed) if op == "=" else ("", None)
    if op not in COMPARISONS or type(value) not in NUMBERS or abs(value) >= 2**53:
        return None
    if field.type == "boolean":
        return _any(
            Condition(field.name, "=", each) for each in (True, False) if COMPARISONS[op](each, value)
        )
    if field.type == "date" and not 0 <= value <= LAST_DATE:
        return None
    if field.type != "double":
        # A server would cut off the fraction, or refuse it.
        scale = 1000 if field.name == "@timestamp" else 1
        exact = round(value * scale, 3) if scale > 1 else value
        whole = (math.ceil if op in ("<", ">=") else math.floor)(exact)
        if op == "==" and whole != exact:
            return NOTHING
        value = iso(whole / scale + 0.0001) if scale > 1 else whole
    return Condition(field.name, "=" if op == "==" else op, float(value) if field.type == "double" else value)  # type: ignore[arg-type]


def _numbers_as_text(name: str) -> list[Predicate]:
    digits = AllOf((Condition(name, ">=", "-"), Condition(name, "<", ":")))
    return [digits, Condition(name, "in", ("true", "false"))]


def _size(*tests: Predicate) -> int:
    """A server takes only some texts in each part of its query."""
    found = conditions_in(AllOf(tests))
    return sum(1 + sum(map(len, each.value)) // 400 if each.operator == "among" else 1 for each in found)


def _loosened(test: Predicate) -> Predicate:
    """A shorter test that passes at least the same, as a list of jobs becomes one of their clusters."""
    if isinstance(test, AllOf) and test.tests:
        return _loosened(test.tests[0])
    return _any(map(_loosened, test.tests)) if isinstance(test, AnyOf) else test


def _any(tests: Iterable[Predicate]) -> Predicate:
    """Tests of one field against many values become one."""
    values, kept = defaultdict[tuple[str, type], list[Condition]](list), list[Predicate]()
    for test in dict.fromkeys(tests):
        if isinstance(test, Condition) and test.operator == "=" and test.value and test.field != "@timestamp":
            values[test.field, type(test.value)].append(test)
        elif test != NOTHING:
            kept.append(test)
    for (field, kind), own in values.items():
        one = Condition(field, "among" if kind is str else "in", tuple(each.value for each in own))
        kept += [one] if len(own) > MANY else own
    return EVERYTHING if EVERYTHING in kept else kept[0] if len(kept) == 1 else AnyOf(tuple(kept))
