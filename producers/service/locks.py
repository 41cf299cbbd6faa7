"""The locks by which one producer at a time polls a pool, while any other stands by."""

import threading
import time
from collections.abc import Callable, Iterable

from condorbus.common.bus.publisher import Publisher
from condorbus.common.errors import CondorbusError, StoppedError
from condorbus.common.messages.events import Poll
from condorbus.common.polllog import Journal

TAKEN = "another producer is polling it"
LINGERING = "its lock is not free yet; the broker may take 30 s to notice that our last connection is lost"
LINGER_SECONDS = 40
"""RabbitMQ keeps the lock of a lost connection for up to three heartbeats. After four it is another's."""


class Locks:
    """`on_resume` gets a pool whose lock is back, and whether another producer had it meanwhile."""

    def __init__(
        self, publisher: Publisher, shard: int, journal: Journal, on_resume: Callable[[str, bool], None]
    ) -> None:
        self.interrupted: set[str] = set()
        """The pools whose lock could not be had at the last try."""
        self._publisher = publisher
        self._shard = shard
        self._journal = journal
        self._on_resume = on_resume
        self._ever_held: set[str] = set()
        self._refused_at: dict[str, float] = {}
        """Since when a pool's lock has been refused."""
        self._turn = threading.Lock()

    def take_all(self, pools: Iterable[str]) -> list[str]:
        """For a single run. Gives the pools that are another producer's. Raises UnavailableError."""
        answers = {pool: self._take(pool) for pool in pools}
        while unsure := [pool for pool, is_held in answers.items() if is_held is None]:
            answers |= {pool: self._take(pool) for pool in unsure}
        return [pool for pool, is_held in answers.items() if not is_held]

    def _take(self, pool: str) -> bool | None:
        return self._publisher.hold(f"lock.{pool}.{self._shard}")

    def holds(self, pool: str) -> bool:
        """Takes or keeps the lock, and logs why it cannot."""
        with self._turn:
            report = Poll(ad_kind="")
            try:
                if not self._take(pool):
                    report.error = self._note_refusal(pool)
            except StoppedError:
                return False
            except CondorbusError as error:
                report.ok, report.error = False, str(error)
            self._journal.record(pool, "lock", report)
            if report.error:
                self.interrupted.add(pool)
                return False
            self._ever_held.add(pool)
            if pool in self.interrupted:
                self._on_resume(pool, self._refused_at.pop(pool, None) is not None)
                self.interrupted.discard(pool)
            return True

    def _note_refusal(self, pool: str) -> str:
        """Says who has the lock. The broker does not tell another producer from a lost connection of ours."""
        now = time.monotonic()
        since = self._refused_at.setdefault(pool, now)
        return (
            LINGERING if pool in self._ever_held and now - since < LINGER_SECONDS else f"{TAKEN}; standing by"
        )
