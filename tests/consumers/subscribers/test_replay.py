"""Subscribers of records, which come from the log."""

import json
import os
import sqlite3
import subprocess
import sys
import textwrap
import threading
import time
from contextlib import closing, suppress
from itertools import islice

import msgspec
import pytest

from condorbus.common.bus import open_bus
from condorbus.common.bus.rabbitmq.inbox import AmqpInbox
from condorbus.common.config.settings import RecordLog
from condorbus.common.errors import MissedError, UsageError
from condorbus.common.messages.message import Envelope, encode
from condorbus.common.messages.topics import HISTORY_LOG, RECORDS, subscriber_queue
from condorbus.common.system.retry import persist
from condorbus.consumers import subscribe
from tests.servers.relay import Relay
from tests.servers.server import PATIENCE, wait_for
from tests.support import ROOT, Cli, append_history, delete_log, job, message, slot

HISTORY = "record.*.history"
SIZE = 1 << 18


@pytest.fixture
def bus(each_bus):
    with closing(open_bus(msgspec.structs.replace(each_bus, record_log=RecordLog(size=SIZE)))) as bus:
        bus.declare()
        yield bus


@pytest.fixture
def follow(each_bus):
    return lambda *patterns, **more: subscribe(
        *patterns or [HISTORY], config=each_bus, **{"timeout": PATIENCE} | more
    )


def send(bus, *numbers, kind="history", pool="p", **attributes):
    for number in numbers:
        bus.publish(encode(message([job(number, **attributes)], kind, stream="record", pool=pool)))


def take(messages, count):
    return [10 * each.ads[0]["ClusterId"] + each.ads[0]["ProcId"] for each in islice(messages, count)]


def overflow(bus):
    """Until all that the log has now is gone."""
    log = bus.log(HISTORY_LOG)
    last = log.last().offset
    send(bus, *range(100, 140), Filler=os.urandom(8000).hex())
    wait_for(lambda: log.first().offset > last + 1, "the oldest to go")


def test_a_name_goes_on_where_it_stopped_and_since_is_for_a_new_one(bus, follow, caplog):
    send(bus, 1)
    follow(name="now").close()
    with follow(name="past", since="7d") as messages:
        send(bus, 2, 3)
        assert take(messages, 1) == [1]
    assert "reaches back to" in caplog.text
    with pytest.raises(KeyError), follow(name="past", since="7d") as messages:
        assert take(messages, 2) == [2, 3]
        raise KeyError
    send(bus, 4)
    with follow(name="past", since="7d") as past, follow(name="now", since="7d") as now:
        assert (take(past, 2), take(now, 3)) == ([3, 4], [2, 3, 4])


def test_a_cursor_goes_on_after_its_message_in_each_log(bus, follow):
    with follow("record.p.*") as messages:
        send(bus, 1, 2)
        send(bus, 9, pool="q")
        send(bus, 3, 4, kind="epoch")
        found = list(islice(messages, 4))
    send(bus, 5)
    numbers = take(found, 4)
    assert sorted(numbers) == [1, 2, 3, 4]
    for at, each in enumerate(found):
        with follow("record.p.*", after=each.cursor, since=0, name="moved") as messages:
            assert sorted(take(messages, 4 - at)) == sorted([*numbers[at + 1 :], 5])
    with pytest.raises(UsageError, match="not a cursor"):
        follow(after=found[0].cursor[:-5])
    with pytest.raises(UsageError, match="only records"):
        follow("snapshot.*.slot", since="1h")


def test_a_place_that_has_left_the_log_is_an_error_until_it_is_moved(bus, follow):
    began = time.time()
    with follow(name="away") as messages:
        send(bus, 1)
        cursor = next(messages).cursor
    overflow(bus)
    for how in ({"name": "away"}, {"name": "away"}, {"after": cursor}):
        with follow(**how) as messages, pytest.raises(MissedError, match=r"from 20.* to 20") as caught:
            next(messages)
    missed = caught.value
    assert int(began) <= missed.start < missed.end <= time.time() + 1
    assert f"after={missed.cursor!r}" in str(missed)

    def go_on():
        follow(name="away", after=missed.cursor).close()
        # A broker drops in the background, and may not have finished.
        with suppress(MissedError), follow(name="away") as messages:
            [oldest] = take(messages, 1)
            return [oldest, *take(messages, 139 - oldest)]

    rest = wait_for(go_on, "the rest")
    assert rest == list(range(140 - len(rest), 140))
    assert len(rest) > 10


