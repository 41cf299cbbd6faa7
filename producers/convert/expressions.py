"""Gives an expression its value when the ad alone decides it.

Only the attributes that an expression reaches are handed to the evaluator. Those repeat from ad to ad, so
most results come from a cache. Any other is worked out in the sandbox, unless its size alone bounds its cost.
"""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from condorbus.common.ads.catalogue import ATTRIBUTES
from condorbus.common.ads.kinds import Family
from condorbus.common.classad import language, sandbox
from condorbus.common.classad.budget import BUDGETS, Budget
from condorbus.common.classad.raw import MAX_DEPTH, RawAd, expression_text, is_expression, unparse
from condorbus.common.errors import TooCostlyError
from condorbus.common.system.textcache import TextCache

from .secrets.names import SecretNames
from .secrets.scrubbing import scrub_raw

MATCHING = frozenset({"start", "requirements", "rank"})
"""These are about the other side of a match even when they do not say TARGET."""
MAX_EXPANSION = 1_000_000
"""Characters, with every reference written out. It stops expressions that double at each step."""
MAX_AD_EXPANSION = 4_000_000
"""The same, for all expressions of an ad together."""
MAX_EXPRESSION = 100_000
QUICK_AD_EXPANSION = 50_000
"""Up to here an ad's arithmetic takes less time than a visit to the sandbox."""

_STEP = 8
"""What the visit to a member of a list or nested ad counts as, in characters."""
_CACHED_SIZE = 8192
_CACHED_RESULTS = 2048
_ABSENT = object()
# These repeat one argument for each part of another.
_MULTIPLYING = {"join": 1, "regexps": 1, "replace": 1, "replaceall": 2}
# These take a step for each character of their arguments, and make no text.
_QUICK = """ifthenelse isundefined iserror isstring isinteger isreal isboolean islist int real bool floor ceiling
    round quantize min max sum avg size member stringlistmember stringlistimember""".split()  # noqa: SIM905
_OTHER_SIDE = {"slot": "job", "job": "slot"}
_OTHER_AD = {"target", "other"}
_OUTSIDE_FUNCTIONS = {"time", "random", "eval", "evalineachcontext", "userhome", "usermap", "countmatches"}
_KEYWORDS = {"true", "false", "undefined", "error", "is", "isnt"}
_TOKEN = re.compile(
    r""" "(?:[^"\\]|\\.)*+"? | \d[\w.]*
    | (?P<prefix>my\s*\.\s*|\.\s*)? (?: (?P<name>[a-z_]\w*) | '(?P<quoted>(?:[^'\\]|\\.)*+)'? )
      (?P<call>\s*\((?P<empty>\s*\))?)?""",
    re.VERBOSE,
)


class _UndecidedError(Exception):
    pass


class _Reference(NamedTuple):
    name: str
    prefix: str


class _Parts(NamedTuple):
    references: tuple[tuple[_Reference, int], ...]
    """Each with the number of times that it occurs."""
    factors: int
    """How many lengths may be multiplied in the length of the result."""
    names_other_ad: bool
    is_quick: bool


class Scope:
    """An ad's attributes by lower-case name, and the ad around it.

    `spellings` spares lowering them all. For each name it has the spelling, or "" if there may be several.
    """

    def __init__(
        self, raw: RawAd, parent: "Scope | None" = None, spellings: Mapping[str, str] | None = None
    ) -> None:
        self._raw = raw
        self._spellings = spellings
        self.parent = parent
        self.work = 0
        self.asked: dict[str, Any] = {}
        """What `get` has given."""

    def get(self, name: str) -> Any:
        """The attribute's raw value, or `_ABSENT`."""
        written = "" if self._spellings is None else self._spellings.get(name, name)
        value = self._raw.get(written, _ABSENT) if written else self._lowered.get(name, _ABSENT)
        self.asked[name] = value
        return value

    @cached_property
    def _lowered(self) -> RawAd:
        return dict(zip(map(str.lower, self._raw), self._raw.values(), strict=True))

    @cached_property
    def budget(self) -> Budget:
        return self.parent.budget if self.parent else BUDGETS.of(self._raw)

    @property
    def is_small(self) -> bool:
        return self.parent.is_small if self.parent else self.work <= QUICK_AD_EXPANSION

    def charge(self, work: int) -> None:
        """Counts characters towards the outermost ad's limit."""
        self.work += work
        if self.work > MAX_AD_EXPANSION:
            raise TooCostlyError
        if self.parent:
            self.parent.charge(work)

    def owner(self, name: str) -> "Scope | None":
        """This scope or the nearest around it that has the attribute."""
        return self if self.get(name) is not _ABSENT else self.parent and self.parent.owner(name)


