"""Each source's latest poll, kept for `status`."""

import time

import msgspec

from condorbus.common.ads.values import Ad
from condorbus.common.messages.events import Poll
from condorbus.common.messages.message import Message
from condorbus.consumers.batches import is_older
from condorbus.consumers.store import Put, Store, latest

LATE_POLLS = 3
GRACE_SECONDS = 60


class LastPoll(msgspec.Struct):
    poll: Poll
    observed_at: float
    ok_at: float | None = None
    origin: str = ""
    fresh_until: float = 0
    """When the last good poll goes stale."""

    @property
    def due_at(self) -> float:
        """When the next poll is overdue."""
        return self.observed_at + self.poll.seconds + LATE_POLLS * self.poll.interval

    @property
    def is_stale(self) -> bool:
        return time.time() > self.due_at + GRACE_SECONDS

    @property
    def is_fresh(self) -> bool:
        """Whether the last good poll is recent. The interval of one that fails grows, and buys it no time."""
        if self.poll.ok:
            return not self.is_stale
        return time.time() <= self.fresh_until


def note_poll(store: Store, message: Message, key: str, row: Ad) -> list[Put]:
    poll = msgspec.convert(row, Poll)
    last = latest.get(store, "poll", message.pool, key, LastPoll)
    if last is not None and is_older(message.observed_at, last.observed_at):
        return []
    ok_at = message.observed_at if poll.ok else last.ok_at if last else None
    now = LastPoll(poll, message.observed_at, ok_at, message.origin)
    now.fresh_until = now.due_at + GRACE_SECONDS if poll.ok else last.fresh_until if last else 0
    return [latest.put("poll", message.pool, key, message.observed_at, now)]
