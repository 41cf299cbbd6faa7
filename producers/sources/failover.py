"""One pool's collectors: which to ask, and whether an answer can be taken as the whole truth."""

import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import TypeVar

import msgspec

from condorbus.common.ads.values import Item
from condorbus.common.config.settings import Config, Reading
from condorbus.common.errors import DeadlineError, UnavailableError
from condorbus.common.system import clock
from condorbus.producers.htcondor.workers import DaemonStatus, Workers
from condorbus.producers.state.file import State

from .collector import (
    EVERYTHING,
    CollectorPage,
    page_size,
    read_range,
    read_ranges,
    read_start_time,
    read_whole,
)
from .page import Page

T = TypeVar("T")
START_TOLERANCE = 1
PEER_MARGIN = 60


class Answer(msgspec.Struct):
    host: str
    items: dict[str, Item]
    notes: Counter[str]
    doubt: str = ""
    """Why the collector may not have told everything."""
    young_since: float | None = None
    """When it started, if that is less than a warm-up ago."""


class _Host(msgspec.Struct):
    started: float | None = None
    began_at: float = 0
    """`started`, but never later than our first sight of it, whatever its clock says."""
    seen_at: float = 0
    warm_at: float = 0


class _Last(msgspec.Struct):
    host: str
    ads: int


class _Memory(msgspec.Struct):
    """Kept on disk, so that `run --once` sees a restart between two calls."""

    polled_at: float | None = None
    hosts: dict[str, _Host] = {}
    kinds: dict[str, _Last] = {}


