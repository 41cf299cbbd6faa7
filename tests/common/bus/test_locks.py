"""RabbitMQ's locks and several hosts, as far as one node shows them. test_cluster.py has the deaths."""

from contextlib import closing

import kombu
import msgspec
import pytest

from condorbus.common.bus import open_bus
from condorbus.common.bus.rabbitmq import locks, queues
from condorbus.common.errors import AccessDeniedError, UnavailableError
from condorbus.common.messages.topics import subscriber_queue
from tests.servers.relay import Relay
from tests.servers.server import free_port, wait_for


@pytest.fixture
def config(configure, monkeypatch):
    monkeypatch.setattr(locks, "CHECK_SECONDS", 0)
    return configure("rabbitmq")


@pytest.fixture
def bus(config):
    with closing(open_bus(config)) as bus:
        yield bus


@pytest.fixture
def rival(config):
    """Takes a name as a process does that has found the first one on a dead node."""
    with kombu.Connection(config.broker) as connection:
        yield lambda name: connection.channel().queue_declare(f"{config.namespace}.{name}", exclusive=True)


def through(config, *ports, password="guest"):
    hosts = ",".join(f"127.0.0.1:{port}" for port in ports)
    return closing(open_bus(msgspec.structs.replace(config, broker=f"amqp://guest:{password}@{hosts}/")))


def test_a_lock_is_not_free_while_a_later_name_is_held_and_shards_share_no_name(bus, rival):
    rival("lock.p.01")
    assert wait_for(lambda: bus.hold("lock.p.1") is False, "a refusal")
    assert all(bus.hold(f"lock.p.{shard}") for shard in (0, 10, 100))


def test_a_holder_that_was_overtaken_gives_up_that_lock_alone(bus, rival):
    assert bus.hold("lock.p.0")
    assert bus.hold("lock.q.0")
    rival("lock.p.00")
    wait_for(lambda: not bus.hold("lock.p.0"), "the holder to notice")
    assert rival("lock.p.0")
    with pytest.raises(Exception, match="RESOURCE_LOCKED"):
        rival("lock.q.0")


@pytest.mark.parametrize("is_idle", [False, True])
def test_a_subscriber_that_was_overtaken_saves_no_more(bus, rival, is_idle):
    bookmark = bus.bookmark("sub.a")
    rival("sub.a.0LOCK")
    with pytest.raises(UnavailableError, match="another process has taken the lock"):
        wait_for(lambda: bus.wait(0.01) if is_idle else bookmark.save("early"), "it to notice")
    with pytest.raises(UnavailableError, match="another process has taken the lock"):
        bookmark.save("late")
    assert bus.bookmark("sub.a") is None


def test_the_queue_of_a_killed_tail_goes(config, bus, rabbitmq, monkeypatch):
    monkeypatch.setattr(queues, "ORPHANED_SECONDS", 1)
    bus.declare()
    queue = subscriber_queue(("#",))
    with Relay(rabbitmq.port) as relay, through(config, relay.port) as tail:
        tail.listen(queue)
        assert bus.depth(queue) == (0, 1)
    wait_for(lambda: bus.depth(queue) is None, "the queue to expire")


def test_a_bus_goes_on_with_the_next_host_that_answers(config, rabbitmq):
    relay = Relay(rabbitmq.port)
    with through(config, free_port(), relay.port, rabbitmq.port) as bus:
        with relay:
            assert bus.hold("lock.p.0")
        with pytest.raises(UnavailableError):
            bus.hold("lock.p.0")
        wait_for(lambda: bus.hold("lock.p.0"), "the lock, through the last host")


def test_a_wrong_password_is_told_though_another_host_is_down(config, rabbitmq):
    with (
        through(config, free_port(), rabbitmq.port, password="wrong") as bus,
        pytest.raises(AccessDeniedError, match="refused the user name or password"),
    ):
        bus.declare()
