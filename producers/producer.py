"""Builds the sources that the config asks for, and runs them once or on their schedules."""

import threading
import time
from functools import partial
from itertools import chain, islice
from typing import TYPE_CHECKING

from condorbus.common.ads.kinds import KINDS
from condorbus.common.bus.publisher import Publisher
from condorbus.common.config.settings import Config
from condorbus.common.errors import CondorbusError, StoppedError
from condorbus.common.messages.events import Poll
from condorbus.common.polllog import Journal

from .htcondor.workers import Workers
from .memory.clock import Clock
from .memory.state import State
from .memory.witness import Witnesses
from .sources.base import Context, Source
from .sources.checks import CheckSource
from .sources.collector.failover import Collectors
from .sources.collector.source import CollectorSource
from .sources.discovery import Discovery
from .sources.history.source import RecordSource
from .sources.queue import QueueSource
from .sources.roster import Member, Roster
from .tasks import Task, run_all

if TYPE_CHECKING:
    from .schedule import Schedule

TAKEN = "another producer is polling it"
LINGERING = "its lock is not free yet; the broker may take 30 s to notice that our last connection is lost"
FOLLOW_SECONDS = 2
LOCK_SECONDS = 5
LINGER_SECONDS = 40
"""RabbitMQ keeps the lock of a lost connection for up to three heartbeats. After four it is another's."""


