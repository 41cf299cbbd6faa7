"""Notices that the records queue was deleted, and with it whatever was confirmed but not yet stored."""

import logging
import threading
import uuid

from condorbus.common.bus.publisher import Publisher

from .state import State

log = logging.getLogger(__name__)


class Witnesses:
    """A consumer declares a deleted queue again at once, so its mere presence proves nothing."""

    def __init__(self, publisher: Publisher, state: State) -> None:
        self._publisher = publisher
        self._state = state
        self._lock = threading.Lock()
        self._refused: set[str] = set()

    def of(self, pool: str) -> str:
        """A name that stays the same for as long as the queue does. Empty if the account may not set one."""
        with self._lock:
            if pool in self._refused:
                return ""
            name = self._state.get(f"witness#{pool}", str)
            if name and self._publisher.has_witness(name):
                return name
            if name:
                log.warning("pool %s: the records queue is a new one; reading all records again", pool)
            name = f"witness.{pool}.{uuid.uuid4().hex}"
            if not self._publisher.set_witness(name):
                log.warning(
                    "pool %s: this account may not set a witness, so a deleted records queue would go unnoticed",
                    pool,
                )
                self._refused.add(pool)
                return ""
            self._state.put(f"witness#{pool}", name)
            return name
