"""The role's loop. In each round it judges the rules, stores the list, and hands out the letters.

It reads the store and no queue, so a replay of messages is no news to it. One process at a time holds its lock.
"""

import logging
import threading
import time
import uuid
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import closing, contextmanager, suppress
from dataclasses import replace

from condorbus.common.bus import open_bus
from condorbus.common.bus.publisher import Publisher
from condorbus.common.config.settings import Config
from condorbus.common.errors import UnavailableError
from condorbus.common.messages.findings import FINDING, NO_POOL
from condorbus.common.system import clock
from condorbus.common.system.stopping import STOP_SECONDS, aside
from condorbus.consumers.health.findings import silenced_until, silences
from condorbus.consumers.health.freshness import LastPoll, lifetime
from condorbus.consumers.store import open_store

from .courier import Courier
from .destinations import destinations_of
from .keeper import Keeper
from .ledger import Ledger
from .letters import Letter
from .rules import rules_of
from .schedules import Schedule, write_reports
from .tasks import Outcome, Task, carry_out, polls_by_pool, tasks_of
from .watch import Symptom, Watch

log = logging.getLogger(__name__)
LOCK = "notify.0"
BUS = ""
"""Among the destinations, the topic of findings."""
ROUND_SECONDS = 10
FRESH_SECONDS = 90
FIRST_SECONDS = 20
"""With a new list, what runs aside waits so long for the first polls."""
REST = 150
"""What runs aside waits so many times as long as it took, which bounds its share of a core."""
LONGEST_REST = 1800
ONCE_SECONDS = 60
"""How long a single round waits for its messages to go out."""
REPORT_SECONDS = 600
"""The same where a report is due, which must be built first."""


