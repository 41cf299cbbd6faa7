"""The summary consumer: tallies each whole snapshot, stores the rows, then publishes them."""

from collections.abc import Sequence

import msgspec

from condorbus.common.ads.values import Ad
from condorbus.common.bus.publisher import Publisher
from condorbus.common.config.settings import Config
from condorbus.common.messages.events import DISCOVERY, Poll
from condorbus.common.messages.message import Message
from condorbus.common.system.clock import is_older, newer
from condorbus.consumers.health.freshness import lifetime
from condorbus.consumers.runtime.runner import Handler
from condorbus.consumers.state.groups import groups_after, stored_groups
from condorbus.consumers.state.ownership import Ownership
from condorbus.consumers.state.scopes import Scopes
from condorbus.consumers.store import Put, Store, indices, latest
from condorbus.consumers.store.rows import row_puts

from .current import Summary
from .figures import TOTAL
from .jobs import JobSums, JobTally
from .rounds import Report, Round
from .tallies import SUMMARISED, Tally, add_all, new_tally


class Summariser(Handler):
    def __init__(self, config: Config, store: Store, publisher: Publisher) -> None:
        self._store = store
        self._ownership = Ownership(store, config.expire_after)
        self._expire_after = config.expire_after
        self._publisher = publisher
        self._intervals: dict[str, float] = {}
        """Between each pool's polls of slots."""
        self._rounds: dict[tuple[str, bool], Round] = {}
        self._causes: dict[Round, Message] = {}

    def take_over(self) -> None:
        self._scopes = Scopes[Tally](self._store, "summarised", self._new_tally)
        self._rounds, self._causes = {}, {}

    def handle(self, message: Message) -> None:
        if message.stream == "event":
            for poll in msgspec.convert(message.ads, list[Poll]):
                self._note_poll(message, poll)
            return
        if message.kind in ("job", "accounting"):
            groups_after(self._store, message)
        if message.kind not in SUMMARISED:
            return
        if snapshot := self._scopes.receive(message, lambda tally, batch: add_all(tally, batch.ads)):
            report = None
            if isinstance(snapshot.value, JobTally):
                report = self._report(message, snapshot.value.sums)
            else:
                self._emit(message, f"{message.kind}s", snapshot.value.rows(), snapshot.complete)
            self._scopes.commit(message, snapshot, kept=report)

    def finish(self) -> None:
        for each in self._causes:
            if each.has_news and not each.is_blank:
                self._close(each)

    def _new_tally(self, first: Message) -> Tally:
        groups = stored_groups(self._store, first.pool)
        return new_tally(first.kind, first.observed_at, groups, first.scope, first.factories)

    def _note_poll(self, event: Message, poll: Poll) -> None:
        if poll.ad_kind == "slot" and poll.ok:
            self._intervals[event.pool] = round(poll.interval + poll.seconds, 1)
        if poll.ad_kind not in ("job", DISCOVERY):
            return
        message, each = msgspec.structs.replace(event, kind="job"), self._round(event)
        if poll.ad_kind == DISCOVERY:
            if poll.ok and poll.complete and each.reports:
                self._note_discovery(event, each)
        elif not self._scopes.is_late(message):
            report = each.reports.get(event.scope)
            if not poll.ok:
                self._scopes.update(message, kept=self._report(message, None))
            elif report and abs(report.lifetime - lifetime(poll)) > poll.interval:
                report.lifetime = lifetime(poll)
                self._scopes.update(message, kept=report)

    def _note_discovery(self, event: Message, each: Round) -> None:
        long_ago = event.observed_at - self._expire_after
        silent = {name for name, report in each.reports.items() if report.observed_at < long_ago}
        gone = silent - set(event.schedds)
        # A producer that reads no jobs lists no schedds, so then they leave only by their silence.
        each.expect(event.schedds or each.expected - gone, event.observed_at)
        if each.is_due and not each.is_blank:
            each.observed_at = newer(event.observed_at, each.observed_at)
            self._close(each)
        for name in gone:
            self._scopes.forget(event.pool, "job", name)
            del each.reports[name]

    def _report(self, message: Message, tally: JobSums | None) -> Report:
        owner = self._ownership.resolve(message, read=tally is not None)
        if owner.pool != message.pool:
            tally = JobSums()
        elif tally is not None:
            for rival in owner.rivals:
                self._take_from(msgspec.structs.replace(message, pool=rival, origin=""))
        report = Report(message.observed_at, tally, message.schedds or [message.scope])
        each = self._round(message)
        if each.has_reported(message.scope):
            self._close(each)
        each.expect(report.schedds, message.observed_at)
        each.report(message.scope, report)
        if each.is_due:
            self._close(each)
        return report

    def _take_from(self, rival: Message) -> None:
        """A schedd leaves its last pool's summary before it enters the next, since that pool may stay silent."""
        each = self._round(rival)
        if (report := each.reports.get(rival.scope)) and report.tally and report.tally.sums:
            tally, report.tally = report.tally, JobSums()
            try:
                self._close(each, is_correction=True)
                self._scopes.update(rival, kept=report)
            except BaseException:
                report.tally = tally
                raise

    def _round(self, message: Message) -> Round:
        place = message.pool, message.imported
        if place not in self._rounds:
            self._store.refresh(indices.STATE)
            rows = () if message.imported else self._scopes.rows(message.pool)
            self._rounds[place] = Round(
                {row.scope: msgspec.convert(row.kept, Report) for row in rows if row.kept}
            )
        self._causes[self._rounds[place]] = msgspec.structs.replace(
            message, ads=[], keys=[], digests=[], source=""
        )
        return self._rounds[place]

    def _close(self, each: Round, *, is_correction: bool = False) -> None:
        cause = msgspec.structs.replace(self._causes[each], observed_at=each.observed_at)
        if not cause.imported and (last := latest.get(self._store, "summary", cause.pool, "jobs", Summary)):
            cause.observed_at = newer(each.observed_at, last.observed_at)
        self._emit(
            cause, "jobs", each.rows(), not each.missing and not cause.imported, each.schedds(), is_correction
        )
        each.close()

    def _emit(
        self,
        cause: Message,
        kind: str,
        rows: list[Ad],
        complete: bool,
        schedds: Sequence[str] = (),
        is_correction: bool = False,
    ) -> None:
        """A correction changes the latest figures, and leaves those of the past as they were."""
        pool, when = cause.pool, cause.observed_at
        last = latest.get(self._store, "summary", pool, kind, Summary)
        if last and is_older(when, last.observed_at):
            return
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
        keyed = keyed_rows(header, rows)
        interval = self._intervals.get(pool) if kind == "slots" else None
        puts = [] if is_correction else summary_puts(self._store, header, rows, interval)
        summary = Summary(when, list(keyed.values()), list(schedds))
        self._store.write([*puts, latest.put("summary", pool, kind, when, summary)])
        self._publisher.publish_rows(header, keyed)


def summary_puts(store: Store, header: Message, rows: list[Ad], interval: float | None = None) -> list[Put]:
    """The total is stored with the `interval` of the polls, by which `capacity` tells when some are missing."""
    keyed = keyed_rows(header, rows)
    if interval:
        keyed[TOTAL]["interval"] = interval
    return row_puts(store, indices.summaries(header.kind, header.observed_at), header, keyed)


def keyed_rows(header: Message, rows: list[Ad]) -> dict[str, Ad]:
    """As they are stored and published."""
    shared = {name: getattr(header, name) for name in ("pool", "kind", "complete", "observed_at")}
    return {f"{row['by']}#{row['key']}": shared | row for row in rows}
