"""Parses `Name = value` lines quickly, by rewriting those that hold a literal as one JSON object."""

import re
from collections.abc import Callable
from typing import Any

import msgspec

from condorbus.common.classad.raw import RawAd
from condorbus.common.system.textcache import TextCache

# A run of lines that seem to hold a literal, and the line that ends it. A strict test would take twice as long.
_RUN = re.compile(r'((?:[^ ]{1,200}+ = (?:"[^"]*+"|true|false|[-+.0-9E]{1,24}+)\n)*+)(.*)\n')
_DECODER = msgspec.json.Decoder(RawAd)
_IS_PLAIN = TextCache[str, bool](lambda name: name.isascii() and name.isidentifier())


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
    lines = "".join(pieces)
    if '":' in lines:
        return None
    # In a string with no quote in it, a backslash escapes nothing.
    lines = lines.replace("\\", "\\\\").replace(" = ", '": ')
    members = lines.replace("\n", ',"')
    try:
        raw = _DECODER.decode(f'{{"{members[:-2]}}}')
    except msgspec.DecodeError:
        return None
    # A line that was wrongly taken for a literal gives an odd name, or the wrong number of attributes.
    line_count = len(members) - len(lines)
    if len(raw) != line_count or not all(map(_IS_PLAIN.__getitem__, raw)):
        return None
    raw.update(others)
    return raw
