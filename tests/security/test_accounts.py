"""The RabbitMQ accounts of docs/security.md, with the very permissions that it prints."""

import re
import shlex
from contextlib import ExitStack, closing, suppress

import amqp
import kombu
import pytest

from condorbus.common.bus import open_bus
from condorbus.common.config.settings import Config
from condorbus.common.errors import AccessDeniedError, UnavailableError
from condorbus.common.messages.message import Envelope, encode
from condorbus.common.messages.topics import (
    DEAD,
    HISTORY_LOG,
    LIVE,
    OWNER,
    QUEUES,
    RECORDS,
    Queue,
    refill_queue,
)
from condorbus.common.units import MIB
from condorbus.consumers import subscribe
from tests.servers.server import wait_for
from tests.support import ROOT, Cli, append_history, delete_queue, job, message

NS = "condorbus"
RECORD = Envelope("record.north.history", b"{}")


def documented_steps():
    """The page's blocks of commands for the broker, in order."""
    text = (ROOT / "docs/security.md").read_text().partition("## RabbitMQ accounts")[2]
    return re.findall(r"```sh\n(.*?)```", text, re.DOTALL)


PIPELINE, INIT, SITE, LOCK_OUT, SUBSCRIBER = documented_steps()


@pytest.fixture(scope="module")
def accounts(broker, tmp_path_factory):
    users = ("pipeline", "north", "alice")
    urls = {user: f"amqp://{user}:hunter2@127.0.0.1:{broker.port}/{NS}" for user in users}
    broker.control("add_vhost", NS)
    for user in users:
        broker.control("add_user", user, "hunter2")
    broker.run(["sh", "-c", PIPELINE])
    assert INIT == "condorbus init\n"
    directory = tmp_path_factory.mktemp("init")
    Cli(Config(broker=urls["pipeline"], data_dir=str(directory)), directory)("init")
    for step in (SITE, SUBSCRIBER):
        broker.run(["sh", "-c", step])
    return urls


class Account:
    def __init__(self, url, directory, resources):
        directory.mkdir()
        self.config = Config(broker=url, data_dir=str(directory), origin="test")
        self.cli = resources.enter_context(Cli(self.config, directory))
        self.bus = resources.enter_context(closing(open_bus(self.config)))

    def do(self, method, *arguments, **more):
        """One AMQP method, as any other client would send it."""
        with kombu.Connection(self.config.broker) as connection:
            return getattr(connection.channel(), method)(*arguments, **more)

    def may(self, method, *arguments, **more):
        try:
            self.do(method, *arguments, **more)
        except amqp.exceptions.AccessRefused:
            return False
        return True

    def may_publish(self, exchange, key, **headers):
        message = amqp.Message(b"{}", application_headers=headers)
        return self.may("basic_publish_confirm", message, exchange, key, confirm_timeout=60)


@pytest.fixture
def account(accounts, tmp_path):
    with ExitStack() as resources:
        yield lambda user: Account(accounts[user], tmp_path / user, resources)


@pytest.fixture
def pipeline(account):
    pipeline = account("pipeline")
    pipeline.bus.declare()
    delete_queue(pipeline.config, OWNER)
    for queue in QUEUES:
        pipeline.do("queue_purge", f"{NS}.{queue.name}")
    return pipeline


@pytest.fixture
def north(account):
    return account("north")


@pytest.fixture
def alice(account):
    return account("alice")


def test_a_site_is_never_unrestricted_while_the_exchange_is_replaced(broker, pipeline, north):
    def may_publish(pool):
        with suppress(amqp.exceptions.NotAllowed):
            return north.may_publish(NS, f"record.{pool}.history")
        return False

    north.bus.publish(RECORD)
    broker.run(["sh", "-c", LOCK_OUT])
    pipeline.do("exchange_delete", NS)
    # Too early, which RabbitMQ 4.3 refuses and 4.2 does not.
    broker.run(["sh", "-c", f"{SITE}true"])
    pipeline.bus.declare()
    assert not may_publish("south")
    with pytest.raises(UnavailableError):
        north.bus.publish(Envelope("record.south.history", b"{}"))

    broker.run(["sh", "-c", LOCK_OUT + "true"])
    failing = 'rabbitmqctl() { [ "$1" != set_topic_permissions ] && command rabbitmqctl "$@"; }'
    broker.run(["sh", "-c", f"{failing}\n{SITE}true"])
    assert not may_publish("north")
    broker.run(["sh", "-c", SITE])
    assert (may_publish("north"), may_publish("south")) == (True, False)


