"""A RabbitMQ cluster whose nodes die, with the accounts of docs/security.md."""

import re
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import count
from uuid import uuid4

import pytest

from condorbus.common.bus import open_bus
from condorbus.common.bus.rabbitmq import broker, locks
from condorbus.common.config.settings import Config
from condorbus.common.errors import UnavailableError
from condorbus.common.messages.message import encode
from condorbus.common.messages.topics import HISTORY_LOG, OWNER
from condorbus.consumers import subscribe
from condorbus.producers.service.locks import TAKEN
from tests.security.test_accounts import NS, PIPELINE, SITE, SUBSCRIBER
from tests.servers.install import IS_MATRIX
from tests.servers.rabbitmq import Cluster
from tests.servers.server import wait_for
from tests.support import ROOT, Cli, append_history, job, message, slot

pytestmark = [
    pytest.mark.skipif(not IS_MATRIX, reason="`make matrix` runs it"),
    pytest.mark.xdist_group("cluster"),
]
PROMISED_SECONDS = 60
[TICK_SECONDS] = re.findall(r"^net_ticktime = (.*)", (ROOT / "docs/deployment.md").read_text(), re.MULTILINE)
BILLING = """
import logging, sys
from condorbus.consumers import subscribe
logging.basicConfig(level="INFO")
with subscribe(sys.argv[2], name=sys.argv[1]) as messages:
    print("Listening", file=sys.stderr)
    for message in messages:
        print(*message.keys, flush=True)
"""


def url(user, *nodes):
    return f"amqp://{user}:hunter2@{','.join(f'127.0.0.1:{node.port}' for node in nodes)}/{NS}"


def connect(user, *nodes):
    return closing(open_bus(Config(broker=url(user, *nodes), origin="test")))


def eventually(action):
    def works():
        with suppress(UnavailableError):
            return [action()]

    return wait_for(works, "the cluster to answer")[0]


@pytest.fixture(scope="module")
def nodes():
    """The fourth joined after the queues and logs were made, and so has no replicas."""
    with Cluster(net_ticktime=TICK_SECONDS) as cluster:
        first, *_ = [cluster.add_node() for _ in range(3)]
        first.control("add_vhost", NS)
        for user in ("pipeline", "north", "alice"):
            first.control("add_user", user, "hunter2")
        first.run(["sh", "-c", PIPELINE])
        with connect("pipeline", first) as bus:
            bus.declare()
        first.run(["sh", "-c", SITE + SUBSCRIBER])
        cluster.add_node()
        yield cluster.nodes


@pytest.fixture
def cli(tmp_path):
    def make(user, *nodes):
        (directory := tmp_path / uuid4().hex).mkdir()
        config = Config(broker=url(user, *nodes), data_dir=str(directory), origin="test")
        return resources.enter_context(Cli(config, directory))

    with ExitStack() as resources:
        yield make


def test_a_subscriber_on_a_node_with_no_replica_goes_to_another_or_is_told_the_command(nodes, cli):
    late = nodes[3]
    with connect("north", late) as bus:
        bus.publish(encode(message([job(900)], "history", stream="record", pool="north-gpu")))
    done = cli("alice", late, nodes[0])("tail", "record.north-gpu.history", "--since", "1h", "--count", 1)
    assert job(900)["GlobalJobId"] in done.stdout
    with subscribe(
        "record.north-gpu.*", name="alice.late", since="1h", broker=url("alice", late, nodes[0])
    ) as each:
        assert next(each).ads == [job(900)]

    with connect("alice", late) as bus:
        with pytest.raises(UnavailableError, match="no running replica") as caught:
            bus.log(HISTORY_LOG).last()
        command = str(caught.value).partition("run there: ")[2].replace("NODE", late.name)
        late.run(["sh", "-c", command])
        assert eventually(bus.log(HISTORY_LOG).last).envelope.routing_key == "record.north-gpu.history"


@contextmanager
def killed(node):
    node.stop()
    try:
        yield
    finally:
        node.start()


@contextmanager
def frozen(node):
    """As when its machine loses power or its network: no connection is reset."""
    node.signal(signal.SIGSTOP)
    try:
        yield
    finally:
        node.signal(signal.SIGCONT)


def says(process, words):
    wait_for(lambda: words in process.err.read_text(), f"{words!r} in {process.err}")
    return process


@contextmanager
def billing(cli, name, pattern="record.north.history"):
    out, err = cli.directory / "out", cli.directory / "err"
    with out.open("w") as stdout, err.open("w") as stderr:
        command = [sys.executable, "-c", BILLING, name, pattern]
        with subprocess.Popen(command, env=cli.environment, stdout=stdout, stderr=stderr) as process:
            process.out, process.err = out, err
            try:
                yield says(process, "Listening")
            finally:
                process.kill()