def test_a_reader_that_the_log_overtakes_is_told(bus, follow):
    with follow() as messages, pytest.raises(MissedError):
        # More than a broker sends ahead.
        for _ in range(3):
            overflow(bus)
        take(messages, 120)


@pytest.mark.parametrize("count", [0, 20], ids=["shorter", "longer"])
def test_a_log_that_was_made_anew_is_a_miss(bus, each_bus, follow, count):
    with follow(name="away") as away, follow() as live:
        send(bus, 1, 2, 3, 4, 5, 6)
        assert take(away, 6) == take(live, 6) == [1, 2, 3, 4, 5, 6]
        away.ack()
        away.close()
        delete_log(each_bus, HISTORY_LOG)
        bus.declare()
        send(bus, *range(count))
        with pytest.raises(MissedError):
            next(live)
    with follow(name="away") as away, pytest.raises(MissedError):
        next(away)


def test_a_deleted_bus_file_is_a_miss_and_the_log_goes_on(configure):
    config = configure()
    with closing(open_bus(config)) as bus, subscribe(HISTORY, name="mine", config=config) as messages:
        send(bus, 1)
        (config.directory / "bus.sqlite").unlink()
        with closing(open_bus(config)) as indexer:
            indexer.listen(RECORDS).close()
        persist(lambda: send(bus, 2), threading.Event())
        with pytest.raises(MissedError) as caught:
            next(messages)
    with subscribe(HISTORY, name="mine", after=caught.value.cursor, config=config) as messages:
        assert take(messages, 1) == [2]


def test_a_subscriber_of_a_quiet_pool_keeps_its_place_among_busy_ones(bus, follow):
    follow("record.quiet.history", name="mine").close()
    for _ in range(4):
        send(bus, *range(10), Filler=os.urandom(8000).hex())
        assert list(follow("record.quiet.history", name="mine", timeout=0.1)) == []
    send(bus, 1, pool="quiet")
    with follow("record.quiet.history", name="mine") as messages:
        assert take(messages, 1) == [1]


def test_a_standby_carries_on_from_the_same_place(bus, each_bus, follow, tmp_path):
    elsewhere = (
        msgspec.structs.replace(each_bus, data_dir=str(tmp_path / "b")) if each_bus.broker else each_bus
    )
    with (
        follow(name="mine") as first,
        subscribe(HISTORY, name="mine", config=elsewhere, timeout=0.3) as second,
    ):
        send(bus, 1, 2, 3)
        assert take(first, 2) == [1, 2]
        assert list(second) == []
        first.close()
        assert [wait_for(lambda: take(second, 1), "a record") for _ in range(2)] == [[2], [3]]


def test_what_waits_in_a_queue_of_the_first_release_comes_first_and_once(bus, follow):
    queue = subscriber_queue(("*.p.*",), "old")
    bus.listen(queue).close()
    send(bus, 1, 2, 3)
    with follow("*.p.*", name="old") as messages:
        assert take(messages, 1) == [1]
    send(bus, 4)
    with follow("*.p.*", name="old") as messages:
        assert take(messages, 3) == [2, 3, 4]
        bus.publish(encode(message([slot("a")])))
        assert next(messages).keys == ["a"]
        send(bus, 5)
        assert take(messages, 1) == [5]


def test_what_is_on_its_way_from_that_queue_comes_first_too(bus, follow, monkeypatch):
    bus.listen(subscriber_queue(("*.p.*",), "old")).close()
    send(bus, 1)
    follow("*.p.*", name="old").close()
    send(bus, 2)
    get = AmqpInbox.get
    # The broker has sent it, so its queue is empty, but it reaches only one who waits.
    monkeypatch.setattr(AmqpInbox, "get", lambda inbox, timeout: get(inbox, timeout) if timeout else None)
    with follow("*.p.*", name="old") as messages:
        assert take(messages, 1) == [1]
        assert take(messages, 1) == [2]