class Notifier:
    """Raises UsageError for a config with a wrong rule, destination or report."""

    def __init__(self, config: Config, publisher: Publisher, stop: threading.Event) -> None:
        self._config, self._publisher, self._stop = config, publisher, stop
        self._rules, self._destinations = rules_of(config), destinations_of(config)
        senders = {BUS: self._publish} | {name: each.send for name, each in self._destinations.items()}
        self._schedules = [Schedule(config, name) for name in config.reports]
        senders |= {name: each.send for each in self._schedules for name in each.senders}
        self._held: list[Letter] = []
        self._courier = Courier(senders, ROUND_SECONDS * self._config.pace)
        self._id = uuid.uuid4().hex
        self._ledger: Ledger | None = None
        self._polls: dict[str, list[LastPoll]] = {}
        self._silences: dict[str, float] = {}
        self._errors: dict[str, str] = {}
        self._aside: Future[Outcome] | None = None
        self._tasks: list[Task] = []

    def run(self) -> None:
        """Until it is stopped."""
        with self._connected():
            due_at = 0.0
            while not self._stop.is_set():
                if time.monotonic() >= due_at:
                    due_at = time.monotonic() + ROUND_SECONDS * self._config.pace
                    if ledger := self._in_charge(resumes=True):
                        self._round(ledger)
                if self._ledger:
                    self._take_turns(self._ledger)
                self._bus.tick()
                self._stop.wait(0.05 if self._aside or self._courier.is_busy else 0.5)
            self._flush(STOP_SECONDS, starts_more=False)

    def run_once(self, *, in_full: bool = False) -> None:
        """After a single poll. Nothing happens where a service has the lock."""
        with self._connected():
            if ledger := self._in_charge(resumes=False):
                self._round(ledger)
                for task in self._tasks:
                    if task.interval and (in_full or self._is_due(ledger, task)):
                        self._note(ledger, carry_out(task, self._watch(ledger, task.pool)))
                        self._keeper.save(ledger)
                lifetimes = (lifetime(last.poll) for polls in self._polls.values() for last in polls)
                ledger.fresh_until = clock.now() + max(FRESH_SECONDS, min(lifetimes, default=0))
                self._write_letters(ledger)
                self._keeper.save(ledger)
                # No report is held for later polls, since the next round may be a week away.
                has_report = any(each.report for each in ledger.letters)
                self._flush(REPORT_SECONDS if has_report else ONCE_SECONDS, starts_more=True)

    @contextmanager
    def _connected(self) -> Iterator[None]:
        with (
            closing(open_store(self._config)) as self._store,
            closing(open_store(self._config)) as self._second_store,
            closing(open_bus(self._config)) as self._bus,
        ):
            self._keeper = Keeper(self._store, self._config.origin)
            yield

    def _in_charge(self, *, resumes: bool) -> Ledger | None:
        """Without the broker, the last holder goes on until the list names another, and so can tell of that."""
        is_held, own = None, self._ledger
        with suppress(UnavailableError):
            is_held = self._bus.hold(LOCK)
        with suppress(UnavailableError):
            stored = self._keeper.load() if is_held or own else Ledger()
            if own is None or (stored.holder != self._id and stored.observed_at > own.observed_at):
                self._ledger, stored.holder = stored if is_held else None, self._id
                if resumes and clock.now() > stored.fresh_until:
                    stored.resume()
        self._ledger = None if is_held is False else self._ledger
        if self._ledger is not own:
            self._aside, self._keeper.unsaved = None, []
        return self._ledger

    def _round(self, ledger: Ledger) -> None:
        now = clock.now()
        with suppress(UnavailableError):
            self._polls, self._silences = polls_by_pool(self._store), silences(self._store)
            self._tasks = list(tasks_of(self._config, self._rules, self._polls))
            ledger.keep_only({task.key for task in self._tasks}, now)
        first = now + FIRST_SECONDS * self._config.pace
        ledger.due = {task.key: ledger.due.get(task.key, first) for task in self._tasks if task.interval}
        self._errors = {task.key: self._errors.get(task.key, "") for task in self._tasks}
        for task in (each for each in self._tasks if not each.interval):
            self._note(ledger, carry_out(task, self._watch(ledger, task.pool)))
        ledger.observed_at, ledger.fresh_until = now, now + FRESH_SECONDS
        write_reports(ledger, self._schedules, now)
        self._held = [letter for each in self._schedules for letter in each.held(ledger.letters, self._store)]
        self._write_letters(ledger)
        self._keeper.save(ledger)

    def _take_turns(self, ledger: Ledger) -> None:
        """Between rounds: what runs aside, one task at a time, and the messages."""
        if self._aside and self._aside.done():
            outcome, self._aside = self._aside.result(), None
            if outcome.task.key in ledger.due:
                self._note(ledger, outcome)
            if self._keeper.unsaved:
                self._keeper.save(ledger)
        # A survey begins from what the last one has stored.
        if not (self._aside or self._keeper.unsaved):
            due = (task for task in self._tasks if task.interval and self._is_due(ledger, task))
            if task := min(due, key=lambda each: ledger.due[each.key], default=None):
                watch = replace(self._watch(ledger, task.pool), store=self._second_store, bus=None)
                self._aside = aside("rules", carry_out, task, watch)
        self._collect(ledger)
        ready = [each for each in ledger.letters if each not in self._held]
        self._courier.dispatch(ready, ledger.observed_at - ROUND_SECONDS * self._config.pace / 2)

    def _flush(self, seconds: float, *, starts_more: bool) -> None:
        deadline = time.monotonic() + seconds
        while (ledger := self._ledger) and time.monotonic() < deadline:
            self._collect(ledger)
            if starts_more:
                self._courier.dispatch(ledger.letters, clock.now())
            if not self._courier.is_busy and (self._aside is None or self._aside.done()):
                return
            self._bus.tick()
            time.sleep(0.01)

    def _collect(self, ledger: Ledger) -> None:
        if sent := self._courier.delivered():
            ledger.letters = [each for each in ledger.letters if each not in sent]
            self._keeper.save(ledger)

    def _is_due(self, ledger: Ledger, task: Task) -> bool:
        """Also after the clock was set back."""
        return not 0 < ledger.due[task.key] - clock.now() <= max(LONGEST_REST, task.interval)

    def _watch(self, ledger: Ledger, pool: str) -> Watch:
        polls, errors = self._polls.get(pool, ()), {"rules": self._errors, "notify": self._courier.errors}
        return Watch(self._config, self._store, pool, polls, ledger.copies(), self._bus, errors, self._rules)

    def _note(self, ledger: Ledger, outcome: Outcome) -> None:
        task, items, now = outcome.task, outcome.items, clock.now()
        self._errors[task.key] = outcome.error
        if task.interval:
            rest = max(task.interval, min(LONGEST_REST, REST * outcome.seconds * self._config.pace))
            ledger.due[task.key] = now + rest * self._config.pace
        if task.rule:
            symptoms = None if items is None else [each for each in items if isinstance(each, Symptom)]
            ledger.judge(task.name, task.rule, task.pool, symptoms, now)
        for each in items or ():
            if isinstance(each, Letter):
                ledger.letters.append(each)
            elif not isinstance(each, Symptom):
                self._keeper.unsaved.append((task.pool, each))

    def _write_letters(self, ledger: Ledger) -> None:
        """Whoever was told of a finding is told of its end. A silence holds back only its opening."""
        now = clock.now()
        for entry in (each for each in ledger.findings if each.state != "pending"):
            finding, is_silenced = entry.finding, silenced_until(entry, self._silences)
            wanting = [
                name for name, each in self._destinations.items() if each.wants(entry) and not is_silenced
            ]
            untold = [name for name in (BUS, *wanting) if entry.told.get(name, -1) < entry.rank]
            if entry.ended_at or BUS not in entry.told:
                log.info("%s is %s: %s", entry.id, entry.state, entry.says)
                self._keeper.unsaved.append((entry.pool, finding))
            for name in dict.fromkeys([BUS, *entry.told]) if entry.ended_at else untold:
                entry.told[name] = entry.rank
                ledger.letters.append(Letter(name, now, finding))
        ledger.take_ended()
        ledger.letters = self._courier.kept(ledger.letters, now)

    def _publish(self, letters: Sequence[Letter]) -> None:
        for each in (letter.finding for letter in letters if letter.finding):
            self._publisher.publish_events(each.pool or NO_POOL, FINDING, {each.id: each}, clock.now())
