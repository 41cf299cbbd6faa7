"""Names for monitoring systems, which take only some characters, and only so many."""

import hashlib
import re

_DIGITS = 16
_MARKED = re.compile(rf"__[0-9a-f]{{{_DIGITS}}}\Z")


def distinct(name: str, written: str, limit: int, read_as: str | None = None) -> str:
    """`written` if it stands for this name alone, and otherwise with a hash of the name at its end.

    `read_as` is the one name that `written` stands for; by default, itself.
    """
    is_its_own = name == (written if read_as is None else read_as)
    if is_its_own and len(written) <= limit and not _MARKED.search(written):
        return written
    mark = "__" + hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()[:_DIGITS]
    return written[: limit - len(mark)] + mark
