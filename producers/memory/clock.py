"""The times of polls. Consumers ignore what is older than they have seen, so these must not go back."""

import threading
import time
from contextlib import suppress

from condorbus.common.errors import UnavailableError

from .state import State

MAX_HOLD_SECONDS = 86400
"""A larger step back is taken to mend a clock that was wrong, and is followed."""
SAVE_SECONDS = 1


class Clock:
    """When the system's clock steps back this one goes on at half speed, across restarts too."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._lock = threading.Lock()
        self._saved = state.get("clock", float) or 0
        self._last = self._saved + SAVE_SECONDS if self._saved > time.time() else 0
        self._ticked_at = time.monotonic()

    def tick(self) -> None:
        """Call this often. A standby makes no stamps, and must not fall behind the producer that it replaces."""
        with self._lock:
            self._advance()

    def _advance(self) -> None:
        now, before, self._ticked_at = time.time(), self._ticked_at, time.monotonic()
        held = self._last + max(0.001, (self._ticked_at - before) / 2)
        self._last = round(held if now < held < now + MAX_HOLD_SECONDS else now, 3)

    def stamp(self) -> float:
        with self._lock:
            self._advance()
            if abs(self._last - self._saved) >= SAVE_SECONDS:
                # The poll itself will say what is wrong with the disk.
                with suppress(UnavailableError):
                    self._state.put("clock", self._last)
                    self._saved = self._last
            return self._last
