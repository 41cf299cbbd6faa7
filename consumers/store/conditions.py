"""Tests of documents, with the same meaning in both stores."""

import operator
import string
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal

import msgspec

from condorbus.common.ads.values import Ad

Operator = Literal["is", "in", "among", "=", "!=", "~", "<", "<=", ">", ">=", "exists"]
ORDERINGS: dict[str, Callable[[Any, Any], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
LONG_TEXT = "long_text"
"""On a search server, names the fields of a document whose text may not be whole in the index."""
_FOLD = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


class Condition(msgspec.Struct, frozen=True):
    """`=`, `!=` and `~` (contains) ignore case. `is` does not, nor does `in`, which takes a tuple
    of texts or of numbers. `among` is `=` with a tuple of texts, and only a search server takes it.

    A list matches when one of its items does. A document without the field matches nothing, not even `!=`.
    A field of reals takes a `float`.
    """

    field: str
    operator: Operator
    value: Any = None

    def holds(self, found: Any) -> bool:
        """Of this value of the field."""
        values = scalars(found)
        if self.operator == "exists":
            return bool(values)
        if self.operator == "!=":
            return bool(values) and not any(self._test("=", value) for value in values)
        return any(self._test(self.operator, value) for value in values)

    def _test(self, how: str, found: Any) -> bool:
        wanted = self.value
        if isinstance(wanted[0] if how == "in" and wanted else wanted, str):
            found = as_text(found)
        elif isinstance(found, str):
            return False
        if how in ORDERINGS:
            return ORDERINGS[how](found, wanted)
        if how in ("=", "~") and isinstance(wanted, str):
            found, wanted = fold(found), fold(wanted)
        return bool(wanted in found if how == "~" else found in wanted if how == "in" else found == wanted)


class AllOf(msgspec.Struct, frozen=True):
    tests: "tuple[Predicate, ...]"


class AnyOf(msgspec.Struct, frozen=True):
    tests: "tuple[Predicate, ...]"


class Not(msgspec.Struct, frozen=True):
    test: "Predicate"


Predicate = Condition | AllOf | AnyOf | Not


class PythonPredicate(msgspec.Struct, frozen=True):
    """A test that only Python can make. The store makes it on the documents that pass the other tests."""

    fields: tuple[str, ...]
    by_fields: Callable[[Ad], bool | None]
    """Gets a document with at least `fields`, and gives None where those do not decide."""
    by_whole: Callable[[Ad], bool]


def in_python(test: Predicate) -> PythonPredicate:
    def passes(document: Ad, test: Predicate = test) -> bool:
        if isinstance(test, Condition):
            return test.holds(document.get(test.field))
        if isinstance(test, Not):
            return not passes(document, test.test)
        return (all if isinstance(test, AllOf) else any)(passes(document, each) for each in test.tests)

    return PythonPredicate(tuple(fields_in([test])), passes, passes)


def conditions_in(test: Predicate) -> Iterator[Condition]:
    if isinstance(test, Condition):
        yield test
    else:
        for each in [test.test] if isinstance(test, Not) else test.tests:
            yield from conditions_in(each)


def fields_in(tests: Iterable[Predicate]) -> list[str]:
    return [each.field for test in tests for each in conditions_in(test)]


def fold(text: str) -> str:
    """ClassAds and the search servers ignore the case of ASCII letters only."""
    return text.lower() if text.isascii() else text.translate(_FOLD)


def as_text(scalar: str | float) -> str:
    """A number or a boolean as a field of text holds it."""
    return scalar if isinstance(scalar, str) else str(scalar).lower()


def scalars(value: Any) -> list[Any]:
    if isinstance(value, list):
        return [scalar for item in value for scalar in scalars(item)]
    return [] if value is None or isinstance(value, dict) else [value]
