"""The times of polls. Consumers ignore what is older than they have seen, so these must not go back."""

import threading
from contextlib import suppress

from condorbus.common import clock
from condorbus.common.errors import UnavailableError

from .state import State

MAX_HOLD_SECONDS = 86400
"""A larger step back is taken to mend a clock that was wrong, and is followed."""
SAVE_SECONDS = 1


class PollTimes:
    """Each is the clock's time, or a millisecond after the last if that is later, across restarts too."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._lock = threading.Lock()
        self._saved = state.get("clock", float) or 0
        self._last = self._saved + SAVE_SECONDS if self._saved > clock.now() else 0

    def stamp(self, *, save: bool = True) -> float:
        with self._lock:
            now = clock.now()
            self._last = round(
                now if self._last > now + MAX_HOLD_SECONDS else max(now, self._last + 0.001), 3
            )
            if save and abs(self._last - self._saved) >= SAVE_SECONDS:
                # The poll itself will say what is wrong with the disk.
                with suppress(UnavailableError):
                    self._state.put("clock", self._last)
                    self._saved = self._last
            return self._last
