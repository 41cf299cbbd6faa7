"""Follows each snapshot with the whole ads that are due, in a thread of its own, so that no poll waits for them."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import msgspec

from condorbus.common.ads.values import Item
from condorbus.common.bus.publisher import Publisher
from condorbus.common.errors import CondorbusError, StoppedError
from condorbus.common.messages.events import Poll
from condorbus.common.messages.message import Message
from condorbus.common.system.clock import is_older
from condorbus.producers.sources.collector import WHOLE_PAGE
from condorbus.producers.sources.page import Page

from .throttle import Throttle

log = logging.getLogger(__name__)
RESEND_SECONDS = 3300
"""A lean ad does not show every edit, and a message can be shed. The rest of the hour is for the sending."""
SKEW_SECONDS = 10
Fetch = Callable[[Sequence[str]], Page]
"""Gives the whole ads that have these keys, as far as they still exist, and perhaps others."""


class _Sent(NamedTuple):
    digest: str
    again_at: float
    observed_at: float


class _Snapshot(NamedTuple):
    header: Message
    """For the changes that follow it."""
    digests: dict[str, str]
    fetch: Fetch


class Changes:
    """Of one poller. What is left unsent when the next snapshot comes is due again after that one."""

    def __init__(self, publisher: Publisher, throttle: Throttle, interval: float) -> None:
        self._publisher = publisher
        self._throttle = throttle
        self._interval = interval
        self._sender = ThreadPoolExecutor(1, thread_name_prefix="changes")
        self._publishing = threading.Lock()
        """The indexer ignores a change that is dated before a snapshot that it has seen."""
        self._latest: _Snapshot | None = None
        self._sent: dict[str, _Sent] = {}
        self._trusted_from = 0.0
        self._trouble = ""
        self._notes: Counter[str] = Counter()

    @property
    def has_sent(self) -> bool:
        return bool(self._sent)

    def take_over(self) -> None:
        """All is sent now and again soon: while our clock is behind the other's, the indexer ignores us."""
        self._sender.submit(self._doubt_all)

    def publish_snapshot(self, header: Message, items: Iterable[Item], fetch: Fetch) -> None:
        """Returns once the snapshot is confirmed. If `items` fails, its last batch is never sent."""
        digests: dict[str, str] = {}

        def noted() -> Iterator[Item]:
            for item in items:
                digests[item.key] = item.digest
                yield item

        change = msgspec.structs.replace(
            header, stream="change", lean=False, changes_follow=False, factories=[]
        )
        with self._publishing:
            self._latest = None
            self._publisher.publish(header, noted())
            self._latest = _Snapshot(change, digests, fetch)
        self._sender.submit(self._send)

    def follow(self, read: Callable[[], tuple[Message, Page]]) -> None:
        """Sends some whole ads between polls. If that fails, the next poll finds them due."""

        def send() -> None:
            with suppress(CondorbusError):
                header, page = read()
                if page.items:
                    with self._publishing:
                        self._publisher.publish(header, page.items)
                    self._note_sent(header, page.items)

        self._sender.submit(send)

    def wait(self) -> None:
        """Until all that is due has been sent, or has failed."""
        self._sender.submit(tuple).result()

    def tell(self, report: Poll) -> bool:
        """Adds to the report how the sending has gone since the last call. False if there is nothing to add."""
        trouble, notes, self._trouble, self._notes = self._trouble, self._notes, "", Counter()
        report.notes = Counter(report.notes) | notes
        if trouble and report.ok:
            report.complete, report.error = False, trouble
        return bool(trouble or notes)

    def _doubt_all(self) -> None:
        self._trusted_from = time.monotonic() + max(SKEW_SECONDS, 2 * self._interval)
        self._sent = {key: sent._replace(again_at=0) for key, sent in self._sent.items()}

    def _send(self) -> None:
        if (snapshot := self._latest) is None:
            return
        try:
            self._send_due(snapshot)
        except StoppedError:
            return
        except Exception as error:
            if not isinstance(error, CondorbusError):
                log.exception("sending %s crashed", snapshot.header.topic)
            self._trouble = f"not all whole ads were sent: {str(error) or type(error).__name__}"
        with self._publishing:
            if self._latest is snapshot:
                self._latest = None

    def _send_due(self, snapshot: _Snapshot) -> None:
        due = self._due(snapshot)
        for start in range(0, len(due), WHOLE_PAGE):
            if snapshot is not self._latest:
                return
            keys = due[start : start + WHOLE_PAGE]
            fetch, publish = partial(snapshot.fetch, keys), partial(self._publish, snapshot, set(keys))
            self._throttle.relay(len(keys), fetch, publish)
        if not due:
            self._publish(snapshot, set(), Page())

    def _due(self, snapshot: _Snapshot) -> list[str]:
        """First what the store has in a form that is now wrong, then what it lacks, then what is only old."""
        changed, new, old = [], [], []
        # The next poll would be too late for these.
        soon = time.monotonic() + self._interval
        for key, digest in snapshot.digests.items():
            if (sent := self._sent.get(key)) is None:
                new.append(key)
            elif _is_newer(sent, snapshot):
                continue
            elif sent.digest != digest:
                changed.append(key)
            elif sent.again_at < soon:
                old.append(key)
        return changed + new + old

    def _publish(self, asked: _Snapshot, keys: set[str], page: Page) -> None:
        self._notes |= Counter(page.notes)
        with self._publishing:
            if (latest := self._latest) is None:
                return
            items = [item for item in page.items if item.key in keys]
            if latest is not asked:
                # That snapshot may be newer than the page.
                items = [item for item in items if latest.digests.get(item.key) == item.digest]
            absent = self._sent.keys() - latest.digests.keys() if latest.header.complete else ()
            gone = sorted(key for key in absent if not _is_newer(self._sent[key], latest))
            if items or gone:
                self._publisher.publish(latest.header, items, gone)
        self._note_sent(latest.header, items)
        for key in gone:
            del self._sent[key]

    def _note_sent(self, header: Message, items: list[Item]) -> None:
        now = time.monotonic()
        again_at = self._trusted_from + self._interval if now < self._trusted_from else now + RESEND_SECONDS
        self._sent.update((item.key, _Sent(item.digest, again_at, header.observed_at)) for item in items)


def _is_newer(sent: _Sent, snapshot: _Snapshot) -> bool:
    return is_older(snapshot.header.observed_at, sent.observed_at)
