"""The adapter for APScheduler. It is imported on first use, since a single poll needs none."""

import logging
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from apscheduler.executors.pool import ThreadPoolExecutor
from apscheduler.jobstores.base import JobLookupError
from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.interval import IntervalTrigger

from condorbus.common.system import clock
from condorbus.producers.pollers.base import MAX_THREADS

log = logging.getLogger(__name__)


class Schedule:
    def __init__(self) -> None:
        # It warns of every skipped turn, which here is by design.
        logging.getLogger("apscheduler").setLevel(logging.ERROR)
        self._scheduler = BackgroundScheduler(
            executors={"default": ThreadPoolExecutor(MAX_THREADS)},
            job_defaults={"coalesce": True, "misfire_grace_time": None},
            timezone=UTC,
        )
        self._scheduler.start()
        self._offset = clock.now() - time.monotonic()

    def add(self, name: str, daemon: str, interval: float, action: Callable[[], object]) -> None:
        """Run `action` now, then at a phase fixed by the daemon's name, which spreads the load."""
        phase = zlib.crc32(daemon.encode()) / 2**32 * interval
        earliest = clock.now() + interval / 2
        start = datetime.fromtimestamp(earliest + (phase - earliest) % interval, UTC)
        self.soon(action)
        self._scheduler.add_job(
            action, IntervalTrigger(seconds=interval, start_date=start, timezone=UTC), id=name
        )

    def soon(self, action: Callable[[], object]) -> None:
        self._scheduler.add_job(action)

    def follow_clock(self) -> None:
        """Call this often. APScheduler waits for times of day, so a step back would halt it for as long."""
        before, self._offset = self._offset, clock.now() - time.monotonic()
        if self._offset < before - 1:
            log.warning("the clock stepped back by %.0f s", before - self._offset)
            step = timedelta(seconds=self._offset - before)
            for job in self._scheduler.get_jobs():
                with suppress(JobLookupError):
                    job.modify(next_run_time=job.next_run_time + step)

    def remove(self, name: str) -> None:
        self._scheduler.remove_job(name)

    def close(self) -> None:
        """Returns when the running actions have."""
        self._scheduler.shutdown()
