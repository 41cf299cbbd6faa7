"""Which whole ads follow a snapshot, and that no snapshot waits for them."""

import threading
from contextlib import closing
from types import SimpleNamespace

import msgspec
import pytest

from condorbus.common.ads.values import Item
from condorbus.common.bus import open_bus
from condorbus.common.bus.publisher import Publisher
from condorbus.common.errors import UnavailableError
from condorbus.common.messages.events import Poll
from condorbus.common.messages.message import decode
from condorbus.common.messages.topics import LIVE, Queue
from condorbus.common.units import MIB
from condorbus.producers.pollers import changes, throttle
from condorbus.producers.sources.page import Page
from tests.servers.server import wait_for
from tests.support import message


class Daemon:
    """Its ads are a version for each key. While `answers` is clear, a fetch hangs with what it has read."""

    def __init__(self, publisher, inbox):
        self.publisher, self.ads, self.fetches = publisher, {}, 0
        self.changes = changes.Changes(publisher, throttle.Throttle(publisher, 2, threading.Event()), 120)
        self.answers = threading.Event()
        self.answers.set()
        self._inbox, self._polls = inbox, 0

    def fetch(self, keys):
        page = Page(items=self._items(keys))
        self.fetches += 1
        self.answers.wait()
        return page

    def poll(self, **ads):
        self.ads, self._polls = ads, self._polls + 1
        self.changes.publish_snapshot(message([], at=self._polls), self._items(ads), self.fetch)

    def sent(self):
        """For each change, the number of its poll, its ads and the keys that are gone."""
        self.changes.wait()
        found = [decode(each.envelope) for each in iter(lambda: self._inbox.get(0), None)]
        return [(each.observed_at, [ad["Version"] for ad in each.ads], each.gone) for each in found]

    def _items(self, keys):
        return [Item(key, msgspec.json.encode({"Version": self.ads[key]}), self.ads[key]) for key in keys]


@pytest.fixture
def bus(configure):
    config = configure()
    with closing(open_bus(config)) as bus, closing(Publisher(config, threading.Event())) as publisher:
        bus.declare()
        yield SimpleNamespace(listen=bus.listen, publisher=publisher)


@pytest.fixture
def daemon(bus):
    with closing(bus.listen(Queue("watch", ("change.#",), MIB), 100)) as inbox:
        yield (daemon := Daemon(bus.publisher, inbox))
        daemon.answers.set()


def test_snapshots_go_on_while_whole_ads_hang_and_what_they_outdate_is_never_sent(daemon):
    daemon.answers.clear()
    daemon.poll(a="a1", b="b1", c="c1")
    wait_for(lambda: daemon.fetches, "the fetch to begin")
    daemon.poll(a="a1", b="b2", c="c1")
    daemon.poll(a="a1", b="b2")
    assert daemon.publisher.counts() == {"snapshot.p.slot": 3}
    daemon.answers.set()
    assert daemon.sent() == [(3, ["a1"], []), (3, ["b2"], [])]
    daemon.poll(b="b2")
    assert daemon.sent() == [(4, [], ["a"])]


def test_an_ad_is_sent_again_within_the_hour_and_after_those_that_changed_or_are_new(daemon, monkeypatch):
    now = [0]
    monkeypatch.setattr(changes, "time", SimpleNamespace(monotonic=lambda: now[0]))
    daemon.poll(a="a1", b="b1")
    assert daemon.sent() == [(1, ["a1", "b1"], [])]
    now[0] = 3120
    daemon.poll(a="a1", b="b1")
    assert daemon.sent() == []
    now[0] = 3240
    daemon.poll(a="a1", c="c1", b="b2")
    assert daemon.sent() == [(3, ["b2", "c1", "a1"], [])]


def test_whole_ads_that_fail_are_reported_once_and_are_due_again(daemon, monkeypatch):
    def refuse(keys):
        raise UnavailableError("no answer")

    with monkeypatch.context() as patch:
        patch.setattr(daemon, "fetch", refuse)
        daemon.poll(a="a1")
        assert daemon.sent() == []
    report = Poll(ad_kind="slot")
    assert (daemon.changes.tell(report), daemon.changes.tell(report)) == (True, False)
    assert (report.ok, report.complete, report.error) == (
        True,
        False,
        "not all whole ads were sent: no answer",
    )
    daemon.poll(a="a1")
    assert daemon.sent() == [(2, ["a1"], [])]


def test_a_flood_waits_while_the_indexer_is_behind_and_a_few_ads_do_not(bus, daemon, monkeypatch):
    monkeypatch.setattr(throttle, "MAX_BACKLOG", 0)
    monkeypatch.setattr(throttle, "PATIENCE", 3600)
    looks, backlog = [], bus.publisher.backlog
    monkeypatch.setattr(bus.publisher, "backlog", lambda queue: looks.append(backlog(queue)) or looks[-1])
    many = {f"k{number}": "1" for number in range(throttle.FEW_ADS + 1)}
    daemon.poll(**many)
    assert (len(daemon.sent()), looks) == (1, [0]), "with no indexer there is nobody to wait for"
    with closing(bus.listen(LIVE, 100)) as indexer:
        daemon.poll(**many | {"k0": "2"})
        assert daemon.sent() == [(2, ["2"], [])]
        daemon.poll(**dict.fromkeys(many, "3"))
        wait_for(lambda: len(looks) > 2, "the flood to look twice")
        assert bus.publisher.counts()["change.p.slot"] == 2
        for each in iter(lambda: indexer.get(0), None):
            indexer.ack(each)
        assert daemon.sent() == [(3, ["3"] * len(many), [])]
