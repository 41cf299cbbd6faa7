"""The `[reports.NAME]` tables of the config: when each is due, and building and sending it."""

import logging
import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from datetime import datetime
from functools import lru_cache
from itertools import takewhile

from cronsim import CronSim, CronSimError

from condorbus.common.config.loading import unknown
from condorbus.common.config.settings import Config
from condorbus.common.errors import CondorbusError, UnavailableError, UsageError
from condorbus.common.system import clock
from condorbus.common.units import iso, parse_reported
from condorbus.consumers.engine.dataset import Dataset
from condorbus.consumers.engine.language.syntax import parse
from condorbus.consumers.health.doubts import NOW_SECONDS
from condorbus.consumers.store import Store, open_store

from .ledger import Ledger
from .letters import Enclosures, Letter, Text

log = logging.getLogger(__name__)
MAX_MISSED = 12
"""Of one report, for one destination. Past it, the oldest go."""
HOLD_SECONDS = 900
"""How long a report waits for the records of its period."""
_BUILDING = threading.Lock()
"""Many reports can be due at one time, and the destinations of one share a build."""


class Schedule:
    """Raises UsageError."""

    def __init__(self, config: Config, name: str) -> None:
        from .channel import Channel

        self._config, self._name, self._settings = config, name, config.reports[name]
        try:
            self._check()
        except UsageError as error:
            raise UsageError(f"reports.{name}: {error}") from error
        # Its own, since a channel takes no message while one hangs.
        self._channels = {
            to: Channel(to, config.notify[to].url, config.notify[to].url_file) for to in self._settings.to
        }
        self.senders = [Letter(to, 0, report=name).sender for to in self._channels]
        self.key = f"{name} {self._settings.cron} {config.timezone}"
        """With other times it is a new schedule, or it would make up for those that the old one did not have."""
        self._built = lru_cache(len(self._channels))(self._build)
        self._seen_at: dict[float, float] = {}

    def letters(self, after: float, until: float) -> list[Letter]:
        """None is written that could never be built, since it would hold up those after it."""
        letters = []
        for due in takewhile(lambda due: due <= until, self._times(after)):
            if flaw := self._flaw(due):
                log.warning("skipped reports.%s, due %s: %s", self._name, iso(due), flaw)
            else:
                letters += [Letter(to, due, report=self._name) for to in self._channels]
        return letters

    def held(self, letters: Sequence[Letter], store: Store) -> Iterator[Letter]:
        """Those of its own whose period has records that are still to come."""
        own, now = [each for each in letters if each.report == self._name], clock.now()
        self._seen_at = {each.written_at: self._seen_at.get(each.written_at, now) for each in own}
        for due, seen_at in self._seen_at.items():
            is_new = now - seen_at < HOLD_SECONDS * self._config.pace
            if is_new and not self._flaw(due) and not self._is_read(store, *self._period(due)):
                yield from (each for each in own if each.written_at == due)

    def send(self, letters: Sequence[Letter]) -> None:
        """The first. Blocks while it is built. Raises UnavailableError."""
        try:
            with _BUILDING:
                text, enclosures = self._built(letters[0].written_at)
        except CondorbusError as error:
            raise UnavailableError(f"it cannot be built: {error}") from error
        self._channels[letters[0].destination].send(*text, enclosures=enclosures)

    def _is_read(self, store: Store, since: float, until: float) -> bool:
        # Until just after its end, a period counts as one up to now, which can do without the last polls.
        if clock.now() <= until + NOW_SECONDS:
            return False
        data = Dataset(self._config, store, None, self._settings.pools)
        with suppress(CondorbusError):
            doubts = data.coverage_of_runs(since, until, lambda pool, schedd: True, "began").doubts
            return all(each.state != "out of date" for each in doubts)
        return False

    def _build(self, due: float) -> tuple[Text, Enclosures]:
        from condorbus.consumers.reports.report import documents
        from condorbus.consumers.reports.report.question import Report

        config, settings, (since, until) = self._config, self._settings, self._period(due)
        where = [settings.where] * bool(settings.where)
        with closing(open_store(config)) as store:
            question = Report.of(since=since, until=until, where=where, title=settings.title)
            result = question.answer(Dataset(config, store, None, settings.pools))
            text = Text(
                f"[{config.namespace}] {documents.subject(result)}", documents.as_text(result), "info"
            )
            return text, Enclosures(documents.as_html(result), documents.as_csv_files(result))

    def _period(self, due: float) -> tuple[float, float]:
        since, until = parse_reported(self._settings.since, self._settings.until, self._config.zone, due)
        return since, min(until, due)

    def _flaw(self, due: float) -> str:
        try:
            since, until = self._period(due)
        except UsageError as error:
            return str(error)
        return "" if 0 < since < until else "`since` and `until` give no period that has begun"

    def _times(self, after: float) -> Iterator[float]:
        """In the hour that a change of the clocks repeats, cronsim begins with a time of its first pass."""
        times = CronSim(self._settings.cron, datetime.fromtimestamp(after, self._config.zone))
        return (due for each in times if (due := each.timestamp()) > after)

    def _check(self) -> None:
        settings, destinations = self._settings, self._config.notify
        if not re.fullmatch(r"[\w-]{1,60}", self._name, re.ASCII):
            raise UsageError("its name must be 1 to 60 of a-z, 0-9, _ and -")
        if len(settings.cron.split()) != 5:
            raise UsageError(
                '`cron` needs a minute, hour, day-of-month, month and day-of-week, as in "0 7 * * mon"'
            )
        try:
            if (due := next(self._times(clock.now()), None)) is None:
                raise CronSimError("no such day ever comes")
        except CronSimError as error:
            raise UsageError(f"`cron` is {settings.cron!r}: {str(error).lower()}") from None
        # A period such as this-month until yesterday is empty only on some days.
        if all(self._flaw(due + days * 86400) for days in range(0, 366, 45)):
            raise UsageError(self._flaw(due))
        if settings.where:
            parse(settings.where)
        if not (settings.to and destinations):
            raise UsageError('`to` must name a [notify.NAME] table, as in to = ["ops"]')
        for to in settings.to:
            if to not in destinations:
                raise unknown("destination", to, destinations)
            if destinations[to].owners:
                raise UsageError(f"notify.{to} is for the owners of jobs, and takes no report")


