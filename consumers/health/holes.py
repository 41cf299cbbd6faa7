"""The times of a question for which each schedd's records cannot be shown to be stored."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache, cached_property
from itertools import chain

from msgspec.structs import replace

from condorbus.common.ads.kinds import KINDS
from condorbus.common.messages.events import NOT_KEPT
from condorbus.common.system import clock
from condorbus.common.units import LAST_DATE, range_text
from condorbus.consumers.store import Store
from condorbus.consumers.store.aggregates import period_end, period_start

from .beginnings import without_earlier_jobs
from .departures import Departure, departures_of, earliest
from .doubts import Doubt, Scope, State
from .freshness import NO_LATER_POLL, LastPoll, lifetime, usual_lifetime
from .gaps import floor_of, open_gaps
from .spans import Span, expired_before, forgotten_at, retired_pools, seams, spans_of, upgrade_state
from .transfers import unfinished_transfers

_UNREAD = "that time was neither read nor imported"
_EARLIER = "its stored records begin later, and it may have had jobs before"


class Holes:
    def __init__(self, store: Store, scope: Scope, polls: list[tuple[str, LastPoll]]) -> None:
        self._store, self._scope, self._now = store, scope, clock.now()
        self._kind = kind = KINDS[scope.kind]
        self._floors = cache(lambda pool: (floor_of(store, pool), forgotten_at(store, pool)))
        self._polls = {
            (pool, last.poll.scope): last
            for pool, last in polls
            if last.poll.ad_kind == kind.name and last.poll.reader != NOT_KEPT
        }
        self._spans: defaultdict[tuple[str, str], list[Span]] = defaultdict(list)
        for pool, span in spans_of(store, kind.name, scope.pools):
            self._spans[pool, span.schedd].append(span)
        # Every schedd has a history. Of other kinds, only those are expected that are asked for.
        expected = [
            (pool, schedd)
            for pool, last in (polls if kind.name == "history" else ())
            for schedd in ([last.poll.scope] if last.poll.ad_kind == "job" else last.schedds)
        ]
        named = {schedd for _, schedd in self._spans}
        for pool, schedd in [*self._polls, *(each for each in expected if each[1] not in named)]:
            self._spans[pool, schedd] += self._uncounted(pool, schedd)

    def doubts(self) -> list[Doubt]:
        scope, store = self._scope, self._store
        asked = {place: spans for place, spans in sorted(self._spans.items()) if self._is_asked(*place)}
        found = [doubt for place, spans in asked.items() for doubt in self._of_schedd(*place, spans)]
        if early := {each.schedd: each.until for each in found if each.cause == _EARLIER}:
            shown = without_earlier_jobs(store, scope.kind, early, chain(*asked.values()))
            found = [each for each in found if each.cause != _EARLIER or each.schedd not in shown]
        for pool, gap in open_gaps(store, scope.pools):
            if gap.ad_kind == scope.kind and (
                not pool or any(self._is_asked(pool, name) for name in self._names_of(gap.scope))
            ):
                cause = f"{gap.detail or 'it has a gap'}; see `condorbus status`"
                found += self._doubt(pool, gap.scope, gap.start, gap.end + 1, cause)
        if not (asked or scope.is_optional):
            of = " of a schedd that was asked for" if self._spans else ""
            found += self._doubt("", "", 0, LAST_DATE, f"nothing{of} has been read or imported")
        if upgrade_state(store) == "begun":
            found += self._doubt(
                "", "", 0, LAST_DATE, "the indexer has yet to upgrade an earlier release's records"
            )
        for transfer in unfinished_transfers(store):
            found += self._doubt("", "", 0, LAST_DATE, f"{transfer.describe()}; see `condorbus status`")
        return found

    def _is_asked(self, pool: str, name: str) -> bool:
        """A startd has the jobs of any schedd."""
        return self._scope.is_asked(pool, name if self._kind.daemon == "schedd" else "")

    def _names_of(self, daemon: str) -> set[str]:
        """A daemon's records need not have its name."""
        return {
            daemon,
            *(span.schedd for spans in self._spans.values() for span in spans if span.scope == daemon),
        }

    def _uncounted(self, pool: str, daemon: str) -> list[Span]:
        """No counts speak for events or for a startd's records, so the polls must."""
        last = self._polls.get((pool, daemon))
        if not (last and last.ok_at) or (self._kind.daemon == "schedd" and not self._kind.made):
            return []
        start = last.first_at if self._kind.made else 0
        return [
            Span(
                ad_kind=self._kind.name,
                schedd=daemon,
                scope=daemon,
                start=start,
                end=last.ok_at,
                is_empty=True,
            )
        ]

    def _of_schedd(self, pool: str, schedd: str, spans: list[Span]) -> Iterator[Doubt]:
        last = next((poll for span in spans if (poll := self._polls.get((pool, span.scope)))), None)
        last = last or self._polls.get((pool, schedd))
        start, end = (0, LAST_DATE) if last or not spans else self._expected(pool, spans)
        for before, after in seams(spans, self._scope.zone):
            yield from self._doubt(pool, schedd, before + 1, after, _UNREAD)
        not_before = self._rotated_from(spans)
        held = (self._held(pool, self._widened(span, last, not_before)) for span in spans)
        spans = sorted(held, key=lambda span: span.start)
        reached, is_first = start, True
        for span in (each for each in spans if not each.flaw):
            cause = self._why_gone(pool, reached) or (_EARLIER if is_first else _UNREAD)
            yield from self._doubt(pool, schedd, reached, min(span.start, end), cause, spans)
            reached, is_first = max(reached, span.end), False
        if last is None:
            cause = _UNREAD if spans else "it has not been read so far; see that it is in `kinds`"
            yield from self._doubt(pool, schedd, reached, end, cause, spans)
        elif is_first:
            yield from self._doubt(
                pool, schedd, reached, end, last.cause or "its first read is not stored yet"
            )
        else:
            is_current = last.poll.ok and self._now <= reached + lifetime(last.poll)
            if is_current and self._scope.until <= reached:
                # Jobs leave a queue all the time, and their records come up to a minute before the counts.
                reached = max(reached, last.ok_at or 0)
            if not (is_current and self._scope.is_up_to_now):
                cause = last.cause or NO_LATER_POLL
                yield from self._doubt(pool, schedd, reached, end, cause, state="out of date")

    def _expected(self, pool: str, spans: list[Span]) -> tuple[float, float]:
        """The time for which a schedd that is not being read must have records."""
        if polled := [span.end for span in spans if span.scope]:
            # Counts can be stored before the first poll is.
            is_lately = max(polled) > self._now - usual_lifetime(self._kind.name)
            return 0, LAST_DATE if is_lately and pool not in self._retired else max(polled)
        of_pool = [each for (name, _), own in self._spans.items() if name == pool for each in own]
        scope, imported = self._scope, [self._widened(each, None) for each in of_pool if not each.scope]
        # A question with no bounds is about the time that the pool's files span.
        start = 0 if scope.since else min(each.start for each in imported)
        if scope.until <= start:
            start = 0
        if watched := [each.read_since for each in of_pool if each.scope]:
            # Since then, the pool would have listed it.
            return start, min(watched)
        is_bounded = pool in self._retired or (scope.since, scope.until) == (0, LAST_DATE)
        return start, max(each.end for each in imported) if is_bounded else LAST_DATE

    def _widened(self, span: Span, last: LastPoll | None, not_before: float = 0) -> Span:
        """A file stands for whole days, but for none of what a schedd that is being read has written since."""
        if span.scope:
            return span
        zone = self._scope.zone
        end = min(period_end(span.end, "day", zone), max(span.end, span.read_since) if last else LAST_DATE)
        return replace(span, start=max(not_before, period_start(span.start, "day", zone)), end=end)

    def _rotated_from(self, spans: list[Span]) -> float:
        """A file of the day on which a read begins is a rotated one, and says nothing of the hours before it."""
        oldest = min((span.start for span in spans), default=0)
        day_end = period_end(oldest, "day", self._scope.zone)
        return oldest if any(span.scope and span.start < day_end for span in spans) else 0

    def _held(self, pool: str, span: Span) -> Span:
        """Without what has expired, or was deleted and not imported again."""
        floor, deleted_at = self._floors(pool)
        start = max(span.start, self._expired, floor if span.scope or span.read_since <= deleted_at else 0)
        return replace(span, start=start, end=max(start, span.end))

    def _why_gone(self, pool: str, when: float) -> str:
        if when < self._floors(pool)[0]:
            return "`forget` has deleted the pool's records of that time"
        return "those records have expired" if when < self._expired else ""

    def _doubt(
        self,
        pool: str,
        schedd: str,
        start: float,
        end: float,
        cause: str,
        spans: list[Span] | None = None,
        state: State = "incomplete",
    ) -> list[Doubt]:
        """One, if that time bears on the question's. A flawed one of `spans` in that time gives the cause."""
        scope, since = self._scope, start
        if start >= end or (max(start, scope.since) >= self._now and state == "incomplete"):
            return []
        if scope.reach:
            since = earliest(self._departures.get((pool, schedd), ()), scope.reach, start, end)
        since, until = max(since, scope.since), min(end, scope.until)
        if since >= until:
            return []
        is_later = start >= until
        start, end = (start, end) if is_later else (max(start, since), until)
        flawed = [each for each in spans or () if each.flaw and each.start < end and start < each.end]
        cause = (
            max(flawed, key=lambda each: (each.read_since, each.end - each.start)).flaw if flawed else cause
        )
        records = "the history" if scope.kind == "history" else f"the {scope.kind} records"
        when = range_text(start, min(end, max(start, self._now)) if start else end, scope.zone)
        when += ", when jobs of the time asked for left the queue" * is_later
        subject = (
            f"{records} of {schedd or 'a schedd with no name'} in {pool}, for {when}" if pool else records
        )
        return [Doubt(state, scope.kind, pool, schedd, subject, cause, since, until)]

    @cached_property
    def _departures(self) -> dict[tuple[str, str], list[Departure]]:
        found = departures_of(self._store).items()
        return {(pool, name): each for (pool, daemon), each in found for name in self._names_of(daemon)}

    @cached_property
    def _expired(self) -> float:
        return expired_before(self._store, self._scope.kind)

    @cached_property
    def _retired(self) -> set[str]:
        return retired_pools(self._store)
