"""Writes out control characters, so that no ad can move the cursor, reverse text or forge a line."""

import re

_BEYOND_JSON = "\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069"
_ALL = re.compile(f"[\x00-\x1f{_BEYOND_JSON}]")
_WITHIN_LINES = re.compile(f"[\x00-\x09\x0b-\x1f{_BEYOND_JSON}]")


def printable(text: str) -> str:
    return _ALL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def escape_lines(text: str) -> str:
    """Keeps line ends. The escapes are JSON's, so JSON still means the same."""
    return _WITHIN_LINES.sub(lambda found: f"\\u{ord(found[0]):04x}", text)