class Producer:
    """`config` has been through `setup.settle`. With `since`, records are read again from then."""

    def __init__(
        self, config: Config, publisher: Publisher, stop: threading.Event, since: float | None = None
    ) -> None:
        self.config = config
        state = State(config.directory)
        self._context = context = Context(
            config, publisher, Workers(config.workers), state, Clock(state), Witnesses(publisher, state), stop
        )
        self._since = since
        self._shard = config.share
        self._journal = Journal()
        self._roster = Roster(config, context.state)
        self._pool_tasks: list[Task] = []
        self._member_tasks: dict[Member, list[Task]] = {}
        self._ever_held: set[str] = set()
        self._interrupted: set[str] = set()
        self._refused_at: dict[str, float] = {}
        """Since when a pool's lock has been refused."""
        self._locking = threading.Lock()
        self._reconciling = threading.Lock()
        for pool, settings in config.pools.items():
            collectors = Collectors(config, pool, context.workers, context.state)
            discovery = Discovery(context, pool, collectors, self._roster)
            if discovery.daemons:
                self._pool_tasks.append(Task(discovery))
            if "schedd" not in discovery.daemons:
                self._roster.settle(pool)
            if self._shard.number > 0:
                continue
            for name, check in config.checks.items():
                if check.pools is None or pool in check.pools:
                    self._pool_tasks.append(Task(CheckSource(context, pool, name, check)))
            for kind in map(KINDS.__getitem__, config.kinds_of(settings)):
                if kind.daemon == "collector" and collectors.hosts:
                    source = CollectorSource(context, pool, config.reading(settings, kind), collectors)
                    self._pool_tasks.append(Task(source))

    def start_worker(self) -> None:
        """Spares the first poll the wait for one."""
        for pool in islice(self.config.pools.values(), 1):
            self._context.workers.start_ahead(self.config.parameters(pool))

    def poll_once(self) -> list[tuple[str, Poll]]:
        """Poll every source once. Returns each one's pool and report."""
        # Reading records again moves no checkpoint, so it may go on beside the pool's own producer.
        replay = self._since is not None
        taken = [pool for pool in self.config.pools if not (replay or self._lock(pool))]
        reports = [(pool, Poll(ad_kind="", ok=False, complete=False, error=TAKEN)) for pool in taken]
        for pool, report in reports:
            self._journal.record(pool, pool, report)
        tasks = [task for task in self._pool_tasks if task.source.pool not in taken]
        # Consumers learn accounting groups from jobs and accounting ads, and need them to add up slots.
        slots = [task for task in tasks if task.source.kind == "slot"]
        done = self._run_once([task for task in tasks if task not in slots])
        self._roster.settle(*self.config.pools)
        self._reconcile(None)
        members = [task for task in chain(*self._member_tasks.values()) if task.source.pool not in taken]
        done |= self._run_once(members)
        done |= self._run_once(slots)
        return reports + [(task.source.pool, done[task]) for task in tasks + members]

    def record_sources(self) -> tuple[list[RecordSource], bool]:
        """Finds the daemons without polling them. Returns their sources, and whether every pool answered."""
        reports = self._run_once([task for task in self._pool_tasks if isinstance(task.source, Discovery)])
        self._reconcile(None)
        sources = [task.source for tasks in self._member_tasks.values() for task in tasks]
        return [each for each in sources if isinstance(each, RecordSource)], all(
            r.ok for r in reports.values()
        )

    def run(self) -> None:
        """Poll on schedule until asked to stop."""
        from .schedule import Schedule

        schedule = Schedule()
        try:
            for task in self._pool_tasks:
                self._add(schedule, task)
            # The daemons known from earlier runs need not wait for a collector.
            self._roster.settle()
            self._reconcile(schedule)
            schedule.add("following files", "", FOLLOW_SECONDS, partial(self._follow, schedule))
            schedule.add("taking locks", "", LOCK_SECONDS, partial(self._take_locks, schedule))
            while not self._context.stop.wait(1):
                schedule.follow_clock()
                self._context.clock.tick()
        finally:
            self.interrupt()
            schedule.close()

    def last_polls(self) -> list[tuple[str, float, Poll]]:
        """Each source's pool, and the time and report of its last poll. Any thread may call this."""
        return [(task.source.pool, *task.last) for task in self._tasks() if task.last]

    def interrupt(self) -> None:
        """End the polls in progress. Any thread may call this."""
        self._context.workers.close()

    def close(self) -> None:
        self.interrupt()
        self._context.state.close()

    def _tasks(self) -> list[Task]:
        return list(chain(self._pool_tasks, *list(self._member_tasks.values())))

    def _run_once(self, tasks: list[Task]) -> dict[Task, Poll]:
        reports = dict(run_all(tasks))
        for task, report in reports.items():
            self._journal.record(task.source.pool, task.source.name, report)
        return reports

    def _reconcile(self, schedule: "Schedule | None") -> None:
        """Give each member of the roster its tasks, and take them from those that have left."""
        with self._reconciling:
            members = dict.fromkeys(each for each in self._roster.members if self._shard.has(each.name))
            for member in [member for member in self._member_tasks if member not in members]:
                for task in self._member_tasks.pop(member):
                    if schedule:
                        schedule.remove(task.source.name)
            for member in members:
                tasks = self._member_tasks.setdefault(member, [])
                for source in self._sources_of(member, but={task.source.kind for task in tasks}):
                    tasks.append(Task(source))
                    if schedule:
                        self._add(schedule, tasks[-1])

    def _sources_of(self, member: Member, but: set[str]) -> list[Source]:
        settings = self.config.pools[member.pool]
        has_address = (
            bool(self._roster.members[member].place.address) if member in self._roster.members else False
        )
        sources: list[Source] = []
        for kind in map(KINDS.__getitem__, self.config.kinds_of(settings)):
            if kind.daemon != member.daemon or kind.name in but:
                continue
            reading = self.config.reading(settings, kind)
            if kind.record and (has_address or member.name.lower() in map(str.lower, reading.files)):
                sources.append(records := RecordSource(self._context, member, reading, self._roster))
                records.since = self._since
            elif has_address:
                sources.append(QueueSource(self._context, member, reading, self._roster))
        return sources

    def _add(self, schedule: "Schedule", task: Task) -> None:
        source = task.source
        schedule.add(
            source.name, source.scope or source.pool, source.interval, partial(self._turn, schedule, task)
        )

    def _follow(self, schedule: "Schedule") -> None:
        for task in self._tasks():
            may_poll = task.source.pool not in self._interrupted and not self._context.stop.is_set()
            if may_poll and (task.is_overdue or task.source.has_news()):
                schedule.soon(partial(self._turn, schedule, task))

    def _take_locks(self, schedule: "Schedule") -> None:
        """Between polls too, so that neither a standby nor a producer that was cut off waits for its interval."""
        for pool in self.config.pools:
            self._holds(pool)
        self._follow(schedule)

    def _turn(self, schedule: "Schedule", task: Task) -> None:
        if report := task.run_if_due(self._holds):
            self._journal.record(task.source.pool, task.source.name, report)
        if isinstance(task.source, Discovery) and not self._context.stop.is_set():
            if report is None and not task.is_running:
                # A pool that is another producer's is not waited for.
                self._roster.settle(task.source.pool)
            self._reconcile(schedule)

    def _holds(self, pool: str) -> bool:
        with self._locking:
            report = Poll(ad_kind="")
            try:
                if not self._lock(pool):
                    report.error = self._note_refusal(pool)
            except StoppedError:
                return False
            except CondorbusError as error:
                report.ok, report.error = False, str(error)
            self._journal.record(pool, "lock", report)
            if report.error:
                self._interrupted.add(pool)
                return False
            self._ever_held.add(pool)
            if pool in self._interrupted:
                self._resume(pool)
            return True

    def _note_refusal(self, pool: str) -> str:
        """Says who has the lock. The broker does not tell another producer from a lost connection of ours."""
        now = time.monotonic()
        since = self._refused_at.setdefault(pool, now)
        return (
            LINGERING if pool in self._ever_held and now - since < LINGER_SECONDS else f"{TAKEN}; standing by"
        )

    def _resume(self, pool: str) -> None:
        was_taken = self._refused_at.pop(pool, None) is not None
        for task in self._tasks():
            if task.source.pool == pool:
                if was_taken:
                    task.source.take_over()
                task.is_overdue = True
        self._interrupted.discard(pool)

    def _lock(self, pool: str) -> bool:
        return self._context.publisher.hold(f"lock.{pool}.{self._shard.number}")
