"""A command that only reads creates nothing, and root leaves nothing that the service's account cannot open."""

import json
import os
import shlex
from contextlib import closing
from pathlib import Path

import pytest

from condorbus.cli.catalog import ENTRIES
from condorbus.common.bus import open_bus
from condorbus.common.bus.earlylisteners import is_awaited
from condorbus.common.errors import UnavailableError
from condorbus.common.messages.topics import QUEUES, subscriber_queue
from condorbus.consumers import query, subscribe
from condorbus.consumers.store import open_store
from tests.consumers.web.test_server import serve
from tests.consumers.web.test_views import publish
from tests.producers.jobevents.jobs import POOL, Jobs
from tests.servers.server import free_port, wait_for
from tests.support import acting_as, append_history, http_get, job, message, needs_root, public_cli, slot

SERVICE = 54321
READERS = {
    "status": "",
    "query": "job",
    "summary": "",
    "usage": "--since 7d",
    "capacity": "",
    "report": "",
    "nodes": "",
    "slots": "",
    "why": "1.0",
    "fit": "--cpus 1",
    "wait": "1 --give-up 1",
    "check": "",
    "findings": "",
    "metrics": "--once",
    "schema": "",
    "kibana export": "",
    "backup": "file",
    "hostmap show": "",
    "hostmap export": "map.json",
    "dead-letters list": "",
}
LONG_LIVED = {"serve", "tail"}
WITH_A_SERVER = {"verify", "canary", "hostmap update", "kibana install"}
WRITERS = {"demo", "run", "import", "init", "produce", "consume", "rewrite", "forget", "rename"}
WRITERS |= {"restore", "hostmap import", "dead-letters replay", "dead-letters drop"}


@pytest.fixture
def cli():
    with public_cli() as cli:
        yield cli


def files(cli):
    return {path: path.stat().st_uid for path in Path(cli.config.data_dir).parent.glob("data/**/*")}


def answers(cli):
    found = {}
    for name, words in READERS.items():
        done = cli(*name.split(), *shlex.split(words), expect=None)
        found[name] = done.returncode, done.stdout
    assert list(query("job", config=cli.config)) == []
    return found


def start_service(cli):
    """As far as the files go."""
    with acting_as(SERVICE), closing(open_bus(cli.config)) as bus, closing(open_store(cli.config)) as store:
        bus.declare()
        store.prepare()
        for queue in QUEUES:
            bus.listen(queue).close()


def give_to_service(*folders):
    for folder in folders:
        folder.mkdir(0o750)
        os.chown(folder, SERVICE, SERVICE)


def test_every_command_is_known_to_read_or_to_write():
    assert {*READERS, *LONG_LIVED, *WITH_A_SERVER, *WRITERS} == set(ENTRIES)


def test_with_no_data_directory_readers_make_none_and_answer_as_for_an_empty_store(cli):
    without = answers(cli)
    assert not Path(cli.config.data_dir).exists()
    with closing(open_store(cli.config)) as store:
        store.prepare()
    assert answers(cli) == without


@needs_root
def test_root_leaves_the_services_folder_as_it_was_both_empty_and_in_use(cli):
    give_to_service(cli.config.directory.parent, cli.config.directory)
    before = files(cli)
    answers(cli)
    assert files(cli) == before
    start_service(cli)
    before = files(cli)
    answers(cli)
    assert files(cli) == before


@needs_root
@pytest.mark.parametrize("depth", [1, 2])
def test_what_root_writes_in_the_services_empty_folder_is_the_services(cli, depth):
    give_to_service(*[cli.config.directory.parent, cli.config.directory][:depth])
    cli("init")
    with closing(open_bus(cli.config)) as bus, closing(bus.listen(subscriber_queue(("#",)))):
        assert (cli.config.directory / "bus.sqlite-shm") in files(cli)
        assert set(files(cli).values()) == {SERVICE}
        start_service(cli)


@needs_root
def test_root_keeps_a_namespace_that_it_makes_in_someones_home(cli):
    give_to_service(cli.config.directory.parent)
    (cli.config.directory.parent / "notes").touch()
    cli("init")
    assert set(files(cli).values()) == {0}


@needs_root
def test_a_folder_that_is_closed_to_the_reader_is_not_an_empty_store(cli):
    cli("init")
    with acting_as(SERVICE), pytest.raises(UnavailableError, match="Permission denied"):
        open_store(cli.config)


def test_verify_finds_all_missing_and_makes_nothing(cli, condor):
    pool = condor("COLLECTOR SCHEDD")
    append_history(pool.spool / "history", [job(1), job(2)])
    words = ("--pool", f"p={pool.address}")
    assert "2 records are missing" in cli("verify", *words, expect=1).stderr
    cli("hostmap", "update", "map.json", *words)
    assert not Path(cli.config.data_dir).exists()
    cli("verify", "--repair", *words)
    assert len(cli.keys("history")) == 2


def test_readers_that_start_before_the_service_get_its_first_data(cli):
    port = free_port()
    page, heard = serve(cli), cli.tail("#")
    replay = cli.start("tail", "record.#", "--since", "1h", "--count", "1")
    metrics = cli.start("metrics", "--follow", "--listen", port)
    wait_for(lambda: "Listening" in metrics.err.read_text() and replay.err.read_text(), "the readers")
    assert "Nothing is stored yet" in http_get(page.url)[1]
    with subscribe("#", config=cli.config, timeout=30) as subscription:
        assert not Path(cli.config.data_dir).exists()
        publish(cli, message([slot("first")]), message([job(1)], "history", stream="record"))
        assert {next(subscription).kind for _ in range(2)} == {"slot", "history"}
    assert wait_for(heard, "tail")[0]["keys"] == ["first"]
    assert (replay.wait(60), json.loads(replay.out.read_text())["kind"]) == (0, "history")
    assert json.loads(http_get(page.url + "api/query/slot")[1])["total"] == 1
    wait_for(lambda: 'pool="p"' in http_get(f"http://127.0.0.1:{port}/metrics")[1], "the gauges")


def test_wait_that_starts_before_the_service_sees_the_job_end(cli, condor):
    pool = condor(**POOL)
    cluster = Jobs(pool).submit(seconds=0)
    waiting = cli.start("wait", cluster)
    wait_for(lambda: is_awaited(cli.directory), "wait to listen")
    assert not Path(cli.config.data_dir).exists()
    cli.start("run", "--pool", f"p={pool.address}", "--interval", "1")
    assert waiting.wait(120) == 0, waiting.err.read_text()
