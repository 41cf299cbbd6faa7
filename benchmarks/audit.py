"""What it costs to hold a year of counts from 200 schedds against the store, once a minute."""

import threading
import time
from contextlib import closing
from unittest.mock import patch

import msgspec

from condorbus.common.bus import open_bus
from condorbus.common.bus.publisher import Publisher
from condorbus.common.config.settings import Config
from condorbus.common.messages.message import decode
from condorbus.common.messages.topics import RECORDS
from condorbus.common.system import clock
from condorbus.common.units import iso
from condorbus.consumers.health.gaps import open_gaps
from condorbus.consumers.index import storedcounts
from condorbus.consumers.index.audit import Auditor
from condorbus.consumers.state.erased import Erased
from condorbus.consumers.store import Put, Store, indices, open_store
from condorbus.producers.audit.counts import LONGEST_INTERVAL
from condorbus.producers.state.file import State
from condorbus.producers.state.ledger import Entry, Ledger, Source

from .bench import Bench

ROUNDS = 5
JOBS_A_DAY = 14
"""For each schedd, which makes a million in all."""


def audit(bench: Bench) -> None:
    for name in ("embedded", bench.search.name):
        with bench.site() as site:
            config = site.config if name != "embedded" else msgspec.structs.replace(site.config, search="")
            with closing(open_store(config)) as store, closing(State(config.directory)) as state:
                store.prepare()
                _measure(
                    bench,
                    f"counts of a year from {bench.size(200)} schedds, {name}",
                    config,
                    store,
                    Ledger(state),
                )


def _measure(bench: Bench, work: str, config: Config, store: Store, ledger: Ledger) -> None:
    def finish_jobs(times: list[float]) -> None:
        for schedd in (f"ap{number}.example.org" for number in range(bench.size(200))):
            entries = [Entry(f"{schedd}#{when}", schedd, when) for when in times]
            ledger.add(Source("p", "history", schedd), entries)
            store.write(map(_put, entries), in_order=False)

    def compare() -> None:
        publisher.publish_events("p", "count", {each.key: each for each in ledger.counts("p")}, clock.now())
        while delivery := inbox.get(0.5):
            auditor.look(decode(delivery.envelope))
            inbox.ack(delivery)
        auditor.settle(lambda: True)

    now = int(clock.now())
    finish_jobs([now - 86400 * at // JOBS_A_DAY for at in range(1, 365 * JOBS_A_DAY)])
    with (
        closing(open_bus(config)) as bus,
        closing(Publisher(config, threading.Event())) as publisher,
        # A minute has passed between two rounds, so nothing that is remembered may be trusted.
        patch.object(storedcounts, "TRUST_SECONDS", 0),
    ):
        bus.declare()
        inbox, auditor = bus.listen(RECORDS), Auditor(store, publisher, config.index, Erased(store))
        for number in range(1 + ROUNDS):
            finish_jobs([now + number])
            store.refresh()
            began = time.process_time()
            compare()
            used = time.process_time() - began
            figures = {"% of a core": 100 * used / LONGEST_INTERVAL} if number else {"CPU s": used}
            bench.note(work if number else f"{work}, the first time", figures)
    assert not open_gaps(store)


def _put(entry: Entry) -> Put:
    document = {"@timestamp": iso(entry.time), "pool": "p", "key": entry.key, "ScheddName": entry.name}
    return Put(indices.records("history", entry.time), entry.key, document)
