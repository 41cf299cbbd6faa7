"""The times of polls. Consumers ignore what is older than they have seen, so these must not go back."""

import threading
import time
from contextlib import suppress

from condorbus.common.errors import UnavailableError
from condorbus.common.system import clock

from .file import State

MAX_HOLD_SECONDS = 86400
"""A larger step back is taken to mend a clock that was wrong, and is followed."""
SAVE_SECONDS = 1


class PollTimes:
    """After the clock steps back they go on at half speed, which keeps a standby's in step with the active one's."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._lock = threading.Lock()
        self._saved = state.get("clock", float) or 0
        self._last = self._saved + SAVE_SECONDS if self._saved > clock.now() else 0
        self._stamped_at = time.monotonic()

    def stamp(self, *, save: bool = True) -> float:
        with self._lock:
            now, before, self._stamped_at = clock.now(), self._stamped_at, time.monotonic()
            held = self._last + max(0.001, (self._stamped_at - before) / 2)
            self._last = round(held if now < held < now + MAX_HOLD_SECONDS else now, 3)
            if save and abs(self._last - self._saved) >= SAVE_SECONDS:
                # The poll itself will say what is wrong with the disk.
                with suppress(UnavailableError):
                    self._state.put("clock", self._last)
                    self._saved = self._last
            return self._last
