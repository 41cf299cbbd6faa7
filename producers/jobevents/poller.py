"""Looks at one schedd every few seconds, and publishes what has happened to its jobs."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from copy import deepcopy

import msgspec

from condorbus.common.ads.kinds import KINDS
from condorbus.common.ads.values import Ad, Item
from condorbus.common.config.settings import Reading
from condorbus.common.errors import UnavailableError
from condorbus.common.messages.events import Look, Poll
from condorbus.common.system import clock
from condorbus.producers.htcondor.interface import Place
from condorbus.producers.pollers.base import MAX_SLOWDOWN, Context
from condorbus.producers.pollers.member import MemberPoller
from condorbus.producers.pollers.roster import Member, Roster
from condorbus.producers.sources.history.steps import Request

from . import changedjobs, departedjobs
from .announcer import Announcer
from .changedjobs import Known
from .follower import Follower
from .published import Position, Published

SWEEP_SECONDS = 3600
LATE_RECORD_SECONDS = 1800
MAX_HEAD_START = 600
"""Events begin when the producer did, but no longer before its first look at a schedd than this."""
PAUSE_SECONDS = 30
"""After a longer time without a look, whole runs may have been missed, so the epochs are read too."""
REPORT_SECONDS = 60


class EventPoller(MemberPoller):
    on_events: Callable[[Iterable[Ad]], None] | None = None
    """Gets the events of the jobs that are in the queue, from the second look on."""

    def __init__(
        self,
        context: Context,
        member: Member,
        reading: Reading,
        roster: Roster,
        published: Published,
        announcer: Announcer,
    ) -> None:
        self._published, self._announcer = published, announcer
        settings = context.config.pools[member.pool]
        jobs, history = (context.config.reading(settings, KINDS[name]) for name in ("job", "history"))
        # A job that the config keeps off the bus has no events either.
        own = msgspec.structs.replace(reading, constraint=reading.constraint or jobs.constraint)
        super().__init__(context, member, own, roster)
        self._history = msgspec.structs.replace(
            history, projection=reading.projection, constraint=reading.constraint or history.constraint
        )
        self._turns_as_guest = round(jobs.interval / reading.interval)
        extra = [name for name in reading.projection if name not in reading.kind.needs]
        self._follower = Follower(published, self.pool, self.scope, extra)
        self._looked_at = self._told_at = -math.inf
        self._told: tuple[object, ...] = ()
        self._untold = 0

    def compare(self, live: list[Item]) -> None:
        """With a page of the schedd's full poll, so that the next look asks for what the others missed."""
        if self._looked_at > -math.inf:
            self._follower.compare(live)

    def turns_to_rest(self, report: Poll) -> int:
        return max(self._turns_as_guest if self._listing.is_guest else 1, MAX_SLOWDOWN * report.overloaded, 1)

    def announce(self, observed_at: float, report: Poll) -> None:
        """A `poll` event goes out once a minute, or when the result changes, and counts all events since."""
        look = Look(scope=self.scope, began_at=observed_at, interval=report.interval, error=report.error)
        self._announcer.note(self.pool, look)
        self._untold += report.ads
        result = (report.ok, report.error, report.interval)
        if result != self._told or time.monotonic() + self.interval > self._told_at + REPORT_SECONDS:
            told = msgspec.structs.replace(
                report, ads=self._untold, interval=max(report.interval, REPORT_SECONDS)
            )
            super().announce(observed_at, told)
            self._told, self._told_at, self._untold = result, time.monotonic(), 0

    def poll(self, observed_at: float, report: Poll) -> None:
        """Oldest first: the runs that are over, the queue, and then the jobs that have left it."""

        def publish(items: list[Item]) -> None:
            self.context.publisher.publish(
                self.header("record", observed_at), items, patiently=report.ads > 0
            )
            report.ads += len(items)

        def publish_live(items: list[Item]) -> None:
            publish(items)
            if self.on_events and self._looked_at > -math.inf:
                self.on_events(msgspec.json.decode(item.body) for item in items)

        place, published, name = self.locate(report), self._published, self._follower.name
        saved = published.position(name) or published.begin(name, self._beginning(place))
        position = deepcopy(saved)
        if position.sweeps and time.monotonic() - self._looked_at > PAUSE_SECONDS:
            for ads in self._read(changedjobs.read_runs, place, position.known.until):
                self._follower.follow(ads, position, publish, since=position.began)
        self._read_queue(place, position, publish_live)
        self._read_history(place, position, publish, report)
        if position != saved:
            published.save_position(name, position)
        self._looked_at = time.monotonic()
        if position.sweeps > saved.sweeps:
            # A job that has left stays for one more sweep, in case its record is read again.
            published.forget(name, before_sweep=position.sweeps - 1)

    def _read_queue(self, place: Place, position: Position, publish: Callable[[list[Item]], None]) -> None:
        """Once an hour all of it, which shows the jobs that need no tally any more."""
        asked, is_first, read_at = deepcopy(position.known), not position.sweeps, 0
        if not 0 <= clock.now() - position.swept_at < SWEEP_SECONDS:
            asked, position.known, read_at = Known(), Known(), self._time_at(place)
            position.sweeps, position.swept_at = position.sweeps + 1, clock.now()
        for ads in self._read(changedjobs.read_changed, place, asked, self._follower.take_doubts()):
            self._follower.follow(ads, position, publish, since=position.began if is_first else 0)
            # Of several pages, the first is the oldest.
            read_at = read_at or changedjobs.time_of_answer(ads)
            position.known.learn(ads, read_at)

    def _read_history(
        self, place: Place, position: Position, publish: Callable[[list[Item]], None], report: Poll
    ) -> None:
        """Without it the queue still gives events, so a failure only makes the look incomplete."""
        request = Request(
            place=place,
            reading=self._history,
            secrets=self.context.config.secrets,
            collectors=self.listed_by.collectors,
            spool=str(self.context.config.directory),
            checkpoint=position.checkpoint,
            since=max(position.began, position.departed_until - LATE_RECORD_SECONDS),
        )
        try:
            for page in departedjobs.read_departed(request, self.ask, is_first=not position.departed_until):
                ads = [msgspec.json.decode(item.body) for item in page.items]
                self._follower.follow(ads, position, publish, since=position.began)
                position.checkpoint = page.checkpoint or position.checkpoint
                if page.gap:
                    report.notes = {"holes in the history, where jobs lack their last events": 1}
            position.departed_until = position.known.until
        except UnavailableError as error:
            report.complete, report.error = False, f"no events of the jobs that have left: {error}"

    def _read(
        self, source: Callable[..., Iterator[list[Ad]]], place: Place, *more: object
    ) -> Iterator[list[Ad]]:
        return self.ask(source, [(place, self.reading, self.context.config.secrets, *more)])

    def _beginning(self, place: Place) -> int:
        return self._time_at(place) - math.ceil(
            min(time.monotonic() - self.context.started_at, MAX_HEAD_START)
        )

    def _time_at(self, place: Place) -> int:
        [now] = self.ask(changedjobs.read_time, [(place,)])
        return now
