import threading
from contextlib import closing

from condorbus.common.bus import open_bus
from condorbus.common.errors import UnavailableError
from condorbus.common.messages import Envelope, encode
from condorbus.common.topics import DEAD, LIVE
from condorbus.consumers.runner import Runner
from tests.support import message, slot


class Moody:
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


def test_bad_messages_are_buried_an_outage_is_sat_out_and_the_rest_flows(each_bus):
    handler = Moody()
    with closing(open_bus(each_bus)) as bus:
        bus.declare()
        bus.publish(Envelope("change.p.slot", b"junk"))
        for name in ("a", "crash", "outage", "b"):
            bus.publish(encode(message([slot(name)])))
        runner = Runner(each_bus, LIVE, handler, threading.Event())
        runner.drain()
        runner.run()
        assert handler.handled == ["a", "outage", "b", "finished"]
        assert (bus.depth(DEAD).messages, bus.depth(LIVE).messages, runner.buried) == (2, 0, 2)
