"""Holds the producers' counts against the store. Where records are missing it opens a gap, and asks for them.

Counts travel behind their records, so a backlog is no shortfall. Other indexers may still hold some of those
records, so a difference counts only once it has lasted, or this indexer is alone and has caught up.

The store may also have more than was sent, as after an import, and that could hide a loss. So a day is read
again, with no gap, when it gets a surplus or its surplus falls.
"""

import logging
import time
from collections.abc import Callable, Iterable
from datetime import date
from typing import NamedTuple

import msgspec

from condorbus.common.ads.kinds import KINDS
from condorbus.common.bus.publisher import Publisher
from condorbus.common.config.settings import Index
from condorbus.common.errors import RejectedError, UnavailableError
from condorbus.common.messages.events import Count, Gap, Refill, Reread
from condorbus.common.messages.message import Message
from condorbus.common.messages.topics import refill_queue
from condorbus.common.system import clock
from condorbus.common.units import day_of
from condorbus.consumers.health.gaps import Balance, Day, floor_of, note_gap
from condorbus.consumers.health.spans import Span, note_spans
from condorbus.consumers.state.erased import Erased
from condorbus.consumers.store import Store, indices, latest

from .storedcounts import StoredCounts

log = logging.getLogger(__name__)
SETTLE_SECONDS = 90
"""Longer than the time between two counts, and than a broker takes to give out a dead indexer's messages."""
_NEVER = Reread(0, 0)
_IN_DOUBT = "the store does not have all that was read yet"


class _Claim(NamedTuple):
    pool: str
    observed_at: float
    first_day: date
    """Earlier ones have expired, or were deleted on purpose."""
    row: Count


class _Doubt(msgspec.Struct):
    """A balance that seems to have changed."""

    first: _Claim
    differences: dict[date, int]
    since: float
    last: _Claim
    is_urgent: bool = False
    """It is about more than a surplus that grew."""


class Auditor:
    def __init__(self, store: Store, publisher: Publisher, config: Index, erased: Erased) -> None:
        self._erased = erased
        self._store = store
        self._publisher = publisher
        self._keep = config.keep_records
        self._stored = StoredCounts(store)
        self._doubts: dict[tuple[str, str], _Doubt] = {}
        self._judged: list[_Claim] = []

    def look(self, message: Message) -> None:
        pool, when = message.pool, message.observed_at
        if message.imported:
            spans = (_span(count, when) for count in _counts_in(message))
            note_spans(
                self._store, pool, ((f"{each.start}#{each.end}#{bool(each.flaw)}", each) for each in spans)
            )
            return
        floor = max(floor_of(self._store, pool), clock.now() - self._keep if self._keep else 0)
        claims = [_Claim(pool, when, day_of(floor + 86399), count) for count in _counts_in(message)]
        gaps = (gap for claim in claims for gap in claim.row.gaps if gap.end >= floor)
        self._store.write(put for gap in gaps for put in note_gap(pool, gap, when))
        for shard in {claim.row.shard for claim in claims}:
            self._publisher.add_queue(refill_queue(pool, shard))
        self._stored.begin()
        self._erased.update()
        balances = latest.some(self._store, "balance", pool, (each.row.key for each in claims), Balance)
        for claim in claims:
            balance, place = balances.get(claim.row.key), (pool, claim.row.key)
            found, known = self._differences(claim, balance), balance.differences if balance else {}
            # Neither of these needs a second look: no change, and missing records that have come.
            if all(
                known.get(day, 0) == found.get(day, 0) or known.get(day, 0) < found.get(day, 0) <= 0
                for day in (*found, *known)
            ):
                self._doubts.pop(place, None)
                self._conclude(claim, balance, found)
                continue
            doubt = self._doubts.setdefault(place, _Doubt(claim, found, time.monotonic(), claim))
            doubt.last = claim
            doubt.is_urgent = any(not 0 <= known.get(day, 0) <= found.get(day, 0) for day in (*found, *known))
            # With no span at all, the daemon's other names would speak for this one.
            flawed = claim._replace(row=msgspec.structs.replace(claim.row, flaw=_IN_DOUBT))
            self._judged.append(flawed if doubt.is_urgent else claim)
        self._note_spans()

    def note_outage(self) -> None:
        """The other indexers were held up too, so the wait for them begins anew."""
        for doubt in self._doubts.values():
            doubt.since = time.monotonic()

    def settle(self, is_caught_up: Callable[[], bool], *, is_last: bool = False) -> None:
        """Decides the doubts that are ripe. The last call, with all caught up, leaves none."""
        ripe_at = time.monotonic() - SETTLE_SECONDS
        is_sure = any(is_last or each.is_urgent for each in self._doubts.values()) and is_caught_up()
        ripe = [
            (place, doubt, has_lasted)
            for place, doubt in self._doubts.items()
            if (has_lasted := doubt.since <= ripe_at or (is_sure and is_last))
            or (is_sure and doubt.is_urgent)
        ]
        if ripe:
            self._erased.update()
            self._stored.begin(thoroughly=any(doubt.is_urgent for _, doubt, _ in ripe))
        for place, doubt, has_lasted in ripe:
            self._decide(doubt.last if is_sure else doubt.first, doubt.differences if has_lasted else {})
            del self._doubts[place]
        self._note_spans()

    def _note_spans(self) -> None:
        """The store has the records that these counts speak for, or gaps in their place, unless they have a flaw."""
        claims = [each for each in self._judged if each.row.read_to]
        for pool in {claim.pool for claim in claims}:
            own = (claim for claim in claims if claim.pool == pool)
            spans = (_span(claim.row, claim.observed_at) for claim in own)
            note_spans(self._store, pool, ((f"{each.start}#{bool(each.flaw)}", each) for each in spans))
        self._judged.clear()

    def _decide(self, claim: _Claim, lasting: dict[date, int]) -> None:
        balance = latest.get(self._store, "balance", claim.pool, claim.row.key, Balance)
        found, known = self._differences(claim, balance), balance.differences if balance else {}
        for day, difference in found.items():
            # Records that were sent after the count look like a surplus, but not like a steady one.
            if difference > (before := max(0, known.get(day, 0))) and difference != lasting.get(day):
                found[day] = before
        self._conclude(claim, balance, found)

    def _differences(self, claim: _Claim, balance: Balance | None) -> dict[date, int]:
        count, known, found = claim.row, balance.differences if balance else {}, {}
        for day, sent in _sent(claim, balance).items():
            erased = self._erased.count(count.ad_kind, count.name, day)
            stored = self._stored.count(count.ad_kind, count.name, day, sent - erased) + erased
            is_news = stored - sent != known.get(day, 0)
            if is_news and day == day_of(count.newest) and sent == count.days.get(day):
                stored -= self._stored.count_after(count.ad_kind, count.name, count.newest)
            if stored != sent:
                found[day] = stored - sent
        return found

    def _conclude(self, claim: _Claim, old: Balance | None, differences: dict[date, int]) -> None:
        count = claim.row
        if old and clock.is_older(claim.observed_at, old.observed_at):
            return
        new = Balance(count.ad_kind, count.scope, claim.observed_at, dict(_days(claim, old, differences)))
        if old is None or new.days != old.days:
            self._write(claim, old, new)
        self._judged.append(claim)
        if days := [day for day, each in new.days.items() if _needs_reading(claim, day, each)]:
            self._tell(
                claim, "refill", {count.key: Refill(ad_kind=count.ad_kind, scope=count.scope, days=days)}
            )

    def _write(self, claim: _Claim, old: Balance | None, new: Balance) -> None:
        before, after = ({gap.key: gap for gap in each.gaps()} if each else {} for each in (old, new))
        closed = {
            key: msgspec.structs.replace(gap, closed=True, missing=0)
            for key, gap in before.items()
            if key not in after
        }
        opened = {key: gap for key, gap in after.items() if key not in before}
        put = latest.put("balance", claim.pool, claim.row.key, claim.observed_at, new)
        self._store.write([put, *(latest.delete("gap", claim.pool, key) for key in closed)])
        is_worse = sum(gap.missing for gap in after.values()) > sum(gap.missing for gap in before.values())
        for gap in opened.values() if is_worse else ():
            log.warning("pool %s: %s", claim.pool, gap.describe())
        if before and not after:
            log.info("pool %s: the %s of %s is whole again", claim.pool, new.ad_kind, new.scope)
        if closed or opened:
            self._store.refresh(indices.STATE)
            self._tell(claim, "gap", closed | opened)

    def _tell(self, claim: _Claim, kind: str, rows: dict[str, Gap] | dict[str, Refill]) -> None:
        """Never waits for long, since it may be this indexer that must make room in the queue."""
        try:
            self._publisher.publish_events(claim.pool, kind, rows, claim.observed_at, claim.row.scope)
        except UnavailableError as error:
            log.warning("could not publish a %s event: %s", kind, error)


