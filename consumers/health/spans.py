"""The spans of time of which the store is known to have a schedd's records. `coverage` reads them."""

from collections.abc import Collection, Iterable, Iterator
from datetime import tzinfo

import msgspec

from condorbus.common.system import clock
from condorbus.consumers.store import Store, latest
from condorbus.consumers.store.aggregates import period_end

SEAM_SECONDS = 60
UPGRADE = "ReservedCpus"
"""The newest derived field that nearly every job has. Documents without it are of an earlier release."""


class Span(msgspec.Struct, kw_only=True):
    """All records that were written in this time are stored, but for those in a gap."""

    ad_kind: str
    schedd: str
    """As its records name it."""
    start: float
    end: float
    scope: str = ""
    """The daemon that was read. Empty for a file, which stands for the whole days that it touches."""
    read_since: float = 0
    """When the daemon was first seen being read, or the file imported."""
    is_empty: bool = False
    """It is not known to have given any."""
    is_unrotated: bool = False
    """Nothing suggests that rotation took records before it began."""
    reads_queue: bool = False
    """Its live jobs are read too."""
    flaw: str = ""
    """Why records of this time are lacking after all."""
    pause: float = 0
    """The longest time between two records of a file."""

    @property
    def key(self) -> str:
        return f"{self.ad_kind}#{self.scope}#{self.schedd}#"


def note_spans(store: Store, pool: str, spans: Iterable[tuple[str, Span]]) -> None:
    """Each has a name for the read that it comes from. A read's span only grows, unless a clock was wrong."""
    if not (news := {span.key + name: span for name, span in spans}):
        return
    for key, known in latest.some(store, "span", pool, news, Span).items():
        span = news[key]
        span.start, span.end = min(span.start, known.start), clock.newer(span.end, known.end)
        span.read_since = min(span.read_since, known.read_since) if span.scope else span.read_since
    store.write(latest.put("span", pool, key, clock.now(), span) for key, span in news.items())
    if not all(span.scope for span in news.values()):
        store.write([latest.delete("retired", pool, "")])


def spans_of(store: Store, kind: str, pools: Collection[str]) -> Iterator[tuple[str, Span]]:
    found = latest.every(store, "span", Span)
    return ((pool, span) for pool, _, span in found if span.ad_kind == kind and (not pools or pool in pools))


def seams(spans: Iterable[Span], zone: tzinfo) -> Iterator[tuple[float, float]]:
    """Where a file of one schedd seems to be lacking within a day: a history rotates by size, at any hour."""
    last = None
    for span in sorted((each for each in spans if not each.flaw), key=lambda each: each.start):
        if last and last.pause:
            usual = 2 * max(last.pause, span.pause) + SEAM_SECONDS
            if last.end + usual < span.start < period_end(last.end, "day", zone):
                yield last.end, span.start
        if last is None or span.end > last.end:
            last = span


def retire(store: Store, pool: str) -> None:
    """No later records of it are expected, until some are imported."""
    store.write([latest.put("retired", pool, "", clock.now(), True)])


def retired_pools(store: Store) -> set[str]:
    return {pool for pool, _, _ in latest.every(store, "retired", bool)}


def forgotten_at(store: Store, pool: str) -> float:
    """When some of its records were last deleted on purpose."""
    return latest.get(store, "floor", pool, "at", float) or 0


def expired_before(store: Store, kind: str) -> float:
    """The records of this kind from before this time were dropped for their age."""
    return latest.get(store, "expired", "", kind, float) or 0


def note_expiry(store: Store, kind: str, before: float) -> None:
    store.write([latest.put("expired", "", kind, clock.now(), max(before, expired_before(store, kind)))])


def upgrade_state(store: Store) -> str:
    """`begun` or `done`, of bringing the stored documents to this release's fields. Empty before either."""
    return latest.get(store, "upgrade", "", UPGRADE, str) or ""
