"""The formats of `metrics`: what each needs to read, and where its lines go."""

import socket
from collections.abc import Callable, Iterable, Sequence
from typing import Protocol

import msgspec

from condorbus.common.ads.source import PoolAds
from condorbus.common.config.addresses import Address, parse_address
from condorbus.common.errors import UnavailableError
from condorbus.consumers.reports.summary.direct import summary_rows
from condorbus.consumers.summaries import schedds, slots

from . import collectd, statistics
from .gauges import Gauges

CARBON_SECONDS = 10
Write = Callable[[Iterable[str]], None]
"""Puts out lines at once."""


class Exporter(Protocol):
    """One thread uses it at a time."""

    needs: dict[str, tuple[str, ...]]
    """The attributes to read for each kind of ad; none means all."""

    def take(self, found: PoolAds) -> None:
        """Write and flush. Raises UnavailableError."""


class Collectd:
    def __init__(self, write: Write, interval: float, bare_types: bool) -> None:
        self._write = write
        self.needs: dict[str, tuple[str, ...]] = {"slot": collectd.NEEDS}
        self._interval = interval
        self._bare_types = bare_types
        self._before: dict[str, dict[str, int]] = {}
        self._hosts: dict[str, str] = {}

    def name_pools(self, collectors: dict[str, str]) -> None:
        """A pool goes by its collector's host, with the port where another pool has the same host."""
        hosts = [parse_address(collector).host for collector in collectors.values()]
        for (pool, collector), host in zip(collectors.items(), hosts, strict=True):
            shared = hosts.count(host) > 1 or host in self._hosts.values()
            self._hosts.setdefault(pool, f"{host}:{parse_address(collector).port}" if shared else host)

    def take(self, found: PoolAds) -> None:
        # A line has no way to say that it is incomplete, so the graph gets a hole and not a dip.
        if found.doubt:
            return
        self.name_pools({found.pool: found.collector or found.pool})
        counts, before = collectd.slot_counts(found.ads, found.groups), self._before.get(found.pool, {})
        self._write(
            collectd.putval_lines(
                self._hosts[found.pool], counts, self._interval, before, bare_types=self._bare_types
            )
        )
        self._before[found.pool] = counts


class Statistics:
    """JSON lines, or Graphite's plain text on standard output or to `carbon`."""

    def __init__(
        self,
        write: Write,
        selectors: Sequence[statistics.Selector],
        prefix: str | None,
        graphite: bool,
        carbon: Address | None,
    ) -> None:
        self.needs = statistics.needs(selectors)
        self._write = write
        self._selectors = selectors
        default = statistics.GRAPHITE_PREFIX if graphite else statistics.JSON_PREFIX
        self._prefix = default if prefix is None else prefix
        self._graphite = graphite
        self._carbon = carbon

    def take(self, found: PoolAds) -> None:
        prefix, when = self._prefix.replace("{pool}", found.pool), found.observed_at
        values = statistics.statistics(found.kind, found.ads, self._selectors)
        if not self._graphite:
            self._write(
                msgspec.json.encode(statistics.as_json(each, found.pool, when, prefix)).decode()
                for each in values
            )
            return
        lines = [line for each in values if (line := statistics.as_graphite(each, when, prefix))]
        if self._carbon is None:
            self._write(lines)
        elif lines:
            try:
                with socket.create_connection(self._carbon, CARBON_SECONDS) as connection:
                    connection.sendall("".join(f"{line}\n" for line in lines).encode())
            except OSError as error:
                place = f"{self._carbon.host}:{self._carbon.port}"
                raise UnavailableError(
                    f"cannot send to carbon at {place}: {error.strerror or error}"
                ) from error


class Prometheus(Gauges):
    def __init__(self, write: Write) -> None:
        super().__init__()
        self._write = write
        self.needs: dict[str, tuple[str, ...]] = {"slot": slots.NEEDS, "schedd": schedds.NEEDS}

    def take(self, found: PoolAds) -> None:
        self.set_summary(found.pool, f"{found.kind}s", summary_rows(found))

    def print(self) -> None:
        self._write([self.text().rstrip("\n")])
