"""A cache for work on texts, most of which repeat from ad to ad."""

from collections.abc import Callable
from typing import AnyStr, TypeVar

T = TypeVar("T")
_MAX_CHARACTERS = 2_000_000
_PER_ENTRY = 50


class TextCache(dict[AnyStr, T]):
    """`cache[text]` is `compute(text)`. The result is shared, so leave it as it is.

    Unlike `lru_cache`, it is bounded by the texts' total length, and starts again when full.
    """

    def __init__(self, compute: Callable[[AnyStr], T]) -> None:
        self._compute: Callable[[AnyStr], T] = compute
        self._characters = 0

    def __missing__(self, text: AnyStr) -> T:
        self[text] = result = self._compute(text)
        self._characters += len(text) + _PER_ENTRY
        if self._characters > _MAX_CHARACTERS:
            self.clear()
            self._characters = 0
        return result