def write_reports(ledger: Ledger, schedules: Sequence[Schedule], now: float) -> None:
    """Adds a letter for each time that has come, and takes those of schedules that are gone."""
    letters = list(ledger.letters)
    for each in schedules:
        letters += each.letters(ledger.scheduled.get(each.key, now), now)
    # A clock that is set back leaves the mark where it is.
    ledger.scheduled = {each.key: max(now, ledger.scheduled.get(each.key, 0)) for each in schedules}
    ledger.letters = [each for each in letters if not each.report]
    for sender in (sender for each in schedules for sender in each.senders):
        own = [each for each in letters if each.sender == sender]
        ledger.letters += own[-MAX_MISSED:]
        if old := own[:-MAX_MISSED]:
            times = " to ".join(dict.fromkeys(iso(each.written_at) for each in (old[0], old[-1])))
            log.warning(
                "skipped %d of reports.%s for notify.%s, due %s",
                len(old),
                old[0].report,
                old[0].destination,
                times,
            )


def send_now(config: Config, name: str) -> list[str]:
    """As of now, and apart from its schedule. Raises UsageError, or UnavailableError once all have been tried."""
    if name not in config.reports:
        none = UsageError("the config has no [reports.NAME] table; give its file with --config")
        raise unknown("report", name, config.reports) if config.reports else none
    schedule, now, sent, errors = Schedule(config, name), clock.now(), [], []
    for to in dict.fromkeys(config.reports[name].to):
        try:
            schedule.send([Letter(to, now, report=name)])
            sent.append(to)
        except UnavailableError as error:
            errors.append(str(error))
    if errors:
        rest = f"; it was sent to {', '.join(sent)}" * bool(sent)
        raise UnavailableError(f"the report {name} cannot be sent: {'; '.join(dict.fromkeys(errors))}{rest}")
    return sent