class Evaluator:
    """Remembers each result by the expression and the values of the attributes that it reached."""

    def __init__(self, family: Family, secrets: SecretNames) -> None:
        self._other_side = _OTHER_SIDE.get(family)
        self._secrets = secrets
        self._inputs: dict[str, tuple[str, ...]] = {}
        """The names that each expression last asked for."""
        self._results: dict[object, tuple[Any, int]] = {}
        """Each comes with the work that it counts as."""

    def value(self, raw: Any, scope: Scope, alone: bool = False) -> Any:
        """The raw value of an expression or of a list that holds some; None where there is none.

        With `alone`, the other side of a match is undefined, as it is to `condor_q`. Raises TooCostlyError.
        """
        if type(raw) is not str or scope.parent:
            return self._evaluate(raw, scope, alone)
        names = self._inputs.get(raw, ())
        try:
            value, work = self._results[_cache_key(raw, alone, names, list(map(scope.get, names)))]
        except (KeyError, TypeError):
            return self._remember(raw, scope, alone)
        scope.charge(work)
        return value

    def _remember(self, expression: str, scope: Scope, alone: bool) -> Any:
        before, scope.asked = scope.work, {}
        value = self._evaluate(expression, scope, alone)
        names, inputs = tuple(scope.asked), list(scope.asked.values())
        size = sum(len(each) for each in (expression, value, *inputs) if type(each) is str)
        if size <= _CACHED_SIZE and {list, dict}.isdisjoint(map(type, (value, *inputs))):
            if len(self._results) >= _CACHED_RESULTS:
                self._inputs, self._results = {}, {}
            self._inputs[expression] = names
            self._results[_cache_key(expression, alone, names, inputs)] = value, scope.work - before
        return value

    def _evaluate(self, raw: Any, scope: Scope, alone: bool) -> Any:
        expansion = _Expansion(self._secrets, self._other_side, alone)
        try:
            size = expansion.size(raw, scope, 0)
        except _UndecidedError:
            return None
        # `SlotWeight = Cpus` is in every slot, and needs no evaluator.
        if is_expression(raw) and (name := expression_text(raw).lower()) in expansion.reached:
            named = scope.get(name)
            if isinstance(named, int | float):
                return named
        scope.charge(size)
        inputs = {name: owner.get(name) for name, (owner, _) in expansion.reached.items() if owner}
        inputs[language.RESULT] = raw
        is_quick = expansion.is_quick and scope.is_small

        def evaluate(ad: RawAd) -> Any:
            text = unparse(ad)
            return language.evaluate(text) if is_quick else sandbox.run(language.evaluate, text, scope.budget)

        value = evaluate(inputs)
        # `split(Args)[1]` would give a password without the flag that marks it.
        if isinstance(value, str | list | dict) and (scrubbed := scrub_raw(inputs)) != inputs:
            return evaluate(scrubbed)
        return value


evaluator_of = lru_cache(maxsize=16)(Evaluator)
"""Shared, so that its results outlast a page of ads."""


