import re
import subprocess
import sys
import threading
import time
from contextlib import closing

import pytest

from condorbus.common.bus import open_bus
from condorbus.common.errors import AccessDeniedError, UnavailableError, UsageError
from condorbus.common.messages import topics
from condorbus.common.messages.message import Envelope, encode
from condorbus.common.messages.topics import Queue, subscriber_queue
from condorbus.consumers import subscribe
from condorbus.consumers.subscribers import joiner
from condorbus.producers.jobevents.rows import events_of
from condorbus.producers.jobevents.tally import Tally
from tests.servers.relay import Relay
from tests.servers.server import free_port, wait_for
from tests.support import ROOT, Cli, job, message, slot

PATTERN = "snapshot.*.slot"


@pytest.fixture
def bus(each_bus):
    with closing(open_bus(each_bus)) as bus:
        bus.declare()
        yield bus


@pytest.fixture
def follow(each_bus):
    return lambda pattern=PATTERN, **more: subscribe(pattern, config=each_bus, **{"timeout": 1} | more)


def send(bus, *names, **fields):
    for name in names:
        bus.publish(encode(message([slot(name)], **fields)))


def keys(messages):
    return ["".join(each.keys) for each in messages]


def test_messages_that_match_come_in_order_from_when_subscribe_returns(bus, follow):
    send(bus, "early")
    with follow() as messages:
        send(bus, "a", "b")
        send(bus, "other", kind="master")
        assert keys(messages) == ["a", "b"]


def test_a_name_keeps_what_came_meanwhile_and_what_was_not_finished(bus, follow):
    follow(name="mine").close()
    send(bus, "a", "b", "c", "d")
    with pytest.raises(KeyError), follow(name="mine") as messages:
        for each in messages:
            {"a": 1}[each.keys[0]]
    for each in follow(name="mine"):
        assert each.keys == ["b"]
        break
    with follow(name="mine") as messages:
        assert next(messages).keys == ["b"]
    assert keys(follow(name="mine")) == ["c", "d"]
    assert keys(follow(name="mine")) == []


def test_a_pattern_may_have_more_wildcards_than_a_broker_takes(bus, follow):
    with follow("#.#.#", name="mine") as messages:
        send(bus, "a")
        assert keys(messages) == ["a"]


def test_a_name_with_another_pattern_gets_only_that(bus, follow):
    follow(name="mine").close()
    with follow("snapshot.*.master", name="mine") as messages:
        send(bus, "a")
        send(bus, "b", kind="master")
        assert keys(messages) == ["b"]


def test_whole_snapshots_are_joined_whatever_is_repeated_mixed_in_or_lost(bus, follow, caplog):
    with follow(whole=True) as snapshots:
        send(bus, "lost", at=1, batches=None)
        send(bus, "a", "a", at=2, batches=None, complete=False)
        send(bus, "x", at=2, pool="q")
        send(bus, "b", at=2, batch=1, batches=2)
        bus.publish(encode(message([], at=3)))
        assert [(each.pool, each.keys, each.complete) for each in snapshots] == [
            ("q", ["x"], True),
            ("p", ["a", "b"], False),
            ("p", [], True),
        ]
    assert "only 1 batches came" in caplog.text
    assert (snapshots.superseded, snapshots.timed_out) == (1, 0)


def test_a_snapshot_that_never_ends_is_counted_and_does_not_come_again(bus, follow, monkeypatch, caplog):
    monkeypatch.setattr(joiner, "UNFINISHED_SECONDS", -1)
    with follow(name="mine", whole=True, timeout=None) as snapshots:
        send(bus, "lost", batches=None)
        send(bus, "x", pool="q")
        assert next(snapshots).keys == ["x"]
    assert (snapshots.superseded, snapshots.timed_out) == (0, 1)
    assert "1 timed out so far" in caplog.text
    assert keys(follow(name="mine")) == []


