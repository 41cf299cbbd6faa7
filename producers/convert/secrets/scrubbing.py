"""Takes what must never reach the bus out of texts, expressions and lists."""

import re
from bisect import bisect_right
from collections.abc import Callable
from itertools import accumulate, pairwise
from typing import Any

from condorbus.common.classad.raw import (
    expression,
    expression_text,
    is_expression,
    unescape,
    unparse,
)
from condorbus.common.config.settings import Secrets
from condorbus.common.system.textcache import TextCache

from .names import names_of
from .patterns import spans
from .values import REMOVED, Span

AS_ZEROS = bytes.maketrans(b"123456789", b"000000000")
_ROUNDS = 4
_CUT = re.compile(r"\[cut from \d{1,20} characters\]\Z")
_LITERAL = re.compile(r"""(?s)'(?:[^'\\]++|\\.)*+'?|"((?:[^"\\]++|\\.)*+)"?""")
_EQUALS = r"\s*+(?:=[?!]?=|!?=|\bis(?:nt)?\b)\s*+"
_NAME_BEFORE = re.compile(rf"\b(\w++)'?{_EQUALS}(?:\w*+\(|[{{\s])*+\Z")
_NAME_AFTER = re.compile(rf"{_EQUALS}(?:\w++\.)?(\w++)")
_ARGUMENTS_BETWEEN = re.compile(r"\s*+,(?:(?:[\w.\s]|\([\w.\s]*+\))++,)*+\s*+")
_DEFAULT_NAMES = names_of(Secrets())


def scrub(text: str, rounds: int = _ROUNDS) -> str:
    """The text with `[removed]` for each secret in it. Scrubbing that again changes nothing."""
    found = SPANS[text.encode("utf-8", "surrogatepass").translate(AS_ZEROS)]
    if not found or (scrubbed := without(text, found)) == text:
        return text
    # A removal can change how the text around it reads.
    return scrub(scrubbed, rounds - 1) if rounds else REMOVED


def _spans(encoded: bytes) -> list[Span]:
    return merged(spans(split_cut(encoded.decode("utf-8", "surrogatepass"))[0]))


SPANS = TextCache(_spans)
"""The secrets in a text, by its UTF-8 with every digit a zero. Most texts differ only in their numbers."""


def split_cut(text: str) -> tuple[str, str]:
    """The text, and the mark that ends it if it was cut."""
    found = _CUT.search(text, max(0, len(text) - 50))
    return (text[: found.start()], found[0]) if found else (text, "")


def scrub_expression(text: str, rounds: int = _ROUNDS) -> str:
    """Changes only what is inside string literals, so that the expression stays valid. As stable as `scrub`."""
    if '"' not in text or (scrubbed := _scrub_literals(text)) == text:
        return text
    return (
        scrub_expression(scrubbed, rounds - 1) if rounds else in_literals(text, lambda old: old and REMOVED)
    )


def _scrub_literals(text: str) -> str:
    text, mark = split_cut(text)
    literals = [each for each in _LITERAL.finditer(text) if each[1] is not None]
    edges = [0, *(edge for each in literals for edge in each.span()), len(text)]
    gaps = [text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]
    values = [unescape(each[1]) for each in literals]
    # The arguments of a call, or the members of a list, may hold a secret between them.
    runs: list[list[str]] = []
    for value, (before, after) in zip(values, pairwise(gaps), strict=True):
        if runs and _ARGUMENTS_BETWEEN.fullmatch(before):
            runs[-1].append("x" if before.count(",") > 1 else "")
        else:
            runs.append([])
        names = (_NAME_BEFORE.search(before[-200:]), _NAME_AFTER.match(after))
        is_named = any(name and _DEFAULT_NAMES.covers(name[1], value, nested=True) for name in names)
        runs[-1].append(REMOVED if is_named and value else value)
    if "strcat" in text.lower():
        runs = [_scrub_together(run, "") for run in runs]
    scrubbed = (value for run in runs for value in _scrub_together(run, " ")[::2])
    written = (
        literal[0] if new == old else unparse(new)
        for literal, old, new in zip(literals, values, scrubbed, strict=True)
    )
    return "".join(gap + literal for gap, literal in zip(gaps, [*written, mark], strict=True))


def in_literals(text: str, clean: Callable[[str], str]) -> str:
    """An expression's text, with each string literal cleaned by itself."""

    def cleaned(literal: re.Match[str]) -> str:
        old = unescape(literal[1] or "")
        return literal[0] if (new := clean(old)) == old else unparse(new)

    return _LITERAL.sub(cleaned, text)


def scrub_arguments(items: list[Any]) -> list[Any]:
    """A list such as `{ "--password", "x" }`, where one member marks the next."""
    scrubbed = list(items)
    for at, value in enumerate(items[1:], 1):
        flag = scrubbed[at - 1]
        if type(flag) is str and flag.startswith("-") and type(value) is str and not is_expression(value):
            scrubbed[at] = _after_flag(scrub(flag), value)
    return scrubbed


def _after_flag(flag: str, value: str) -> str:
    """All of a marked value goes, but for the user in `user:password`."""
    kept = _scrub_together([flag, value], " ")[1]
    is_whole = kept != scrub(value) and ":" not in value
    return REMOVED if is_whole or (kept != value and _scrub_together([flag, kept], " ")[1] != kept) else kept


def scrub_raw(raw: Any) -> Any:
    """All text in a value as it was written."""
    if isinstance(raw, list):
        return list(map(scrub_raw, scrub_arguments(raw)))
    if isinstance(raw, dict):
        return {name: scrub_raw(value) for name, value in raw.items()}
    if is_expression(raw):
        return expression(scrub_expression(expression_text(raw)))
    return scrub(raw) if isinstance(raw, str) else raw


def _scrub_together(pieces: list[str], glue: str) -> list[str]:
    """Each piece without its share of the secrets that they hold when joined."""
    if len(pieces) == 1:
        return [scrub(pieces[0])]
    starts = [0, *accumulate(len(piece) + len(glue) for piece in pieces)]
    shares: list[list[Span]] = [[] for _ in pieces]
    for start, end in merged(spans(glue.join(pieces))):
        for at in range(bisect_right(starts, start) - 1, bisect_right(starts, end - 1)):
            shares[at].append((max(0, start - starts[at]), min(len(pieces[at]), end - starts[at])))
    return [scrub(without(piece, merged(share))) for piece, share in zip(pieces, shares, strict=True)]


def without(text: str, found: list[Span]) -> str:
    kept, at = [], 0
    for start, end in found:
        kept.append(text[at:start])
        at = end
    kept.append(text[at:])
    return REMOVED.join(kept)


def merged(found: list[Span]) -> list[Span]:
    joined: list[Span] = []
    for start, end in sorted(found):
        if joined and start <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        elif start < end:
            joined.append((start, end))
    return joined
