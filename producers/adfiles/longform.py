"""`-long` output and history files: `Name = value` lines, with a blank line or a `***` banner after each ad."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import accumulate
from typing import Any

from condorbus.common.classad import language
from condorbus.common.classad.complexity import count_values
from condorbus.common.classad.raw import TOO_MANY_VALUES, RawAd
from condorbus.common.errors import RejectedError
from condorbus.common.system.jsonsize import MAX_VALUES
from condorbus.common.system.textcache import TextCache

from . import literals
from .entries import Entry, Filler, Problem, is_chatter
from .text import MAX_AD_CHARACTERS, too_large

MAX_LINES = 100_000
_ATTRIBUTE = re.compile(r"\s*+(?:([^\W\d][\w.]*)|'([^']+)')\s*=(?!=)\s*")
# The library reads an integer past 64 bits as 0.
_INTEGER = re.compile(r"-?[0-9]{1,300}")
_REAL = re.compile(r"-?[0-9]+\.[0-9]+([eE][-+]?[0-9]+)?")
_WORDS = {"true": True, "false": False, "undefined": None}
# In this syntax a backslash escapes only a quote, and not even that at the end of the line.
_STRING = re.compile(r'"((?:[^"\\]++|\\"(?!\Z)|\\)*+)"')
_HEADING = re.compile(r"^[ \t]*+-- (?:Schedd|Submitter): (\S+)", re.MULTILINE | re.IGNORECASE)
# The test for a letter only saves time.
_END = re.compile(r"(\n(?![A-Za-z])[^\S\n]*+(?:\*\*\*.*|--.*)?(?![^\n]))")
_IDENTITY = ("name", "globaljobid", "clusterid", "procid")
_REMARKS = ("#", "//", "warning: ")
_NOT_AN_ATTRIBUTE = "the line is not of the form Name = value"


def read(
    chunks: Iterator[str], line: int, preamble: str, unwanted: Sequence[str]
) -> Iterator[Entry | Problem]:
    """`preamble` is the text before `line`, where the chunks begin."""
    schedd = ["", *_HEADING.findall(preamble)][-1]
    block: list[str] = []
    size, count, bannered, filler = 0, 0, False, Filler()
    for text in _pieces(chunks, line):
        bare = text.lstrip()
        if bare and not bare.startswith(("***", "--")):
            block.append(text)
            size, count = size + len(text), count + text.count("\n") + 1
            if size > MAX_AD_CHARACTERS:
                raise too_large(line)
            if count > MAX_LINES:
                raise too_large(line, f"{MAX_LINES:,} lines")
            continue
        filler.skip(line, 1, len(text))
        if not bare and not block:
            line += 1
            continue
        banner = bare if bare.startswith("***") else ""
        record = "\n".join(block)
        if unwanted and all(f"\n{each}\n" in record for each in unwanted):
            filler.make_room()
        elif block and (found := parse_record(record, banner, line)):
            bannered = bool(banner)
            yield _under(schedd, found)
            filler.count(found, count, size)
        else:
            filler.skip(line, count, size)
        if heading := _HEADING.match(text):
            schedd = heading[1]
        line += count + 1
        block, size, count = [], 0, 0
    if found := parse_record("\n".join(block), "", line):
        yield (
            Problem(line, "the last record has no banner, so it was cut off")
            if bannered
            else _under(schedd, found)
        )


def _under(schedd: str, found: Entry | Problem) -> Entry | Problem:
    return found._replace(schedd=schedd) if schedd and isinstance(found, Entry) else found


def parse_record(text: str, banner: str, line: int = 1) -> Entry | Problem | None:
    """The ad in this text, which begins at `line`. None if it has only comments and prompts."""
    with suppress(RejectedError):
        # So short a text is within all limits.
        if len(text) <= MAX_LINES and (raw := literals.parse(text, _ATTRIBUTES.__getitem__)):
            return Entry(line, raw, banner)
    return parse_carefully(list(filter(str.strip, text.split("\n"))), line, banner)


def is_attribute(text: str) -> bool:
    try:
        _attribute(text)
    except RejectedError:
        return False
    return True


def _check_size(lines: list[str]) -> None:
    if len(lines) > MAX_LINES:
        raise RejectedError(f"it has more than {MAX_LINES:,} lines")
    if sum(map(len, lines)) > MAX_VALUES:
        totals = accumulate(count_values(_new_syntax(text)) for text in lines)
        if any(total > MAX_VALUES for total in totals):
            raise RejectedError(TOO_MANY_VALUES)


def parse_carefully(lines: list[str], line: int, banner: str) -> Entry | Problem | None:
    """Also reads strings that span lines, skips comments and prompts, and says what is wrong."""
    try:
        _check_size(lines)
    except RejectedError as error:
        return Problem(line, f"the ad cannot be read: {error}")
    raw: RawAd = {}
    joined: list[tuple[int, list[str]]] = []
    in_string = False
    prompt_at = 0
    identity: RawAd = {}
    for number, text in enumerate(lines, line):
        if named := _ATTRIBUTE.match(text):
            # No prompt stands in the midst of an ad, so that was the rest of a wrapped line.
            if prompt_at:
                return Problem(prompt_at, _NOT_AN_ATTRIBUTE)
            value = text[named.end() :].rstrip()
            in_string = value.startswith('"') and not _STRING.match(value)
            joined.append((number, [text]))
        elif in_string:
            # The tools write a newline in a string as it is.
            joined[-1][1].append(text)
            in_string = not text.rstrip().endswith('"')
        elif not is_chatter(text):
            return Problem(number, _NOT_AN_ATTRIBUTE)
        elif joined and not text.lstrip().lower().startswith(_REMARKS):
            prompt_at = prompt_at or number
    for number, parts in joined:
        try:
            name, value = _ATTRIBUTES["\n".join(parts)]
        except RejectedError as error:
            return Problem(number, str(error))
        # A job's record may begin with its cluster's ad, whose ProcId is -1.
        if name.lower() in _IDENTITY and value != -1 and identity.setdefault(name.lower(), value) != value:
            return Problem(number, f"a second {name}: ads need a blank line between them")
        raw[name] = value
    return Entry(joined[0][0], raw, banner) if raw else None


def _attribute(text: str) -> tuple[str, Any]:
    named = _ATTRIBUTE.match(text)
    if named is None:
        raise RejectedError(_NOT_AN_ATTRIBUTE)
    name = named[1] or named[2]
    try:
        return name, _value(text[named.end() :].rstrip())
    except RejectedError as error:
        raise RejectedError(f"the value of {name[:100]} cannot be read: {error}") from error


_ATTRIBUTES = TextCache(_attribute)


def _value(text: str) -> Any:
    if string := _STRING.fullmatch(text):
        return string[1].replace('\\"', '"').replace("\0", "")
    if _INTEGER.fullmatch(text):
        return int(text)
    if _REAL.fullmatch(text) and math.isfinite(real := float(text)):
        return real
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    return language.parse_value(_new_syntax(text))


def _new_syntax(text: str) -> str:
    """Doubles each backslash that escapes nothing."""
    return text[:-1].replace("\\", "\\\\").replace('\\\\"', '\\"') + text[-1:].replace("\\", "\\\\")


def _pieces(chunks: Iterator[str], line: int) -> Iterator[str]:
    """Each line that ends an ad, and the lines between those in as few texts as the chunks allow."""
    partial: list[str] = []
    size = 0
    for chunk in chunks:
        whole, newline, rest = chunk.rpartition("\n")
        if newline:
            yield from (piece[1:] for piece in _END.split("".join(["\n", *partial, whole])) if piece)
            partial, size, line = [], 0, line + chunk.count("\n")
        partial.append(rest)
        size += len(rest)
        if size > MAX_AD_CHARACTERS:
            raise too_large(line)
    if size:
        yield "".join(partial)
