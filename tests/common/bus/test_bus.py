"""The contract that both buses keep."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import msgspec
import pytest

from condorbus.common.bus import open_bus
from condorbus.common.errors import UnavailableError
from condorbus.common.messages.message import Envelope
from condorbus.common.messages.topics import (
    DEAD,
    HOSTMAP,
    LIVE,
    RECORDS,
    SUMMARY,
    Queue,
    matches,
    refill_queue,
)
from tests.servers.server import wait_for
from tests.support import delete_queue


@pytest.fixture
def connect(each_bus):
    with ExitStack() as buses:
        yield lambda: buses.enter_context(closing(open_bus(each_bus)))


@pytest.fixture
def bus(connect):
    bus = connect()
    bus.declare()
    return bus


def take(inbox, count):
    found = []
    for _ in range(count):
        delivery = wait_for(lambda: inbox.get(1), "a message")
        inbox.ack(delivery)
        found.append(delivery.envelope)
    assert inbox.get(0.3) is None
    return found


def test_messages_arrive_in_order_and_unchanged(bus):
    sent = [Envelope("snapshot.p.slot", bytes([n, 0, 255]), "zstd") for n in range(20)]
    for envelope in sent:
        bus.publish(envelope)
    assert take(bus.listen(LIVE), 20) == sent


def test_each_bound_queue_gets_its_own_copy(bus):
    bus.publish(Envelope("snapshot.p.schedd", b"x"))
    assert [bus.depth(queue).messages for queue in (LIVE, HOSTMAP, SUMMARY, RECORDS)] == [1, 1, 1, 0]


@pytest.mark.parametrize("pattern", ["#", "*.a.*", "change.#", "#.slot", "change.a.slot.#", "*.*", "#.a.#"])
def test_patterns_match_as_in_amqp(bus, pattern):
    inbox = bus.listen(Queue("mine", (pattern,), 1 << 20, temporary=True))
    keys = ["change.a.slot", "change.b.job", "summary.a.slots"]
    for key in keys:
        bus.publish(Envelope(key, b"x"))
    expected = [key for key in keys if matches(pattern, key)]
    assert [envelope.routing_key for envelope in take(inbox, len(expected))] == expected


def test_a_message_that_a_killed_consumer_held_comes_again(bus, each_bus):
    bus.publish(Envelope("record.p.history", b"precious"))
    script = (
        "import msgspec, os, sys\n"
        "from condorbus.common import bus\n"
        "from condorbus.common.config import settings\n"
        "from condorbus.common.messages import topics\n"
        "inbox = bus.open_bus(msgspec.json.decode(sys.argv[1], type=settings.Config)).listen(topics.RECORDS)\n"
        "assert inbox.get(30)\n"
        "os.kill(os.getpid(), 9)\n"
    )
    assert subprocess.run([sys.executable, "-c", script, msgspec.json.encode(each_bus)]).returncode == -9
    assert take(bus.listen(RECORDS), 1)[0].body == b"precious"


def test_a_message_outlives_many_deliveries(bus):
    bus.publish(Envelope("record.p.history", b"precious"))
    for _ in range(25):
        with closing(bus.listen(RECORDS)) as inbox:
            assert inbox.get(30)
    assert take(bus.listen(RECORDS), 1)[0].body == b"precious"


def test_a_second_consumer_stands_by_until_the_first_leaves(bus, connect):
    first, second = connect().listen(LIVE), connect().listen(LIVE)
    bus.publish(Envelope("change.p.slot", b"1"))
    assert second.get(0.5) is None
    assert second.has_company()
    assert first.get(30).envelope.body == b"1"
    first.close()
    assert take(second, 1)[0].body == b"1"


def test_a_full_queue_drops_its_oldest(bus, connect):
    # RabbitMQ 4.3 counts a message's properties too.
    queue = Queue("small", ("summary.#",), 105_000)
    connect().listen(queue).close()
    for n in range(30):
        bus.publish(Envelope("summary.p.slots", bytes([n]) * 10_000))
    assert [envelope.body[0] for envelope in take(bus.listen(queue), 10)] == list(range(20, 30))


def test_a_full_queue_that_refuses_keeps_all_that_it_confirmed(bus, connect):
    queue = Queue("small", ("summary.#",), 105_000, refuses=True)
    connect().listen(queue).close()
    confirmed = 0
    with pytest.raises(UnavailableError, match="full"):
        for n in range(100):
            bus.publish(Envelope("summary.p.slots", bytes([n]) * 10_000))
            confirmed += 1
    inbox = connect().listen(queue)
    assert [inbox.get(30).envelope.body[0] for n in range(min(confirmed, 8))] == list(range(8))
    assert confirmed >= 10


def test_a_record_is_never_sent_to_no_queue(connect):
    bus = connect()
    assert bus.depth(RECORDS) is None
    bus.publish(Envelope("record.p.history", b"x"))
    assert bus.depth(RECORDS).messages == 1


def test_a_buried_message_moves_to_the_dead_letters(bus, connect):
    bus.publish(Envelope("change.p.slot", b"junk"))
    inbox = bus.listen(LIVE)
    inbox.dead_letter(inbox.get(30), "it is junk")
    inbox.close()
    assert take(connect().listen(DEAD), 1) == [Envelope("change.p.slot", b"junk")]
    assert take(connect().listen(LIVE), 0) == []


def test_a_temporary_queue_leaves_with_its_reader(bus):
    queue = Queue("mine", ("#",), 1 << 20, temporary=True)
    inbox = bus.listen(queue)
    assert bus.depth(queue) == (0, 1)
    inbox.close()
    assert bus.depth(queue) is None


def test_a_lock_has_one_holder(connect):
    first, second = connect(), connect()
    assert [first.hold("lock.p.0"), second.hold("lock.p.0"), first.hold("lock.p.0")] == [True, False, True]
    assert second.hold("lock.other.0")
    first.close()
    wait_for(lambda: second.hold("lock.p.0"), "the lock to pass on")


def test_namespaces_do_not_meet(bus, each_bus):
    with closing(open_bus(msgspec.structs.replace(each_bus, namespace=each_bus.namespace + "x"))) as other:
        other.declare()
        other.publish(Envelope("change.p.slot", b"x"))
    assert bus.depth(LIVE).messages == 0


def bury(bus, *envelopes):
    for envelope in envelopes:
        bus.publish(envelope)
    with closing(bus.listen(LIVE)) as inbox:
        for envelope in envelopes:
            inbox.dead_letter(inbox.get(30), f"{envelope.body[0]} is junk")
    wait_for(lambda: bus.depth(DEAD).messages == len(envelopes), "the dead letters")


def test_listing_the_dead_letters_leaves_them_in_order(bus):
    sent = [Envelope("change.p.slot", bytes([n, 255]), "zstd") for n in range(3)]
    bury(bus, *sent)
    for _ in range(2):
        wait_for(lambda: bus.depth(DEAD).messages == 3, "the dead letters to be handed back")
        found = [letter[:3] for letter in bus.dead_letters()]
        assert found == [(each, LIVE.name, f"{n} is junk") for n, each in enumerate(sent)]


def test_a_dead_letter_goes_back_to_its_own_queue_alone(bus, connect):
    sent = Envelope("snapshot.p.schedd", b"x")
    bury(bus, sent)
    for letter in bus.dead_letters():
        assert not bus.send_back(letter._replace(from_queue="gone"))
        assert bus.send_back(letter)
        bus.remove(letter)
    assert take(connect().listen(LIVE), 1) == [sent]
    assert [bus.depth(queue).messages for queue in (DEAD, HOSTMAP)] == [0, 1]


def test_all_that_waits_can_be_taken_at_once(bus):
    queue, sent = refill_queue("p", 0), [Envelope("event.p.refill", body) for body in (b"1", b"2")]
    assert bus.take(queue) == []
    bus.add_queue(queue)
    for envelope in sent:
        bus.publish(envelope)
    assert (bus.take(queue), bus.take(queue)) == (sent, [])


def test_a_consumer_is_told_that_its_queue_was_deleted(configure):
    config = configure("rabbitmq")
    with closing(open_bus(config)) as bus:
        bus.publish(Envelope("record.p.history", b"x"))
        inbox = bus.listen(RECORDS)
        assert inbox.get(30)
        delete_queue(config, RECORDS)
        with pytest.raises(UnavailableError, match="records was deleted"):
            wait_for(inbox.check, "the broker to end the consumer")


def test_a_consumer_that_held_a_message_too_long_is_told_that_it_timed_out(configure, rabbitmq):
    config = configure("rabbitmq")
    rabbitmq.control("set_policy", config.namespace, f"^{config.namespace}", '{"consumer-timeout": 2000}')
    # RabbitMQ 4.2 looks for such consumers at each tick of their channel.
    ticks = "application:set_env(rabbit, channel_tick_interval, {})."
    with closing(open_bus(config)) as bus:
        bus.publish(Envelope("record.p.history", b"x"))
        rabbitmq.control("eval", ticks.format(500))
        inbox = bus.listen(RECORDS)
        assert inbox.get(30)
        try:
            # As in a handler that takes long, nothing but the bus's own thread reads the connection.
            with pytest.raises(UnavailableError, match="timed out") as caught:
                wait_for(inbox.check, "the broker to end the consumer")
        finally:
            rabbitmq.control("eval", ticks.format(60_000))
        assert "deleted" not in str(caught.value)
        inbox.close()
        assert bus.listen(RECORDS).get(30).envelope.body == b"x"


def test_a_full_queue_does_not_cost_a_producer_its_lock(bus, connect):
    connect().listen(Queue("small", ("summary.#",), 10, refuses=True)).close()
    assert bus.hold("lock.p.0")
    with pytest.raises(UnavailableError, match="full"):
        for _ in range(100):
            bus.publish(Envelope("summary.p.slots", bytes(100)))
    assert not connect().hold("lock.p.0")


def test_two_that_look_at_a_queue_do_not_take_each_other_for_its_reader(configure):
    def look(_):
        with closing(open_bus(config)) as bus:
            bus.declare()
            return {bus.depth(RECORDS).consumers for _ in range(300)}

    config = configure()
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(look, range(4))) == [{0}] * 4
