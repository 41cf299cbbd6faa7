"""A quick way through `Name = value` lines as a daemon writes them: most are JSON but for two signs."""

import re
from collections.abc import Callable
from typing import Any

import msgspec

from ..raw import RawAd

# A run of lines that seem to hold a literal, and the line that ends it. JSON refuses those that only seem to.
_RUN = re.compile(r'((?:[A-Za-z_]\w*+ = (?:[-+.0-9E]{1,24}+|"[^"\n]*+"|true|false)\n)*+)(.*)\n', re.ASCII)
_DECODER = msgspec.json.Decoder(RawAd)


def parse(text: str, attribute: Callable[[str], tuple[str, Any]]) -> RawAd | None:
    """None unless each line is one attribute and no name repeats. `attribute` reads a line with no literal."""
    pieces: list[str] = []
    others: RawAd = {}
    for run, line in _RUN.findall(f"{text}\n\n"):
        pieces.append(run)
        if line:
            name, others[name] = attribute(line)
            if not name.isidentifier():
                return None
            pieces.append(f"{name} = 0\n")
    # In a string with no quote in it, a backslash escapes nothing.
    lines = "".join(pieces).replace("\\", "\\\\").replace(" = ", '": ')
    members = lines.replace("\n", ',"')
    try:
        raw = _DECODER.decode(f'{{"{members[:-2]}}}')
    except msgspec.DecodeError:
        return None
    # The text has grown by one character for each line.
    if len(raw) != len(members) - len(lines):
        return None
    raw.update(others)
    return raw
