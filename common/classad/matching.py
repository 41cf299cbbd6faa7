"""Constraints, by HTCondor's own evaluator, on ads that are already at hand."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from condorbus.common.ads.values import Ad
from condorbus.common.errors import RejectedError, TooCostlyError, UsageError

from . import language, sandbox
from .budget import BUDGETS
from .raw import RawAd, expression, is_expression, reachable, unparse
from .raw import names_in as names_in

_COMPANION = re.compile(r"(_AD)?(_EXPR|_STRING|_NUMBER)?(_AD)?$")
_CALL = re.compile(r"\w\s*\(")


def check_expression(option: str, text: str | None) -> None:
    try:
        if text:
            language.parse_value(text)
    except RejectedError as error:
        raise UsageError(f"{option} is wrong: {error}") from error


def holds(constraint: str, ad: Ad, *, if_too_costly: bool = True) -> bool:
    """By default an ad that cannot be judged in time is kept, since nobody would miss it otherwise."""
    return holds_raw(constraint, restored(ad), if_too_costly=if_too_costly)


class Narrower:
    """Gives of each ad, raw or converted, at least these attributes and those that they refer to, as a collector would.

    No names means all, and a name may end in `*`. Ads share their names and expressions, so each is looked at once.
    """

    def __init__(self, names: Iterable[str]) -> None:
        self.wanted = {name.lower().removesuffix("_expr") for name in names}
        """In lower case. It grows with the ads."""
        self._starts = tuple(name[:-1] for name in self.wanted if name.endswith("*"))
        self._spellings = defaultdict[str, list[str]](list)
        self._seen: set[str] = set()
        self._kept: set[str] = set()
        self._texts: set[str] = set()

    def __call__(self, ad: Ad) -> Ad:
        if not self.wanted:
            return ad
        for name in () if self._seen.issuperset(ad) else ad.keys() - self._seen:
            self._seen.add(name)
            self._spellings[base := _COMPANION.sub("", name).lower()].append(name)
            if base in self.wanted or base.startswith(self._starts):
                self._kept.add(name)
        while True:
            part = {name: ad[name] for name in sorted(ad.keys() & self._kept)}
            named = {each for name, value in part.items() for each in self._named_by(name, value)}
            if named <= self.wanted:
                return part
            self.wanted |= named
            self._kept.update(each for name in named for each in self._spellings.get(name, ()))

    def _named_by(self, name: str, value: object) -> Iterable[str]:
        if type(value) is not str:
            return named_by(value) if type(value) is list or type(value) is dict else ()
        if value in self._texts or not (name.endswith("_EXPR") or is_expression(value)):
            return ()
        self._texts.add(value)
        return names_in(value.lower())


def holds_raw(constraint: str, raw: RawAd, *, if_too_costly: bool = True) -> bool:
    inputs = inputs_of(raw, names_in(constraint))
    text = unparse(inputs | {language.RESULT: expression(constraint)})
    # The usual constraint compares plain values, which takes less time than a visit to the sandbox.
    if not _CALL.search(constraint) and not any(map(has_expression, inputs.values())):
        return is_true(language.evaluate(text))
    try:
        return is_true(sandbox.run(language.evaluate, text, BUDGETS.of(raw)))
    except TooCostlyError:
        return if_too_costly


def restored(ad: Ad) -> RawAd:
    """A converted ad with its expressions back in their places."""
    raw = {name: restored(value) if isinstance(value, dict) else value for name, value in ad.items()}
    for name, value in ad.items():
        if name.endswith("_EXPR") and isinstance(value, str):
            raw[name.removesuffix("_EXPR")] = expression(value)
    return raw


def inputs_of(raw: RawAd, names: Iterable[str]) -> RawAd:
    """These attributes and all that they lead to. The rest of a large ad would only cost time."""
    values = {name.lower(): value for name, value in raw.items()}
    wanted = reachable(map(str.lower, names), lambda name: named_by(values.get(name)))
    return {name: values[name] for name in wanted & values.keys()}


def named_by(value: object) -> Iterable[str]:
    return names_in(unparse(value).lower()) if has_expression(value) else ()


def has_expression(value: object) -> bool:
    if isinstance(value, list | dict):
        return any(map(has_expression, value.values() if isinstance(value, dict) else value))
    return is_expression(value)


def is_true(value: Any) -> bool:
    return isinstance(value, int | float) and bool(value)