def test_a_rejected_record_is_a_dead_letter_that_can_be_sent_back(bus, follow):
    with follow(name="mine") as messages:
        bus.publish(Envelope("record.p.history", b"not json"))
        send(bus, 1, 2)
        assert take(messages, 1) == [1]
        messages.reject("not now")
    letters = list(bus.dead_letters())
    assert [(each.from_queue, each.reason[:7]) for each in letters] == [
        ("sub.mine", "the bod"),
        ("sub.mine", "not now"),
    ]
    with follow(name="mine") as messages:
        assert take(messages, 1) == [2]
        assert bus.send_back(letters[1])
        assert take(messages, 1) == [1]


def test_even_a_subscriber_with_no_name_loses_no_record_to_an_outage(configure, rabbitmq):
    config = configure("rabbitmq")
    with Relay(rabbitmq.port) as relay, closing(open_bus(config)) as bus:
        url = f"amqp://127.0.0.1:{relay.port}/"
        with subscribe(HISTORY, broker=url, namespace=config.namespace) as messages:
            send(bus, 1)
            assert take(messages, 1) == [1]
            relay.cut(1)
            send(bus, 2, 3)
            assert take(messages, 2) == [2, 3]


def test_documents_have_the_derived_fields_of_the_ads_that_pass(configure):
    config = configure()
    with closing(open_bus(config)) as bus:
        bus.publish(encode(message([job(1), job(2, RequestCpus=4)], "history", stream="record")))
    with subscribe(HISTORY, since=0, where="CoreHr > 3", config=config) as messages:
        found = next(messages)
    assert [(each["key"], each["CoreHr"], each["pool"]) for each in found.documents] == [
        (*found.keys, 4, "p")
    ]
    assert found.ads == [job(2, RequestCpus=4)]


def test_tail_and_the_plain_client_replay_and_status_says_how_far(bus, each_bus, tmp_path):
    began = bus.log(HISTORY_LOG).first().at
    send(bus, 1, 2)
    keys = [job(number)["GlobalJobId"] for number in (1, 2)]
    with Cli(each_bus, tmp_path) as cli:
        lines = cli("tail", HISTORY, "--since", "1h", "--count", 2).stdout.splitlines()
        assert [json.loads(line)["keys"][0] for line in lines] == keys
        history, _ = cli.json("status")["logs"]
        assert (history["entries"] > 2, history["oldest_at"]) == (True, began)
    if each_bus.broker:
        command = [sys.executable, ROOT / "examples/plain_client.py"]
        with subprocess.Popen([*command, "1h"], env=cli.environment, stdout=subprocess.PIPE) as client:
            lines = [client.stdout.readline().split() for _ in keys]
            client.kill()
        assert [json.loads(key) for _, key in lines] == keys
        overflow(bus)
        done = subprocess.run([*command, lines[0][0]], env=cli.environment, capture_output=True, text=True)
        assert "the log no longer has the offset" in done.stderr


def test_the_billing_example_is_exact_through_kills_and_a_second_read(each_bus, tmp_path):
    bills, history = tmp_path / "bills.sqlite", tmp_path / "history"

    def charged(column="count(*)"):
        with closing(sqlite3.connect(bills, timeout=60)) as database:
            is_made = database.execute("SELECT 1 FROM sqlite_schema WHERE name = 'charges'").fetchall()
            return database.execute(f"SELECT {column} FROM charges").fetchone()[0] if is_made else 0

    def bill_until(count):
        command = [sys.executable, ROOT / "examples/billing.py", bills]
        with subprocess.Popen(command, env=cli.environment) as process:
            try:
                wait_for(lambda: process.poll() or charged() >= count, "the charges", pause=0.01)
                assert process.poll() is None
            finally:
                process.kill()

    with Cli(each_bus, tmp_path) as cli, closing(open_bus(each_bus)) as bus:
        cli.write_config(f'kinds = ["history"]\n[pools.p.ads.history]\nfiles = {{ ap = "{history}" }}')
        append_history(history, map(job, range(50)))
        cli("run", "--once")
        send(bus, *range(50, 200))
        bill_until(60)
        bill_until(120)
        append_history(history, [job(200, JobUniverse=7)])
        cli("run", "--once", "--since", "0")
        send(bus, 201)
        bill_until(201)
    shown = (ROOT / "docs/subscribing.md").read_text().partition("billing.py):\n\n```python\n")[2]
    assert textwrap.indent(shown[: shown.index("```")], "    ") in (ROOT / "examples/billing.py").read_text()
    assert (charged(), charged("sum(core_hours)")) == (201, 402)
