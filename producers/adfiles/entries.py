"""What a reader finds in a file."""

import re
from typing import NamedTuple

from ..raw import RawAd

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


class Problem(NamedTuple):
    line: int
    reason: str
    """Never quotes a value, which could be a secret."""


def is_chatter(line: str) -> bool:
    """Whether a line between ads is a comment, a tool's heading or a shell prompt."""
    return bool(_CHATTER.match(line.strip()))
