"""Keeps a flood of whole ads from taking the polls' workers, or filling the live queue ahead of their messages."""

import threading
import time
from collections.abc import Callable
from typing import TypeVar

from condorbus.common.bus.publisher import Publisher
from condorbus.common.messages.topics import LIVE

T = TypeVar("T")
FEW_ADS = 100
"""A page of at most so many whole ads costs no more than a poll, and never waits."""
WORKERS_PER_PAGE = 8
MAX_BACKLOG = 32
"""Messages in the live queue, which is a few seconds of the indexer's work."""
PATIENCE = 30
LOOK_SECONDS = 0.25


class Throttle:
    """One serves all the pollers of a producer."""

    def __init__(self, publisher: Publisher, workers: int, stop: threading.Event) -> None:
        self._publisher = publisher
        self._stop = stop
        self._pages = threading.Semaphore(max(1, workers // WORKERS_PER_PAGE))

    def relay(self, ads: int, fetch: Callable[[], T], publish: Callable[[T], None]) -> None:
        """A large page waits for its turn to be fetched, and then for the indexer to catch up."""
        if ads <= FEW_ADS:
            publish(fetch())
            return
        with self._pages:
            page, deadline = fetch(), time.monotonic() + PATIENCE
            while time.monotonic() < deadline and self._publisher.backlog(LIVE) > MAX_BACKLOG:
                self._stop.wait(LOOK_SECONDS)
            publish(page)
