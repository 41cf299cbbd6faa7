"""Faults of the broker and of the queues."""

import time

from condorbus.common.messages.topics import RECORDS
from tests.servers.server import wait_for
from tests.support import delete_queue, purge_queue

from .fault import Faults
from .means import cut, frozen, kill, sql, stall, waiting_records

FAULTS = Faults()
fault = FAULTS.add


@fault("kill -9 the broker", "bus", "servers")
def _(rig):
    kill(rig.broker)
    yield
    rig.broker.start()


@fault("SIGSTOP the broker", "bus", "servers")
def _(rig):
    with frozen(rig.broker):
        rig.pause()
        yield


fault("cut connections to the broker", "bus", "servers", "broker")(cut)
fault("stall connections to the broker", "bus", "servers", "broker")(stall)


@fault("the broker has a memory alarm", "bus", "servers")
def _(rig):
    rig.broker.control("set_vm_memory_high_watermark", 0)
    wait_for(lambda: "blocked" in rig.broker.control("list_connections", "state"), "a blocked publisher")
    rig.pause()
    yield
    rig.broker.control("set_vm_memory_high_watermark", 0.6)


@fault("the records queue is full", "bus index")
def _(rig):
    def limit(size):
        if rig.servers:
            policy = ["--apply-to", "queues", "size", RECORDS.name, f'{{"max-length-bytes": {size}}}']
            rig.broker.control("set_policy", *policy)
        else:
            statement = "UPDATE queues SET max_bytes = ? WHERE name = ?"
            sql(rig.config.directory / "bus.sqlite", statement, size, RECORDS.name)

    rig.fleet.kill_all("index")
    began = time.monotonic()
    limit(1)
    rig.wait_for_log("queue.* is full", began)
    yield
    limit(RECORDS.max_bytes)


@fault("the records queue is deleted", "bus index", "", delete_queue, loses=True)
@fault("the records queue is purged", "bus index", "", purge_queue, loses=True)
def _(rig, empty):
    rig.fleet.kill_all("index")
    wait_for(lambda: waiting_records(rig) > 1, "records to pile up")
    # A broker purges only what it has taken back from the dead indexers.
    wait_for(lambda: empty(rig.config, RECORDS) > 1, "records to be lost")
    yield


@fault("records reach no queue, as behind a shovel", "bus index", "no servers", loses=True)
def _(rig):
    def bind(patterns):
        sql(
            rig.config.directory / "bus.sqlite",
            "UPDATE queues SET bindings = ? WHERE name = ?",
            patterns,
            RECORDS.name,
        )

    began = time.monotonic()
    bind("")
    rig.wait_for_log(r"p/history/\S+: [1-9]\d* ads", began + 1)
    yield
    bind(" ".join(RECORDS.bindings))
