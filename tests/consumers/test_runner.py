import threading
from contextlib import closing

from condorbus.common.bus import open_bus
from condorbus.common.errors import UnavailableError
from condorbus.common.messages.message import Envelope, encode
from condorbus.common.messages.topics import DEAD, LIVE, RECORDS
from condorbus.consumers.runtime.runner import Handler, Runner
from tests.support import job, message, slot


class Moody(Handler):
    def __init__(self):
        self.handled = []
        self.outages = 3

    def take_over(self):
        pass

    def handle(self, message):
        if message.keys == ["crash"]:
            raise KeyError("boom")
        if message.keys == ["outage"] and self.outages:
            self.outages -= 1
            raise UnavailableError("the store is away")
        self.handled += message.keys

    def finish(self):
        self.handled.append("finished")


def test_bad_messages_become_dead_letters_an_outage_is_sat_out_and_the_rest_flows(each_bus):
    handler = Moody()
    with closing(open_bus(each_bus)) as bus:
        bus.declare()
        bus.publish(Envelope("change.p.slot", b"junk"))
        for name in ("a", "crash", "outage", "b"):
            bus.publish(encode(message([slot(name)])))
        runner = Runner(each_bus, LIVE, handler, threading.Event())
        runner.drain(lambda: handler.handled.append("empty"))
        runner.run()
        assert handler.handled == ["a", "outage", "b", "empty", "finished"]
        assert (bus.depth(DEAD).messages, bus.depth(LIVE).messages, runner.dead_letters) == (2, 0, 2)


class Picky(Moody):
    def handle(self, message):
        if any(ad["Owner"] == "crash" for ad in message.ads):
            raise KeyError("boom")
        self.handled.append([(message.pool, ad["ProcId"]) for ad in message.ads])


def test_a_backlog_of_records_is_joined_by_read_and_a_bad_one_is_set_aside_alone(configure):
    config, handler = configure("rabbitmq"), Picky()
    with closing(open_bus(config)) as bus:
        bus.declare()
        for number in range(60):
            ad = job(number, ProcId=number, Owner="crash" if number == 31 else "ada")
            pool = "q" if number in (2, 3) else "p"
            bus.publish(encode(message([ad], "history", at=1, stream="record", pool=pool)))
        runner = Runner(config, RECORDS, handler, threading.Event())
        runner.drain()
        runner.run()
        assert (bus.depth(DEAD).messages, bus.depth(RECORDS).messages) == (1, 0)
    *batches, _ = handler.handled
    assert max(map(len, batches)) > 1
    expected = {("q" if number in (2, 3) else "p", number) for number in range(60) if number != 31}
    assert {each for batch in batches for each in batch} == expected
