"""Formats whose ads open and close: JSON, JSON lines, new ClassAd syntax, and XML (see `xmlform`).

The text is cut into ads before any is parsed, so a damaged one spoils only itself.
"""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from condorbus.common.classad import language
from condorbus.common.classad.raw import RawAd, from_json
from condorbus.common.errors import RejectedError
from condorbus.common.system.jsonsize import MAX_VALUES

from .entries import MAX_FILLER_CHARACTERS, Entry, Filler, Problem, is_chatter
from .text import MAX_AD_CHARACTERS, UnreadableError, too_large

_LOOKAHEAD = 4096


class Syntax(NamedTuple):
    between: re.Pattern[str]
    """What may stand between ads."""
    start: re.Pattern[str]
    token: re.Pattern[str]
    """Skips to the next bracket, which it captures as `open` or `close`, or to the end."""
    parse: Callable[[str], RawAd]
    comments: tuple[str, ...] = ()
    """What opens something that `between` skips once it is closed."""


def _parse_json(text: str) -> RawAd:
    if '"\\/Expr(' not in text and '"@timestamp"' not in text:
        # jq and most libraries drop the backslashes when they save HTCondor's JSON again.
        text = re.sub(r'(?<!\\)"/Expr\((?=(?:[^"\\]++|\\.)*+(?<=\)/)")', r'"\\/Expr(', text)
    raw: RawAd = from_json(text)
    return raw


# A string that is never closed ends with its line.
_STRING = r'"(?:[^"\\\n]++|\\.)*+["\\]?'
_COMMENT = r"//[^\n]*+|/\*(?s:.*?)(?:\*/|\Z)"
_BRACKET = r"(?:(?P<open>[\[{])|(?P<close>[\]}])|\Z)"
JSON = Syntax(
    re.compile(r"[\s,\[\]]*+"),
    re.compile(r"\{"),
    re.compile(rf'(?:[^"\[\]{{}}]++|{_STRING})*+{_BRACKET}'),
    _parse_json,
)
NEW = Syntax(
    re.compile(r"(?:[\s,;{}]++|//[^\n]*+|/\*(?s:.*?)\*/)*+"),
    re.compile(r"\[(?!\S+@[^\n]{0,200}\][$#%])"),
    re.compile(rf"""(?:[^"'/\[\]{{}}]++|{_STRING}|'[^'\n]*+'?|{_COMMENT}|/)*+{_BRACKET}"""),
    language.parse_ad,
    ("/*",),
)


def read(syntax: Syntax, chunks: Iterator[str], line: int) -> Iterator[Entry | Problem]:
    window = _Window(chunks, line)
    damaged = False
    while window.skip(syntax.between, syntax.comments):
        line = window.line
        if not syntax.start.match(window.text, window.at):
            # What trails a damaged ad is part of it, and is not reported again.
            text = window.take_line()
            window.filler.skip(line, 0, len(text))
            if not is_chatter(text) and not damaged:
                damaged = True
                yield Problem(line, "this is not the start of an ad")
            continue
        text = ""
        try:
            found: Entry | Problem = Entry(line, syntax.parse(text := window.take_ad(syntax.token)))
        except RejectedError as error:
            found = Problem(line, f"the ad cannot be read: {error}")
        damaged = isinstance(found, Problem)
        yield found
        window.filler.count(found, window.line - line, len(text))


class _Window:
    """The part of the text that has been read and not yet used."""

    def __init__(self, chunks: Iterator[str], line: int) -> None:
        self.text = ""
        self.at = 0
        self.line = line
        self.filler = Filler()
        self._column = 0
        self._chunks = chunks
        self._failure: UnreadableError | None = None

    def skip(self, pattern: re.Pattern[str], comments: tuple[str, ...]) -> bool:
        """Move past `pattern`. False at the end of the file."""
        while True:
            match = pattern.match(self.text, self.at)
            end = match.end() if match else self.at
            in_comment = self.text.startswith(comments, end)
            is_done = end + _LOOKAHEAD < len(self.text) and not in_comment
            if is_done or end - self.at > MAX_FILLER_CHARACTERS or not self._extend():
                self.filler.skip(self.line, self.text.count("\n", self.at, end), end - self.at)
                self._take(end)
                if in_comment:
                    raise self._failure or UnreadableError(self.line, "a comment or tag is never closed")
                if end == len(self.text) and self._failure:
                    raise self._failure
                return end < len(self.text)

    def take_line(self) -> str:
        while (end := self.text.find("\n", self.at)) < 0 and self._extend():
            pass
        return self._take(len(self.text) if end < 0 else end)

    def take_ad(self, token: re.Pattern[str]) -> str:
        depth = scanned = 0
        for _ in range(2 * MAX_VALUES):
            match = token.match(self.text, self.at + scanned)
            if match is None or match.lastgroup is None:
                if self._extend():
                    continue
                self._take(len(self.text))
                raise RejectedError("the file ends before the ad does")
            if match.lastgroup == "open" and depth and self._begins_next_ad(match, depth):
                self._take(match.start("open"))
                raise RejectedError("it is not closed before the next one begins")
            depth += 1 if match.lastgroup == "open" else -1
            if depth == 0:
                return self._take(match.end())
            scanned = match.end() - self.at
        raise too_large(self.line, f"{MAX_VALUES:,} values")

    def _begins_next_ad(self, match: re.Match[str], depth: int) -> bool:
        """The tools indent what is nested, so a bracket back at the ad's own column opens another ad."""
        before, newline, indent = self.text[match.start() : match.start("open")].rpartition("\n")
        if not newline or indent.strip() or len(indent) > self._column:
            return False
        if not self.text.startswith(match["open"], self.at):
            return False
        on_one_line = not self.text.startswith("\n", self.at + len(match["open"]))
        last = (before.rstrip() or self.text[match.start() - 1])[-1]
        return on_one_line or not (last in "=:([{" or (last == "," and depth > 1))

    def _take(self, end: int) -> str:
        taken = self.text[self.at : end]
        self.at = end
        self.line += taken.count("\n")
        self._column = len(taken) - 1 - taken.rfind("\n") + (0 if "\n" in taken else self._column)
        return taken

    def _extend(self) -> bool:
        """At least doubles what is left, so that scanning it again stays linear."""
        left = len(self.text) - self.at
        if left > MAX_AD_CHARACTERS:
            raise too_large(self.line)
        parts, size = [], 0
        try:
            for chunk in self._chunks:
                parts.append(chunk)
                size += len(chunk)
                if size > min(left, MAX_AD_CHARACTERS - left):
                    break
        except UnreadableError as error:
            self._failure = error
        if size:
            self.text, self.at = "".join([self.text[self.at :], *parts]), 0
        return size > 0
