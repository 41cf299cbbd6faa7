"""Feeds a `Wait` from the bus and the store until it is over. It asks no schedd."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from typing import TypeVar

import msgspec

from condorbus.common.ads.jobevents import JOB_EVENT
from condorbus.common.bus import open_bus
from condorbus.common.bus.subscriber import Subscriber
from condorbus.common.config.settings import Config
from condorbus.common.errors import AccessDeniedError, MissedError
from condorbus.common.messages.events import Look, Poll
from condorbus.common.messages.message import Message
from condorbus.common.system import clock
from condorbus.common.system.retry import persist
from condorbus.consumers.health.freshness import last_polls
from condorbus.consumers.store import open_store
from condorbus.consumers.subscribers.joiner import Joiner

from .choice import Choice, Chosen
from .ending import Verdict, Wait

T = TypeVar("T")
REPLAY_SECONDS = 900
"""The store may be so far behind the bus."""
REREAD_SECONDS = 60
TURN_SECONDS = 1


class Waiter:
    """Outages are waited out. After `give_up` seconds one raises UnavailableError."""

    def __init__(self, config: Config, choice: Choice, give_up: float | None) -> None:
        self.wait = Wait(choice.ids, has_query=bool(choice.where))
        self._config = config
        self._choice = choice
        self._deadline = time.monotonic() + (math.inf if give_up is None else give_up)
        self._listened = self._reread_at = 0.0
        self._announcing: set[str] = set()
        """The producers whose looks arrive, so that their polls are not needed."""

    def follow(self, each_turn: Callable[[], None]) -> Verdict | None:
        """None when it has given up."""
        with (
            closing(open_bus(self._config)) as self._bus,
            closing(open_store(self._config)) as self._store,
        ):
            self._chosen = self._persist(partial(Chosen, self._choice, self._config, self._store))
            while time.monotonic() < self._deadline:
                try:
                    return self._listen(each_turn)
                except MissedError:
                    # The log has been made anew. What it had is in the store.
                    continue
        return None

    def _listen(self, each_turn: Callable[[], None]) -> Verdict | None:
        topics = (f"record.{{}}.{JOB_EVENT}", "event.{}.look", "event.{}.poll")
        patterns = [topic.format(pool) for topic in topics for pool in self._choice.pools or ["*"]]
        subscriber = Subscriber(patterns, since=clock.now() - REPLAY_SECONDS)
        joiner = Joiner(self._bus, subscriber, whole=False)
        with closing(joiner.receiver):
            self._persist(joiner.connect)
            self.wait.coverage.renew()
            self._reread_at, pending = 0, None
            while time.monotonic() < self._deadline:
                # A verdict counts once the store and one more turn on the bus have not changed it.
                if pending or self._listened >= self._reread_at:
                    self._persist(self._read_store)
                self._take_turn(joiner)
                each_turn()
                verdict = None if subscriber.is_behind else self.wait.verdict(self._listened)
                if verdict and verdict == pending:
                    return verdict
                pending = verdict
        return None

    def _take_turn(self, joiner: Joiner) -> None:
        """An outage counts as one turn, so that the producers do not seem to have fallen silent."""
        ends_at = time.monotonic() + TURN_SECONDS
        while time.monotonic() < ends_at:
            if message := self._persist(joiner.get):
                self._hear(message)
                joiner.release()
        self._listened += TURN_SECONDS

    def _hear(self, message: Message) -> None:
        if message.kind == "look":
            self._announcing.add(message.producer_id)
        elif message.kind == "poll" and message.producer_id in self._announcing:
            return
        elif message.kind == JOB_EVENT:
            self.wait.coverage.hear_events(message.scope, self._listened)
            for row in self._chosen.among(message):
                self.wait.jobs.see(row)
        for sent_at, look in _looks_in(message):
            if self._choice.has_schedd(look.scope):
                self.wait.coverage.hear(message.producer_id, sent_at, look, self._listened)

    def _read_store(self) -> None:
        began, polled_at = time.monotonic(), {}
        for _, last in last_polls(self._store, self._choice.pools):
            poll = last.poll
            if poll.ad_kind == "job" and last.ok_at:
                polled_at[poll.scope] = last.ok_at
            elif poll.ad_kind == JOB_EVENT and self._choice.has_schedd(poll.scope):
                self.wait.coverage.expect(poll, clock.now() - last.observed_at, self._listened)
        live = list(self._chosen.stored("job"))
        for kind in (JOB_EVENT, "history"):
            for document in self._chosen.stored(kind):
                self.wait.jobs.see(document)
        self.wait.see_queues(live, polled_at)
        self._reread_at = self._listened + max(REREAD_SECONDS, 20 * (time.monotonic() - began))

    def _persist(self, action: Callable[[], T]) -> T:
        left = self._deadline - time.monotonic()
        patience = None if left == math.inf else max(0, left)
        return persist(
            action, threading.Event(), patience, unless=() if self._listened else (AccessDeniedError,)
        )


def _looks_in(message: Message) -> Iterator[tuple[float, Look]]:
    """Each with the time at which it was sent. Shovels bring a site's polls, and not its looks."""
    if message.kind == "look":
        yield from ((message.observed_at, look) for look in msgspec.convert(message.ads, list[Look]))
    for poll in msgspec.convert(message.ads, list[Poll]) if message.kind == "poll" else ():
        if poll.ad_kind == JOB_EVENT:
            look = Look(
                scope=poll.scope, began_at=message.observed_at, interval=poll.interval, error=poll.error
            )
            yield message.observed_at + poll.seconds, look