def test_a_whole_snapshot_comes_again_after_a_crash(bus, follow):
    first = follow(name="mine", whole=True)
    for number in range(20):
        send(bus, chr(97 + number), at=1, batch=number, batches=20 if number == 19 else None)
    assert len(next(first).ads) == 20
    first.close()
    assert keys(follow(name="mine", whole=True)) == ["abcdefghijklmnopqrst"]


def test_a_snapshot_of_more_batches_than_may_be_held_still_arrives(bus, follow, monkeypatch):
    monkeypatch.setattr(joiner, "HOLD_BATCHES", 2)
    first, unnamed = (follow(name=name, whole=True, timeout=None) for name in ("mine", None))
    for number, name in enumerate("abcde"):
        send(bus, name, at=1, batch=number, batches=5 if name == "e" else None)
    with closing(first), unnamed:
        assert keys([next(first), next(unnamed)]) == ["abcde"] * 2
    # None of its batches was acknowledged.
    with follow(name="mine", whole=True, timeout=None) as again:
        assert keys([next(again)]) == ["abcde"]


def test_a_bad_or_rejected_message_goes_to_the_dead_letters_and_the_loop_goes_on(bus, follow):
    with follow(name="mine") as messages:
        bus.publish(Envelope("snapshot.p.slot", b"not json"))
        send(bus, "a", "b")
        assert next(messages).keys == ["a"]
        messages.reject("not for me")
        assert keys(messages) == ["b"]
    letters = [(each.from_queue, each.reason[:10]) for each in bus.dead_letters()]
    assert letters == [("sub.mine", "the body i"), ("sub.mine", "not for me")]


def test_another_thread_can_end_the_loop(follow):
    messages = follow(timeout=None)
    threading.Timer(0.3, messages.close).start()
    assert list(messages) == []


def test_it_reconnects_and_loses_nothing(configure, rabbitmq):
    config = configure("rabbitmq")
    with Relay(rabbitmq.port) as relay, closing(open_bus(config)) as bus:
        url = f"amqp://127.0.0.1:{relay.port}/"
        with subscribe(PATTERN, name="mine", broker=url, namespace=config.namespace) as messages:
            send(bus, "a")
            assert next(messages).keys == ["a"]
            relay.cut(3)
            send(bus, "b")
            assert "b" in (each.keys[0] for each in messages)
            assert not relay.is_cutting


def test_work_that_outlasts_the_heartbeat_is_done_once(configure, monkeypatch):
    monkeypatch.setattr("condorbus.common.bus.rabbitmq.broker.HEARTBEAT_SECONDS", 2)
    config = configure("rabbitmq")
    with subscribe(PATTERN, name="mine", config=config, timeout=1) as messages:
        with closing(open_bus(config)) as bus:
            send(bus, "a")
        assert next(messages).keys == ["a"]
        time.sleep(8)
        assert keys(messages) == []


def test_an_abandoned_queue_is_bounded_and_a_broker_deletes_it(bus, each_bus, follow, monkeypatch):
    queue = subscriber_queue((PATTERN,), "gone")
    monkeypatch.setattr(topics, "MIB", 8)
    follow(name="gone").close()
    send(bus, *"abcdefghijklmnopqrstuvwxyz")
    assert 0 < bus.depth(queue).messages < 20
    assert keys(follow(name="gone"))[-1] == "z"
    if each_bus.broker:
        monkeypatch.setattr("condorbus.common.bus.rabbitmq.queues.ABANDONED_SECONDS", 1)
        queue = subscriber_queue((PATTERN,), "brief")
        follow(name="brief").close()
        # To ask after a queue counts as a use of it.
        wait_for(lambda: time.sleep(4) or bus.depth(queue) is None, "the queue to expire")
    else:
        # Only the clock could tell that it was abandoned, and a clock can jump.
        later = time.time() + 540 * 86400
        monkeypatch.setattr(time, "time", lambda: later)
        send(bus, "a")
        assert keys(follow(name="gone"))[-1] == "a"


