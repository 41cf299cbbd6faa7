"""Every consumer judges a snapshot by the same rules: whether it is whole, new, current and to be trusted."""

import threading
import time
from contextlib import closing

import msgspec
import pytest

from condorbus.common.bus import open_bus
from condorbus.common.config.settings import Config
from condorbus.common.messages.events import DISCOVERY, Poll
from condorbus.common.messages.message import encode
from condorbus.common.messages.topics import DEAD, LIVE
from condorbus.common.system import clock
from condorbus.consumers.export.metrics.exporters import Prometheus
from condorbus.consumers.export.metrics.feeds import Follower
from condorbus.consumers.hostmap.mapper import HostMapper
from condorbus.consumers.hostmap.stored import stored_entries
from condorbus.consumers.index.indexer import Indexer
from condorbus.consumers.runtime.runner import Runner
from condorbus.consumers.state.scopes import Scopes
from condorbus.consumers.store import open_store
from condorbus.consumers.store.local.segment import Segment
from condorbus.consumers.summaries.current import latest_rows
from condorbus.consumers.summaries.summariser import Summariser
from tests.support import Outbox, job, message, schedd, slot

START = time.time() - 20_000


def poll(kind, at, scope="", **fields):
    row = msgspec.to_builtins(Poll(ad_kind=kind, scope=scope, interval=60, **fields))
    return message([row], "poll", at, stream="event", scope=scope, keys=[f"{kind}#{scope}"])


def started(handler):
    handler.take_over()
    return handler


@pytest.fixture
def hear(store, monkeypatch):
    """Gives messages to the indexer and the summary consumer, at the time that they are dated."""
    handlers = [started(each(Config(), store, Outbox())) for each in (Indexer, Summariser)]

    def hear(*messages, now=None):
        for each in messages:
            monkeypatch.setattr(clock, "now", lambda at=now or each.observed_at: at)
            for handler in handlers:
                handler.handle(each)
        store.refresh()

    return hear


def total(store, kind):
    return next(row for row in latest_rows(store) if (row["kind"], row["by"]) == (kind, "total"))


def queue_of(name, count, at, schedds="ab"):
    jobs = [job(number, name, JobStatus=1) for number in range(count)]
    return message(jobs, "job", at, scope=name, schedds=list(schedds)), poll("job", at, name)


def test_a_schedd_that_falls_silent_makes_the_jobs_incomplete_once_its_figures_are_stale(hear, store):
    hear(*queue_of("a", 1, START), *queue_of("b", 2, START))
    seen = []
    for minute in range(1, 8):
        hear(*queue_of("a", 1, START + 60 * minute))
        seen.append((total(store, "jobs")["complete"], total(store, "jobs")["missing"]))
    assert (seen[0], seen[-1]) == ((True, []), (False, ["b"]))
    hear(*queue_of("b", 2, START + 480), *queue_of("a", 1, START + 480))
    assert total(store, "jobs").items() >= {"complete": True, "jobs": 3}.items()


def test_the_jobs_are_incomplete_and_old_when_every_schedd_falls_silent(hear, store, monkeypatch):
    hear(*queue_of("a", 1, START), *queue_of("b", 2, START))
    assert total(store, "jobs")["complete"]
    monkeypatch.setattr(clock, "now", lambda: START + 600)
    assert total(store, "jobs").items() >= {"complete": False, "age": 600}.items()


def test_a_message_dated_in_the_future_freezes_nothing(hear, store, stored):
    hear(*queue_of("a", 1, START), *queue_of("b", 1, START))
    hear(*queue_of("a", 9, START + 10**7), message([slot("x")], at=START + 10**7), now=START + 1)
    for minute in (1, 2):
        at = START + 60 * minute
        hear(*queue_of("a", 2, at), *queue_of("b", 1, at), message([slot("y"), slot("z")], at=at))
    assert (total(store, "jobs")["jobs"], len(stored("current-job"))) == (3, 3)
    assert (total(store, "slots")["slots"], list(stored("current-slot"))) == (2, ["y", "z"])


