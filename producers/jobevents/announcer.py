"""Tells whoever waits for jobs which schedds have just been looked at. No queue of ours keeps these messages."""

import threading
from collections import defaultdict
from contextlib import suppress

from condorbus.common.bus.publisher import Publisher
from condorbus.common.errors import CondorbusError
from condorbus.common.messages.events import Look
from condorbus.common.messages.message import Message
from condorbus.producers.state.polltimes import PollTimes

ANNOUNCE_SECONDS = 1


class Announcer:
    """Gathers them, so that a pool has one message a second at most, however many schedds it has."""

    def __init__(self, publisher: Publisher, times: PollTimes) -> None:
        self._publisher = publisher
        self._times = times
        self._lock = threading.Lock()
        self._waiting: defaultdict[str, dict[str, Look]] = defaultdict(dict)

    def note(self, pool: str, look: Look) -> None:
        with self._lock:
            self._waiting[pool][look.scope] = look

    def announce(self) -> None:
        with self._lock:
            waiting, self._waiting = self._waiting, defaultdict(dict)
        for pool, looks in waiting.items():
            header = Message(
                stream="event", pool=pool, kind="look", observed_at=self._times.stamp(save=False)
            )
            # The next look takes the place of a lost one, and the polls say what is wrong with the bus.
            with suppress(CondorbusError):
                self._publisher.publish_rows(header, looks)
