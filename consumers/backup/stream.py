"""All that a store holds, as one stream. The store may be written to meanwhile."""

import time
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from condorbus.common.ads.values import Ad
from condorbus.common.config.settings import Config
from condorbus.common.errors import AccessDeniedError, CondorbusError
from condorbus.common.system import clock
from condorbus.consumers.health.transfers import Source
from condorbus.consumers.index.upgrade import begin_upgrade
from condorbus.consumers.state.queueowner import identity_of
from condorbus.consumers.store import Store
from condorbus.consumers.store.indices import FIELDS, STATE

FIRST = (STATE, FIELDS)
DELETIONS = ("floor", "expired", "erased")
"""The kinds in the `state` index that say which records were deleted on purpose."""
REFRESH_SECONDS = 2
"""After so long, a search server shows what was written without being asked to."""


class Entry(NamedTuple):
    into: str
    id: str
    document: Ad


class Stream(NamedTuple):
    source: Source
    total: int
    """About how many entries there are."""
    entries: Iterator[Entry]
    """Those of the indices in `FIRST` come first. Some of `state` come again at the end."""


def stream_of(store: Store, config: Config) -> Stream:
    """The state vouches for records, so it is read before them. What it vouches for is then in the stream."""
    if lost := sum(each.alive for each in store.damage() if not each.index.startswith("current-")):
        # A copy would pass for whole, and could take the place of the backup that has them.
        raise CondorbusError(
            f"{lost:,} documents of {store.check()} are damaged, so it is not copied; see `condorbus verify --store`"
        )
    source = Source(*identity_of(config, store), config.namespace, clock.now())
    with suppress(AccessDeniedError):
        # An earlier release did not note what it had read, and only its own store can show that.
        begin_upgrade(store)
    _refresh(store)
    return Stream(source, sum(map(store.count, store.indices("*"))), _entries(store))


def _entries(store: Store) -> Iterator[Entry]:
    yield from _scan(store, STATE)
    _refresh(store)
    for index in (FIELDS, *(each for each in store.indices("*") if each not in FIRST)):
        yield from _scan(store, index)
    _refresh(store)
    yield from (each for each in _scan(store, STATE) if each.document["kind"] in DELETIONS)


def _scan(store: Store, index: str) -> Iterator[Entry]:
    return (Entry(index, *each) for each in store.scan(index))


def _refresh(store: Store) -> None:
    try:
        store.refresh()
    except AccessDeniedError:
        time.sleep(REFRESH_SECONDS)
