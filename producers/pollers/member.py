"""What the pollers that ask one schedd or startd share."""

import time
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import TypeVar

import msgspec

from condorbus.common.config.settings import Pool, Reading
from condorbus.common.errors import NotKeptError, UnavailableError
from condorbus.common.messages.events import Poll
from condorbus.common.messages.message import Message
from condorbus.producers.htcondor.interface import Place
from condorbus.producers.htcondor.workers import DaemonStatus

from .base import Context, Poller
from .roster import Listing, Member, Roster

T = TypeVar("T")
SEEK_SECONDS = 600
"""A daemon that stays away for longer is left to the usual discovery."""


class MemberPoller(Poller):
    def __init__(self, context: Context, member: Member, reading: Reading, roster: Roster) -> None:
        super().__init__(context, member.pool, reading.kind.name, reading.interval, member.name)
        self.reading = reading
        self.roster = roster
        self._member = member
        self._listing = Listing(Place(member.name), 0, pool=member.pool)
        self._status = DaemonStatus()

    def locate(self, report: Poll) -> Place:
        self._listing = self.roster.members.get(self._member, self._listing)
        report.source, report.overloaded = self.scope, self._listing.overloaded
        return self._listing.place

    @property
    def has_restarted(self) -> bool:
        """Since the last poll began."""
        known, now = self._listing, self.roster.members.get(self._member, self._listing)
        return bool(self.last) and (known.place.address, known.started_at) != (
            now.place.address,
            now.started_at,
        )

    @property
    def listed_by(self) -> Pool:
        """The pool that gave the address that `locate` last returned. It need not be the daemon's home."""
        return self.context.config.pools[self._listing.pool]

    def header(self, stream: str, observed_at: float) -> Message:
        return msgspec.structs.replace(
            super().header(stream, observed_at),
            source=self.scope,
            lean=self.reading.lean and stream != "event",
            collectors=self.context.config.pools[self.pool].collectors,
            collector_host=self.roster.members.get(self._member, self._listing).collector_host,
        )

    def ask(
        self, query: Callable[..., Iterator[T]], calls: Iterable[tuple[object, ...]]
    ) -> Generator[T, None, None]:
        """Runs the query in a worker with each set of arguments, and names the daemon in its errors."""
        workers, parameters = self.context.workers, self.context.config.parameters(self.listed_by)
        try:
            yield from workers.stream_each(parameters, self.reading.timeout, query, calls, self._status)
            self.roster.sought.pop(self._member, None)
        except UnavailableError as error:
            if not isinstance(error, NotKeptError):
                self.roster.sought.setdefault(self._member, time.monotonic() + SEEK_SECONDS)
            raise UnavailableError(f"{self._member.daemon} {self.scope}: {error}") from error