class Collectors:
    def __init__(self, config: Config, pool: str, workers: Workers, state: State | None = None) -> None:
        """Without a `state`, nothing is kept on disk."""
        settings = config.pools[pool]
        self.hosts = settings.collectors
        self._secrets = config.secrets
        self._parameters = config.parameters(settings)
        self._warmup = config.warmup if settings.warmup is None else settings.warmup
        self._workers = workers
        self._state = state
        self._key = f"collectors#{pool}"
        self._memory = (state.get(self._key, _Memory) if state else None) or _Memory()
        self._statuses: defaultdict[str, DaemonStatus] = defaultdict(DaemonStatus)
        self._failures: dict[str, tuple[float, UnavailableError]] = {}
        # One kind at a time: that is gentle on the collector, and a hung one ties up few workers.
        self._turn = threading.Lock()
        # Whole ads take turns among themselves, so that no snapshot waits for a page of them.
        self._whole_turn = threading.Lock()

    def snapshot(self, reading: Reading) -> Answer:
        """The best answer to be had. Raises UnavailableError if no collector answers."""
        question = f"{reading.kind.name} {reading.constraint}".strip()
        asked_at = time.monotonic()
        with self._turn:
            last = self._memory.kinds.get(question)
            answers: list[Answer] = []
            errors: list[str] = []
            for host in sorted(self.hosts, key=lambda host: self._rank(host, last)):
                try:
                    answer = self._read(host, reading, last, asked_at)
                except UnavailableError as error:
                    errors.append(f"collector {host}: {error}")
                    continue
                answers.append(answer)
                if not answer.doubt and not _is_scant(answer, last):
                    break
            if not answers:
                raise UnavailableError("; ".join(errors))
            best = max(answers, key=lambda a: (not _is_scant(a, last), not a.doubt, len(a.items)))
            errors += [answer.doubt for answer in answers if answer.doubt]
            if errors and not best.doubt and _is_scant(best, last) and not (last and last.host == best.host):
                best.doubt = f"collector {best.host} has few or no such ads and may be a standby; {errors[0]}"
            if not best.doubt:
                self._memory.kinds[question] = _Last(best.host, len(best.items))
                self._memory.polled_at = clock.now()
            if self._state:
                self._state.put(self._key, self._memory)
            return best

    def trouble_of(self, host: str, reading: Reading, since: float) -> str:
        """Why this very collector does not answer, or nothing. One that has hung `since` is not waited for again."""
        try:
            self._ask(host, reading, since, read_range, [(reading, self._secrets, EVERYTHING)])
        except UnavailableError as error:
            return str(error)
        return ""

    def whole(self, host: str, reading: Reading, names: Sequence[str]) -> Page:
        asked_at, call = time.monotonic(), (reading, self._secrets, tuple(names))
        with self._whole_turn:
            try:
                pages = self._ask(host, reading, asked_at, read_whole, [call])
            except UnavailableError as error:
                raise UnavailableError(f"collector {host}: {error}") from error
        answer = _gather(host, pages)
        return Page(items=list(answer.items.values()), notes=answer.notes)

    def _rank(self, host: str, last: _Last | None) -> tuple[bool, bool, bool]:
        warming = self._memory.hosts.get(host, _Host()).warm_at > clock.now()
        return host in self._failures, warming, last is None or last.host != host

    def _read(self, host: str, reading: Reading, last: _Last | None, asked_at: float) -> Answer:
        is_small = last is not None and last.ads <= page_size(reading)
        ranges = [EVERYTHING] if is_small else self._ask(host, reading, asked_at, read_ranges, [(reading,)])
        calls = [(reading, self._secrets, names) for names in ranges]
        answer = _gather(host, self._ask(host, reading, asked_at, read_range, calls))
        # Asked last, so that a restart in mid-poll is seen too.
        [started] = self._ask(host, reading, asked_at, read_start_time, [()])
        warm_at = self._note_start(host, started)
        if clock.now() < (began_at := self._memory.hosts[host].began_at) + self._warmup:
            answer.young_since = began_at
        if warm_at > clock.now():
            until = datetime.fromtimestamp(warm_at, UTC)
            answer.doubt = f"collector {host} has restarted and is refilling until {until:%H:%M:%S} UTC"
        return answer

    def _ask(
        self,
        host: str,
        reading: Reading,
        asked_at: float,
        query: Callable[..., Iterator[T]],
        calls: Iterable[tuple[object, ...]],
    ) -> list[T]:
        """Each call is the arguments that follow the host. One worker converts while the other waits."""
        failed_at, failure = self._failures.get(host, (0.0, None))
        if failed_at > asked_at and isinstance(failure, DeadlineError):
            # It hung while this kind waited its turn; waiting as long again would tell nothing new.
            raise DeadlineError(str(failure))
        calls = [(host, *call) for call in calls]
        status = self._statuses[host]
        try:
            pages = list(self._workers.stream_each(self._parameters, reading.timeout, query, calls, status))
        except UnavailableError as error:
            self._failures[host] = (time.monotonic(), error)
            raise
        self._failures.pop(host, None)
        return pages

    def _note_start(self, host: str, started: float | None) -> float:
        """Until when this collector is warming up."""
        now, polled_at = clock.now(), self._memory.polled_at
        known = self._memory.hosts.setdefault(host, _Host())
        if known.started is not None:
            # Without an ad of its own, which it had before, it is too young to have written one.
            restarted = started is None or started > known.started + START_TOLERANCE
        else:
            # One that we never asked knows too little if it is younger than our last whole answer, or
            # than the collector that gave it.
            peers = [other.started + PEER_MARGIN for other in self._memory.hosts.values() if other.started]
            restarted = started is not None and polled_at is not None and started > min([polled_at, *peers])
        if restarted:
            # Its clock may differ from ours, but it started between our last sight of it and now.
            began = now if started is None else min(now, max(started, known.seen_at))
            known.warm_at = began + self._warmup
        if restarted or known.started is None:
            known.started, known.began_at = started, min(now, started or 0)
        known.seen_at = now
        return known.warm_at


def _is_scant(answer: Answer, last: _Last | None) -> bool:
    """Empty or much smaller than before, as a standby's answer would be."""
    return not answer.items if last is None else len(answer.items) < last.ads / 2


def _gather(host: str, pages: list[CollectorPage]) -> Answer:
    answer = Answer(host, {}, Counter())
    heard: dict[str, float] = {}
    for page in pages:
        answer.notes.update(page.notes)
        for item, when in zip(page.items, page.heard, strict=True):
            if item.key in heard:
                answer.notes["older ads with the same key skipped"] += 1
                if (when, item.digest) <= (heard[item.key], answer.items[item.key].digest):
                    continue
            answer.items[item.key], heard[item.key] = item, when
    return answer
