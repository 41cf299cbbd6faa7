"""Takes the text of a dropped attribute out of the attributes that quote it, such as a hold's reason."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from condorbus.common.ads.catalogue import ATTRIBUTES
from condorbus.common.classad.raw import RawAd, expression, expression_text, is_expression

from .names import SecretNames
from .patterns import REMOVED, Span
from .scrubbing import in_literals, merged, split_cut, without

_REASONS = frozenset(
    {"HoldReason", "LastHoldReason", "ReleaseReason", "RemoveReason", "VacateReason", "ExitReason"}
)
_MESSAGE = re.compile(r"(?i)(?:reason|error|message)(?:_?string)?\Z")
_MAX_VALUES = 20
"""The dropped texts that are looked for in one ad. Its owner can give it thousands."""

_WORDINGS = (
    (
        ("Args", "PreArgs", "PostArgs", "JavaVMArgs", "ToolDaemonArgs"),
        "' with arguments ",
        r"(?::? invalid interpreter \(\S{0,300}\) [a-z ]{0,40}|:? )\(errno=\d+: '[^']{0,99}'\)\Z"
        r"|: [A-Z][a-z ]{5,40}\Z",
    ),
    (("Cmd", "PreCmd", "PostCmd"), "Failed to execute '", r"'(?: with arguments |: )"),
    (("In", "Out", "Err"), "Failed to open '", r"' as standard "),
    (("Iwd",), "initial working directory ", r": [A-Z]"),
    (("TransferInput", "TransferOutput"), ". Details: ", r": \(errno \d+\) [\w ]{0,50}\Z"),
    *(
        ((name,), f"attribute {name} expression '", r"' evaluated to \w+\Z")
        for name in ("PeriodicHold", "PeriodicRelease", "PeriodicRemove", "OnExitHold", "OnExitRemove")
    ),
)
"""Where HTCondor quotes attributes: their names, the words before the quote, and a pattern for what follows it.

These need no value, which HTCondor may have spelled anew, and which a stored ad may no longer have.
"""


def unquoted(ad: RawAd, names: SecretNames) -> RawAd:
    """The ad, or a copy with `[removed]` for each quote. The dropped attributes themselves are still in it."""
    holders = ad.keys() if names.has_additions else ad.keys() & _REASONS
    if not holders:
        return ad
    dropped = {name for name in ad if names.tests[name] and names.covers(name, ad[name])}
    # A site's own choices come first, and are looked for in every attribute.
    values = [
        (is_added, value)
        for is_added, value in sorted(
            {(names.is_added(name), ad[name]) for name in dropped if _is_distinctive(ad[name])}, reverse=True
        )
    ][:_MAX_VALUES]
    wordings = [(start, end) for quoted, start, end in _WORDINGS if names.has_added(quoted)]
    signs = [value for _, value in values] + [start for start, _ in wordings]
    changed = {}
    for name in holders if signs else ():
        if type(ad[name]) in (str, list, dict) and name not in dropped:
            cleaned = _in_texts(ad[name], signs, _Cleaner(name, values, wordings))
            if cleaned != ad[name]:
                changed[name] = cleaned
    return ad | changed if changed else ad


class _Cleaner:
    """Removes the quotes from one attribute's texts."""

    def __init__(self, name: str, values: list[tuple[bool, str]], wordings: list[tuple[str, str]]) -> None:
        self._name, self._values, self._wordings = name, values, wordings

    def __call__(self, text: str) -> str:
        if self._name.endswith("_EXPR"):
            return in_literals(text, self._clean)
        return self._clean(text)

    def _clean(self, text: str) -> str:
        text, mark = split_cut(text)
        return without(text, merged(list(self._spans(text)))) + mark

    def _spans(self, text: str) -> Iterator[Span]:
        for before, after in self._wordings:
            if before in text:
                start = text.index(before) + len(before)
                end = re.compile(after).search(text, start)
                yield start, end.start() if end else len(text)
        # An argument that is a user's or a host's name must not take `Owner` or `GlobalJobId` with it.
        is_name = self._name.lower() in ATTRIBUTES and not _MESSAGE.search(self._name)
        for is_added, value in self._values:
            if (is_added or self._name in _REASONS) and (" " in value or not is_name):
                yield from _as_words(value, text)


def _in_texts(value: Any, signs: list[str], clean: Callable[[str], str]) -> Any:
    if isinstance(value, list):
        return [_in_texts(item, signs, clean) for item in value]
    if isinstance(value, dict):
        return {name: _in_texts(item, signs, clean) for name, item in value.items()}
    if not isinstance(value, str) or not any(sign in value for sign in signs):
        return value
    return expression(in_literals(expression_text(value), clean)) if is_expression(value) else clean(value)


def _is_distinctive(value: Any) -> bool:
    """A short text, a word or a number turns up in other texts by chance."""
    if type(value) is not str or is_expression(value) or value in REMOVED:
        return False
    return len(value.strip()) >= (12 if value.isalpha() or not any(map(str.isalpha, value)) else 6)


def _as_words(value: str, text: str) -> Iterator[Span]:
    start = text.find(value)
    while start >= 0:
        end = start + len(value)
        if not (text[start - 1 : start].isalnum() or text[end : end + 1].isalnum()):
            yield start, end
        start = text.find(value, end)
