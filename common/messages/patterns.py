"""What a subscriber's patterns can match."""

import re
from collections.abc import Iterable
from itertools import product

from condorbus.common.errors import UsageError

from .schemas import CHANNELS
from .topics import Topic

TOPICS = {
    stream: tuple(kind for each in CHANNELS.values() if each.stream == stream for kind in each.kinds)
    for stream in dict.fromkeys(each.stream for each in CHANNELS.values())
}
"""The kinds of each stream."""


def check_pattern(pattern: str) -> None:
    """Refuse a pattern that no message can ever match."""
    is_well_formed = len(pattern) < 256 and all(
        re.fullmatch(r"[a-z0-9_-]+|\*|#", word) for word in pattern.split(".")
    )
    if is_well_formed and by_stream([pattern]):
        return
    first = pattern.partition(".")[0]
    real = "; ".join(
        f"{stream}.POOL.{{{','.join(kinds)}}}"
        for stream, kinds in TOPICS.items()
        if stream == first or first not in TOPICS
    )
    raise UsageError(
        f"the pattern {pattern[:300]!r} can match nothing: keys are STREAM.POOL.KIND, as in 'snapshot.*.slot'."
        f" There are {real}"
    )


def by_stream(patterns: Iterable[str]) -> list[Topic]:
    """Patterns for the same real topics, each of which names its stream and has no `#`."""
    found = (
        each._replace(stream=stream)
        for pattern in patterns
        for each in _of_three_words(pattern)
        for stream, kinds in TOPICS.items()
        if each.stream in ("*", stream) and each.kind in ("*", *kinds)
    )
    return list(dict.fromkeys(found))


def _of_three_words(pattern: str) -> list[Topic]:
    words = re.sub(r"#(\.#)+", "#", pattern).split(".")
    if len(words) - words.count("#") > 3:
        return []
    choices = [[["*"] * count for count in range(4)] if word == "#" else [[word]] for word in words]
    spelled = ([word for part in parts for word in part] for parts in product(*choices))
    return [Topic(*each) for each in spelled if len(each) == 3]
