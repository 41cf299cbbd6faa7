"""Logs how polls go: each change once, however many polls and kinds it touches."""

import logging
import threading

from .messages.events import Poll

log = logging.getLogger(__name__)


class Journal:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._troubles: dict[str, dict[str, str]] = {}
        self._notes: dict[str, set[str]] = {}

    def record(self, pool: str, name: str, report: Poll) -> None:
        """`name` tells the source from the pool's others."""
        if report.ad_kind:
            log.debug("%s: %d ads in %.2f s", name, report.ads, report.seconds)
        with self._lock:
            troubles = self._troubles.setdefault(pool, {})
            if report.error and report.error not in troubles.values():
                level = logging.WARNING if report.ok else logging.ERROR
                log.log(level, "pool %s: %s", pool, report.error)
            before = troubles.pop(name, None)
            if report.error:
                troubles[name] = report.error
            elif before and before not in troubles.values():
                log.info("pool %s: a poll went well again, after: %s", pool, before)
            noted = self._notes.setdefault(name, set())
            for note in report.notes.keys() - noted:
                log.warning("%s: %s (%d)", name, note, report.notes[note])
            noted.update(report.notes)