def test_a_producer_says_to_run_init_and_then_works(pipeline, north, alice, plain_pool):
    for queue in QUEUES:
        delete_queue(pipeline.config, queue)
    produce = ("produce", "--once", "--pool", f"north={plain_pool.address}", "--kinds", "schedd,job,history")
    [line] = north.cli(*produce, expect=1).stderr.splitlines()
    assert "may not declare queues" in line
    assert "run `condorbus init`" in line

    pipeline.cli("init")
    seen = alice.cli.tail("record.#")
    (plain_pool.spool / "history").unlink(missing_ok=True)
    for numbers in (range(5), range(5, 8)):
        append_history(plain_pool.spool / "history", map(job, numbers))
        done = north.cli(*produce)
        assert f"north\thistory\t{len(numbers)}\tok" in done.stdout
        assert done.stderr == ""
    wait_for(lambda: sum(len(each["ads"]) for each in seen()) == 8, "the subscriber to see the records")

    # These permissions let the indexer ask for what went with the queue.
    assert delete_queue(pipeline.config, RECORDS) > 0
    pipeline.bus.declare()
    north.cli(*produce)
    pipeline.cli("consume", "index", "--drain")
    assert "north\thistory\t8\tok" in north.cli(*produce).stdout
    told = alice.cli.tail("event.*.finding")
    (pipeline.cli.directory / "rule.toml").write_text(
        "rules.ended = {kind = 'history', since = '9999d', above = 1, after = 0}"
    )
    for role in ("index", "hostmap", "summary", "notify"):
        pipeline.cli("consume", role, "--drain", "--config", "rule.toml")
    wait_for(lambda: any(each["ads"][0]["rule"] == "ended" for each in told()), "the finding")
    assert len(pipeline.cli.keys("history")) == 8
    assert pipeline.cli.json("status")["pools"][0]["pool"] == "north"


def test_an_account_that_cannot_read_requests_still_gets_the_gap_and_its_remedy(broker, pipeline, tmp_path):
    broker.control("add_user", "old", "hunter2")
    witness = r"^condorbus\.(lock|witness)\.old\.[0-9a-f]+$"
    broker.control("set_permissions", "-p", NS, "old", witness, r"^condorbus(\.v1\.records)?$", witness)
    append_history(tmp_path / "history", map(job, range(5)))
    with ExitStack() as resources:
        old = Account(f"amqp://old:hunter2@127.0.0.1:{broker.port}/{NS}", tmp_path / "old", resources).cli
        old.write_config(f"kinds = ['history']\npools.old.ads.history.files.ap = '{tmp_path}/history'")
        assert "the indexer cannot ask for lost records" in old("produce", "--once").stderr
        pipeline.do("queue_purge", f"{NS}.{RECORDS.name}")
        old("produce", "--once")
        pipeline.cli("consume", "index", "--drain")
        [gap] = pipeline.cli.json("status")["gaps"]
        assert gap["missing"] == 5
        old(*re.search("`condorbus (.*)`", gap["remedy"])[1].split())
        old("produce", "--once")
    pipeline.cli("consume", "index", "--drain")
    assert (len(pipeline.cli.keys("history")), pipeline.cli.json("status")["gaps"]) == (5, [])


def test_a_producer_given_another_sites_pool_is_told_so(pipeline, north, plain_pool):
    done = north.cli("produce", "--once", "--pool", f"south={plain_pool.address}", expect=1)
    [line] = done.stderr.splitlines()
    assert "lock.south" in line
    assert "refused for user 'north'" in line
    assert pipeline.bus.depth(LIVE).messages == 0


def test_a_producer_can_publish_only_its_own_pools(pipeline, north):
    for key in (
        "record.south.history",
        "snapshot.northern.slot",
        "summary.north.slots",
        "hostmap.north.schedd",
    ):
        assert not north.may_publish(NS, key), key
    for exchange in ("", f"{NS}.dead"):
        assert not north.may_publish(exchange, f"{NS}.{RECORDS.name}"), exchange
    assert not north.may_publish(NS, "record.north.history", CC=["record.south.history"])
    assert [pipeline.bus.depth(queue).messages for queue in QUEUES] == [0] * len(QUEUES)
    for key in ("record.north.history", "snapshot.north-gpu.slot"):
        assert north.may_publish(NS, key), key
    wait_for(lambda: [pipeline.bus.depth(q).messages for q in (RECORDS, LIVE)] == [1, 1], "its own messages")


def test_a_producer_can_read_nothing_and_hold_no_other_pool(pipeline, north):
    assert north.bus.hold("lock.north.0")
    assert not north.may("queue_declare", f"{NS}.lock.south.0", exclusive=True)
    assert not north.may("queue_declare", f"{NS}.tail.0a", exclusive=True)
    pipeline.bus.add_queue(refill_queue("south", 0))
    assert not north.may("basic_get", f"{NS}.v1.refill.south.0")
    assert not north.may("queue_bind", f"{NS}.lock.north.0", NS, "#")
    assert not north.may("queue_unbind", f"{NS}.{RECORDS.name}", NS, "record.#")


