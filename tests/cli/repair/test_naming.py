"""One pool stays one, whatever it is called."""

import json
import time
from contextlib import closing

import pytest

from condorbus.common.messages.events import Rename
from condorbus.consumers.index.renaming import follow_renames
from condorbus.consumers.store import open_store
from condorbus.producers.state.file import State
from tests.servers.server import wait_for
from tests.support import append_history, job, message, slot

KINDS = ("--kinds", "slot,schedd,job,history")


@pytest.fixture
def pool(condor):
    pool = condor("COLLECTOR SCHEDD")
    pool.advertise(slot("s@m", Cpus=16))
    pool.submit("executable = /bin/true\nqueue\n")
    [ad] = pool.query("Schedd")
    append_history(pool.spool / "history", [job(n, ad["Name"]) for n in range(100, 110)])
    return pool


def assert_is_one_pool(cli, name):
    assert [(row["pool"], row["cpus"]) for row in cli.summary("slots").values() if row["by"] == "total"] == [
        (name, 16)
    ]
    for kind, count in (("history", 10), ("job", 1), ("slot", 1)):
        assert cli.ads(kind, "--by", "pool") == [{"pool": name, "count": count}]
    assert (
        {each["pool"] for each in cli.ads("events")}
        == {each["pool"] for each in cli.json("summary")}
        == {name}
    )
    assert {each["pool"] for each in cli.ads("slot", "--at", "now")} == {name}
    [row] = cli.json("usage", "--finished", "--by", "pool", "--pool", name, "--since", "2026-01")
    assert row["jobs"] == 10
    status = cli.json("status")
    assert ([each["pool"] for each in status["pools"]], status["gaps"]) == ([name], [])
    assert json.loads(cli("hostmap", "show", "--format", "jsonl").stdout)["home_pool"] == name
    assert "slots cannot tell" not in cli("why", "1.0").stdout


def test_the_data_of_a_default_name_follows_and_a_chosen_name_is_kept(each_cli, pool):
    each_cli("run", "--once", *KINDS, "--pool", pool.address)
    done = each_cli("run", "--once", *KINDS, "--pool", f"mypool=localhost:{pool.port}")
    assert "is now named mypool" in done.stderr
    assert "mypool\thistory\t0\tok" in done.stdout
    assert_is_one_pool(each_cli, "mypool")
    each_cli("run", "--once", *KINDS, "--pool", pool.address)
    assert_is_one_pool(each_cli, "mypool")


def test_a_name_from_the_command_line_changes_only_by_rename(cli, pool):
    cli("run", "--once", *KINDS, "--pool", f"a={pool.address}")
    again = ("run", "--once", *KINDS, "--pool", f"b={pool.address}")
    assert "run `condorbus rename a b`" in cli(*again, expect=2).stderr
    assert_is_one_pool(cli, "a")
    cli("forget", "a")
    cli(*again, expect=2)
    cli("rename", "a", "b")
    cli(*again)
    assert "renamed to b" in cli("import", "-", "--pool", "a", input=json.dumps(job(1)), expect=2).stderr
    assert_is_one_pool(cli, "b")


def test_the_data_follows_a_name_that_has_left_the_config_also_through_the_bus(cli, pool):
    def configure(*names, more=""):
        cli.write_config(
            "".join(f'[pools.{name}]\ncollectors = ["{pool.address}"]\n' for name in names) + more
        )

    configure("a")
    service = cli.start("run", *KINDS)
    wait_for(lambda: len(cli.ads("history")) == 10, "the history")
    assert "take a out of the config" in cli("run", "--once", "--pool", f"b={pool.address}", expect=2).stderr
    assert "is polling the pool a" in cli("rename", "a", "b", expect=2).stderr
    configure("b")
    assert "stop the producer" in cli("run", "--once", expect=2).stderr
    service.terminate()
    service.wait()
    configure("a", "b")
    assert "would count twice" in cli("run", "--once", expect=2).stderr
    configure("b")
    for _ in range(2):
        cli("produce", "--once", *KINDS)
        for role in ("summary", "index", "hostmap"):
            cli("consume", role, "--drain")
    assert_is_one_pool(cli, "b")
    configure("b", "gpus", more='ads.slot.constraint = "GPUs > 0"\n')
    cli("run", "--once", "--kinds", "slot")
    assert cli.keys("slot") == ["s@m"]


def test_a_pool_that_an_earlier_release_read_is_known_too(cli, pool):
    cli("run", "--once", *KINDS, "--pool", pool.address)
    with closing(State(cli.config.directory)) as state:
        state.change(lambda connection: connection.execute("DELETE FROM state WHERE key GLOB 'pool#*'"))
    cli("run", "--once", *KINDS, "--pool", f"mypool={pool.address}")
    assert_is_one_pool(cli, "mypool")


def test_two_sites_that_both_say_localhost_stay_two(make_cli, pool, tmp_path):
    cli, address = make_cli("rabbitmq"), f"localhost:{pool.port}"
    for site in ("north", "south"):
        cli(
            "produce",
            "--once",
            "--kinds",
            "slot",
            "--pool",
            f"{site}={address}",
            "--origin",
            site,
            "--data-dir",
            tmp_path / site,
        )
    cli("consume", "index", "--drain")
    assert [each["pool"] for each in cli.ads("slot")] == ["north", "south"]


def test_a_producer_can_move_only_its_own_data_and_only_between_its_own_pools(cli):
    for number, origin in enumerate(("north", "south")):
        cli.environment["CONDORBUS_ORIGIN"] = origin
        cli("import", "-", "--pool", "localhost", input=json.dumps(job(number)))
    row = {"old": "localhost", "new": "north", "at": time.time(), "origins": ["north"]}
    with closing(open_store(cli.config)) as store:
        for pool, expected in (("north", "localhost"), ("other", "localhost"), ("localhost", "north")):
            follow_renames(
                store, message([row], "rename", stream="event", pool=pool, keys=[Rename(**row).key])
            )
            assert [each["pool"] for each in cli.ads("history", "--sort", "origin")] == [
                expected,
                "localhost",
            ]
