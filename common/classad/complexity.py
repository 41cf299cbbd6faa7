"""Refuses ClassAd text that the library would run out of stack or memory on, which would end the process."""

import re
from itertools import accumulate

from condorbus.common.errors import RejectedError
from condorbus.common.system.jsonsize import MAX_VALUES

from .raw import TOO_MANY_VALUES

MAX_NESTING = 200
MAX_OPERATORS = 5000
# Strings, quoted names and comments may hold anything. One that is never closed runs to the end.
_OPAQUE = re.compile(r""""(?:[^"\\]++|\\.)*+"?|'(?:[^'\\]++|\\.)*+'?|//[^\n]*+|/\*.*?(?:\*/|\Z)""", re.DOTALL)
_WORD_OPERATOR = re.compile(rb"(?<![a-z_])is(?:nt)?\b")
_NOT_SIGNS = bytes(set(range(256)) - set(b"()[]{},;-+*/%^!~?.<>=&|"))
_NOT_BRACKETS = bytes(set(range(256)) - set(b"()[]{}"))
_PAIR = re.compile(rb"=[?!]=|[=!<>]=|&&|\|\|")


def check_complexity(text: str) -> None:
    """Raises RejectedError."""
    if len(text) <= MAX_NESTING:
        return
    bare = _bare(text)
    signs = bare.translate(None, _NOT_SIGNS)
    if _values_in(signs) > MAX_VALUES:
        raise RejectedError(TOO_MANY_VALUES)
    depths = accumulate(1 if each in b"([{" else -1 for each in signs.translate(None, _NOT_BRACKETS))
    if max(depths, default=0) > MAX_NESTING:
        raise RejectedError(f"it is nested more than {MAX_NESTING} deep")
    if len(signs) + bare.count(b"is") > MAX_OPERATORS:
        # Counting first keeps the list of matches short.
        words, count = _WORD_OPERATOR.subn(b"+", bare, MAX_VALUES)
        if count == MAX_VALUES:
            raise RejectedError(TOO_MANY_VALUES)
        if _height(_PAIR.sub(b"+", words).translate(None, _NOT_SIGNS)) > MAX_OPERATORS:
            raise RejectedError(f"it has an expression with more than {MAX_OPERATORS:,} operators")


def count_values(text: str) -> int:
    """About how many values and operators the text has. Raises RejectedError where it is far too many."""
    return _values_in(_bare(text).translate(None, _NOT_SIGNS))


def _bare(text: str) -> bytes:
    bare, count = _OPAQUE.subn(" ", text, 2 * MAX_VALUES)
    if count == 2 * MAX_VALUES:
        raise RejectedError(TOO_MANY_VALUES)
    return bare.encode("ascii", "replace").lower()


def _values_in(signs: bytes) -> int:
    """An attribute has both `=` and `;`, and counts once."""
    return len(signs) - min(signs.count(b";"), signs.count(b"="))


def _height(signs: bytes) -> int:
    """A bound on the depth of the parse tree: an item's operators, plus the tallest bracket in it."""
    around: list[tuple[int, int, int]] = []
    operators = inner = tallest = 0
    for sign in signs:
        if sign in b"([{":
            around.append((operators + 1, inner, tallest))
            operators = inner = tallest = 0
        elif sign in b")]}" and around:
            height = max(tallest, operators + inner)
            operators, inner, tallest = around.pop()
            inner = max(inner, height)
        elif sign in b",;":
            operators, inner, tallest = 0, 0, max(tallest, operators + inner)
        else:
            operators += 1
    return max(tallest, operators + inner) + sum(map(sum, around))
