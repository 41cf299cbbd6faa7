"""Constraints, by HTCondor's own evaluator, on ads that are already at hand."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from condorbus.common.ads.values import Ad, project
from condorbus.common.errors import RejectedError, TooCostlyError, UsageError

from . import language, sandbox
from .budget import BUDGETS
from .raw import RawAd, expression, is_expression, reachable, unparse
from .raw import names_in as names_in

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


def narrowed(ad: Ad, names: Sequence[str]) -> Ad:
    """These attributes and those that they refer to, as a collector would give them. No names means all."""
    texts = {name.lower()[:-5]: str(text) for name, text in ad.items() if name.endswith("_EXPR")}
    wanted = reachable(map(str.lower, names), lambda name: names_in(texts.get(name, "").lower()))
    return project(ad, list(wanted))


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
    wanted = reachable(map(str.lower, names), lambda name: _named_by(values.get(name)))
    return {name: values[name] for name in wanted & values.keys()}


def _named_by(value: object) -> Iterable[str]:
    return names_in(unparse(value).lower()) if has_expression(value) else ()


def has_expression(value: object) -> bool:
    if isinstance(value, list | dict):
        return any(map(has_expression, value.values() if isinstance(value, dict) else value))
    return is_expression(value)


def is_true(value: Any) -> bool:
    return isinstance(value, int | float) and bool(value)
