"""Brings what an earlier release stored to today's derived fields. It can be stopped, and may run twice at once."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import pairwise

from condorbus.common.ads.derived import Groups
from condorbus.common.ads.kinds import KINDS, Kind
from condorbus.common.config.settings import Config
from condorbus.common.errors import AccessDeniedError, RejectedError, UnavailableError
from condorbus.common.messages.events import NOT_KEPT
from condorbus.common.system import clock
from condorbus.consumers.documents.builder import derived_fields
from condorbus.consumers.health.freshness import last_polls
from condorbus.consumers.health.spans import UPGRADE, Span, note_spans, upgrade_state
from condorbus.consumers.store import Store, indices, latest
from condorbus.consumers.store.aggregates import TIME, Figure, Key

from .rewrite import Rewriter

log = logging.getLogger(__name__)
PROGRESS_SECONDS = 5
FEW_RECORDS = 100_000
"""On a search server with more, a question leaves the work to the indexer."""
QUIET_SECONDS = 7 * 86400
"""Earlier releases did not note what they had read. A longer time without a record counts as not read."""
_SAMPLE = 20


def begin_upgrade(store: Store) -> bool:
    """For an indexer, before it stores anything. True if `finish_upgrade` has work to do."""
    if not (state := upgrade_state(store)):
        is_old = _is_old(store)
        for kind in KINDS.values() if is_old else ():
            if kind.record and not kind.made:
                _note_old_spans(store, kind)
        _note_state(store, state := "begun" if is_old else "done")
    return state == "begun"


def finish_upgrade(store: Store, config: Config, is_stopped: Callable[[], bool] = bool) -> None:
    rewriter, done, told_at = Rewriter(store, config.index, lambda ad: ad, ()), 0, time.monotonic()
    chosen = [(index, kind) for index, kind in rewriter.indices() if kind]
    total = sum(store.count(index) for index, _ in chosen)
    log.info("adding this release's fields to %d stored ads, which is done once", total)
    for index, kind in chosen:
        for count, _ in rewriter.rewrite(index, kind):
            if is_stopped():
                return
            done += count
            if time.monotonic() - told_at > PROGRESS_SECONDS:
                log.info("added them to %d of %d", done, total)
                told_at = time.monotonic()
    _note_state(store, "done")
    store.seal()


def upgrade_for_reading(store: Store, config: Config) -> None:
    """For a question that comes before an indexer. Where it fails, the answer says that it is incomplete."""
    if (state := upgrade_state(store)) == "done" or not (state or _is_old(store)):
        return
    try:
        if config.search and store.count("records-*") > FEW_RECORDS:
            raise UnavailableError("it is large")
        if begin_upgrade(store):
            finish_upgrade(store, config)
    except (AccessDeniedError, RejectedError, UnavailableError) as error:
        log.warning("the store is from an earlier release, and is left for the indexer to upgrade: %s", error)


def _note_state(store: Store, state: str) -> None:
    store.write([latest.put("upgrade", "", UPGRADE, clock.now(), state)])
    if state == "begun" or store.indices("records-*"):
        store.refresh()


def _is_old(store: Store) -> bool:
    return any(
        UPGRADE not in document and UPGRADE in derived_fields(kind, document, clock.now(), Groups())
        for kind in KINDS.values()
        if kind.family == "job" and not kind.made
        for index in store.indices(indices.patterns_of(kind)[0])
        for document in store.search(index, limit=_SAMPLE)
    )


def _note_old_spans(store: Store, kind: Kind) -> None:
    keys = [Key("pool", "keyword"), Key("ScheddName", "keyword"), TIME._replace(period="day")]
    ends = [Figure("min", TIME), Figure("max", TIME)]
    times: defaultdict[tuple[str, str], list[float]] = defaultdict(list)
    for pool, schedd, _, *of_day in store.group(indices.patterns_of(kind)[0], [], keys, ends):
        times[pool, str(schedd or "")] += of_day
    read = {
        (pool, last.poll.scope): last.ok_at
        for pool, last in last_polls(store)
        if last.poll.ad_kind == kind.name and last.ok_at and last.poll.reader != NOT_KEPT
    }
    for (pool, schedd), at in read.items() if kind.daemon == "schedd" else ():
        if (pool, schedd) not in times:
            quiet = Span(
                ad_kind=kind.name, schedd=schedd, scope=schedd, start=at, end=at, read_since=at, is_empty=True
            )
            note_spans(store, pool, [("before", quiet)])
    for (pool, schedd), own in times.items():
        spans = [Span(ad_kind=kind.name, schedd=schedd, start=a, end=b) for a, b in _stretches(sorted(own))]
        if read_at := read.get((pool, schedd)):
            last = spans[-1]
            last.scope, last.end, last.read_since = schedd, read_at, last.start
        note_spans(store, pool, ((f"before{span.start}", span) for span in spans))


def _stretches(times: list[float]) -> Iterator[tuple[float, float]]:
    start = times[0]
    for before, after in pairwise(times):
        if after - before > QUIET_SECONDS:
            yield start, before
            start = after
    yield start, times[-1]
