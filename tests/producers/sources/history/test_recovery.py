"""History is not lost with the checkpoint, the queue or a file that is away."""

from contextlib import closing

import pytest

from condorbus.common.bus import open_bus
from condorbus.common.messages.topics import RECORDS
from tests.servers.server import wait_for
from tests.support import append_history, delete_queue, job

from .site import READERS, Site


@pytest.mark.parametrize("damage", [b"", b"not a database" * 100])
def test_an_empty_or_damaged_checkpoint_store_gives_a_message_and_a_safe_reread(cli, pool, damage):
    site = Site(cli, pool, "bindings")
    site.add(range(10))
    site.run()
    (cli.config.directory / "producer.sqlite").write_bytes(damage)
    site.add([10])
    assert site.run() == 11
    assert "reading all that the daemons still hold again" in site.last.stderr
    assert (site.stored(), site.gaps()) == (list(range(11)), [])


def test_the_checkpoint_stays_while_the_queue_refuses(cli, pool):
    site = Site(cli, pool, "bindings")
    site.add([0])
    cli("produce", "--once", *site.options)
    site.add(range(1, 10))
    with closing(open_bus(cli.config)) as bus:
        with bus.database.transaction() as connection:
            connection.execute("UPDATE queues SET max_bytes = 1 WHERE name = ?", [RECORDS.name])
        assert "is full" in cli("produce", "--once", *site.options, expect=1).stderr
    site.run()
    assert site.stored() == list(range(10))


def test_a_records_queue_deleted_in_mid_run_is_declared_again(make_cli, pool):
    site = Site(make_cli("rabbitmq"), pool, "bindings")
    seen = site.cli.tail("record.#")
    site.add([0])
    site.cli.start("run", "--interval", "0.3", *site.options)
    wait_for(lambda: site.stored() == [0], "the first job")
    delete_queue(site.cli.config, RECORDS)
    site.add([1])
    wait_for(lambda: site.stored() == [0, 1], "the second job")
    wait_for(lambda: len({key for each in seen() for key in each["keys"]}) == 2, "the subscriber to see both")
    assert site.gaps() == []


@pytest.mark.parametrize("rotated", [False, True])
def test_records_deleted_along_with_their_queue_are_read_again_or_become_a_gap(each_cli, pool, rotated):
    site = Site(each_cli, pool, "bindings")
    site.add(range(10))
    each_cli("produce", "--once", *site.options)
    assert delete_queue(each_cli.config, RECORDS) > 0
    each_cli("init")
    if rotated:
        site.file.unlink()
    site.add(range(10, 15))
    site.run()
    assert site.stored() == list(range(10 if rotated else 0, 15))
    assert {(gap["reason"], gap["missing"]) for gap in site.gaps()} == (
        {("rotation", 0), ("missing", 10)} if rotated else set()
    )


def test_a_gap_whose_event_was_lost_with_its_queue_is_said_again_and_once_closed_stays_so(cli, pool):
    site = Site(cli, pool, "bindings")
    site.add(range(10))
    site.run()
    site.file.unlink()
    site.add(range(20, 25))
    cli("produce", "--once", *site.options)
    delete_queue(cli.config, RECORDS)
    site.run()
    assert [gap["reason"] for gap in site.gaps()] == ["rotation"]
    site.verify("--close-gaps")
    site.run()
    assert site.gaps() == []


def test_a_history_that_was_empty_and_may_have_rotated_since_is_a_gap(make_cli, condor):
    pool = condor("COLLECTOR SCHEDD", MAX_HISTORY_LOG=4000, MAX_HISTORY_ROTATIONS=1)
    early, *late = (Site(make_cli(), pool, reader) for reader in ("bindings", *READERS))
    assert [site.run() for site in (early, *late)] == [0] * 4
    early.add([0])
    assert (early.run(), early.gaps()) == (1, [])
    pool.submit("executable = /bin/true\nhold = true\nqueue 8")
    pool.tool("condor_rm", "-all")
    wait_for(lambda: not pool.tool("condor_q", "-af", "ProcId").strip(), "the jobs to leave")
    held = len(pool.tool("condor_history", "-af", "ProcId").split())
    for site in late:
        assert site.run() == held < 9
        assert [gap["detail"][:21] for gap in site.gaps()] == ["the history was empty"]


def test_a_named_file_that_is_not_there_fails_the_poll_and_keeps_the_checkpoint(cli, tmp_path):
    pytest.importorskip("htcondor2")
    append_history(tmp_path / "history", map(job, range(10, 13)))
    cli.write_config(f"kinds = ['history']\npools.p.ads.history.files.ap = '{tmp_path}/history'")
    cli("run", "--once")
    (tmp_path / "history").rename(tmp_path / "away")
    assert "there is no file" in cli("run", "--once", expect=1).stderr
    [total] = cli.json("summary", "--history", "--by", "total")
    assert (total["complete"], total["missing"]) == (False, ["ap"])
    (tmp_path / "away").rename(tmp_path / "history")
    assert "history\t0\tok" in cli("run", "--once").stdout
    assert cli.json("summary", "--history", "--by", "total")[0]["complete"]
