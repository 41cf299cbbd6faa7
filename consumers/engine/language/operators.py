"""The operators of ClassAds on plain values, with None for undefined. Tests hold them against `classad2`."""

import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

from condorbus.consumers.store.conditions import ORDERINGS, as_text, fold, scalars

ERROR: Any = object()
COMPARISONS: dict[str, Callable[[Any, Any], bool]] = ORDERINGS | {"==": operator.eq, "!=": operator.ne}
NUMBERS = (int, float, bool)
_LARGEST = 2**63 - 1
Binary = Callable[[Any, Any], Any]


class Literal(NamedTuple):
    """What stands after `=`: text, and the number or boolean that it can also be read as."""

    text: str
    typed: float | None = None


def truth(value: Any) -> Any:
    """True, False, None or ERROR."""
    return bool(value) if type(value) in NUMBERS else None if value is None else ERROR


def wrapped(number: int) -> int:
    return (number + 2**63) % 2**64 - 2**63


def _strict(work: Binary) -> Binary:
    def strict(left: Any, right: Any) -> Any:
        if left is ERROR or right is ERROR:
            return ERROR
        return None if left is None or right is None else work(left, right)

    return strict


def _comparison(op: str) -> Binary:
    test = COMPARISONS[op]

    def compare(left: Any, right: Any) -> Any:
        one, other = type(left), type(right)
        if one in NUMBERS and other in NUMBERS:
            return test(left, right) if one is other else test(float(left), float(right))
        if one is str and other is str:
            return test(fold(left), fold(right))
        if left is ERROR or right is ERROR:
            return ERROR
        if left is None or right is None:
            return None
        if (one is list) == (other is list):
            return ERROR
        # Here we depart from ClassAds, for which this is an error: a list passes if one of its items does.
        pairs = [(a, b) for a in scalars(left) for b in scalars(right)]
        if op == "!=":
            return not any(BINARY["=="](*pair) is True for pair in pairs) if pairs else None
        return any(compare(*pair) is True for pair in pairs) if pairs else None

    return compare


def _identical(left: Any, right: Any) -> Any:
    if type(left) is not type(right):
        return False
    return ERROR if isinstance(left, list | dict) else left == right


def _arithmetic(of_integers: Binary, of_reals: Binary | None) -> Binary:
    def calculate(left: Any, right: Any) -> Any:
        if type(left) not in NUMBERS or type(right) not in NUMBERS:
            return ERROR
        if type(left) is not float and type(right) is not float:
            return of_integers(int(left), int(right))
        result = of_reals(float(left), float(right)) if of_reals else ERROR
        return ERROR if result == math.inf else result

    return _strict(calculate)


def _wrapping(work: Binary) -> Binary:
    return _arithmetic(lambda left, right: wrapped(work(left, right)), work)


def _quotient(left: int, right: int) -> Any:
    """Towards zero, as in C."""
    return (
        min(_LARGEST, abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)) if right else ERROR
    )


def _remainder(left: int, right: int) -> Any:
    return abs(left) % abs(right) * (-1 if left < 0 else 1) if right else ERROR


def _real_quotient(left: float, right: float) -> float:
    return left / right if right else left * math.copysign(math.inf, right)


def _bitwise(work: Binary) -> Binary:
    return _strict(
        lambda left, right: wrapped(work(left, right)) if type(left) is type(right) is int else ERROR
    )


def _item(whole: Any, place: Any) -> Any:
    return whole[place] if type(whole) is list and type(place) is int and 0 <= place < len(whole) else ERROR


def _equals(found: Any, literal: Literal) -> Any:
    text = fold(literal.text)
    if type(found) is str:
        return fold(found) == text
    if not (items := scalars(found)):
        return None
    return any(
        fold(as_text(item)) == text or (type(item) is not str and item == literal.typed) for item in items
    )


def _contains(found: Any, literal: Literal) -> Any:
    items = scalars(found)
    return any(fold(literal.text) in fold(as_text(item)) for item in items) if items else None


BINARY: dict[str, Binary] = {op: _comparison(op) for op in COMPARISONS} | {
    "=?=": _identical,
    "=!=": lambda left, right: UNARY["!"](_identical(left, right)),
    "+": _wrapping(operator.add),
    "-": _wrapping(operator.sub),
    "*": _wrapping(operator.mul),
    "/": _arithmetic(_quotient, _real_quotient),
    "%": _arithmetic(_remainder, None),
    "&": _bitwise(operator.and_),
    "|": _bitwise(operator.or_),
    "^": _bitwise(operator.xor),
    "<<": _bitwise(lambda bits, by: bits << by % 64),
    ">>": _bitwise(lambda bits, by: bits >> (by % 64 if bits >= 0 else max(0, min(by, 64)))),
    ">>>": _bitwise(lambda bits, by: bits >> by % 64 if bits >= 0 else (bits % 2**64 >> 1) >> (by - 1) % 64),
    "[]": _strict(_item),
    "=": _strict(_equals),
    "~": _strict(_contains),
}


def _unary(work: Callable[[Any], Any], *types: type) -> Callable[[Any], Any]:
    return lambda value: work(value) if type(value) in types else None if value is None else ERROR


UNARY: dict[str, Callable[[Any], Any]] = {
    "!": _unary(operator.not_, *NUMBERS),
    "+": _unary(operator.pos, int, float),
    "-": _unary(lambda number: wrapped(-number) if type(number) is int else -number, int, float),
    "~": _unary(operator.invert, int),
    "has": lambda value: value is not None and value is not ERROR and value != [],
}
