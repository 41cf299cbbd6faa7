"""A test of one field, with the same meaning in both stores."""

import operator
import string
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from condorbus.common.ads.values import Ad

Operator = Literal["is", "=", "!=", "~", "<", "<=", ">", ">="]
_ORDERINGS: dict[str, Callable[[Any, Any], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
# ClassAds and the search servers both ignore the case of ASCII letters only.
_FOLD = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


class Condition(NamedTuple):
    """`=`, `!=` and `~` (contains) ignore case, and `is` does not.

    A list matches when one of its items does. A document without the field matches nothing, not even `!=`.
    """

    field: str
    operator: Operator
    value: str | float | bool

    def holds(self, document: Ad) -> bool:
        values = _scalars(document.get(self.field))
        if self.operator == "!=":
            return bool(values) and not any(self._test("=", value) for value in values)
        return any(self._test(self.operator, value) for value in values)

    def _test(self, how: str, found: Any) -> bool:
        wanted = self.value
        if isinstance(wanted, str):
            found = found if isinstance(found, str) else str(found).lower()
            if how in ("=", "~"):
                found, wanted = found.translate(_FOLD), wanted.translate(_FOLD)
        elif isinstance(found, str) and how == "=":
            return found.translate(_FOLD) == str(wanted).lower()
        elif isinstance(found, str) or isinstance(found, bool) != isinstance(wanted, bool):
            return False
        if how in _ORDERINGS:
            return _ORDERINGS[how](found, wanted)
        return str(wanted) in str(found) if how == "~" else bool(found == wanted)


def _scalars(value: Any) -> list[Any]:
    if isinstance(value, list):
        return [scalar for item in value for scalar in _scalars(item)]
    return [] if value is None or isinstance(value, dict) else [value]
