"""A subscriber's inbox: records from the logs, and all else from a queue of its own."""

import logging
import time
from collections.abc import Sequence
from contextlib import suppress

import msgspec

from condorbus.common.errors import CondorbusError, MissedError, UsageError
from condorbus.common.messages.patterns import by_stream
from condorbus.common.messages.topics import LOGS, matches, subscriber_queue
from condorbus.common.units import iso

from .base import FROM_LOG, Bookmark, Bus, Delivery, Inbox
from .cursor import Place, read_cursor, write_cursor
from .track import Track, settle

log = logging.getLogger(__name__)
WAIT_SECONDS = 0.1
ARRIVAL_SECONDS = 2
LOCK_SECONDS = 5
"""The longest pause between a standby's tries."""
SAVE_SECONDS = 5
"""How often the place is saved while only entries for other patterns pass."""


class Subscriber:
    """What lasts from one connection to the next. Raises UsageError for a wrong argument."""

    def __init__(
        self,
        patterns: Sequence[str],
        name: str | None = None,
        since: float | None = None,
        after: str | None = None,
    ) -> None:
        self.patterns = patterns
        topics = by_stream(patterns)
        kinds = {each.kind for each in topics if each.stream == "record"}
        self.logs = [
            each for each in LOGS if "*" in kinds or any(each.takes(f"record.*.{kind}") for kind in kinds)
        ]
        if not self.logs and (since is not None or after):
            raise UsageError("only records can be replayed; give a pattern such as 'record.*.history'")
        self.queue = msgspec.structs.replace(
            subscriber_queue(tuple(str(each) for each in topics if each.stream != "record"), name),
            former=tuple(
                each for each in patterns if name and any(t.stream == "record" for t in by_stream([each]))
            ),
        )
        self.start = None if since is None else Place(int(since))
        """For a log in which it has no place yet. None is that log's end."""
        self.places = read_cursor(after) if after else {}
        """Up to here all is acknowledged."""
        self.is_moved = bool(after)
        """These places are to replace the ones that were saved under the name."""
        self.is_behind = False
        """The last `get` came back empty only because it had not got through the logs yet."""

    def listen(self, bus: Bus, hold: int) -> Inbox:
        return SubscriberInbox(self, bus, hold) if self.logs else bus.listen(self.queue, hold)


