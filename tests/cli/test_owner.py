"""A namespace's queues belong to one store."""

import shutil
from contextlib import closing

import pytest

from condorbus.common.bus import open_bus
from condorbus.common.messages.message import encode
from condorbus.common.messages.topics import RECORDS
from tests.servers.relay import Relay
from tests.servers.server import wait_for
from tests.support import append_history, job, message


def queue_up(cli, *numbers):
    with closing(open_bus(cli.config)) as bus:
        bus.publish(encode(message(list(map(job, numbers)), "history", stream="record")))


def waiting(cli):
    with closing(open_bus(cli.config)) as bus:
        return bus.depth(RECORDS)


@pytest.mark.parametrize("bus", ["sqlite", "rabbitmq"])
def test_a_process_with_another_store_takes_nothing_until_it_adopts_the_queues(make_cli, bus, tmp_path):
    cli, stray = make_cli(bus, "search"), ("--search", "")
    cli("consume", "index", "--drain")
    queue_up(cli, 1, 2)
    append_history(tmp_path / "history", [job(3)])
    cli.write_config(f"pools.p.ads.history.files.ap = '{tmp_path}/history'")
    for command in (
        ("run",),
        ("run", "--once"),
        ("consume", "summary"),
        ("import", "history", "--pool", "p"),
        ("verify",),
    ):
        said = cli(*command, *stray, expect=2).stderr
        assert f"belong to the search server at {cli.config.search}" in said
        assert "init --adopt-queues" in said
    cli("init", *stray)
    assert waiting(cli).messages == 1

    service = cli.start("consume", "index")
    wait_for(lambda: len(cli.keys("history")) == 2, "the records to be stored")
    assert "stop them first" in cli("init", "--adopt-queues", *stray, expect=2).stderr
    service.terminate()
    service.wait()
    cli("init", "--adopt-queues", *stray)
    queue_up(cli, 4)
    cli("consume", "index", "--drain", expect=2)
    cli("consume", "index", "--drain", *stray)
    assert len(cli.keys("history", *stray)) == 3


def test_a_second_machines_store_is_another_and_the_same_file_emptied_is_not(make_cli, tmp_path):
    cli = make_cli("rabbitmq")
    cli("consume", "index", "--drain")
    queue_up(cli, 1)
    shutil.copytree(cli.config.data_dir, tmp_path / "copy")
    for other in ("fresh", "copy"):
        assert "store.sqlite on " in cli("consume", "index", "--drain", "--data-dir", other, expect=2).stderr
    shutil.rmtree(cli.config.directory)
    cli("consume", "index", "--drain")
    assert len(cli.keys("history")) == 1


def test_another_url_of_the_cluster_and_the_cluster_emptied_are_the_same_store(make_cli, search):
    cli = make_cli("search")
    cli("consume", "index", "--drain")
    with Relay(search.port) as relay:
        for number, url in enumerate((f"http://127.0.0.1:{relay.port}", search.url)):
            search.request("DELETE", f"/{cli.config.namespace}-*")
            queue_up(cli, number)
            cli("consume", "index", "--drain", "--search", url)
            assert len(cli.keys("history")) == 1
