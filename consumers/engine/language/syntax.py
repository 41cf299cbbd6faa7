"""A query's text becomes a tree, which says what was written and not yet what it means."""

from functools import lru_cache
from itertools import islice

from condorbus.common.errors import UsageError

from .tree import Node

MAX_CHARACTERS = 100_000
MAX_DEPTH = 64
MAX_NODES = 60_000


@lru_cache(maxsize=256)
def parse(text: str) -> Node:
    """Raises UsageError, which says where the mistake is."""
    # The parser takes a fifth of a second to load, and many questions have no query.
    from .parser import tree_of

    if len(text) > MAX_CHARACTERS:
        raise UsageError(f"a query may have {MAX_CHARACTERS:,} characters, and this one has {len(text):,}")
    if "\0" in text or text != text.encode(errors="replace").decode():
        raise UsageError("the query has a byte that is no character")
    level, depth, room = [tree := tree_of(text)], 0, MAX_NODES
    # `in` repeats its left side for each item, so a short text can be a large tree.
    while level := list(islice((part for node in level for part in node.parts), room)):
        if (depth := depth + 1) > MAX_DEPTH:
            raise UsageError(f"the query is nested more than {MAX_DEPTH} deep")
        if (room := room - len(level)) == 0:
            raise UsageError(
                f"the query has more than {MAX_NODES:,} parts, with three for each item of an `in`"
            )
    return tree
