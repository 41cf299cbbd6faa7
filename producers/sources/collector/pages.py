"""The questions that a worker puts to a collector. Each is a generator, so each page renews the deadline."""

import math
import re
import socket
from collections.abc import Iterator, Sequence
from itertools import pairwise

import msgspec

from condorbus.common.ads.kinds import KINDS, daemon_key
from condorbus.common.ads.values import Ad, Item, date, digest_of, number, text
from condorbus.common.config.addresses import parse_address, socket_name
from condorbus.common.config.settings import Reading, Secrets
from condorbus.producers.convert.converter import Converter
from condorbus.producers.htcondor.interface import Daemons, Place, Selection
from condorbus.producers.sources.connect import connect

# A collector scans all its ads for each page, so pages are as large as a worker's memory should get.
LEAN_PAGE = 12_500
WHOLE_PAGE = 2_000
_NAMES_PER_PAGE = 500
"""In the sample that the pages are cut from. A page's size then varies by about 5%."""
_SMALL_REST = 0.2
Range = tuple[str | None, str | None]
EVERYTHING: Range = (None, None)
_IDENTITY = (
    *("Name", "Machine", "MyAddress", "DaemonStartTime"),
    *("StatsLifetime", "StatsLastUpdateTime", "MonitorSelfTime", "MonitorSelfAge"),
)


class Page(msgspec.Struct):
    items: list[Item] = []
    heard: list[float] = []
    """Each ad's `LastHeardFrom`, which settles collisions."""
    notes: dict[str, int] = {}
    started: float | None = None
    """On the last page: when the collector started, by its own clock."""


def read_parameters(*names: str) -> Iterator[str]:
    daemons = connect()
    return (daemons.parameter(name) for name in names)


def read_local(daemon: str) -> Iterator[Place]:
    return filter(None, [connect().local(daemon)])


def page_size(reading: Reading) -> int:
    return LEAN_PAGE if reading.projection else WHOLE_PAGE


def read_ranges(host: str, reading: Reading) -> Iterator[Range]:
    """Cut from a sample of the names. They cover every possible name, so each ad falls into one of them."""
    selection = Selection(reading.constraint, one_in=page_size(reading) // _NAMES_PER_PAGE)
    found = connect().ads(host, reading.kind, selection, ("Name",))
    names = (str(value).lower() for ad in found for value in ad.values())
    plain = sorted(filter(re.compile(r"[-a-z0-9_.@]+").fullmatch, names))
    # A small rest is shared out, since a page of its own would cost the collector a scan.
    pages = math.ceil(len(found) / _NAMES_PER_PAGE - _SMALL_REST) if plain else 1
    bounds = {plain[len(plain) * page // pages] for page in range(1, pages)}
    yield from pairwise([None, *sorted(bounds), None])


def read_snapshot(host: str, reading: Reading, secrets: Secrets, ranges: Sequence[Range]) -> Iterator[Page]:
    daemons = connect()
    for low, high in ranges:
        yield _page(
            daemons, host, reading, secrets, Selection(reading.constraint, low, high), reading.projection
        )
    # Asked last, so that a restart in mid-poll is seen too.
    yield Page(started=_start_time(daemons, host))


def read_whole(host: str, reading: Reading, secrets: Secrets, names: tuple[str, ...]) -> Iterator[Page]:
    yield _page(connect(), host, reading, secrets, Selection(reading.constraint, names=names), ())


def _page(
    daemons: Daemons,
    host: str,
    reading: Reading,
    secrets: Secrets,
    selection: Selection,
    projection: tuple[str, ...],
) -> Page:
    page = Page()
    converter = Converter(reading.kind.family, secrets)
    wanted = {name.lower() for name in reading.projection}
    for raw in daemons.ads(host, reading.kind, selection, projection):
        ad = converter.convert(raw)
        if (key := daemon_key(reading.kind, ad)) is None:
            converter.notes["ads without a name skipped"] += 1
            continue
        # A lean ad and its whole form share a digest, which tells the indexer that they agree.
        # A collector spells projected names as they were asked for, so the case is left out.
        lowered = zip(map(str.lower, ad), ad.values(), strict=True)
        shared = {name: value for name, value in lowered if name in wanted} if reading.lean else ad
        page.items.append(Item(key, converter.encode(ad), digest_of(shared)))
        page.heard.append(number(ad, "LastHeardFrom") or 0)
    page.notes = dict(converter.notes)
    return page


def _start_time(daemons: Daemons, host: str) -> float | None:
    converter = Converter("daemon", Secrets())
    ads = [converter.convert(raw) for raw in daemons.ads(host, KINDS["collector"], Selection(), _IDENTITY)]
    own = _own_ad(host, ads)
    if own is None:
        return None
    # A collector's first ad lacks DaemonStartTime, and it may be its only one for a quarter of an hour.
    times = [date(own, "DaemonStartTime")]
    for clock, age in (("StatsLastUpdateTime", "StatsLifetime"), ("MonitorSelfTime", "MonitorSelfAge")):
        if (now := date(own, clock)) and (seconds := number(own, age)) is not None:
            times.append(now - seconds)
    return min(filter(None, times), default=None)


def _own_ad(host: str, ads: list[Ad]) -> Ad | None:
    """A collector also holds the ads of other collectors, which start and stop on their own."""
    if len(ads) <= 1:
        return ads[0] if ads else None
    asked = parse_address(host)
    names = {asked.host}
    try:
        names.update(str(info[4][0]) for info in socket.getaddrinfo(asked.host, None))
    except OSError:
        names.clear()

    def likeness(ad: Ad) -> tuple[bool, bool, bool, float]:
        sinful = text(ad, "MyAddress") or ""
        address = parse_address(sinful)
        here = address.host in names or (text(ad, "Machine") or "").lower() == asked.host
        same_socket = (socket_name(sinful) or "collector") == (socket_name(host) or "collector")
        # A collector brings its own statistics up to date when asked, so its ad is the freshest.
        return here and address.port == asked.port, here, same_socket, date(ad, "StatsLastUpdateTime") or 0

    return max(ads, key=likeness)
