"""Cuts the text of an expression into the clauses that must all hold."""

import re
from collections.abc import Callable
from functools import lru_cache

_TOKEN = re.compile(r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|=\?=|&&|\|\||[?()\[\]{}]""")
_OWN_NAME = re.compile(r"(?:my\.)?([a-z_]\w*)", re.IGNORECASE)
MAX_DEPTH = 32


def clauses_of(expression: str, text_of: Callable[[str], str | None], depth: int = 0) -> list[str]:
    """`text_of` gives the expression that an attribute of the same ad holds. A clause that is one name is opened."""
    text = expression.strip()
    if depth < MAX_DEPTH:
        if (name := _OWN_NAME.fullmatch(text)) and (inner := text_of(name[1].lower())):
            return clauses_of(inner, text_of, depth + 1)
        if (parts := _parts(text)) != [text]:
            found = (each for part in parts for each in clauses_of(part, text_of, depth + 1))
            return list(dict.fromkeys(found))
    return [] if text.lower() == "true" else [text]


@lru_cache(maxsize=1024)
def _parts(text: str) -> list[str]:
    """At each outermost `&&`, or else what is inside the brackets around it all."""
    level, outermost = 0, []
    for token in _TOKEN.finditer(text):
        level -= token[0] in ")]}"
        if level == 0:
            outermost.append(token)
        level += token[0] in "([{"
    signs = [token[0] for token in outermost]
    if signs == ["(", ")"] and (outermost[0].start(), outermost[1].end()) == (0, len(text)):
        return [text[1:-1]]
    if "||" in signs or "?" in signs:
        return [text]
    cuts = [token for token in outermost if token[0] == "&&"]
    starts, ends = [0, *(cut.end() for cut in cuts)], [*(cut.start() for cut in cuts), len(text)]
    return [text[start:end] for start, end in zip(starts, ends, strict=True)]
