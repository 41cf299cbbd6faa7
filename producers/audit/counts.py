"""Publishes a pool's counts of records sent, and fetches the indexer's requests to send some again."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import msgspec

from condorbus.common.ads.kinds import KINDS
from condorbus.common.config.shards import Shard
from condorbus.common.errors import AccessDeniedError, RejectedError, UnavailableError
from condorbus.common.messages.events import Count, Poll, Refill
from condorbus.common.messages.message import decode
from condorbus.common.messages.topics import refill_queue
from condorbus.common.polllog import Journal
from condorbus.producers.naming.knownpools import KnownPools
from condorbus.producers.pollers.base import Context, Poller
from condorbus.producers.pollers.history import RecordPoller, Sent

log = logging.getLogger(__name__)
LONGEST_INTERVAL = 60
REFUSED_SECONDS = 3600
"""An account that may not read the requests tries again after this long."""


class Counts:
    """An outage is only logged, since the next turn does the same. `pollers` gives all that the producer has now."""

    def __init__(
        self, context: Context, pool: str, shard: Shard, journal: Journal, pollers: Callable[[], list[Poller]]
    ) -> None:
        readings = context.config.readings(context.config.pools[pool])
        self.pool = pool
        counted = [each for each in readings if each.kind.record and not each.kind.made]
        self.interval = min([LONGEST_INTERVAL, *(each.interval for each in counted)])
        self._context = context
        self._shard = shard
        self._journal = journal
        self._all_pollers = pollers
        self._queue = refill_queue(pool, shard.number)
        self._has_counts = False
        self._spoken_for: set[tuple[str, str]] = set()
        self._ask_at = 0.0

    def has_news(self) -> bool:
        """Whether a daemon's first poll has ended. Answers lack its records until they are counted."""
        before, self._spoken_for = self._spoken_for, set(self._spans())
        return not self._spoken_for <= before

    def publish(self) -> None:
        with self._logging_outages("counts"):
            self.announce_renames()
            self._publish()

    def announce_renames(self) -> bool:
        """Before the counts, which the store would not bear out under the new name. True if there are any."""
        context, memory = self._context, KnownPools(self._context.state, self._context.config)
        renames = [each for each in memory.renames(self.pool) if each.old not in context.config.pools]
        for each in renames:
            try:
                for pool in (each.new, each.old):
                    context.publisher.publish_events(pool, "rename", {each.key: each}, context.times.stamp())
            except AccessDeniedError as error:
                memory.drop_renames(self.pool)
                log.warning("%s; run `condorbus rename %s %s` where the store is", error, each.old, each.new)
        return bool(renames)

    def pass_on_requests(self) -> list[RecordPoller]:
        """Returns the pollers that now have days to read again."""
        by_place = {(each.kind, each.scope): each for each in self._pollers()}
        with self._logging_outages("requests"):
            for counted_at, request in self._requests():
                if poller := by_place.get((request.ad_kind, request.scope)):
                    poller.want_again(request.days, counted_at)
        return [each for each in by_place.values() if each.wanted_days]

    def _spans(self) -> dict[tuple[str, str], Sent]:
        of_schedds = (each for each in self._pollers() if each.reading.kind.daemon == "schedd")
        return {(each.kind, each.scope): span for each in of_schedds if (span := each.span)}

    def _pollers(self) -> list[RecordPoller]:
        return [
            each for each in self._all_pollers() if isinstance(each, RecordPoller) and each.pool == self.pool
        ]

    @contextmanager
    def _logging_outages(self, name: str) -> Iterator[None]:
        report = Poll(ad_kind="")
        try:
            yield
        except UnavailableError as error:
            report.error = str(error)
        self._journal.record(self.pool, name, report)

    def _publish(self) -> None:
        """A schedd that has left is still spoken for. Startds come and go too often for that."""
        context, present = self._context, {each.scope for each in self._pollers()}
        # Before the ledger is read, so that it has all that these speak for.
        spans = self._spans()
        none = [Count(ad_kind=kind, scope=scope, name=scope) for kind, scope in spans]
        counts = {
            count.key: count
            for count in (*none, *context.ledger.counts(self.pool))
            if self._shard.has(count.scope)
            and (KINDS[count.ad_kind].daemon == "schedd" or count.scope in present)
        }
        # A ledger that has taken a lost one's place has not counted what the earlier polls sent.
        ledger = context.ledger.name()
        queues = {each.scope for each in self._all_pollers() if (each.pool, each.kind) == (self.pool, "job")}
        for count in counts.values():
            count.shard, count.reads_queue = self._shard.number, count.scope in queues
            if (span := spans.get((count.ad_kind, count.scope))) and span.ledger == ledger:
                count.read_from, count.read_to, count.is_unrotated = span.start, span.end, span.is_unrotated
        if not counts:
            return
        context.publisher.publish_events(self.pool, "count", counts, context.times.stamp())
        if not self._has_counts:
            # Behind a shovel no indexer makes it, and the broker would log each look at a missing queue.
            with suppress(AccessDeniedError):
                context.publisher.add_queue(self._queue)
        self._has_counts = True

    def _requests(self) -> list[tuple[float, Refill]]:
        if not self._has_counts or time.monotonic() < self._ask_at:
            return []
        try:
            messages = map(decode, self._context.publisher.take(self._queue))
            return [
                (each.observed_at, request)
                for each in messages
                for request in msgspec.convert(each.ads, list[Refill])
            ]
        except AccessDeniedError as error:
            self._ask_at = time.monotonic() + REFUSED_SECONDS
            log.warning(
                "pool %s: the indexer cannot ask for lost records (docs/security.md): %s", self.pool, error
            )
        except (RejectedError, msgspec.ValidationError) as error:
            log.warning("pool %s: skipped a request for lost records: %s", self.pool, error)
        return []
