"""The documents that a question may be about, as they were at one moment."""

from bisect import bisect, bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import islice
from pathlib import Path

from condorbus.common.ads.values import Ad
from condorbus.common.errors import UnavailableError
from condorbus.consumers.store.aggregates import TIME
from condorbus.consumers.store.conditions import AllOf, AnyOf, Condition, Not, Predicate

from .columns import Chunk, Layout, Stored, chunks_of
from .duck import Table
from .segment import LINE_BITS, Segment, UnreadableError, as_line, blocks_of, decoder

CLUSTER = "ClusterId"
PRUNED_BY = (CLUSTER, TIME.field)
"""A condition on one of these can rule out a whole segment."""
MAX_FETCH = 16_384
_AT_HAND = 1 << 40
"""Past the number of any stored block."""


@dataclass(frozen=True)
class Segments:
    segments: Sequence[Segment] = ()
    """By their numbers."""
    folder: Path = Path()
    on_damage: Callable[[Segment, str], Exception] = lambda _, cause: ValueError(cause)
    """Sets the segment aside, and gives the error to raise."""
    lease: object = None
    """While this is kept, none of the files is deleted."""

    loaded: dict[frozenset[str], tuple[Table, Layout]] = field(default_factory=dict, init=False)
    """The tables that have these fields of the blocks."""
    _checked: set[str] = field(default_factory=set, init=False)

    @property
    def has_files(self) -> bool:
        return any(each.file for each in self.segments)

    def plus(self, documents: Iterable[Ad]) -> "Segments":
        after = max([_AT_HAND, *(each.number + 1 for each in self.segments[-1:])])
        blocks = list(blocks_of(documents, after))
        return replace(self, segments=[*self.segments, *blocks]) if blocks else self

    def read(self, fields: Sequence[str] | None) -> Iterator[Stored]:
        for segment in self.segments:
            with self._minding(segment):
                yield from segment.read(self.folder, fields)

    def chunks(self, fields: frozenset[str]) -> Iterator[Chunk]:
        """Of the blocks."""
        for segment in self.segments:
            if not segment.file:
                with self._minding(segment):
                    brief = segment.brief(fields)
                    yield from [brief] if brief else chunks_of(segment.read(self.folder, tuple(fields)))

    def parts(self, fields: Sequence[str]) -> Iterator[tuple[int, Ad]]:
        """As `read`, without the ids, and from the briefs where they have these fields."""
        for segment in self.segments:
            with self._minding(segment):
                if brief := segment.brief(frozenset(fields)):
                    for entry, *values in zip(brief.entries, *brief.fields.values(), strict=True):
                        yield (
                            entry,
                            {n: v for n, v in zip(brief.fields, values, strict=True) if v is not None},
                        )
                else:
                    yield from ((entry, part) for entry, _, part in segment.read(self.folder, fields))

    def find(self, entries: Iterable[int], fields: Sequence[str] | None = None) -> Iterator[Stored]:
        """In any order."""
        wanted = sorted(entries)
        # The blocks of several indices take their numbers in turn, so the ranges of their files can overlap.
        for segment in self.segments:
            if own := wanted[
                bisect_left(wanted, segment.number << LINE_BITS) : bisect(wanted, segment.last_entry)
            ]:
                with self._minding(segment):
                    yield from segment.read(self.folder, fields, own)

    def fetch(self, entries: Iterator[int], fields: Sequence[str] | None = None) -> Iterator[Ad]:
        """In this order. Ever larger batches, so that the first come soon and few segments are read twice."""
        size, decode = 256, decoder()
        while batch := list(islice(entries, size)):
            if batch == sorted(batch) and not self.has_files:
                yield from (document for _, _, document in self.find(batch, fields))
            else:
                lines = {entry: as_line(document) for entry, _, document in self.find(batch, fields)}
                yield from (decode(lines[entry]) for entry in batch)
            size = min(4 * size, MAX_FETCH)

    def check(self, columns: Iterable[str]) -> None:
        """Before DuckDB reads these of the files."""
        if unchecked := set(columns) - self._checked:
            for segment in self.segments:
                if segment.file:
                    with self._minding(segment):
                        segment.check(self.folder, unchecked)
            self._checked.update(unchecked)

    @contextmanager
    def _minding(self, segment: Segment) -> Iterator[None]:
        try:
            yield
        except UnreadableError as error:
            raise self.on_damage(segment, str(error)) from error
        except OSError as error:
            raise UnavailableError(f"cannot use {self.folder}: {error}") from error


def pruner(test: Predicate) -> Callable[[Segment], bool]:
    """False for a segment in which no document passes."""
    if isinstance(test, AllOf | AnyOf):
        parts, joined = list(map(pruner, test.tests)), all if isinstance(test, AllOf) else any
        return lambda segment: joined(part(segment) for part in parts)
    if isinstance(test, Not):
        left_out = _pools_in(test.test) or set()
        return lambda segment: any(not pool or pool not in left_out for pool, _ in segment.schedds)
    if (pools := _pools_in(test)) is not None:
        return lambda segment: any(pool in pools for pool, _ in segment.schedds)
    return _of_condition(test)


def _pools_in(test: Predicate) -> set[str] | None:
    """Those that pass, if it is a test for certain pools."""
    if isinstance(test, Condition) and test.field == "pool" and test.operator in ("is", "in"):
        return set(test.value) if test.operator == "in" else {test.value}
    return None


def _of_condition(test: Condition) -> Callable[[Segment], bool]:
    how = test.operator
    values = test.value if how == "in" else (test.value,)
    if test.field == CLUSTER and how in ("=", "is", "in") and all(type(each) is int for each in values):
        return lambda segment: segment.clusters is None or not segment.clusters.isdisjoint(values)
    if test.field == TIME.field and how not in ("exists", "!=", "~") and values:
        times = [datetime.fromisoformat(each).timestamp() for each in values]
        first, last = min(times), max(times)
        return lambda segment: (
            (how[0] == "<" or segment.until >= first) and (how[0] == ">" or segment.since <= last)
        )
    return lambda _: True
