"""Drops expired indices: whole ones, and only those that we named and wrote."""

import logging
import time
from collections.abc import Callable
from functools import partial

from ..common.config import Index
from ..common.errors import UnavailableError
from ..common.kinds import KINDS
from . import indices
from .stores import Store

log = logging.getLogger(__name__)
TIDY_SECONDS = 3600


class Retention:
    def __init__(self, store: Store, config: Index) -> None:
        self._store = store
        self._due_at = 0.0
        self._rules: list[tuple[Callable[[float], str], float]] = [
            (indices.events, config.keep_events),
            *((partial(indices.summaries, kind), config.keep_summaries) for kind in indices.SUMMARIES),
            *(
                (partial(indices.records, kind.name), config.keep_records)
                if kind.record
                else (partial(indices.samples, kind.name), config.keep_samples)
                for kind in KINDS.values()
            ),
        ]

    def apply(self, observed_at: float) -> None:
        """Hourly. An index must have expired by a producer's clock and by ours, since either may be wrong."""
        if time.monotonic() < self._due_at:
            return
        self._due_at = time.monotonic() + TIDY_SECONDS
        now = min(observed_at, time.time())
        try:
            for index in self._store.indices("*"):
                if self._has_expired(index, now):
                    self._store.drop(index)
                    log.info("dropped the expired index %s", index)
        except UnavailableError as error:
            # An account that may not delete must still be able to index.
            log.warning("cannot drop expired indices: %s", error)

    def _has_expired(self, index: str, now: float) -> bool:
        end = indices.end_of(index)
        return end is not None and any(
            keep and end < now - keep and name_at(end - 1) == index for name_at, keep in self._rules
        )