def test_a_message_that_cannot_be_handled_leaves_other_pools_snapshots_intact(configure):
    config = configure()

    class Fragile(Indexer):
        def handle(self, message):
            if message.pool == "bad":
                raise KeyError("boom")
            super().handle(message)

    with closing(open_bus(config)) as bus, closing(open_store(config)) as store:
        bus.declare()
        for each in (
            message([slot("gone")], at=START),
            message([slot("a")], at=START + 60, batches=None),
            message([slot("x")], at=START + 60, pool="bad"),
            message([slot("b")], at=START + 60, batch=1, batches=2),
        ):
            bus.publish(encode(each))
        runner = Runner(config, LIVE, Fragile(config, store, Outbox()), threading.Event())
        runner.drain()
        runner.run()
        assert bus.depth(DEAD).messages == 1
        assert [each["key"] for each in store.search("current-slot", order="key")] == ["a", "b"]


@pytest.mark.parametrize("is_new", [False, True], ids=["running", "just started"])
def test_the_host_map_and_metrics_doubt_a_young_collector_as_the_indexer_does(store, stored, is_new):
    gauges = Prometheus(print)
    indexer, mapper = (started(each(Config(), store, Outbox())) for each in (Indexer, HostMapper))
    follower = Follower(gauges, (), None, store)
    both = [schedd("a", "cm.example.org"), schedd("b", "cm.example.org")]
    for handler in (indexer, mapper, follower):
        handler.handle(message(both, "schedd", START))
    if is_new:
        mapper, follower = started(mapper), Follower(gauges, (), None, store)

    def after(**fields):
        for handler in (indexer, mapper, follower):
            handler.handle(message(both[:1], "schedd", **fields))
        store.refresh()
        entries = stored_entries(store, Config().hostmap).values()
        is_complete = 'condorbus_snapshot_complete{kind="schedds",pool="p"} 1.0' in gauges.text()
        return (
            len(stored("current-schedd")),
            sum(bool(each.listed_by) for entry in entries for each in entry.schedds),
            is_complete,
        )

    assert after(at=START + 60, young_since=START + 30) == (2, 2, False)
    assert after(at=START + 2000) == (1, 1, True)


def test_taking_over_reads_each_stored_job_once(configure, monkeypatch):
    def read(segment, *arguments, read=Segment.read):
        for each in read(segment, *arguments):
            seen.extend([each] if segment.index == "current-job" else [])
            yield each

    monkeypatch.setattr("condorbus.consumers.index.current.FIRST_RELOAD_SECONDS", 3600)
    monkeypatch.setattr(Segment, "read", read)
    config, queues = configure(), [[job(n, f"s{at}") for n in range(20)] for at in range(30)]
    with closing(open_store(config)) as store:
        for at in (START, START + 60):
            indexer, seen = started(Indexer(config, store, Outbox())), []
            for number, jobs in enumerate(queues):
                indexer.handle(message(jobs, "job", at, scope=f"s{number}"))
    assert len(seen) == 600


def discovery(at, schedds=(), **fields):
    return msgspec.structs.replace(poll(DISCOVERY, at, **fields), schedds=list(schedds))


@pytest.mark.parametrize(
    "how", [{"ok": False}, {"complete": False}, {}], ids=["failed", "partial", "no jobs read"]
)
@pytest.mark.parametrize("after", [30, 900])
def test_a_discovery_that_lists_no_schedd_does_not_empty_the_jobs(hear, store, how, after):
    hear(*queue_of("a", 1, START), *queue_of("b", 2, START), discovery(START + after, **how))
    assert total(store, "jobs").items() >= {"jobs": 3, "complete": after == 30}.items()


def test_a_schedd_that_has_left_is_forgotten(hear, store):
    hear(
        *queue_of("a", 1, START),
        *queue_of("b", 2, START),
        discovery(START + 30, "a"),
        *queue_of("a", 1, START + 60, "a"),
    )
    assert total(store, "jobs").items() >= {"jobs": 1, "complete": True}.items()
    hear(discovery(START + 4000, "a"))
    assert [row.scope for row in Scopes(store, "summarised", list).rows("p")] == ["a"]
    hear(discovery(START + 4060))
    assert total(store, "jobs").items() >= {"jobs": 0, "complete": True}.items()


def test_summaries_are_not_old_because_the_indexer_has_stopped(hear, store, monkeypatch):
    hear(
        *queue_of("a", 1, START),
        *queue_of("b", 2, START),
        message([slot("x")], at=START),
        poll("slot", START),
    )
    monkeypatch.setattr(clock, "now", lambda: START + 900)
    summariser = started(Summariser(Config(), store, Outbox()))
    for each in (*queue_of("a", 1, START + 900), *queue_of("b", 2, START + 900), message([], at=START + 900)):
        summariser.handle(each)
    store.refresh()
    assert {("old" in row, row["complete"]) for row in latest_rows(store)} == {(False, True)}
