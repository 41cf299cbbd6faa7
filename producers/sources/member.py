"""What the sources that ask one schedd or startd share."""

import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from typing import TypeVar

import msgspec

from condorbus.common.config.settings import Pool, Reading
from condorbus.common.errors import UnavailableError
from condorbus.common.messages.events import Poll
from condorbus.common.messages.message import Message
from condorbus.producers.htcondor.interface import Place
from condorbus.producers.htcondor.workers import SILENT_SECONDS

from .base import Context, Source
from .roster import Listing, Member, Roster

T = TypeVar("T")


class MemberSource(Source):
    def __init__(self, context: Context, member: Member, reading: Reading, roster: Roster) -> None:
        super().__init__(context, member.pool, reading.kind.name, reading.interval, member.name)
        self.reading = reading
        self.roster = roster
        self._member = member
        self._listing = Listing(Place(member.name), 0, pool=member.pool)
        self._hung = False

    def locate(self, report: Poll) -> Place:
        self._listing = self.roster.members.get(self._member, self._listing)
        report.source, report.overloaded = self.scope, self._listing.overloaded
        return self._listing.place

    @property
    def listed_by(self) -> Pool:
        """The pool that gave the address that `locate` last returned. It need not be the daemon's home."""
        return self.context.config.pools[self._listing.pool]

    @property
    def _parameters(self) -> dict[str, str]:
        return self.context.config.parameters(self.listed_by)

    def header(self, stream: str, observed_at: float) -> Message:
        return msgspec.structs.replace(
            super().header(stream, observed_at),
            source=self.scope,
            collectors=self.context.config.pools[self.pool].collectors,
            collector_host=self.roster.members.get(self._member, self._listing).collector_host,
        )

    def ask(self, query: Callable[..., Iterator[T]], *arguments: object) -> Iterator[T]:
        """Runs the query in a worker, and names the daemon in its errors."""
        workers, timeout = self.context.workers, self.reading.timeout
        return self._relay(workers.stream(self._parameters, timeout, query, *arguments, suspect=self._hung))

    def ask_each(self, query: Callable[..., Iterator[T]], calls: Iterable[tuple[object, ...]]) -> Iterator[T]:
        return self._relay(
            self.context.workers.stream_each(self._parameters, self.reading.timeout, query, calls)
        )

    def _relay(self, answers: Generator[T, None, None]) -> Iterator[T]:
        began = time.monotonic()
        try:
            with closing(answers):
                yield from answers
        except UnavailableError as error:
            # One that refuses at once ties up no worker, and need not wait behind those that hang.
            self._hung = time.monotonic() - began >= min(SILENT_SECONDS, self.reading.timeout)
            raise UnavailableError(f"{self._member.daemon} {self.scope}: {error}") from error
        self._hung = False