def _span(count: Count, when: float) -> Span:
    return Span(
        ad_kind=count.ad_kind,
        schedd=count.name,
        start=count.read_from,
        end=count.read_to,
        scope=count.scope,
        read_since=when,
        is_empty=bool(count.scope and not count.days),
        is_unrotated=count.is_unrotated or not count.scope,
        reads_queue=count.reads_queue,
        flaw=count.flaw,
        pause=count.pause,
    )


def _counts_in(message: Message) -> list[Count]:
    """A newer producer may count kinds that this release does not know."""
    try:
        counts = msgspec.convert(message.ads, list[Count])
    except msgspec.ValidationError as error:
        raise RejectedError(f"these are no counts: {error}") from error
    return [each for each in counts if each.ad_kind in KINDS and KINDS[each.ad_kind].record]


def _sent(claim: _Claim, balance: Balance | None) -> dict[date, int]:
    """A producer that is new, or has lost its ledger, knows less. What was found missing before still is."""
    sent = {day: count for day, count in claim.row.days.items() if day >= claim.first_day}
    for day, each in balance.days.items() if balance else ():
        if each.difference < 0 and day >= claim.first_day:
            sent[day] = max(each.sent, sent.get(day, 0))
    return sent


def _days(claim: _Claim, old: Balance | None, differences: dict[date, int]) -> Iterable[tuple[date, Day]]:
    known = old.days if old else {}
    sent = _sent(claim, old) if differences or known else {}
    for day in sorted(sent.keys() & {*differences, *known}):
        difference, before = differences.get(day, 0), known.get(day)
        if before and difference >= before.difference:
            found_at = before.found_at
        else:
            # A surplus that was there from the start is from before the producer began to count.
            found_at = claim.observed_at if old or difference < 0 else 0
        is_reread = claim.row.reread.get(day, _NEVER).at >= found_at
        if difference or (before and before.difference >= 0 and not is_reread):
            yield day, Day(sent[day], difference, found_at, is_reread)


def _needs_reading(claim: _Claim, day: date, state: Day) -> bool:
    """Once. And at ever longer intervals while more are missing than the daemon has lost."""
    last = claim.row.reread.get(day, _NEVER)
    is_due = claim.observed_at - last.at > last.at - state.found_at
    return day in claim.row.days and (not state.is_reread or (-state.difference > last.gone and is_due))