@dataclass
class _Expansion:
    """Follows the references of one expression. Raises _UndecidedError or TooCostlyError."""

    secrets: SecretNames
    other_side: str | None
    alone: bool
    reached: dict[str, tuple[Scope | None, int]] = field(default_factory=dict)
    """For each name that the expression reaches, where it was found and its size written out."""
    is_quick: bool = True

    def size(self, raw: Any, scope: Scope, depth: int) -> int:
        """Of `raw` with every reference written out."""
        if depth > MAX_DEPTH:
            raise _UndecidedError
        if isinstance(raw, list | dict):
            scope.charge(_STEP * len(raw) + (sum(map(len, raw)) if isinstance(raw, dict) else 0))
            items = raw.values() if isinstance(raw, dict) else raw
            size = 1 + sum(self.size(item, scope, depth + 1) for item in items)
            if isinstance(raw, dict):
                size += sum(map(len, raw))
                # `string(ad)` would spell out a secret that the expression never names.
                if any(self.secrets.covers(name, item, nested=True) for name, item in raw.items()):
                    raise _UndecidedError
        elif is_expression(raw):
            if len(raw) > MAX_EXPRESSION:
                raise TooCostlyError
            scope.charge(len(raw))
            parts = _PARTS[raw]
            if parts is None or (parts.names_other_ad and not self.alone):
                raise _UndecidedError
            size = len(raw)
            self.is_quick &= parts.is_quick
            for reference, times in parts.references:
                size += times * self._follow(reference, scope, depth)
            if parts.factors > 1:
                # Of lengths with a given sum, equal ones have the largest product.
                size = max(size, (size // parts.factors + 1) ** min(parts.factors, 64))
        else:
            size = len(raw) + 1 if isinstance(raw, str) else 1
        if size > MAX_EXPANSION:
            raise TooCostlyError
        return size

    def _follow(self, reference: _Reference, scope: Scope, depth: int) -> int:
        name, is_member = reference.name, reference.prefix == "."
        owner = None if is_member else scope.owner(name)
        if self.secrets.covers(name, owner and owner.get(name), nested=is_member):
            raise _UndecidedError
        if is_member:
            return 0
        if owner is None:
            # In a match, a name that the ad lacks is looked up in the other ad.
            known = ATTRIBUTES.get(name)
            if known and known.group == self.other_side and not (reference.prefix or self.alone):
                raise _UndecidedError
        elif name in MATCHING and is_expression(owner.get(name)):
            raise _UndecidedError
        if name not in self.reached:
            size = self.size(owner.get(name), owner, depth + 1) if owner else 0
            self.reached.setdefault(name, (owner, size))
        # The evaluator gets one flat ad, where a name cannot mean both an inner and an outer attribute.
        if self.reached[name][0] is not owner:
            raise _UndecidedError
        return self.reached[name][1]


def _cache_key(expression: str, alone: bool, names: tuple[str, ...], inputs: list[Any]) -> object:
    """To Python, 1 equals 1.0 and true, and 0.0 equals -0.0. Here they differ."""
    types = tuple(map(type, inputs))
    if float in types:
        inputs = [each.hex() if type(each) is float else each for each in inputs]
    return expression, alone, names, types, *inputs


def _parts(expression: str) -> _Parts | None:
    """None if the expression reaches the clock or chance."""
    found: Counter[_Reference] = Counter()
    factors, names_other_ad, is_quick = 1, False, True
    for token in _TOKEN.finditer(expression_text(expression).lower()):
        name, prefix = token["name"] or token["quoted"], (token["prefix"] or "")[:1]
        if not name or (name in _KEYWORDS and not prefix):
            continue
        if token["call"]:
            if name in _OUTSIDE_FUNCTIONS or (token["empty"] and name in ("formattime", "abstime")):
                return None
            factors += _MULTIPLYING.get(name, 0)
            is_quick &= name in _QUICK
        elif name == "currenttime":
            return None
        elif name in _OTHER_AD:
            names_other_ad = True
        else:
            found[_Reference(name, prefix)] += 1
    return _Parts(tuple(found.items()), factors, names_other_ad, is_quick)


_PARTS = TextCache(_parts)
