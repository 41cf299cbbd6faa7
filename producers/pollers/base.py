"""What all pollers share: resting a daemon that fails, and a `poll` event for every run."""

import logging
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

from condorbus.common.bus.publisher import Publisher
from condorbus.common.config.settings import Config
from condorbus.common.errors import CondorbusError, StoppedError
from condorbus.common.messages.events import Poll
from condorbus.common.messages.message import Message
from condorbus.producers.htcondor.workers import Workers
from condorbus.producers.state.file import State
from condorbus.producers.state.ledger import Ledger
from condorbus.producers.state.polltimes import PollTimes

from .changes import Changes
from .throttle import Throttle

log = logging.getLogger(__name__)
MAX_THREADS = 1024
MAX_SLOWDOWN = 8
MAX_BACKOFF_SECONDS = 600


class Context(NamedTuple):
    config: Config
    publisher: Publisher
    workers: Workers
    state: State
    times: PollTimes
    ledger: Ledger
    stop: threading.Event
    throttle: Throttle
    started_at: float
    """By the monotonic clock."""


class Poller(ABC):
    """One kind of ad from one daemon, or from one pool's collectors."""

    changes: Changes | None = None
    """Sends the whole ads, where the ads are live ones."""
    max_slowdown = MAX_SLOWDOWN

    def __init__(self, context: Context, pool: str, kind: str, interval: float, scope: str = "") -> None:
        self.context = context
        self.pool = pool
        self.kind = kind
        self.interval = interval
        self.scope = scope
        self.name = "/".join(filter(None, (pool, kind, scope)))
        self.last: tuple[float, Poll] | None = None
        self.is_overdue = False
        """If set, the next turn polls even if the daemon was being rested."""
        self._running = threading.Lock()
        self._slowdown = 1
        self._skipped = 0

    @abstractmethod
    def poll(self, observed_at: float, report: Poll) -> None:
        """Read and publish, filling in `report` on the way. Raises CondorbusError on failure."""

    def header(self, stream: str, observed_at: float) -> Message:
        return Message(
            stream=stream, pool=self.pool, kind=self.kind, scope=self.scope, observed_at=observed_at
        )

    def take_over(self) -> None:
        """Another producer has been polling the pool."""
        if self.changes:
            self.changes.take_over()

    def has_news(self) -> bool:
        """Whether a poll is worth making before its time, by what can be seen without asking the daemon."""
        return False

    def hasten(self, interval: float) -> None:
        """Asks for a poll now, unless its own are further apart than this."""
        if self.interval * self._slowdown <= interval:
            self.is_overdue = True

    def schedds(self) -> list[str]:
        """For the pollers whose consumers need to know: all schedds that are read under this pool."""
        return []

    def turns_to_rest(self, report: Poll) -> int:
        """How many intervals pass until the next poll, if this one did not fail."""
        return 2 if report.overloaded and 2 * self.interval <= MAX_BACKOFF_SECONDS else 1

    def announce(self, observed_at: float, report: Poll) -> None:
        header = self.header("event", observed_at)
        header.kind, header.source, header.schedds = "poll", report.source, self.schedds()
        self.context.publisher.publish_rows(header, {f"{report.ad_kind}#{report.scope}": report})

    @property
    def has_failed(self) -> bool:
        return self.last is not None and not self.last[1].ok

    @property
    def is_running(self) -> bool:
        return self._running.locked()

    def run_if_due(self, allowed: Callable[[str], bool]) -> Poll | None:
        """One turn of the schedule. A turn passes while the last is running or the daemon needs a rest."""
        if not self._running.acquire(blocking=False):
            return None
        try:
            self._skipped += 1
            if (self._skipped < self._slowdown and not self.is_overdue) or not allowed(self.pool):
                return None
            self._skipped, self.is_overdue = 0, False
            return self.run()
        except StoppedError:
            return None
        finally:
            self._running.release()

    def run(self) -> Poll:
        began = time.monotonic()
        observed_at = self.context.times.stamp()
        report = Poll(ad_kind=self.kind, scope=self.scope)
        if self.changes:
            self.changes.tell(report)
        try:
            self.poll(observed_at, report)
        except StoppedError:
            raise
        except Exception as error:
            if not isinstance(error, CondorbusError):
                log.exception("polling %s crashed", self.name)
            report.ok = report.complete = False
            report.error = str(error) or type(error).__name__
        report.seconds = round(time.monotonic() - began, 3)
        limit = max(1, min(self.max_slowdown, int(MAX_BACKOFF_SECONDS / self.interval)))
        self._slowdown = max(self.turns_to_rest(report), 1 if report.ok else min(limit, self._slowdown * 2))
        report.interval = self.interval * self._slowdown
        self._try_to_announce(observed_at, report)
        return report

    def finish(self) -> bool:
        """Where no poll follows: waits for the whole ads. True if that has amended the last report."""
        if not (self.changes and self.last):
            return False
        self.changes.wait()
        observed_at, report = self.last
        error = report.error
        if is_amended := self.changes.tell(report):
            report.ok = report.ok and report.error == error
            self._try_to_announce(observed_at, report)
        return is_amended

    def _try_to_announce(self, observed_at: float, report: Poll) -> None:
        try:
            self.announce(observed_at, report)
        except StoppedError:
            raise
        except CondorbusError as error:
            report.ok, report.error = False, report.error or str(error)
        self.last = (observed_at, report)
