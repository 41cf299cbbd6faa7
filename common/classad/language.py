"""The adapter for `classad2`, the ClassAd language. It is imported on first use.

What evaluates someone else's expression is for the sandbox to run.
"""

import importlib
import math
import re
from contextlib import suppress
from datetime import datetime
from functools import cache, lru_cache
from typing import Any

from condorbus.common.errors import CondorbusError, RejectedError
from condorbus.common.system.jsonsize import MAX_VALUES, count_values
from condorbus.common.system.textcache import TextCache

from .budget import METER
from .complexity import check_complexity
from .raw import UNREAD, RawAd, from_json, unescape

RESULT = "_condorbus_result"


@cache
def bindings(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise CondorbusError(
            f"this needs HTCondor's Python bindings, which pip has for Linux only: {error}"
        ) from error


def to_raw(classad: Any) -> RawAd:
    """An attribute that is past the limits becomes `UNREAD`, so that it spoils neither its ad nor the poll."""
    try:
        raw: RawAd = from_json(_json(classad))
    except RejectedError:
        return _attribute_by_attribute(classad)
    return raw


def _json(classad: Any) -> str:
    try:
        return str(classad.printJson())
    except UnicodeDecodeError:
        # One stray byte spoils printJson for the whole ad. repr writes it in octal, where it can be mended.
        mended = re.sub(
            r"\\\\|(?:\\[23][0-7]{2})+", lambda m: m[0] if m[0] == "\\\\" else unescape(m[0]), repr(classad)
        )
        return str(_parse(mended).printJson())


def _attribute_by_attribute(classad: Any) -> RawAd:
    raw: RawAd = {}
    texts = {}
    for name in classad:
        raw[name] = UNREAD
        with suppress(RejectedError):
            texts[name] = _json(bindings("classad2").ClassAd({name: classad.lookup(name)}))
    room = MAX_VALUES
    for text in sorted(texts.values(), key=len):
        if (room := room - count_values(text.encode())) < 0:
            break
        with suppress(RejectedError):
            raw |= from_json(text)
    return raw


def parse_ad(text: str) -> RawAd:
    """One ad in new syntax. Raises RejectedError."""
    return to_raw(_parse(text))


def parse_value(text: str) -> Any:
    """A literal or an expression in new syntax. Raises RejectedError. The result is shared: leave it as is."""
    return _VALUES[text]


def evaluate(text: str) -> Any:
    """The raw value of `RESULT` in the ad with this text; None for undefined, an error or NaN."""
    try:
        scope = _parse(text)
        with METER.running():
            return _plain(scope.eval(RESULT), scope)
    except (RejectedError, ValueError, OverflowError, RecursionError, bindings("classad2").ClassAdException):
        return None


def evaluate_in_match(expression: str, own: str, other: str) -> Any:
    """As `evaluate`, but in the ad `own` with `other` as its TARGET."""
    tree, scope, target = _tree(expression), _parsed(own, "my"), _parsed(other, "target")
    with METER.running():
        return _plain(tree.eval(scope, target), scope)


@lru_cache(maxsize=16)
def _parsed(text: str, _side: str) -> Any:
    """One job meets many slots. Both sides may have the same text, and must not be the same object."""
    return _parse(text)


@lru_cache(maxsize=256)
def _tree(expression: str) -> Any:
    """Raises RejectedError."""
    _parse(f"[{RESULT} = {expression}\n]")
    return bindings("htcondor2").classad.ExprTree(expression)


def outcome(expression: str, ad: str) -> tuple[bool, Any]:
    """Whether the expression is an error in the ad, and else its value."""
    try:
        scope = _parse(f"{ad.removesuffix(']').rstrip()}{'; ' if '=' in ad else ''}{RESULT} = {expression} ]")
        with METER.running():
            value = scope.eval(RESULT)
            is_real = isinstance(value, float)
            return value is bindings("classad2").Value.Error, value if is_real else _plain(value, scope)
    except (RejectedError, ValueError, OverflowError, RecursionError, bindings("classad2").ClassAdException):
        return True, None


def _parse(text: str) -> Any:
    # htcondor2 gives the language what HTCondor adds to it: MY, CurrentTime, stringListMember and more.
    classad2 = bindings("htcondor2").classad
    check_complexity(text)
    try:
        if "\0" not in text:
            return classad2.ClassAd(text)
    except (classad2.ClassAdException, UnicodeError):
        pass
    hint = "; it has a no-break space" if "\xa0" in text else ""
    raise RejectedError(f"it is not valid ClassAd syntax{hint}")


def _parse_value(text: str) -> Any:
    ad = parse_ad(f"[value = {text}\n]")
    if len(ad) != 1:
        raise RejectedError("it is not one value")
    return ad["value"]


_VALUES = TextCache(_parse_value)


def _plain(value: Any, scope: Any) -> Any:
    classad2 = bindings("classad2")
    # Undefined and Error are integers to Python, so they are tested first.
    if isinstance(value, classad2.Value) or (isinstance(value, float) and not math.isfinite(value)):
        return None
    if isinstance(value, classad2.ExprTree):
        return _plain(value.eval(scope), scope)
    if isinstance(value, classad2.ClassAd):
        return to_raw(value)
    if isinstance(value, list):
        return [_plain(item, scope) for item in value]
    return int(value.timestamp()) if isinstance(value, datetime) else value
