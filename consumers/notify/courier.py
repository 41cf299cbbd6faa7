"""Sends the letters that wait. Each sender has a thread, so that one that hangs holds up no other."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from typing import NamedTuple

from condorbus.common.errors import CondorbusError
from condorbus.common.system.stopping import aside

from .letters import Letter

log = logging.getLogger(__name__)
Send = Callable[[Sequence[Letter]], None]
Address = tuple[str, str]
"""A sender, and an owner or none."""
NO_MAILBOX = "SMTP 550"
LONGEST_PAUSE = 120
MAX_WAITING = 1000
"""For each destination. Past it, the oldest letters go."""
KEEP_SECONDS = 3 * 86400


class _Failure(NamedTuple):
    error: str
    pause: float
    retry_at: float
    since: float


class Courier:
    """`pause` is that before the first retry. It doubles with each."""

    def __init__(self, senders: Mapping[str, Send], pause: float) -> None:
        self._senders, self._pause = senders, pause
        self._under_way: dict[str, tuple[list[Letter], Future[None]]] = {}
        self._worked_at: dict[str, float] = {}
        self._failures: dict[Address, _Failure] = {}

    @property
    def is_busy(self) -> bool:
        return bool(self._under_way)

    @property
    def errors(self) -> dict[str, str]:
        """By sender. One that has served another owner since then works, and only that address is wrong."""
        return {
            name: each.error
            for (name, owner), each in self._failures.items()
            if each.since > self._worked_at.get(name, 0) and not (owner and NO_MAILBOX in each.error)
        }

    def dispatch(self, letters: Sequence[Letter], written_before: float) -> None:
        """An address gets all its letters in one message, once the first was written before that time.

        Reports go one by one.
        """
        waiting = defaultdict[Address, list[Letter]](list)
        for each in letters:
            waiting[each.sender, each.owner].append(each)
        self._failures = {address: each for address, each in self._failures.items() if address in waiting}
        for address, own in sorted(waiting.items(), key=lambda each: self._retry_at(each[0])):
            is_due = own[0].written_at <= written_before and self._retry_at(address) <= time.monotonic()
            if is_due and address[0] in self._senders.keys() - self._under_way.keys():
                taken = own[:1] if own[0].report else own
                self._under_way[address[0]] = taken, aside("notify", self._senders[address[0]], taken)

    def delivered(self) -> list[Letter]:
        """Since the last call."""
        sent = []
        for name in [name for name, (_, outcome) in self._under_way.items() if outcome.done()]:
            letters, outcome = self._under_way.pop(name)
            before = self._failures.pop(address := (name, letters[0].owner), None)
            if (error := outcome.exception()) is None:
                sent += letters
                self._worked_at[name] = time.monotonic()
                continue
            cause = str(error) if isinstance(error, CondorbusError) else f"it crashed: {type(error).__name__}"
            if not before or before.error != cause:
                whose = f" to {letters[0].owner}" * bool(letters[0].owner)
                what = f"report {letters[0].report}" if letters[0].report else f"message{whose}"
                log.warning("%s; the %s is kept, and tried again", cause, what)
            pause = min(LONGEST_PAUSE, 2 * before.pause if before else self._pause)
            now = time.monotonic()
            self._failures[address] = _Failure(cause, pause, now + pause, before.since if before else now)
        return sent

    def kept(self, letters: Sequence[Letter], now: float) -> list[Letter]:
        """Without those that are too old or too many."""
        own = defaultdict[str, list[Letter]](list)
        for each in letters:
            if each.report or now - each.written_at < KEEP_SECONDS:
                own[each.sender].append(each)
        kept = [each for some in own.values() for each in some[-MAX_WAITING:]]
        if len(kept) < len(letters):
            log.warning("gave up %d notifications that could not be sent", len(letters) - len(kept))
        return kept

    def _retry_at(self, address: Address) -> float:
        return self._failures[address].retry_at if address in self._failures else 0
