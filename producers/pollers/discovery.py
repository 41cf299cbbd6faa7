"""Finds a pool's schedds and startds for the roster. It publishes no ads."""

import time

import msgspec

from condorbus.common.ads.derived import is_overloaded
from condorbus.common.ads.kinds import KINDS
from condorbus.common.ads.values import Ad, date, text
from condorbus.common.config.addresses import guest_schedds
from condorbus.common.config.settings import Reading
from condorbus.common.messages.events import DISCOVERY, Poll
from condorbus.producers.htcondor.interface import Place
from condorbus.producers.sources.connect import read_local
from condorbus.producers.sources.failover import Collectors

from .base import Context, Poller
from .roster import Listing, Roster

SEEK_PAUSE = 4
_PLACE = ("Name", "MyAddress", "CondorVersion", "DaemonStartTime")


class Discovery(Poller):
    max_slowdown = 1
    """It is the one poll that sees when the collectors are back."""

    def __init__(self, context: Context, pool: str, collectors: Collectors, roster: Roster) -> None:
        config, self._settings = context.config, context.config.pools[pool]
        schedds = config.reading(self._settings, KINDS["schedd"])
        super().__init__(context, pool, DISCOVERY, schedds.interval)
        self.daemons = sorted({each.kind.daemon for each in config.readings(self._settings)} - {"collector"})
        self._timeout = schedds.timeout
        self._collectors = collectors
        self._roster = roster
        self._asked_at = 0.0

    def poll(self, observed_at: float, report: Poll) -> None:
        self._asked_at = time.monotonic()
        try:
            for daemon in self.daemons if self._settings.local else ():
                self._find_local(daemon, observed_at, report)
            for daemon in self.daemons if self._collectors.hosts else ():
                self._find_listed(daemon, observed_at, report)
        finally:
            self._roster.resolve(self.pool)

    def has_news(self) -> bool:
        """A daemon that fails may have come back at another address. Looking for it takes little of our time."""
        if self.last is None:
            return False
        now, pause = time.monotonic(), max(SEEK_PAUSE, 20 * self.last[1].seconds)
        sought = self._roster.sought.copy().items()
        return now > self._asked_at + pause and any(
            each.pool == self.pool and now < until for each, until in sought
        )

    def schedds(self) -> list[str]:
        return self._roster.schedds(self.pool)

    def _find_local(self, daemon: str, observed_at: float, report: Poll) -> None:
        parameters = self.context.config.parameters(self._settings)
        for place in list(self.context.workers.stream(parameters, self._timeout, read_local, daemon)):
            self._roster.update(self.pool, daemon, {place.name: Listing(place, observed_at)}, None)
            report.ads += not self._collectors.hosts

    def _find_listed(self, daemon: str, observed_at: float, report: Poll) -> None:
        constraint = (
            self._settings.schedd_constraint if daemon == "schedd" else self._settings.startd_constraint
        )
        ads = self._ask(daemon, "", report)
        chosen = self._ask(daemon, constraint, report) if constraint else ads
        hosts = {name: text(ad, "CollectorHost") or "" for name, ad in ads.items()}
        guests = guest_schedds(hosts, self._settings.collectors) if daemon == "schedd" else set()
        found = {
            name: Listing(
                Place(name, address, text(ad, "CondorVersion") or ""),
                observed_at,
                text(ad, "CollectorHost") or "",
                chosen=name in chosen,
                overloaded=daemon == "schedd" and is_overloaded(ad),
                is_guest=name in guests,
                started_at=date(ad, "DaemonStartTime"),
            )
            for name, ad in ads.items()
            if (address := text(ad, "MyAddress"))
        }
        report.ads += len(chosen)
        self._roster.update(self.pool, daemon, found, observed_at if report.complete else None)

    def _ask(self, daemon: str, constraint: str, report: Poll) -> dict[str, Ad]:
        # Slots lead to their startd even in pools too old to have ads for startds.
        kind = KINDS["schedd" if daemon == "schedd" else "slot"]
        reading = Reading(
            kind=kind,
            interval=self.interval,
            timeout=self._timeout,
            constraint=constraint
            if daemon == "schedd"
            else f"DynamicSlot =!= true && ({constraint or 'true'})",
            projection=(*(kind.needs if daemon == "schedd" else ()), *_PLACE),
            lean=False,
        )
        answer = self._collectors.snapshot(reading)
        report.source = answer.host
        if answer.doubt:
            report.complete, report.error = False, answer.doubt
        return {
            _daemon_name(daemon, key): msgspec.json.decode(item.body) for key, item in answer.items.items()
        }


def _daemon_name(daemon: str, name: str) -> str:
    """A slot is named after its startd: `slot1@name@host` belongs to `name@host`."""
    return name.partition("@")[2] if daemon == "startd" and "@" in name else name
