"""Takes the text of what `secrets.drop` names out of the attributes that quote it, such as a hold's reason."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec

from condorbus.common.ads.catalogue import ATTRIBUTES
from condorbus.common.classad.raw import MAX_DEPTH, RawAd, expression, expression_text, is_expression, unparse
from condorbus.common.config.settings import Secrets

from .names import SecretNames, names_of, same_values
from .scrubbing import in_literals, merged, split_cut, without
from .values import REMOVED, Span

_SHORTEST = 6
_MAX_VALUES = 20
"""The dropped texts that are looked for in one ad. Under a wildcard, its owner can give it thousands."""


class _Wording(NamedTuple):
    """Where HTCondor quotes attributes. It needs no value, which HTCondor may respell and a stored ad may lack."""

    quoted: tuple[str, ...]
    before: str
    after: str


_ERRNO = r"\(errno[= ]\d+(?:: '[^']{0,99}'\)|\) [\w ]{0,50})\Z"
_WORDINGS = (
    _Wording(
        ("Args", "PreArgs", "PostArgs", "JavaVMArgs", "ToolDaemonArgs"),
        "' with arguments ",
        rf":?(?: invalid interpreter \(\S{{0,300}}\) [a-z ]{{0,40}}| ){_ERRNO}|: [A-Z][a-z ]{{5,40}}\Z",
    ),
    _Wording(("Cmd", "PreCmd", "PostCmd"), "Failed to execute '", "'(?: with arguments |: )"),
    _Wording(("In", "Out", "Err"), "Failed to open '", "' as standard "),
    _Wording(("Iwd",), "initial working directory ", ": [A-Z]"),
    _Wording(("TransferInput",), "Transfer input files .{0,500}? Details: ", f": {_ERRNO}"),
    _Wording(("TransferOutput",), "Transfer output files .{0,500}? Details: ", f": {_ERRNO}"),
    *(
        _Wording((name,), f"attribute {name} expression '", r"' evaluated to \w+\Z")
        for name in ("PeriodicHold", "PeriodicRelease", "PeriodicRemove", "OnExitHold", "OnExitRemove")
    ),
)


@lru_cache(maxsize=64)
def with_quoted(projection: tuple[str, ...], secrets: Secrets) -> tuple[str, ...]:
    """What to ask a daemon for, so that `unquoted` does the same to part of an ad as to all of it."""
    named = [each for name in secrets.drop if name.isidentifier() for each in same_values(name.lower())]
    dropped = filter(names_of(secrets).is_added, (*ATTRIBUTES, *named))
    return projection and tuple(dict.fromkeys((*projection, *dropped)))


def unquoted(ad: RawAd, names: SecretNames) -> RawAd:
    """A raw or a stored ad, with `[removed]` for each quote. The dropped attributes themselves are still in it."""
    if not names.has_additions:
        return ad
    dropped = set(filter(names.added.__getitem__, ad))
    values = sorted({ad[name] for name in dropped if _is_distinctive(ad[name])})
    quotes = _Quotes(values[:_MAX_VALUES], _wordings(names))
    if not quotes.may_be_in(ad | dict.fromkeys(dropped)):
        return ad
    return {name: item if name in dropped else quotes.removed_from(name, item) for name, item in ad.items()}


@lru_cache(maxsize=8)
def _wordings(names: SecretNames) -> list[tuple[re.Pattern[str], re.Pattern[str]]]:
    used = (each for each in _WORDINGS if any(map(names.is_added, each.quoted)))
    return [(re.compile(each.before), re.compile(each.after)) for each in used]


class _Quotes(NamedTuple):
    values: list[str]
    wordings: list[tuple[re.Pattern[str], re.Pattern[str]]]

    def may_be_in(self, ad: RawAd) -> bool:
        """Most ads quote nothing, which one search of their JSON shows. An expression has its own escapes."""
        try:
            whole = msgspec.json.encode(ad).decode()
        except RecursionError:
            return True
        forms = (form for value in self.values for form in (value, unparse(value)[1:-1]))
        has_value = any(msgspec.json.encode(form).decode()[1:-1] in whole for form in forms)
        return has_value or any(before.search(whole) for before, _ in self.wordings)

    def removed_from(self, name: str, value: Any, depth: int = 0) -> Any:
        if isinstance(value, str):
            if is_expression(value):
                return expression(in_literals(expression_text(value), lambda text: self._clean(name, text)))
            if name.endswith("_EXPR"):
                return in_literals(value, lambda text: self._clean(name, text))
            return self._clean(name, value)
        if isinstance(value, list) and depth < MAX_DEPTH:
            return [self.removed_from(name, item, depth + 1) for item in value]
        if isinstance(value, dict) and depth < MAX_DEPTH:
            return {inner: self.removed_from(inner, item, depth + 1) for inner, item in value.items()}
        return value

    def _clean(self, name: str, text: str) -> str:
        if len(text) < _SHORTEST:
            return text
        body, mark = split_cut(text)
        found = list(self._spans(name, body))
        return without(body, merged(found)) + mark if found else text

    def _spans(self, name: str, text: str) -> Iterator[Span]:
        for before, after in self.wordings:
            if start := before.search(text):
                end = after.search(text, start.end())
                yield start.end(), end.start() if end else len(text)
        for value in self.values:
            if value in text and not _is_namesake(name, value):
                yield from _as_words(value, text)


def _is_distinctive(value: Any) -> bool:
    """A short text, a word or a number turns up in other texts by chance."""
    if type(value) is not str or is_expression(value) or value in REMOVED:
        return False
    is_plain = value.isalpha() or not any(map(str.isalpha, value))
    return len(value.strip()) >= (2 * _SHORTEST if is_plain else _SHORTEST)


def _is_namesake(name: str, value: str) -> bool:
    """An argument that is a user's or a host's name must not take `Owner` or `GlobalJobId` with it."""
    lower = name.lower().removesuffix("_expr")
    return lower in ATTRIBUTES and not lower.endswith(("reason", "error")) and set(value).isdisjoint(" /=")


def _as_words(value: str, text: str) -> Iterator[Span]:
    start = text.find(value)
    while start >= 0:
        end = start + len(value)
        if not (text[start - 1 : start].isalnum() or text[end : end + 1].isalnum()):
            yield start, end
        start = text.find(value, end)
