"""Each source's latest poll, and the one rule for when what was read from it is old."""

from collections.abc import Collection, Iterable

import msgspec

from condorbus.common.ads.kinds import KINDS
from condorbus.common.ads.values import Ad
from condorbus.common.messages.events import DISCOVERY, Poll
from condorbus.common.messages.message import Message
from condorbus.common.system import clock
from condorbus.consumers.store import Put, Store, latest

LATE_POLLS = 3
GRACE_SECONDS = 60
NO_LATER_POLL = "no later poll is stored yet"


def lifetime(poll: Poll) -> float:
    """For how long after a poll began its ads count as current."""
    return poll.seconds + LATE_POLLS * poll.interval + GRACE_SECONDS


def usual_lifetime(kind: str) -> float:
    return lifetime(Poll(ad_kind=kind, interval=KINDS[kind].interval))


class LastPoll(msgspec.Struct):
    poll: Poll
    observed_at: float
    ok_at: float | None = None
    origin: str = ""
    fresh_until: float = 0
    """When the last good poll goes stale. The interval of one that fails grows, and buys it no time."""
    first_at: float = 0
    """When the first poll began, or 0 if that is not known."""
    schedds: list[str] = []
    """Of a discovery: those that are read under this pool."""

    @property
    def cause(self) -> str:
        """Why it is out of date, with the error."""
        return self.why_old() if self.poll.ok else f"{self.why_old()}: {self.poll.error}"

    @property
    def is_overdue(self) -> bool:
        return clock.now() > self.observed_at + lifetime(self.poll)

    def is_fresh(self, read_at: float = 0) -> bool:
        """Figures that were read after this poll show that the indexer, which notes the polls, is behind."""
        return clock.now() <= (
            read_at + lifetime(self.poll) if read_at > self.observed_at else self.fresh_until
        )

    def why_old(self, read_at: float = 0) -> str:
        """Of what the last good poll read, or of figures that were read at another time. Empty while current."""
        if not self.poll.ok and read_at <= self.observed_at:
            return "the last poll failed"
        if not self.is_fresh(read_at):
            return "polls have stopped"
        is_behind = read_at and self.observed_at - read_at > lifetime(self.poll) - GRACE_SECONDS
        return "the summary consumer has stopped or is behind" if is_behind else ""


def why_old(polls: Iterable[LastPoll], read_at: float) -> str:
    """Of a summary, given its sources. One schedd that fails makes the jobs incomplete, not old."""
    reasons = [last.why_old(read_at) for last in polls]
    return reasons[0] if reasons and all(reasons) else ""


def last_polls(store: Store, pools: Collection[str] = ()) -> list[tuple[str, LastPoll]]:
    found = latest.every(store, "poll", LastPoll)
    return [(pool, last) for pool, _, last in found if not pools or pool in pools]


def note_poll(message: Message, key: str, row: Ad, last: LastPoll | None) -> list[Put]:
    poll, when = msgspec.convert(row, Poll), message.observed_at
    last = last or LastPoll(poll, 0, first_at=when)
    if clock.is_older(when, last.observed_at):
        return []
    ok_at, fresh_until = (when, when + lifetime(poll)) if poll.ok else (last.ok_at, last.fresh_until)
    schedds = message.schedds if poll.ad_kind == DISCOVERY else []
    noted = LastPoll(poll, when, ok_at, message.origin, fresh_until, last.first_at, schedds)
    return [latest.put("poll", message.pool, key, when, noted)]