@pytest.mark.parametrize(("dead", "at"), [(killed, 0), (frozen, 1)])
def test_all_goes_on_within_a_minute_of_a_nodes_death_and_after_its_return(nodes, cli, tmp_path, dead, at):
    doomed, other = nodes[at], nodes[2]
    history, name, numbers = tmp_path / "history", f"alice.{dead.__name__}", count(100 * at)

    def finish_job():
        append_history(history, [ad := job(next(numbers))])
        return ad["GlobalJobId"]

    def producer(*nodes):
        (site := cli("north", *nodes)).write_config(
            f"kinds = ['history']\npools.north.ads.history = {{interval = 1, files.ap = '{history}'}}"
        )
        return site.start("produce")

    def reaches(key, *processes):
        for each in processes:
            wait_for(lambda each=each: key in each.out.read_text(), f"{key} in {each.out}")

    with ExitStack() as stack:
        centre = cli("pipeline", doomed, other)
        centre("init", "--adopt-queues")
        centre.start("consume", "index")
        tail = says(cli("alice", doomed, other).start("tail", "#"), "Listening")
        # Its queue stays behind, and must not make the broker refuse what is published.
        says(cli("alice", doomed).start("tail", "#"), "Listening")
        old_biller = stack.enter_context(billing(cli("alice", doomed), name))
        new_biller = says(stack.enter_context(billing(cli("alice", other), name)), "stands by")
        unmoved = stack.enter_context(billing(cli("alice", other), f"{name}.unmoved"))
        # These have no lock. Their queue gives its messages to one of them.
        _, new_watcher = (
            stack.enter_context(billing(cli("alice", node), f"{name}.slots", "snapshot.*.slot"))
            for node in (doomed, other)
        )
        key = finish_job()
        old_producer = producer(doomed)
        reaches(key, tail, old_biller, unmoved)
        new_producer = says(producer(doomed, other), TAKEN)
        assert stack.enter_context(connect("pipeline", doomed)).hold(f"{OWNER.name}.turn")

        with dead(doomed):
            died_at, key = time.monotonic(), finish_job()
            reaches(key, new_biller)
            print(f"The standbys took over after {time.monotonic() - died_at:.0f} s")
            with connect("pipeline", other) as bus:
                eventually(lambda: bus.publish(encode(message([slot(name)], pool="north"))))
            reaches(name, new_watcher)
            reaches(key, tail, unmoved)
            print(f"The subscribers' queues went on after {(taken := time.monotonic() - died_at):.0f} s")
            assert taken < PROMISED_SECONDS
            wait_for(lambda: key in "".join(centre.keys("history")), "the indexer")
            wait_for(lambda: name in centre.keys("slot"), "the indexer of live ads")
            print(f"The indexer went on after {time.monotonic() - died_at:.0f} s")
            logged = len(new_producer.err.read_text())

        says(old_producer, "not free yet")
        says(old_biller, "stands by")
        reaches(key := finish_job(), new_biller, tail, unmoved)
        says(old_producer, TAKEN)
        assert key not in old_biller.out.read_text()
        assert "lock" not in new_producer.err.read_text()[logged:]
        assert new_biller.err.read_text().count("stands by") == 1

        new_producer.kill()
        new_biller.kill()
        reaches(finish_job(), old_biller)


def test_a_single_run_takes_the_locks_of_a_dead_node(nodes, cli, tmp_path):
    append_history(tmp_path / "history", [job(800)])
    (site := cli("north", nodes[1], nodes[0])).write_config(
        f"kinds = ['history']\npools.north-gpu.ads.history.files.ap = '{tmp_path}/history'"
    )
    with connect("north", nodes[1]) as bus:
        assert bus.hold("lock.north-gpu.0")
        assert TAKEN in site("produce", "--once", expect=1).stderr
        with killed(nodes[1]):
            for read in (1, 0):
                assert f"history\t{read}\tok" in site("produce", "--once").stdout


def test_a_holder_that_was_taken_for_dead_gives_way_though_its_connection_lasted(nodes, monkeypatch):
    monkeypatch.setattr(broker, "HEARTBEAT_SECONDS", 300)
    monkeypatch.setattr(locks, "DEAD_SECONDS", 5)
    with connect("north", nodes[3]) as old, connect("north", nodes[0]) as new:
        assert old.hold("lock.north.7")
        with frozen(nodes[3]):
            wait_for(lambda: eventually(lambda: new.hold("lock.north.7")), "the lock to pass on")
            # Until the other nodes have given it up, too.
            time.sleep(1.5 * int(TICK_SECONDS))

        def is_settled():
            assert new.hold("lock.north.7")
            return not eventually(lambda: old.hold("lock.north.7"))

        wait_for(is_settled, "the old holder to notice")
        assert is_settled()