def test_wrong_arguments_and_servers_are_told_at_once(rabbitmq, tmp_path):
    for patterns, more, words in (
        ((), {}, "needs a pattern"),
        (("slots",), {}, "can match nothing"),
        (("#",), {"name": "../x"}, "must be 1 to 100"),
        (("#",), {"timeout": 0}, "above 0"),
        (("#",), {"broker": "localhost"}, "amqp://"),
    ):
        with pytest.raises(UsageError, match=words):
            subscribe(*patterns, data_dir=tmp_path, **more)
    with pytest.raises(AccessDeniedError):
        subscribe("#", broker=rabbitmq.url.replace("guest@", "wrong@"))
    with pytest.raises(UnavailableError, match="refused"):
        subscribe("#", broker=f"amqp://127.0.0.1:{free_port()}/", timeout=0.5)


def start(cli, code, *blocked):
    """Runs a program in which these modules cannot be imported."""
    prelude = f"import sys; sys.modules.update(dict.fromkeys({blocked!r}))\n"
    out = cli.directory / "out.txt"
    with out.open("w") as file:
        process = subprocess.Popen(
            [sys.executable, "-u", "-c", prelude + code], env=cli.environment, cwd=cli.directory, stdout=file
        )
    cli._started.append(process)
    return lambda: out.read_text().splitlines()


def wait_for_reader(bus, name):
    wait_for(lambda: (bus.depth(Queue(f"sub.{name}", (), 0)) or (0, 0))[1], "the subscriber")


def test_the_five_lines_of_the_manual_work_without_the_bindings(bus, each_bus, tmp_path):
    code = re.search(r"```python\n(.*?)```", (ROOT / "docs/subscribing.md").read_text(), re.DOTALL)[1]
    assert len(code.splitlines()) <= 5
    with Cli(each_bus, tmp_path) as cli:
        lines = start(cli, code, "htcondor2", "classad2")
        wait_for(lambda: send(bus, "a") or lines(), "a line")
        assert lines()[0] == "p 1 of 1 slots are unclaimed"


def test_the_example_alerts_once_for_each_cause_even_across_a_restart(bus, each_bus, tmp_path):
    def hold(number, reason):
        ad = job(number, JobStatus=5, NumHolds=1, HoldReason=reason, Owner="ada")
        rows, _ = events_of(ad["GlobalJobId"], ad, Tally())
        bus.publish(encode(message(list(rows.values()), "job_event", stream="record", keys=list(rows))))

    def alert(number, cause):
        return f"p: jobs of 'ada' are held: {cause!r}, such as {job(number)['GlobalJobId']!r}"

    example = (ROOT / "examples/held_jobs.py").read_text()
    with Cli(each_bus, tmp_path) as cli:
        lines = start(cli, example, "htcondor2", "classad2")
        wait_for_reader(bus, "held-jobs")
        wait_for(lambda: hold(1, "over 2048 MB") or (tmp_path / "held_jobs.json").exists(), "an alert")
        assert lines() == [alert(1, "over * MB")]
    hold(2, "over 4096 MB")
    hold(3, "no\x1b file")
    with Cli(each_bus, tmp_path) as cli:
        lines = start(cli, example, "htcondor2", "classad2")
        assert wait_for(lines, "a second alert") == [alert(3, "no\x1b file")]


def test_the_plain_client_needs_none_of_our_code(make_cli, condor):
    cli, pool = make_cli("rabbitmq"), condor()
    pool.advertise(slot("a", State="Claimed", Cpus=3), slot("b"))
    cli("init")
    lines = start(cli, (ROOT / "examples/plain_client.py").read_text(), "condorbus", "kombu", "msgspec")
    with closing(open_bus(cli.config)) as bus:
        wait_for_reader(bus, "plain-client")
    for count, compress in enumerate(("true", "false"), 1):
        cli.write_config(f"compress = {compress}")
        cli("run", "--once", "--kinds", "slot", "--pool", f"p={pool.address}")
        wait_for(lambda wanted=count: lines() == ["p: 3 of 4 cores claimed"] * wanted, "the figures")


def test_records_are_not_held_back_for_the_rest_of_their_read(bus, follow):
    with follow("record.#", whole=True) as records:
        send(bus, "a", stream="record", kind="history", batches=None)
        assert keys(records) == ["a"]