def test_neither_can_touch_the_pipelines_queues(pipeline, north, alice):
    for each in (north, alice):
        assert not each.may("exchange_delete", NS)
        for queue in QUEUES:
            for method in ("basic_get", "queue_purge", "queue_delete"):
                assert not each.may(method, f"{NS}.{queue.name}"), (method, queue.name)


def test_a_refusal_costs_a_producer_neither_its_lock_nor_its_next_message(pipeline, north):
    assert north.bus.hold("lock.north.0")
    north.bus.declare()
    with pytest.raises(AccessDeniedError, match="refill"):
        north.bus.take(refill_queue("south", 0))
    with pytest.raises(AccessDeniedError, match=r"lock\.south"):
        north.bus.hold("lock.south.0")
    with pytest.raises(AccessDeniedError, match=r"record\.south\.history"):
        north.bus.publish(Envelope("record.south.history", b"{}"))
    north.bus.publish(RECORD)
    assert not pipeline.bus.hold("lock.north.0")
    assert pipeline.bus.listen(RECORDS).get(60).envelope == RECORD


def test_a_subscriber_reads_from_a_durable_queue_and_gets_past_a_bad_message(pipeline, north, alice, caplog):
    queue = Queue("sub.alice.billing", ("record.#",), MIB)
    alice.bus.declare()
    alice.bus.listen(queue).close()
    for body in (b"bad", b"good"):
        north.bus.publish(RECORD._replace(body=body))
    inbox = alice.bus.listen(queue)
    inbox.dead_letter(inbox.get(60), "it is no JSON")
    assert inbox.get(60).envelope.body == b"good"
    assert "dropped instead: it is no JSON" in caplog.text
    assert pipeline.bus.depth(DEAD).messages == 0


def test_a_subscriber_can_only_read(pipeline, alice):
    for exchange in (NS, "", f"{NS}.dead"):
        assert not alice.may_publish(exchange, "record.north.history"), exchange
    assert not alice.may("queue_declare", f"{NS}.lock.north.0", exclusive=True)
    assert not alice.may("queue_bind", f"{NS}.{LIVE.name}", NS, "#")
    pipeline.bus.listen(Queue("sub.alicette", ("#",), MIB)).close()
    for method in ("basic_get", "queue_delete"):
        assert not alice.may(method, f"{NS}.sub.alicette")
    with pytest.raises(AccessDeniedError, match="refused for user 'alice'"):
        alice.bus.publish(RECORD)


def test_the_pipeline_buries_and_replays(pipeline, north):
    north.bus.publish(RECORD)
    inbox = pipeline.bus.listen(RECORDS)
    inbox.dead_letter(inbox.get(60), "for the test")
    inbox.close()
    wait_for(lambda: pipeline.bus.depth(DEAD).messages, "the dead letter")
    assert [pipeline.bus.send_back(letter) for letter in pipeline.bus.dead_letters()] == [True]
    assert pipeline.bus.listen(RECORDS).get(60).envelope == RECORD


def test_a_subscriber_can_subscribe_under_her_own_names_alone(accounts, pipeline):
    for name in (None, "alice", "alice.alerts"):
        with subscribe("summary.north.*", name=name, broker=accounts["alice"], timeout=60) as messages:
            pipeline.bus.publish(encode(message([], "slots", stream="summary", pool="north")))
            assert next(messages).pool == "north"
    with pytest.raises(AccessDeniedError, match=r"sub\.bob"):
        subscribe("#", name="bob", broker=accounts["alice"])


def test_a_subscriber_who_may_not_read_the_log_is_told_the_line_that_lets_her(broker, pipeline, north, alice):
    def follow(**more):
        return subscribe("record.*.history", name="alice.log", config=alice.config, timeout=60, **more)

    broker.run(["sh", "-c", SUBSCRIBER.replace(r"|v1\.log\.[a-z]+", "")])
    try:
        with pytest.raises(AccessDeniedError, match="may not read the log") as caught:
            follow()
        line = str(caught.value).partition("run there: ")[2]
        assert shlex.split(line) == shlex.split(SUBSCRIBER.replace("\\\n", ""))
        assert line in alice.cli("tail", "record.#", "--since", "1h", expect=1).stderr
    finally:
        broker.run(["sh", "-c", SUBSCRIBER])
    follow().close()
    north.bus.publish(encode(message([job(1)], "history", stream="record", pool="north")))
    with follow() as messages:
        assert next(messages).ads == [job(1)]
    assert not alice.may_publish(f"{NS}.{HISTORY_LOG.name}", "record.north.history")
    assert not alice.may("queue_delete", f"{NS}.{HISTORY_LOG.name}")
