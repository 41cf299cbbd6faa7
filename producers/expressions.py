"""Gives an expression its value when the ad alone decides it.

Only the attributes that an expression reaches are handed to the evaluator. That text repeats from ad to
ad, so most results come from a cache.
"""

import re
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from ..common.catalogue import ATTRIBUTES
from ..common.kinds import Family
from . import classads
from .raw import MAX_DEPTH, RawAd, expression_text, is_expression, unparse
from .secrets import SecretNames

MATCHING = frozenset({"start", "requirements", "rank"})
"""These are about the other side of a match even when they do not say TARGET."""
MAX_EXPANSION = 1_000_000
"""Characters, with every reference written out. It stops expressions that double at each step."""

_OTHER_SIDE = {"slot": "job", "job": "slot"}
_OUTSIDE_NAMES = {"target", "other", "currenttime"}
_OUTSIDE_FUNCTIONS = {"time", "random", "eval", "evalineachcontext", "userhome", "usermap", "countmatches"}
_KEYWORDS = {"true", "false", "undefined", "error", "is", "isnt"}
_TOKEN = re.compile(
    r""" "(?:[^"\\]|\\.)*+" | \d[\w.]*
    | (?P<prefix>my\s*\.\s*|\.\s*)? (?: (?P<name>[a-z_]\w*) | '(?P<quoted>(?:[^'\\]|\\.)*+)' )
      (?P<call>\s*\((?P<empty>\s*\))?)?""",
    re.VERBOSE,
)


class _UndecidedError(Exception):
    pass


class _Reference(NamedTuple):
    name: str
    prefix: str


class Scope:
    """An ad's attributes by lower-case name, then those of the ads around it."""

    def __init__(self, raw: RawAd, parent: "Scope | None" = None) -> None:
        self._raw = raw
        self._parent = parent

    @cached_property
    def values(self) -> RawAd:
        own = {name.lower(): value for name, value in self._raw.items()}
        return own if self._parent is None else self._parent.values | own


class Evaluator:
    def __init__(self, family: Family, secrets: SecretNames) -> None:
        self._other_side = _OTHER_SIDE.get(family)
        self._secrets = secrets

    def value(self, raw: Any, scope: Scope) -> Any:
        """The raw value of an expression or of a list that holds some; None where there is none."""
        sizes: dict[str, int] = {}
        try:
            self._expand(raw, scope, sizes, 0)
        except _UndecidedError:
            return None
        if is_expression(raw):
            # `SlotWeight = Cpus` is in every slot, and needs no evaluator.
            named = scope.values.get(expression_text(raw).lower())
            if isinstance(named, int | float):
                return named
        inputs = {name: scope.values[name] for name in sizes}
        return classads.evaluate(unparse(inputs | {classads.RESULT: raw}))

    def _expand(self, raw: Any, scope: Scope, sizes: dict[str, int], depth: int) -> int:
        """The size of `raw` written out in full. Notes each attribute that it reaches in `sizes`."""
        if depth > MAX_DEPTH:
            raise _UndecidedError
        if isinstance(raw, list | dict):
            items = raw.values() if isinstance(raw, dict) else raw
            size = sum(self._expand(item, scope, sizes, depth + 1) for item in items)
        else:
            size = len(raw) if isinstance(raw, str) else 1
        if is_expression(raw):
            if len(raw) > MAX_EXPANSION // 10 or (references := _references(raw)) is None:
                raise _UndecidedError
            size += sum(self._follow(reference, scope, sizes, depth) for reference in references)
        if size > MAX_EXPANSION:
            raise _UndecidedError
        return size

    def _follow(self, reference: _Reference, scope: Scope, sizes: dict[str, int], depth: int) -> int:
        name, is_member = reference.name, reference.prefix == "."
        if self._secrets.covers(name, nested=is_member):
            raise _UndecidedError
        if is_member:
            return 0
        if name not in scope.values:
            # In a match, a name that the ad lacks is looked up in the other ad.
            known = ATTRIBUTES.get(name)
            if known and known.group == self._other_side and not reference.prefix:
                raise _UndecidedError
            return 0
        if name in MATCHING and is_expression(scope.values[name]):
            raise _UndecidedError
        if name not in sizes:
            sizes[name] = self._expand(scope.values[name], scope, sizes, depth + 1)
        return sizes[name]


@lru_cache(maxsize=2048)
def _references(expression: str) -> tuple[_Reference, ...] | None:
    """The attributes that an expression names, or None if it reaches the other ad, the clock or chance."""
    found = []
    for token in _TOKEN.finditer(expression_text(expression).lower()):
        name, prefix = token["name"] or token["quoted"], (token["prefix"] or "")[:1]
        if not name or (name in _KEYWORDS and not prefix):
            continue
        if token["call"]:
            if name in _OUTSIDE_FUNCTIONS or (token["empty"] and name in ("formattime", "abstime")):
                return None
        elif name in _OUTSIDE_NAMES:
            return None
        else:
            found.append(_Reference(name, prefix))
    return tuple(found)
