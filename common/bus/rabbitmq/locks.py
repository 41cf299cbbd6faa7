"""Locks on RabbitMQ, which need only the permission to configure, and pass on when a cluster's node dies.

A lock is an exclusive queue, so it goes with its holder's connection. But a dead node keeps its exclusive queues,
and nobody can delete them. So a lock has several names, and its holder has the first that was free while all
others were free or on a dead node. The broker tells a dead node in one way only: it is silent about that queue.
"""

import time
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

import amqp
from amqp import spec

from condorbus.common.errors import UnavailableError

from .link import Link

NAMES = 4
"""Enough for a cluster of seven, which works with three nodes down."""
DEAD_SECONDS = 15
"""A queue that has been silent for so long is on a dead node."""
ANSWER_SECONDS = 0.2
"""How long one try waits for an answer. A later one counts at the next try."""
CHECK_SECONDS = 2
"""The least time between a holder's looks for a rival."""
RETURN_SECONDS = 40
"""By then a node that is back has dropped the connections that it had, and their queues."""
_LOCKED = amqp.exceptions.ResourceLocked.code


class _State(Enum):
    FREE = auto()
    LIVE = auto()
    SILENT = auto()
    DEAD = auto()


class _Question:
    """A passive declare that nobody waits for, on a channel of its own. For a dead node it hangs for a minute."""

    def __init__(self, connection: Any, name: str) -> None:
        self.connection = connection
        self.asked_at = time.monotonic()
        self.code = 0
        """Of the error that is the answer."""
        self._channel = connection.channel()
        # py-amqp would raise the error in whichever call reads from the connection next.
        self._channel._callbacks[spec.Channel.Close] = self._on_close
        self._channel.send_method(spec.Queue.Declare, "BsbbbbbF", (0, name, True, *[False] * 4, None))

    def _on_close(self, code: int, *_: object) -> None:
        self.code = code
        self._channel.send_method(spec.Channel.CloseOk)
        self._channel.collect()


@dataclass
class _Held:
    name: str
    passed: set[str]
    """The names that were on dead nodes when this one was taken."""
    checked_at: float
    rivals: dict[str, float] = field(default_factory=dict)
    """Since when each other name has had a live holder."""


def names_of(lock: str) -> list[str]:
    """The last word gets leading zeros, since a site's account may use any number as its shard."""
    start, _, last = lock.rpartition(".")
    return [f"{start}.{'0' * zeros}{last}" for zeros in range(NAMES)]


class AmqpLocks:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._asking = link.second()
        """A node's return can make the broker close the connection that has a question open."""
        self._connection: Any = None
        self._held: dict[str, _Held] = {}
        self._questions: dict[str, _Question] = {}

    def hold(self, lock: str) -> bool | None:
        """None while it cannot be told whether the holder's node is alive."""
        with self._link.connected() as connection:
            if connection is not self._connection:
                self._connection, self._held, self._questions = connection, {}, {}
                self._asking.close()
            if lock not in self._held:
                return self._take(lock)
            if self._declare(self._held[lock].name) and not self._is_overtaken(lock):
                return True
            self.release(lock)
            return False

    def release(self, lock: str) -> None:
        with self._link.connected(self._connection):
            self._clear(self._held.pop(lock).name)

    def check(self) -> None:
        """For a holder that does not ask again. A lost lock ends the connection, so all work on it fails."""
        with self._link.connected() as connection:
            for lock in self._held if connection is self._connection else ():
                if self._is_overtaken(lock):
                    self._link.give_up(f"another process has taken the lock {lock}")

    def close(self) -> None:
        """The locks themselves go with the link."""
        self._asking.close()

    def _take(self, lock: str) -> bool | None:
        states = {}
        for name in names_of(lock):
            states[name] = self._state(name)
            if states[name] is _State.LIVE:
                return False
        free = [name for name, state in states.items() if state is _State.FREE]
        if _State.SILENT in states.values():
            return None
        if not free:
            self._link.give_up(f"all queues of the lock {lock} are on nodes that are down")
        if not self._declare(free[0]):
            return False
        # Two that come at once can take different names. Each looks afterwards, so one at least sees the other.
        if not all(map(self._clear, free[1:])):
            self._clear(free[0])
            return None
        self._held[lock] = _Held(free[0], states.keys() - free, time.monotonic())
        return True

    def _is_overtaken(self, lock: str) -> bool:
        """After a node was cut off there are two holders. The one that was taken for dead gives way first."""
        held, now = self._held[lock], time.monotonic()
        if now - held.checked_at < CHECK_SECONDS:
            return False
        held.checked_at = now
        for name in set(names_of(lock)) - {held.name}:
            try:
                state = self._state(name)
            except UnavailableError:
                if self._link.connection is not self._connection:
                    raise
                continue
            if state is _State.FREE:
                held.passed.discard(name)
            if state in (_State.FREE, _State.DEAD):
                held.rivals.pop(name, None)
            # One that is seen for the first time may be about to withdraw.
            grace = RETURN_SECONDS if name in held.passed else 0
            if state is _State.LIVE and now - held.rivals.setdefault(name, now) > grace:
                return True
        return False

    def _state(self, name: str) -> _State:
        """Of a name that this connection does not hold."""
        question = self._questions.pop(name, None)
        if self._clear(name):
            return _State.FREE
        with self._asking.connected() as connection:
            # An answer that came after the last try counts. Asking again could be too slow for ever.
            if question is None or question.connection is not connection or question.code not in (0, _LOCKED):
                question = _Question(connection, name)
            if is_long := time.monotonic() - question.asked_at > DEAD_SECONDS:
                # The silence means nothing unless this connection works.
                connection.channel().close()
            deadline = time.monotonic() + ANSWER_SECONDS
            while not question.code and (left := deadline - time.monotonic()) > 0:
                self._asking.wait(left)
        if question.code == _LOCKED:
            return _State.LIVE
        self._questions[name] = question
        return _State.DEAD if is_long and not question.code else _State.SILENT

    def _declare(self, name: str) -> bool:
        with self._link.spare_channel() as channel, suppress(amqp.exceptions.ResourceLocked):
            channel.queue_declare(name, exclusive=True, auto_delete=False)
            return True
        return False

    def _clear(self, name: str) -> bool:
        """False if the queue is another connection's. A passive declare would log an error for each free name."""
        with self._link.spare_channel() as channel, suppress(amqp.exceptions.ResourceLocked):
            channel.queue_delete(name)
            return True
        return False
