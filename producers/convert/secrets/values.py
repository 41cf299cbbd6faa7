"""Whether a value is a secret, from the surest mark on it to the weakest. No test tells one digit from another."""

import re
from collections.abc import Callable
from typing import Any

from condorbus.common.classad.raw import MAX_DEPTH, is_expression

REMOVED = "[removed]"
JUDGED = 256
"""How much of a value decides whether it is a secret."""
Span = tuple[int, int]
Test = Callable[[Any], bool]
"""Whether a value under some name is a secret. None stands for a value that is not known."""

# A switch, a secret's file, or the variable that holds it.
_STAND_IN = re.compile(
    r"(?i:true|false|yes|no|on|off|none|null|undefined|)"
    r"|(/[a-z][a-z\d_.-]{2,}+|~|\.\.?)/[\w./@=-]++|[\w./-]+\.(pem|key|crt|json|txt)"
    r"|\$[A-Z_]++|\$\{\w++\}?|\$\$?\(\w++\)?"
)
_RUN = re.compile(r"[a-zA-Z\d]{8,}+")
# A word has a vowel among its first letters, and no long row of consonants.
_PIECE = re.compile(
    r"(?P<word>(?=[a-zA-Z]{0,3}[aeiouyAEIOU])(?![a-zA-Z][a-z]{0,20}?[b-df-hj-np-tv-xz]{5})[a-zA-Z][a-z]{2,}+)"
    r"|[A-Z]?[a-z]++|[A-Z]+(?![a-z])|\d++"
)
_HEXADECIMAL = frozenset("0123456789abcdefABCDEF-")


def always(value: Any) -> bool:
    return True


def is_sure(value: Any) -> bool:
    """After `password`, anything is."""
    return not (_STAND_IN.fullmatch(value) if isinstance(value, str) else isinstance(value, bool))


def is_likely(value: Any) -> bool:
    """After `PasswordForDb` or `access_tokens`, anything is but a small number."""
    if isinstance(value, str):
        is_number = value.lstrip("-").rstrip("kKmM").replace(".", "", 1).isdigit()
        return is_password(value) if is_number else is_sure(value)
    return isinstance(value, dict) or (isinstance(value, list) and not set(map(type, value)) <= {int, float})


def is_password(value: Any) -> bool:
    """After `pass` or `token`, so is what a person would choose: a long PIN, or a word with digits or signs."""
    return _in_any_text(value, lambda text: _is_chosen(text) or _is_generated(text))


def is_random(value: Any) -> bool:
    """After `key` or `TokenModel`, only what a program made up is."""
    return _in_any_text(value, _is_generated)


def _in_any_text(value: Any, test: Callable[[str], bool], depth: int = 0) -> bool:
    if isinstance(value, list | dict):
        members = value.values() if isinstance(value, dict) else value
        return depth < MAX_DEPTH and any(
            type(each) is not int and _in_any_text(each, test, depth + 1) for each in members
        )
    if type(value) not in (str, int):
        return False
    texts = value.split('"')[1::2] if is_expression(value) else [str(value)]
    return any(len(text) > 5 and not _is_file(text) and test(text[:JUDGED]) for text in texts)


def _is_file(text: str) -> bool:
    stem, _, extension = text.rpartition(".")
    has_extension = bool(stem) and len(extension) < 8 and extension.isalpha() and extension.islower()
    return has_extension or not is_sure(text)


def _is_chosen(text: str) -> bool:
    if "secret" in text.lower() or (len(text) >= 16 and text.isalpha() and text.islower()):
        return True
    if len(text) > 7 and text.lower() != text != text.upper() and _is_jumbled(text, 0.3):
        return True
    if not text.isalnum():
        has_sign = any(sign in text for sign in "!@#$%^&*") and " " not in text
        return has_sign and sum(map(str.isalnum, text)) > 5
    # Neither a size such as `llama70b` nor a step such as `apass12`.
    is_label = text.islower() and (
        text.rstrip("kmb")[-1:].isdigit() != text[-1].isdigit() or "pass" in text[1:6]
    )
    return text.isdigit() or (len(text) > 6 and any(map(str.isdigit, text)) and not is_label)


def _is_generated(text: str) -> bool:
    if _HEXADECIMAL.issuperset(text):
        return len(text) >= 16 and any(map(str.isalpha, text))
    for run in _RUN.findall(text):
        # Random letters of one case make words by chance.
        most = 0.9 if len(run) >= 16 and run.islower() else 0.6 if len(run) >= 20 else 0.5
        if (len(run) >= 12 or not run.isalpha()) and _is_jumbled(run, most):
            return True
    return False


def _is_jumbled(text: str, most: float) -> bool:
    """Letters, digits and case take turns in it, or it is very long, and at `most` this share of it is words."""
    pieces = _PIECE.findall(text)
    takes_turns = len(pieces) > max(3, sum(map(text.count, "-_./ ")) * 3) or (
        len(text) >= 20 and text.isalpha()
    )
    return takes_turns and sum(map(len, pieces)) <= most * len(text)
