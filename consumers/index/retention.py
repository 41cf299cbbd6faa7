"""Drops expired indices: whole ones, and only those that we named and wrote."""

import logging
import time
from collections.abc import Callable
from datetime import datetime
from functools import partial

import msgspec

from condorbus.common.ads.kinds import KINDS
from condorbus.common.config.settings import Index
from condorbus.common.errors import UnavailableError
from condorbus.common.system import clock
from condorbus.consumers.health.spans import note_expiry
from condorbus.consumers.store import Store, indices, latest

log = logging.getLogger(__name__)
TIDY_SECONDS = 3600
LONGEST_STEP = 26 * 3600
"""Between two looks at the clock. A daily run stays within it, and a longer step may be a jump."""
MAX_JUMPS = 100


class Calendar(msgspec.Struct):
    """The time that has been seen to pass. A jump of the clock ages nothing, and neither does a long outage."""

    seen_at: float
    jumps: list[tuple[float, float]] = []

    def look(self, now: float, longest_step: float) -> None:
        # A clock that is set right again takes its jump back.
        self.jumps = [(start, min(end, now)) for start, end in self.jumps if start < now]
        if now - self.seen_at > longest_step:
            self.jumps.append((self.seen_at, now))
        if len(self.jumps) > MAX_JUMPS:
            self.jumps[:2] = [(self.jumps[0][0], self.jumps[1][1])]
        self.seen_at = now

    def since(self, when: float) -> float:
        return self.seen_at - when - sum(max(0, end - max(start, when)) for start, end in self.jumps)


class Retention:
    def __init__(self, store: Store, config: Index) -> None:
        self._store = store
        self._due_at = 0.0
        self._rules: list[tuple[Callable[[float], str], float]] = [
            (indices.events, config.keep_events),
            *((partial(indices.summaries, kind), config.keep_summaries) for kind in indices.SUMMARIES),
            *(
                (
                    partial(indices.records, kind.name),
                    config.keep_job_events if kind.made else config.keep_records,
                )
                if kind.record
                else (partial(indices.samples, kind.name), config.keep_samples)
                for kind in KINDS.values()
            ),
        ]

    def apply(self, observed_at: float, interval: float = 0) -> None:
        """Hourly, by the earlier of a producer's clock and ours. `interval` is the time between its polls."""
        if time.monotonic() < self._due_at:
            return
        self._due_at = time.monotonic() + TIDY_SECONDS
        now, longest_step = min(observed_at, clock.now()), LONGEST_STEP + interval
        try:
            calendar = latest.get(self._store, "calendar", "", "", Calendar) or Calendar(self._last_use(now))
            calendar.look(now, longest_step)
            self._store.write([latest.put("calendar", "", "", now, calendar)])
            for index in self._store.indices("*"):
                if self._has_expired(index, calendar, longest_step):
                    if index.startswith("records-"):
                        note_expiry(self._store, index.split("-")[1], indices.end_of(index) or 0)
                    self._store.drop(index)
                    log.info("dropped the expired index %s", index)
        except UnavailableError as error:
            # An account that may not delete must still be able to index.
            log.warning("cannot drop expired indices: %s", error)

    def _last_use(self, now: float) -> float:
        """Of a store with no calendar yet. Other consumers may already have written by today's clock."""
        found = list(self._store.search(indices.STATE, fields=("kind", "@timestamp")))
        polls = [each["@timestamp"] for each in found if each["kind"] == "poll"]
        last = max(polls, default=min((each["@timestamp"] for each in found), default=None))
        return datetime.fromisoformat(last).timestamp() if last else now

    def _has_expired(self, index: str, calendar: Calendar, margin: float) -> bool:
        """The margin allows for a jump that was too short to be noticed."""
        end = indices.end_of(index)
        return end is not None and any(
            keep and calendar.since(end) > keep + margin and name_at(end - 1) == index
            for name_at, keep in self._rules
        )
