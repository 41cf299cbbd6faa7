"""A network that loses a connection and tells neither end."""

import threading
import time
from contextlib import ExitStack, closing, contextmanager

import msgspec
import pytest

from condorbus.common.bus import open_bus
from condorbus.common.bus import publisher as publishing
from condorbus.common.bus.publisher import Publisher
from condorbus.common.bus.rabbitmq import broker
from condorbus.common.config.settings import Pool
from condorbus.common.messages.topics import LIVE
from condorbus.producers.service import locks
from condorbus.producers.service import producer as producing
from condorbus.producers.service.locks import TAKEN
from condorbus.producers.service.producer import Producer
from tests.servers.relay import Relay
from tests.servers.server import wait_for
from tests.support import message, slot


@pytest.fixture(autouse=True)
def _haste(monkeypatch):
    monkeypatch.setattr(broker, "HEARTBEAT_SECONDS", 2)
    monkeypatch.setattr(producing, "LOCK_SECONDS", 0.2)


@pytest.fixture
def link(rabbitmq):
    with Relay(rabbitmq.port) as relay:
        yield relay


def through(link, config):
    return msgspec.structs.replace(config, broker=f"amqp://guest:guest@127.0.0.1:{link.port}/")


@pytest.fixture
def config(configure, condor):
    """Its interval is so long that no poll in a test is the schedule's, but for the first."""
    pools = {"p": Pool(collectors=[condor().address])}
    return configure("rabbitmq", pools=pools, kinds=["slot"], interval=86400)


@contextmanager
def polling(config):
    """Gives a function that returns the time of the last poll, if that went well."""
    stop = threading.Event()
    with (
        closing(Publisher(config, stop)) as publisher,
        closing(Producer(config, publisher, stop)) as producer,
    ):
        thread = threading.Thread(target=producer.run)
        thread.start()
        try:
            yield lambda: next((at for _, at, poll in producer.last_polls() if poll.ok), 0)
        finally:
            stop.set()
            thread.join()


def test_the_only_producer_polls_once_its_lost_connection_is_gone_and_blames_no_other(config, link, caplog):
    with polling(through(link, config)) as polled_at:
        first = wait_for(polled_at, "the first poll")
        link.lose()
        wait_for(lambda: polled_at() > first, "a poll after the cut")
    assert TAKEN not in caplog.text


def test_a_producer_waits_for_its_lock_and_names_a_rival_only_when_the_broker_must_have_noticed(
    config, link, caplog, monkeypatch
):
    monkeypatch.setattr(locks, "LINGER_SECONDS", 86400)
    with polling(through(link, config)) as polled_at, ExitStack() as stack:
        first = wait_for(polled_at, "the first poll")
        rival = stack.enter_context(closing(open_bus(config)))
        link.cut(10**9)
        wait_for(lambda: rival.hold("lock.p.0"), "the rival to get the lock")
        link.resume()
        wait_for(lambda: "not free yet" in caplog.text, "the producer to wait")
        assert TAKEN not in caplog.text
        monkeypatch.setattr(locks, "LINGER_SECONDS", 0)
        wait_for(lambda: TAKEN in caplog.text, "the producer to stand by")
        assert polled_at() == first
        stack.close()
        wait_for(lambda: polled_at() > first, "the standby to poll")


def test_a_publish_that_hangs_goes_through_on_a_new_connection(configure, link, monkeypatch):
    monkeypatch.setattr(broker, "REPLY_SECONDS", 86400)
    monkeypatch.setattr("condorbus.common.bus.rabbitmq.link.REPLY_SECONDS", 86400)
    monkeypatch.setattr(publishing, "BRIEF_PATIENCE", 0)
    config = configure("rabbitmq")
    with closing(Publisher(through(link, config), threading.Event())) as publisher:
        publisher.send(message([slot("a")]))
        link.lose()
        publisher.send(message([slot("b")]))
    with closing(open_bus(config)) as bus:
        assert bus.depth(LIVE).messages == 2


def test_a_busy_holder_keeps_its_lock_and_its_message(configure):
    config = configure("rabbitmq")
    with closing(open_bus(config)) as bus, closing(Publisher(config, threading.Event())) as other:
        other.send(message([slot("a")]))
        inbox = bus.listen(LIVE)
        assert bus.hold("lock.p.0")
        delivery = inbox.get(60)
        time.sleep(4 * broker.HEARTBEAT_SECONDS)
        assert not other.hold("lock.p.0")
        inbox.ack(delivery)
        # The broker's heartbeats must not prolong a wait.
        assert inbox.get(broker.HEARTBEAT_SECONDS + 0.5) is None