class SubscriberInbox:
    """Records must be acknowledged in the order in which they came. `get` raises MissedError."""

    def __init__(self, subscriber: Subscriber, bus: Bus, hold: int) -> None:
        self._subscriber = subscriber
        self._bus = bus
        self._hold = hold
        self._tracks: dict[str, Track] = {}
        self._queue: Inbox | None = None
        self._bookmark: Bookmark | None = None
        self._waiting: Delivery | None = None
        """From the queue. It lets the records go first that were published before it."""
        self._backlog = 0
        """So many messages are still to come from the queue, before any from the logs."""
        self._unacknowledged = 0
        self._opened_at = self._next_try = self._saved_at = time.monotonic()
        try:
            if not self._is_active():
                log.info("another program is %s, so this one stands by", subscriber.queue.name)
                # A standby that may not read the log should hear so now, not on the day that it is needed.
                bus.log(subscriber.logs[0]).last()
        except BaseException:
            self.close()
            raise

    def _is_active(self) -> bool:
        if self._tracks or (now := time.monotonic()) < self._next_try:
            return bool(self._tracks)
        self._next_try = now + min(LOCK_SECONDS, (now - self._opened_at) / 2)
        if not self._subscriber.queue.temporary:
            self._bookmark = self._bus.bookmark(self._subscriber.queue.name)
            if self._bookmark is None:
                return False
        # In this order: the queue stops taking records, and by then the logs must have a saved place.
        self._open_logs()
        self._open_queue()
        return True

    def _open_logs(self) -> None:
        subscriber = self._subscriber
        places, start = subscriber.places, subscriber.start
        if self._bookmark and not subscriber.is_moved:
            saved = self._bookmark.load()
            places = read_cursor(saved) if saved else {}
            if saved == "":
                log.warning("%s has lost its place, and reads all that the log has", subscriber.queue.name)
                start = Place(0)
        for each in subscriber.logs:
            source = self._bus.log(each)
            self._tracks[each.name] = Track(source, settle(source, places.get(each.name, start)))
        self._save(self._places())
        subscriber.is_moved = False

    def _open_queue(self) -> None:
        queue = self._subscriber.queue
        # A named subscriber always has a queue, since a dead letter that is sent back comes by it.
        if queue.bindings or not queue.temporary:
            self._backlog = depth.messages if (depth := self._bus.depth(queue)) else 0
            self._queue = self._bus.listen(queue, self._hold)

    def get(self, timeout: float) -> Delivery | None:
        deadline = time.monotonic() + timeout
        while True:
            before = self._places()
            if self._is_active() and (delivery := self._next()):
                return delivery
            if (now := time.monotonic()) - self._saved_at > SAVE_SECONDS:
                self._save_progress()
            if now >= deadline:
                self._subscriber.is_behind = any(track.is_behind for track in self._tracks.values())
                return None
            if self._places() == before:
                self._bus.wait(min(deadline - now, WAIT_SECONDS))

    def _next(self) -> Delivery | None:
        if self._queue and not self._waiting:
            self._waiting = self._queue.get(0)
        if not self._backlog:
            before = self._places()
            for track in sorted(self._tracks.values(), key=lambda each: each.place.at):
                if delivery := self._from_log(track):
                    return delivery
            if self._places() != before:
                return None
        elif self._waiting:
            self._backlog -= 1
        elif not (depth := self._bus.depth(self._subscriber.queue)) or not depth.messages:
            # The broker does not count what is on its way to us.
            self._waiting = self._queue.get(ARRIVAL_SECONDS) if self._queue else None
            self._backlog = self._backlog - 1 if self._waiting else 0
        delivery, self._waiting = self._waiting, None
        return delivery and delivery._replace(cursor=write_cursor(self._places()))

    def _from_log(self, track: Track) -> Delivery | None:
        if (entry := track.get()) is None:
            if missed := track.missed():
                raise self._missed(track, *missed)
            return None
        key = entry.envelope.routing_key
        if not key or not any(matches(pattern, key) for pattern in self._subscriber.patterns):
            return None
        self._unacknowledged += 1
        return Delivery(entry.envelope, FROM_LOG, write_cursor(self._places()))

    def _missed(self, lost: Track, start: int, end: int) -> MissedError:
        cursor = write_cursor(
            {name: Place(0) if track is lost else track.place for name, track in self._tracks.items()}
        )
        return MissedError(
            f"missed the records that were published from {iso(start)} to {iso(end)}: the log"
            f" {lost.source.name} has dropped them, or was made anew. `condorbus query` has those that are"
            f" stored. To go on with the oldest that the log has, subscribe once with after={cursor!r}",
            start,
            end,
            cursor,
        )

    def ack(self, delivery: Delivery) -> None:
        if delivery.tag == FROM_LOG:
            self._unacknowledged -= 1
            self._save(read_cursor(delivery.cursor))
        elif self._queue:
            self._queue.ack(delivery)

    def dead_letter(self, delivery: Delivery, reason: str) -> None:
        assert self._queue is not None
        self._queue.dead_letter(delivery, reason)
        if delivery.tag == FROM_LOG:
            self.ack(delivery)

    def _places(self) -> dict[str, Place]:
        return {name: track.place for name, track in self._tracks.items()}

    def _save_progress(self) -> None:
        """Past what was skipped, or a subscriber of a quiet pool would lose its place to the busy ones."""
        is_open = len(self._tracks) == len(self._subscriber.logs)
        if is_open and not self._unacknowledged and self._places() != self._subscriber.places:
            self._save(self._places())

    def _save(self, places: dict[str, Place]) -> None:
        self._subscriber.places, self._saved_at = places, time.monotonic()
        if self._bookmark:
            self._bookmark.save(write_cursor(places))

    def check(self) -> None:
        if self._queue:
            self._queue.check()

    def has_company(self) -> bool:
        return not self._tracks

    def close(self) -> None:
        with suppress(CondorbusError):
            self._save_progress()
        for each in (*self._tracks.values(), self._queue, self._bookmark):
            if each is not None:
                each.close()
