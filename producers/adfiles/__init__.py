"""Reads the ad files that HTCondor's tools write. The content decides the format, never the name."""

import io
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice

from . import bracketed, longform, xmlform
from .documents import from_json
from .entries import Entry, Problem, is_chatter
from .text import HEAD_CHARACTERS, UnreadableError, chunks_of

__all__ = ["Entry", "Problem", "from_json", "read_ads"]

_FIRST_AD = re.compile(
    r"""^[ \t]*+(?:
      (?P<xml>  <(?:\?xml|!DOCTYPE\ classads|classads|c>))
    | (?P<json> (?:\[\s*+)? \{\s*+ "[^"\n]*+" \s*+:)
    | (?P<new>  (?:\{\s*+)? \[(?:\s++|//[^\n]*+|/\*[^*]*+\*/)*+ (?:[A-Za-z_]\w*+|'[^'\n]*+') \s*+=)
    | (?P<long> [A-Za-z_][\w.]*+ (?:[ \t]++=(?!=)|=[ \t]*+(?:"[^\n]*"|[-\d.]++)[ \t]*$))
    )""",
    re.MULTILINE | re.VERBOSE,
)
_ATTRIBUTE_LIKE = re.compile(r"""[\w'"]\s*+=|"\s*+:""")
_EVENT = re.compile(r"^\d{3} \(\d++\.-?\d++\.-?\d++\) \d", re.MULTILINE)
_EVENT_LOG = (
    "this is a job's event log, which holds events and no ads; "
    "save the jobs' ads with `condor_history -long` or `condor_q -long`"
)


def read_ads(file: io.BufferedReader, unwanted: Sequence[str] = ()) -> Iterator[Entry | Problem]:
    """Each ad in turn, or what is wrong with it. Memory follows the largest ad, not the file.

    An ad that has all the lines in `unwanted` may be passed over unread.
    """
    for found in _read(file, unwanted):
        if isinstance(found, Entry) and "EventTypeNumber" in found.raw and "EventTime" in found.raw:
            yield Problem(found.line, _EVENT_LOG)
            return
        yield found


def _read(file: io.BufferedReader, unwanted: Sequence[str]) -> Iterator[Entry | Problem]:
    try:
        head, chunks = _head(chunks_of(file))
        first = _FIRST_AD.search(head)
        if event := _EVENT.search(head, 0, first.start() if first else len(head)):
            yield Problem(head.count("\n", 0, event.start()) + 1, _EVENT_LOG)
            return
        if first is None:
            lines = (line.strip() for line in head.split("\n"))
            if any(chunks) or any(line.strip("[]{} ") and not is_chatter(line) for line in lines):
                yield Problem(1, "no ads found; write them with -long, -json, -jsonl or -xml")
            return
        start = _first_line_of_ad(head, first.start()) if first.lastgroup == "long" else first.start()
        preamble = head[:start]
        yield from islice(_remains_of_ads(preamble), 1)
        line = preamble.count("\n") + 1
        chunks = chain([head[start:]], chunks)
        if first.lastgroup == "long":
            yield from longform.read(chunks, line, preamble, unwanted)
        elif first.lastgroup == "json":
            for found in bracketed.read(bracketed.JSON, chunks, line):
                yield from from_json(found) if isinstance(found, Entry) else [found]
        else:
            yield from bracketed.read(
                xmlform.XML if first.lastgroup == "xml" else bracketed.NEW, chunks, line
            )
    except UnreadableError as error:
        yield Problem(error.line, str(error))


def _first_line_of_ad(head: str, start: int) -> int:
    """A line such as `Start=true` could be a shell's, so it does not tell the format. It is still the ad's."""
    while start:
        before = head.rfind("\n", 0, start - 1) + 1
        if not longform.is_attribute(head[before : start - 1]):
            break
        start = before
    return start


def _remains_of_ads(preamble: str) -> Iterator[Problem]:
    """Reports the lines before the first ad that look like attributes. Other text there is skipped."""
    for line, text in enumerate(preamble.split("\n"), 1):
        if _ATTRIBUTE_LIKE.search(text) and not is_chatter(text):
            yield Problem(line, "this looks like part of an ad whose start is missing or damaged")


def _head(chunks: Iterator[str]) -> tuple[str, Iterator[str]]:
    """The start of the text, and the rest. If the start is damaged, reading the rest raises that error."""

    def fail(error: UnreadableError) -> Iterator[str]:
        yield ""
        raise error

    head = ""
    try:
        for chunk in chunks:
            head += chunk
            if len(head) >= HEAD_CHARACTERS:
                break
    except UnreadableError as error:
        return head, fail(error)
    return head, chunks
