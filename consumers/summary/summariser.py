"""The summary consumer: tallies each whole snapshot, stores the rows, then publishes them."""

from collections.abc import Callable, Collection
from typing import Protocol

import msgspec

from condorbus.common.ads.derived import Groups
from condorbus.common.ads.values import Ad
from condorbus.common.bus.publisher import Publisher
from condorbus.common.config.settings import EXPIRE_AFTER
from condorbus.common.messages.events import DISCOVERY
from condorbus.common.messages.message import Message
from condorbus.consumers.batches import Assemblies, is_older, is_refilling
from condorbus.consumers.reports.jobs import JobTally
from condorbus.consumers.reports.schedds import ScheddTally
from condorbus.consumers.reports.slots import SlotTally
from condorbus.consumers.state.groups import groups_after, stored_groups
from condorbus.consumers.state.ownership import Claims
from condorbus.consumers.store import Store, indices, latest
from condorbus.consumers.store.rows import row_puts

from .rounds import Round


class Tally(Protocol):
    def add(self, ad: Ad) -> None: ...

    def rows(self) -> list[Ad]: ...


class Summary(msgspec.Struct):
    """The latest rows of one pool and kind, kept in one document so that they change together."""

    observed_at: float
    rows: list[Ad]
    complete_at: float = 0


_TALLIES: dict[str, Callable[[Message, Groups], Tally]] = {
    "slot": lambda _, groups: SlotTally(groups),
    "schedd": lambda *_: ScheddTally(),
    "job": lambda message, groups: JobTally(message.observed_at, message.scope, groups),
}


def latest_rows(store: Store, pools: Collection[str] = ()) -> list[Ad]:
    """The latest summary of each pool and kind."""
    return [
        row
        for pool, _, summary in latest.every(store, "summary", Summary)
        if not pools or pool in pools
        for row in summary.rows
    ]


class Summariser:
    def __init__(self, store: Store, publisher: Publisher, expire_after: float = EXPIRE_AFTER) -> None:
        self._store = store
        self._claims = Claims(store, expire_after)
        self._publisher = publisher
        self._rounds: dict[tuple[str, bool], tuple[Message, Round]] = {}

    def take_over(self) -> None:
        self._assemblies = Assemblies[Tally](
            lambda message: _TALLIES[message.kind](message, stored_groups(self._store, message.pool))
        )
        self._last: dict[tuple[str, str], Summary] = {}
        self._rounds = {}

    def handle(self, message: Message) -> None:
        if message.stream == "event":
            self._note_polls(message)
        elif message.kind in ("job", "accounting"):
            groups_after(self._store, message)
        if message.stream != "snapshot" or message.kind not in _TALLIES:
            return
        if (assembly := self._assemblies.of(message)) is None:
            return
        if assembly.add(message):
            for ad in message.ads:
                assembly.value.add(ad)
        if assembly.is_whole:
            if isinstance(assembly.value, JobTally):
                self._add_to_round(message, assembly.value)
            else:
                self._emit(message, f"{message.kind}s", assembly.value.rows(), assembly.complete)
            self._assemblies.done(message)

    def finish(self) -> None:
        for cause, each in self._rounds.values():
            if each.has_news:
                self._close(cause, each)

    def _note_polls(self, message: Message) -> None:
        for row in message.ads:
            if row.get("ad_kind") == "job" and not row.get("ok"):
                self._add_to_round(message, None)
            elif row.get("ad_kind") == DISCOVERY and (known := self._rounds.get((message.pool, False))):
                known[1].expect(message.schedds)
                if known[1].is_due:
                    known[1].observed_at = max(known[1].observed_at, message.observed_at)
                    self._close(*known)

    def _add_to_round(self, message: Message, tally: JobTally | None) -> None:
        if self._claims.settle(message, "job", read=tally is not None).pool != message.pool:
            tally = JobTally(message.observed_at)
        cause = msgspec.structs.replace(message, ads=[], keys=[], digests=[], source="")
        place = (message.pool, message.imported)
        each = self._rounds[place][1] if place in self._rounds else Round()
        self._rounds[place] = (cause, each)
        if each.has_reported(message.scope):
            self._close(cause, each)
        each.expect(message.schedds or [message.scope])
        each.report(message.scope, message.observed_at, tally)
        if each.is_due:
            self._close(cause, each)

    def _close(self, cause: Message, each: Round) -> None:
        cause = msgspec.structs.replace(cause, observed_at=each.observed_at)
        self._emit(cause, "jobs", each.rows(), complete=not each.missing and not cause.imported)
        each.close()

    def _emit(self, cause: Message, kind: str, rows: list[Ad], complete: bool) -> None:
        pool, when = cause.pool, cause.observed_at
        last = (
            self._last.get((pool, kind))
            or latest.get(self._store, "summary", pool, kind, Summary)
            or Summary(0, [])
        )
        if is_older(when, last.observed_at):
            return
        complete = complete and not is_refilling(cause, last.complete_at)
        header = Message(
            stream="summary",
            pool=pool,
            kind=kind,
            origin=cause.origin,
            source=cause.source,
            observed_at=when,
            complete=complete,
            imported=cause.imported,
        )
        shared = {"pool": pool, "kind": kind, "complete": complete, "observed_at": when}
        keyed = {f"{row['by']}#{row['key']}": shared | row for row in rows}
        puts = row_puts(self._store, indices.summaries(kind, when), header, keyed)
        summary = Summary(when, list(keyed.values()), when if complete else last.complete_at)
        self._store.write([*puts, latest.put("summary", pool, kind, when, summary)])
        self._publisher.publish_rows(header, keyed)
        self._last[pool, kind] = msgspec.structs.replace(summary, rows=[])
