"""What a reader finds in a file."""

import re
from typing import NamedTuple

from condorbus.common.ads.kinds import Kind
from condorbus.common.ads.values import Ad
from condorbus.common.classad.raw import RawAd

from .text import UnreadableError

MAX_FILLER_LINES = 100_000
MAX_FILLER_CHARACTERS = 16_000_000
_LINES_PER_AD = 100

_CHATTER = re.compile(
    r"--|==|//|[#$%>\u279c\u276f]|```|PS |Total for |Warning: |\d+ jobs; |(exit|logout)$"
    # A prompt. `Memory > 5` and `&& Cpus % 2` are the rest of a wrapped expression.
    r"|[^=\"&|]{0,200}([$#%]|\S>)( |$)",
    re.IGNORECASE,
)


class Entry(NamedTuple):
    line: int
    raw: RawAd
    banner: str = ""
    """The `***` line that ended it, in a history file."""
    schedd: str = ""
    """The schedd in the last heading of `condor_q` above it."""
    document: Ad | None = None
    """What `raw` was restored from, if that is our own output."""
    kind: Kind | None = None
    """From a reader, only the one that the document names."""
    skipped: str = ""
    """The note that says why `raw` was left empty."""


class Problem(NamedTuple):
    line: int
    reason: str
    """Never quotes a value, which could be a secret."""


class Filler:
    """Bounds what is not an ad, since a small compressed file can hold hours of it."""

    def __init__(self) -> None:
        self._lines = 0.0

    def skip(self, line: int, lines: float, characters: float = 0) -> None:
        """Counts blanks, comments or prompts that begin at `line`."""
        self._lines += max(lines, characters * MAX_FILLER_LINES / MAX_FILLER_CHARACTERS)
        if self._lines > MAX_FILLER_LINES:
            raise UnreadableError(line, "it has too many blank lines, comments or other text between its ads")

    def make_room(self) -> None:
        self._lines = max(0, self._lines - _LINES_PER_AD)

    def count(self, found: Entry | Problem, lines: int, characters: int) -> None:
        """An ad makes room for more. A damaged one counts as a hundredth of its size."""
        if isinstance(found, Entry) and found.raw:
            self.make_room()
        else:
            self.skip(found.line, 1 + lines / 100, characters / 100)


def is_chatter(line: str) -> bool:
    """Whether a line between ads is a comment, a tool's heading or a shell prompt."""
    return bool(_CHATTER.match(line.strip()))
