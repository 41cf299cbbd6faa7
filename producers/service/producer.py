"""Builds the pollers that the config asks for, and runs them once or on their schedules."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from typing import TYPE_CHECKING

from condorbus.common.bus.publisher import Publisher
from condorbus.common.config.settings import Config
from condorbus.common.config.shards import Shard
from condorbus.common.errors import StoppedError
from condorbus.common.messages.events import Poll
from condorbus.common.polllog import Journal
from condorbus.producers.audit.counts import Counts
from condorbus.producers.htcondor.workers import Workers
from condorbus.producers.jobevents.announcer import ANNOUNCE_SECONDS, Announcer
from condorbus.producers.jobevents.poller import EventPoller
from condorbus.producers.jobevents.published import Published
from condorbus.producers.pollers.base import MAX_THREADS, Context, Poller
from condorbus.producers.pollers.collector import CollectorPoller
from condorbus.producers.pollers.discovery import Discovery
from condorbus.producers.pollers.history import RecordPoller
from condorbus.producers.pollers.member import MemberPoller
from condorbus.producers.pollers.queue import QueuePoller
from condorbus.producers.pollers.roster import Member, Roster
from condorbus.producers.pollers.throttle import Throttle
from condorbus.producers.probes.poller import CheckPoller
from condorbus.producers.sources.failover import Collectors
from condorbus.producers.state.file import State
from condorbus.producers.state.ledger import Ledger
from condorbus.producers.state.polltimes import PollTimes

from .locks import TAKEN, Locks

if TYPE_CHECKING:
    from .schedule import Schedule

FOLLOW_SECONDS = 2
LOCK_SECONDS = 5
TIDY_SECONDS = 3600


class Producer:
    """`config` has been through `setup.resolve_config`. With `since`, records are read again from then."""

    def __init__(
        self, config: Config, publisher: Publisher, stop: threading.Event, since: float | None = None
    ) -> None:
        self.config = config
        state = State(config.directory)
        workers, times = Workers(config.workers), PollTimes(state)
        throttle = Throttle(publisher, config.workers, stop)
        self._published, self._announcer = Published(config.directory), Announcer(publisher, times)
        context = Context(
            config, publisher, workers, state, times, Ledger(state), stop, throttle, time.monotonic()
        )
        self._context = context
        self._since = since
        self._shard = Shard.parse(config.shard)
        self._journal = Journal()
        self._locks = Locks(publisher, self._shard.number, self._journal, self._resume)
        self._counts = [
            Counts(context, pool, self._shard, self._journal, self._pollers) for pool in config.pools
        ]
        self._roster = Roster(config, context.state)
        self._pool_pollers: list[Poller] = []
        self._member_pollers: dict[Member, list[Poller]] = {}
        self._reconciling = threading.Lock()
        for pool, settings in config.pools.items():
            collectors = Collectors(config, pool, context.workers, context.state)
            discovery = Discovery(context, pool, collectors, self._roster)
            if discovery.daemons:
                self._pool_pollers.append(discovery)
            if "schedd" not in discovery.daemons:
                self._roster.resolve(pool)
            if self._shard.number > 0:
                continue
            for name, check in config.checks.items():
                if check.pools is None or pool in check.pools:
                    self._pool_pollers.append(CheckPoller(context, pool, name, check))
            for reading in config.readings(settings):
                if reading.kind.daemon == "collector" and collectors.hosts:
                    self._pool_pollers.append(CollectorPoller(context, pool, reading, collectors))

    def start_worker(self) -> None:
        """Spares the first poll the wait for one."""
        for pool in islice(self.config.pools.values(), 1):
            self._context.workers.start_ahead(self.config.parameters(pool))

    def announce_renames(self) -> bool:
        """True if a pool has had another name lately."""
        return sum(counts.announce_renames() for counts in self._counts) > 0

    def poll_once(self) -> list[tuple[str, Poll]]:
        """Run every poller once. Returns each one's pool and report."""
        # Reading records again moves no checkpoint, so it may go on beside the pool's own producer.
        replay = self._since is not None
        taken = [] if replay else self._locks.take_all(self.config.pools)
        reports = [(pool, Poll(ad_kind="", ok=False, complete=False, error=TAKEN)) for pool in taken]
        for pool, report in reports:
            self._journal.record(pool, pool, report)
        pollers = [poller for poller in self._pool_pollers if poller.pool not in taken]
        # Consumers learn accounting groups from jobs and accounting ads, and need them to add up slots.
        slots = [poller for poller in pollers if poller.kind == "slot"]
        done = self._run_once([poller for poller in pollers if poller not in slots])
        self._roster.resolve(*self.config.pools)
        self._reconcile(None)
        members = [poller for poller in chain(*self._member_pollers.values()) if poller.pool not in taken]
        # After the queues, so that a job that leaves meanwhile is in one or the other.
        histories = [poller for poller in members if poller.kind == "history"]
        done |= self._run_once([poller for poller in members if poller.kind != "history"])
        self._announcer.announce()
        done |= self._run_once(slots + histories)
        for poller, report in done.items():
            if poller.finish():
                self._journal.record(poller.pool, poller.name, report)
        self._counts = [each for each in self._counts if not replay and each.pool not in taken]
        self._context.ledger.drop_old_keys()
        for counts in self._counts:
            counts.publish()
        return reports + [(poller.pool, done[poller]) for poller in pollers + members]

    def refill_once(self) -> list[tuple[str, Poll]]:
        """After `poll_once`: reads again the days that an indexer has asked for, if any."""
        reports = []
        for counts in self._counts:
            if asked := counts.pass_on_requests():
                reports += [(counts.pool, report) for report in self._run_once(list(asked)).values()]
                counts.publish()
        return reports

    def record_sources(self) -> tuple[list[RecordPoller], bool]:
        """Finds the daemons without polling them. Returns their pollers, and whether every pool answered."""
        reports = self._run_once([poller for poller in self._pool_pollers if isinstance(poller, Discovery)])
        self._reconcile(None)
        records = [poller for poller in self._pollers() if isinstance(poller, RecordPoller)]
        return records, all(report.ok for report in reports.values())

    def run(self) -> None:
        """Poll on schedule until asked to stop."""
        from .schedule import Schedule

        schedule = Schedule()
        try:
            for poller in self._pool_pollers:
                self._add(schedule, poller)
            # The daemons known from earlier runs need not wait for a collector.
            self._roster.resolve()
            self._reconcile(schedule)
            for counts in self._counts:
                name = f"{counts.pool}/counts"
                schedule.add(name, name, counts.interval, partial(self._counts_turn, counts))
            schedule.add("dropping keys", "", TIDY_SECONDS, self._context.ledger.drop_old_keys)
            schedule.add("following files", "", FOLLOW_SECONDS, partial(self._follow, schedule))
            schedule.add("announcing looks", "", ANNOUNCE_SECONDS, self._announcer.announce)
            schedule.add("taking locks", "", LOCK_SECONDS, partial(self._take_locks, schedule))
            while not self._context.stop.wait(1):
                schedule.follow_clock()
                # A standby makes no polls, and must not fall behind the producer that it replaces.
                self._context.times.stamp(save=False)
        finally:
            self.interrupt()
            schedule.close()

    def last_polls(self) -> list[tuple[str, float, Poll]]:
        """Each poller's pool, and the time and report of its last poll. Any thread may call this."""
        return [(poller.pool, *poller.last) for poller in self._pollers() if poller.last]

    def interrupt(self) -> None:
        """End the polls in progress. Any thread may call this."""
        self._context.workers.close()

    def close(self) -> None:
        self.interrupt()
        self._published.close()
        self._context.state.close()

    def _pollers(self) -> list[Poller]:
        return list(chain(self._pool_pollers, *list(self._member_pollers.values())))

    def _run_once(self, pollers: list[Poller]) -> dict[Poller, Poll]:
        """All at the same time."""
        with ThreadPoolExecutor(MAX_THREADS, thread_name_prefix="poll") as threads:
            reports = dict(zip(pollers, threads.map(Poller.run, pollers), strict=True))
        for poller, report in reports.items():
            self._journal.record(poller.pool, poller.name, report)
        return reports

    def _reconcile(self, schedule: "Schedule | None") -> None:
        """Give each member of the roster its pollers, and take them from those that have left."""
        with self._reconciling:
            members = dict.fromkeys(each for each in self._roster.members if self._shard.has(each.name))
            for member in [member for member in self._member_pollers if member not in members]:
                for poller in self._member_pollers.pop(member):
                    if schedule:
                        schedule.remove(poller.name)
            for member in members:
                pollers = self._member_pollers.setdefault(member, [])
                for poller in self._pollers_of(member, but={poller.kind for poller in pollers}):
                    pollers.append(poller)
                    if schedule:
                        self._add(schedule, poller)

    def _pollers_of(self, member: Member, but: set[str]) -> list[Poller]:
        listing = self._roster.members.get(member)
        has_address = listing is not None and bool(listing.place.address)
        pollers: list[Poller] = []
        for reading in self.config.readings(self.config.pools[member.pool]):
            if reading.kind.daemon != member.daemon or reading.kind.name in but:
                continue
            if reading.kind.made:
                if has_address and self._since is None:
                    pollers.append(
                        EventPoller(
                            self._context, member, reading, self._roster, self._published, self._announcer
                        )
                    )
            elif reading.kind.record and (
                has_address or member.name.lower() in map(str.lower, reading.files)
            ):
                pollers.append(records := RecordPoller(self._context, member, reading, self._roster))
                records.since = self._since
            elif has_address:
                pollers.append(QueuePoller(self._context, member, reading, self._roster))
        for queue in (poller for poller in pollers if isinstance(poller, QueuePoller)):
            for events in (poller for poller in pollers if isinstance(poller, EventPoller)):
                queue.on_page, events.on_events = events.compare, queue.follow
            queue.history = next((each for each in pollers if each.kind == "history"), None)
        return pollers

    def _add(self, schedule: "Schedule", poller: Poller) -> None:
        schedule.add(
            poller.name, poller.scope or poller.pool, poller.interval, partial(self._turn, schedule, poller)
        )

    def _follow(self, schedule: "Schedule") -> None:
        for poller in self._pollers():
            may_poll = poller.pool not in self._locks.interrupted and not self._context.stop.is_set()
            if poller.has_news():
                poller.is_overdue = True
            if may_poll and poller.is_overdue:
                schedule.soon(partial(self._turn, schedule, poller))
        for counts in filter(Counts.has_news, self._counts):
            schedule.soon(partial(self._counts_turn, counts))

    def _take_locks(self, schedule: "Schedule") -> None:
        """Between polls too, so that neither a standby nor a producer that was cut off waits for its interval."""
        for pool in self.config.pools:
            self._locks.holds(pool)
        self._follow(schedule)

    def _turn(self, schedule: "Schedule", poller: Poller) -> None:
        had_failed = poller.has_failed
        if report := poller.run_if_due(self._locks.holds):
            self._journal.record(poller.pool, poller.name, report)
        if isinstance(poller, Discovery) and not self._context.stop.is_set():
            if report is None and not poller.is_running:
                # A pool that is another producer's is not waited for.
                self._roster.resolve(poller.pool)
            self._reconcile(schedule)
            is_back = had_failed and not poller.has_failed
            for each in self._pollers():
                is_resting = is_back and each.pool == poller.pool and each.has_failed
                if is_resting or (isinstance(each, MemberPoller) and each.has_restarted):
                    each.is_overdue = True

    def _counts_turn(self, counts: Counts) -> None:
        with suppress(StoppedError):
            if self._locks.holds(counts.pool):
                counts.publish()
                for poller in counts.pass_on_requests():
                    poller.is_overdue = True

    def _resume(self, pool: str, was_taken: bool) -> None:
        for poller in self._pollers():
            if poller.pool == pool:
                if was_taken:
                    poller.take_over()
                poller.is_overdue = True
