"""Sets of time, each a list of spans that are in order and apart."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain

from condorbus.consumers.engine.selection import within
from condorbus.consumers.store.conditions import AllOf, AnyOf, Predicate

Span = tuple[float, float]
ByPool = Mapping[str, Sequence[Span]]


def merged(spans: Iterable[Span]) -> list[Span]:
    found: list[Span] = []
    for start, end in sorted(each for each in spans if each[0] < each[1]):
        if found and start <= found[-1][1]:
            found[-1] = found[-1][0], max(end, found[-1][1])
        else:
            found.append((start, end))
    return found


def clipped(spans: Iterable[Span], since: float, until: float) -> list[Span]:
    return merged(
        (max(start, since), min(end, until)) for start, end in spans if start < until and end > since
    )


def widened(spans: Iterable[Span], seconds: float) -> list[Span]:
    return merged((start - seconds, end + seconds) for start, end in spans)


def gaps(spans: Iterable[Span], since: float, until: float) -> list[Span]:
    """The rest of that period."""
    edges = [since, *chain.from_iterable(clipped(spans, since, until)), until]
    return merged(zip(edges[::2], edges[1::2], strict=True))


def hours_in(spans: Iterable[Span]) -> float:
    return sum(end - start for start, end in spans) / 3600


def during(spans: ByPool) -> Predicate:
    return AnyOf(tuple(AllOf(tuple(within([pool], *each))) for pool, own in spans.items() for each in own))
