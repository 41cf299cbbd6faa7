"""The questions that a worker puts to a collector. Each page is a call with its own deadline."""

import math
import re
import socket
from collections.abc import Iterator
from itertools import pairwise

import msgspec

from condorbus.common.ads.kinds import KINDS
from condorbus.common.ads.values import Ad, date, number, text
from condorbus.common.config.addresses import parse_address, socket_name
from condorbus.common.config.settings import Reading, Secrets
from condorbus.common.errors import RejectedError
from condorbus.producers.convert.converter import Converter
from condorbus.producers.convert.keys import items_of
from condorbus.producers.convert.secrets.quotes import with_quoted
from condorbus.producers.htcondor.interface import Selection

from .connect import connect
from .page import Page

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


class CollectorPage(Page):
    heard: list[float] = msgspec.field(default_factory=list)
    """Each ad's `LastHeardFrom`. Of two ads with one key, the later is kept."""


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


def read_range(host: str, reading: Reading, secrets: Secrets, names: Range) -> Iterator[CollectorPage]:
    yield _page(host, reading, secrets, Selection(reading.constraint, *names), reading.projection)


def read_whole(
    host: str, reading: Reading, secrets: Secrets, names: tuple[str, ...]
) -> Iterator[CollectorPage]:
    yield _page(host, reading, secrets, Selection(reading.constraint, names=names), ())


def _page(
    host: str, reading: Reading, secrets: Secrets, selection: Selection, projection: tuple[str, ...]
) -> CollectorPage:
    converter = Converter(reading.kind.family, secrets)
    page = CollectorPage(notes=converter.notes)
    lean = reading.lean_names
    for raw in connect().ads(host, reading.kind, selection, with_quoted(projection, secrets)):
        ad = converter.convert(raw)
        try:
            page.items += items_of(reading.kind, ad, "", converter, lean)
            page.heard.append(number(ad, "LastHeardFrom") or 0)
        except RejectedError:
            converter.notes["ads without a name skipped"] += 1
    return page


def read_start_time(host: str) -> Iterator[float | None]:
    """When the collector started, by its own clock. None if it has no ad of its own."""
    converter = Converter("daemon", Secrets())
    ads = [converter.convert(raw) for raw in connect().ads(host, KINDS["collector"], Selection(), _IDENTITY)]
    own = _own_ad(host, ads) or {}
    # A collector's first ad lacks DaemonStartTime, and it may be its only one for a quarter of an hour.
    times = [date(own, "DaemonStartTime")]
    for stamp, age in (("StatsLastUpdateTime", "StatsLifetime"), ("MonitorSelfTime", "MonitorSelfAge")):
        if (now := date(own, stamp)) and (seconds := number(own, age)) is not None:
            times.append(now - seconds)
    yield min(filter(None, times), default=None)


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
