"""Runs a source, rests one that fails, and leaves a `poll` event for every run."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from condorbus.common.errors import CondorbusError, StoppedError
from condorbus.common.messages.events import Poll

from .sources.base import Source

log = logging.getLogger(__name__)
MAX_THREADS = 1024
MAX_SLOWDOWN = 8
MAX_BACKOFF_SECONDS = 600


class Task:
    """A source, and how it has fared."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.last: tuple[float, Poll] | None = None
        self.is_overdue = False
        """If set, the next turn polls even if the source was resting."""
        self._running = threading.Lock()
        self._slowdown = 1
        self._skipped = 0

    @property
    def is_running(self) -> bool:
        return self._running.locked()

    def run_if_due(self, allowed: Callable[[str], bool]) -> Poll | None:
        """One turn of the schedule. A turn passes while the last is running or the daemon needs a rest."""
        if not self._running.acquire(blocking=False):
            return None
        try:
            self._skipped += 1
            if (self._skipped < self._slowdown and not self.is_overdue) or not allowed(self.source.pool):
                return None
            self._skipped, self.is_overdue = 0, False
            return self.run()
        except StoppedError:
            return None
        finally:
            self._running.release()

    def run(self) -> Poll:
        source, began = self.source, time.monotonic()
        observed_at = source.context.clock.stamp()
        report = Poll(ad_kind=source.kind, scope=source.scope)
        try:
            source.poll(observed_at, report)
        except StoppedError:
            raise
        except Exception as error:
            if not isinstance(error, CondorbusError):
                log.exception("polling %s crashed", source.name)
            report.ok = report.complete = False
            report.error = str(error) or type(error).__name__
        report.seconds = round(time.monotonic() - began, 3)
        limit = max(1, min(MAX_SLOWDOWN, int(MAX_BACKOFF_SECONDS / source.interval)))
        self._slowdown = min(limit, self._slowdown * 2 if not report.ok else 2 if report.overloaded else 1)
        report.interval = source.interval * self._slowdown
        header = source.header("event", observed_at)
        header.kind, header.source, header.schedds = "poll", report.source, source.schedds()
        try:
            source.context.publisher.publish_rows(header, {f"{report.ad_kind}#{report.scope}": report})
        except StoppedError:
            raise
        except CondorbusError as error:
            report.ok, report.error = False, report.error or str(error)
        self.last = (observed_at, report)
        return report


def run_all(tasks: Sequence[Task]) -> list[tuple[Task, Poll]]:
    """Run each task once, all at the same time."""
    with ThreadPoolExecutor(MAX_THREADS, thread_name_prefix="poll") as threads:
        return list(zip(tasks, threads.map(Task.run, tasks), strict=True))
