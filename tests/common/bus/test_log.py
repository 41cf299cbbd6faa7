"""The contract that the record logs of both buses keep."""

import shlex
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import msgspec
import pytest

from condorbus.common.bus import open_bus
from condorbus.common.config.settings import RecordLog
from condorbus.common.errors import UnavailableError
from condorbus.common.messages.message import Envelope
from condorbus.common.messages.topics import HISTORY_LOG, OTHER_LOG, share_of
from tests.servers.server import wait_for
from tests.support import logged

SMALL = RecordLog(size=1 << 17)


@pytest.fixture
def connect(each_bus):
    def make(limits=None):
        bus = buses.enter_context(closing(open_bus(msgspec.structs.replace(each_bus, record_log=limits))))
        bus.declare()
        return bus

    with ExitStack() as buses:
        yield make


def fill(bus, kind, count=60):
    for number in range(count):
        bus.publish(Envelope(f"record.p.{kind}", bytes([number]) * 4000))


def test_records_stay_in_order_and_can_be_found_by_offset_and_by_time(connect):
    bus = connect()
    log = bus.log(HISTORY_LOG)
    assert log.first().envelope.routing_key == log.last().envelope.routing_key == ""
    sent = [Envelope("record.p.history", bytes([n, 0, 255]), "zstd") for n in range(80)]
    for envelope in (*sent[:40], Envelope("record.p.epoch", b"e"), Envelope("event.p.gap", b"g")):
        bus.publish(envelope)
    # A broker is asked in whole seconds.
    middle = int(time.time()) + 1
    wait_for(lambda: time.time() > middle + 0.01, "the next second")
    for envelope in sent[40:]:
        bus.publish(envelope)
    found = logged(bus, HISTORY_LOG)
    assert [each.envelope for each in found] == sent
    assert [each.envelope.body for each in logged(bus, OTHER_LOG)] == [b"e"]
    assert logged(bus, HISTORY_LOG, found[70].offset) == found[70:]
    assert found[39].at < middle <= found[40].at
    assert log.find(middle) == (found[40], True)
    assert log.find(middle + 86400) == (found[-1], False)


def test_the_last_entry_is_the_last_of_those_that_arrived_together(connect):
    buses = [connect() for _ in range(4)]
    log = buses[0].log(HISTORY_LOG)
    for bus in buses:
        bus.publish(Envelope("record.p.history", b"x"))
    start = log.last().offset
    with ThreadPoolExecutor(4) as threads:
        for turn in range(1, 9):
            list(threads.map(lambda bus: bus.publish(Envelope("record.p.history", b"x")), buses))
            assert log.last().offset == start + 4 * turn


def test_a_full_log_drops_its_oldest_and_no_other_kind_pushes_history_out(connect):
    bus = connect(SMALL)
    # One with no setting must not undo that of another.
    connect()
    bus.publish(Envelope("record.p.history", b"precious"))
    fill(bus, "epoch")
    wait_for(
        lambda: 4000 * len(logged(bus, OTHER_LOG)) <= share_of(OTHER_LOG, SMALL.size), "the oldest to go"
    )
    assert logged(bus, OTHER_LOG)[-1].envelope.body[0] == 59
    assert [each.envelope.body for each in logged(bus, HISTORY_LOG)] == [b"precious"]


def test_old_entries_go(connect):
    bus = connect(RecordLog(keep=1, size=SMALL.size))
    fill(bus, "history", 2)
    bus.publish(Envelope("record.p.history", b"x"))
    log = bus.log(HISTORY_LOG)
    old = log.first()
    wait_for(lambda: time.time() > log.last().at + 3, "them to age")
    # A broker looks when a segment is full. These few are far from filling the log.
    fill(bus, "history", 2)
    bus.publish(Envelope("record.p.history", b"x"))
    wait_for(lambda: log.first().offset > old.offset, "them to go")


def test_a_changed_size_is_applied_or_the_line_that_applies_it_is_given(connect, each_bus, request, caplog):
    connect(SMALL)
    connect(SMALL)
    assert "set_policy" not in caplog.text
    bus = connect(RecordLog(size=3 * SMALL.size))
    if each_bus.broker:
        line = next(each for each in caplog.messages if "log.history" in each).partition("config: ")[2]
        request.getfixturevalue("rabbitmq").control(*shlex.split(line)[1:])
    # It had room for 24, and now for 73.
    fill(bus, "history", 100)
    wait_for(lambda: 50 < len(logged(bus, HISTORY_LOG)) < 74 or fill(bus, "history", 1), "the new size")


def test_a_size_of_zero_means_no_log(connect):
    bus = connect(RecordLog(size=0))
    assert bus.hold("lock.p.0")
    bus.publish(Envelope("record.p.history", b"x"))
    with pytest.raises(UnavailableError, match=r"there is no log .*v1\.log\.history"):
        bus.log(HISTORY_LOG).last()
    assert not connect(RecordLog(size=0)).hold("lock.p.0")


def test_a_bookmark_has_one_holder_and_keeps_the_last_cursor(connect):
    first, second = connect(), connect()
    with closing(first.bookmark("sub.mine")) as mark:
        assert (mark.load(), second.bookmark("sub.mine")) == (None, None)
        for number in range(30):
            mark.save(f"{number:100}")
        assert int(mark.load()) == 29
    first.close()
    with closing(wait_for(lambda: second.bookmark("sub.mine"), "the lock to pass on")) as mark:
        assert int(mark.load()) == 29


def test_no_entry_is_passed_over_by_one_who_begins_to_read_while_others_write(connect, caplog):
    """RabbitMQ can then deliver an entry before it has confirmed the consumer."""
    buses = [connect() for _ in range(4)]
    first = buses[0].log(HISTORY_LOG).first().offset

    def look(bus):
        log = bus.log(HISTORY_LOG)
        for _ in range(100):
            bus.publish(Envelope("record.p.history", b"x"))
            assert log.first().offset == first < log.last().offset

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(look, buses))
    assert not caplog.messages
