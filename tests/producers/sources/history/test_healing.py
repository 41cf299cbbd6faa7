"""What is lost below the producer comes back with no command typed, or is a gap with its count."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from condorbus.common.messages.topics import RECORDS
from condorbus.consumers.store import open_store
from tests.servers.server import wait_for
from tests.support import EPOCH, append_history, flip_a_bit, job, purge_queue, samples

from .site import Site

OLD, NEW = range(1300, 1600), range(1600, 1606)
"""They lie on two days."""


def total(cli, first=OLD[0]):
    """The jobs, and whether they are all that ended after the first. Nothing tells of the time before."""
    [row] = cli.json("summary", "--history", "--by", "total")
    [later] = cli.json("summary", "--history", "--by", "total", "--since", str(EPOCH + first * 60 + 1))
    return row["jobs"], later["complete"]


def drop_the_index(site):
    site.run()
    with closing(open_store(site.cli.config)) as store:
        store.drop("records-history-2026.01")


def purge_the_queue(site):
    site.cli("produce", "--once", *site.options)
    wait_for(lambda: purge_queue(site.cli.config, RECORDS), "the records to be purged")


def delete_the_store(site):
    site.run()
    (site.cli.config.directory / "store.sqlite").unlink()


def restore_a_backup(site):
    path = site.cli.config.directory / "store.sqlite"
    site.cli("init")
    backup = shutil.copy(path, site.cli.directory)
    site.run()
    shutil.copy(backup, path)


def move_to_a_search_server(site):
    search = site.cli.environment.pop("CONDORBUS_SEARCH")
    delete_the_store(site)
    site.cli.environment["CONDORBUS_SEARCH"] = search
    assert "has not finished" in site.cli("init", "--adopt-queues", expect=1).stderr
    assert "Accepted" in site.verify("--close-gaps", "--until", "2020-01-01").stderr


@pytest.mark.parametrize(
    ("lose", "servers"),
    [
        *((each, ()) for each in (drop_the_index, purge_the_queue, delete_the_store, restore_a_backup)),
        *((each, ("rabbitmq", "search")) for each in (drop_the_index, purge_the_queue)),
        (move_to_a_search_server, ("search",)),
    ],
)
def test_the_next_run_stores_all_that_the_daemon_still_holds(make_cli, pool, lose, servers):
    site = Site(make_cli(*servers), pool, "bindings")
    site.add(OLD)
    lose(site)
    site.add(NEW)
    site.run()
    assert "the store lacks 300 of the records that were sent" in site.last.stderr
    assert (total(site.cli), site.gaps()) == ((306, True), [])
    assert (site.run(), site.last.stderr) == (0, "")


def test_a_service_notices_that_its_store_was_deleted(cli, pool):
    site = Site(cli, pool, "files")
    site.add(OLD)
    service = cli.start("run", "--interval", "0.5", *site.options)
    wait_for(lambda: len(site.stored()) == 300, "the first jobs")
    (cli.config.directory / "store.sqlite").unlink()
    site.add(NEW)
    wait_for(lambda: "is whole again" in service.err.read_text(), "the store to heal")
    assert (total(cli), site.gaps()) == ((306, True), [])


def test_what_the_daemon_no_longer_holds_is_a_gap_with_its_count_until_it_is_imported(site):
    cli = site.cli
    site.add(OLD[:100])
    rotated = site.rotate(1)
    site.add(OLD[100:])
    delete_the_store(site)
    backup = shutil.move(rotated, cli.directory)
    assert site.run() == 200
    [gap] = site.gaps()
    assert (gap["missing"], gap["end"] - gap["start"], total(cli)) == (
        100,
        86399,
        (200, False),
    )
    assert "a second read of the daemon did not bring them" in gap["remedy"]
    assert cli.json("summary", "--history", "--by", "total", "--since", "2026-01-02")[0]["complete"]
    assert "WARNING: p: gap:p: There is a gap in the history" in cli("check", expect=1).stdout
    assert samples(cli("metrics", "--once").stdout)['condorbus_missing_records{pool="p"}'] == "100.0"
    assert site.run() == 0
    cli("import", backup, "--pool", "p")
    assert (site.run(), site.gaps(), total(cli)) == (0, [], (300, True))


def test_a_day_is_not_read_again_twice_in_an_hour_but_verify_repairs_it(cli, pool):
    site = Site(cli, pool, "bindings")
    site.add(OLD)
    drop_the_index(site)
    drop_the_index(site)
    assert (site.run(), [gap["missing"] for gap in site.gaps()]) == (0, [300])
    site.verify("--repair")
    assert (site.gaps(), total(cli)) == ([], (300, True))
    drop_the_index(site)
    assert (site.run(), len(site.gaps())) == (0, 1)
    with closing(sqlite3.connect(cli.config.directory / "producer.sqlite")) as state, state:
        state.execute("UPDATE days SET reread_at = reread_at - 3600")
    assert (site.run(), site.gaps()) == (300, [])


def test_a_loss_that_was_accepted_stays_closed_until_it_grows(cli, pool):
    site = Site(cli, pool, "files")
    site.add(range(10))
    rotated = site.rotate(1)
    site.add(range(10, 20))
    delete_the_store(site)
    rotated.unlink()
    site.run()
    site.verify("--close-gaps")
    site.add([20])
    assert (site.run(), site.gaps(), total(cli, 0)) == (1, [], (11, True))
    drop_the_index(site)
    site.run()
    assert [gap["missing"] for gap in site.gaps()] == [21]


def test_imported_records_do_not_hide_a_loss(cli, pool, tmp_path):
    site = Site(cli, pool, "bindings")
    site.add(range(100, 110))
    site.run()
    append_history(tmp_path / "backup", map(job, range(100)))
    cli("import", tmp_path / "backup", "--pool", "p")
    site.add(range(110, 115))
    purge_the_queue(site)
    site.run()
    assert (site.stored(), site.gaps(), site.run()) == (list(range(115)), [], 0)


def test_neither_doubles_nor_a_lost_checkpoint_nor_retention_raise_a_false_alarm(cli, pool):
    site = Site(cli, pool, "bindings")
    site.add([0, 1, 1, 2])
    site.run()
    site.add([1, 3])
    assert (site.run(), site.last.stderr) == (2, "")
    with closing(sqlite3.connect(cli.config.directory / "producer.sqlite")) as state, state:
        state.execute("DELETE FROM state WHERE key LIKE 'checkpoint%'")
    assert (site.run() >= 4, site.last.stderr) == (True, "")
    cli.write_config("index.keep_records = '1h'")
    drop_the_index(site)
    assert (site.run(), site.gaps()) == (0, [])


def test_a_checkpoint_that_has_outlived_its_counts_gets_them_back(cli, pool):
    site = Site(cli, pool, "bindings")
    site.add(OLD)
    purge_the_queue(site)
    with closing(sqlite3.connect(cli.config.directory / "producer.sqlite")) as state:
        state.executescript("DELETE FROM days; DELETE FROM keys; DELETE FROM state WHERE key = 'ledger'")
    assert (site.run(), total(cli), site.run()) == (300, (300, True), 0)


def test_forget_ends_the_alerts_and_deletes_records_only_when_told_to(each_cli, pool):
    site = Site(each_cli, pool, "bindings")
    site.options[1] = "history,schedd"
    site.add(OLD)
    site.run()
    assert "did you mean 'p'" in each_cli("forget", "pp", expect=2).stderr
    before = ("forget", "p", "--records", "--before", "2026-01-02")
    assert "delete 140 records" in each_cli(*before, expect=1).stderr
    each_cli(*before, input="y\n")
    assert (site.stored(), len(each_cli.keys("schedd"))) == (list(range(1440, 1600)), 1)
    assert (site.run(), site.gaps()) == (0, [])
    site.verify()
    (each_cli.config.directory / "producer.sqlite").unlink()
    assert (site.run(), site.gaps(), total(each_cli, 1440)) == (300, [], (160, True))

    assert "Its 160 records stay" in each_cli("forget", "p").stderr
    assert (each_cli.keys("schedd"), each_cli.json("status")["pools"], each_cli.json("summary")) == (
        [],
        [],
        [],
    )
    assert 'pool="p"' not in each_cli("metrics", "--once", "--stored").stdout
    assert total(each_cli, 1440) == (160, True)
    each_cli("forget", "p", "--records", "--yes")
    assert site.stored() == []


def test_a_pool_that_is_forgotten_while_it_is_polled_comes_back(cli, pool):
    cli.start("run", "--interval", "0.3", "--kinds", "schedd", "--pool", f"p={pool.address}")
    wait_for(lambda: len(cli.keys("events", "--where", "ad_kind=schedd")) > 2, "some polls")
    cli("forget", "p")
    wait_for(lambda: cli.keys("schedd"), "its ads to be back")


def test_a_renamed_pool_takes_its_history_and_its_gaps_along(each_cli, pool):
    site = Site(each_cli, pool, "bindings")
    site.add(range(10))
    site.run()
    site.file.unlink()
    site.add(range(20, 30))
    site.run()
    site.options[-1] = f"q={pool.address}"
    assert "is the pool p" in site.verify().stderr
    assert "must be 1 to 100" in each_cli("rename", "p", "Q.", expect=2).stderr
    each_cli("rename", "p", "q")
    [row] = each_cli.json("summary", "--history", "--by", "total", "--pool", "q")
    assert (row["jobs"], row["complete"], site.run()) == (20, False, 0)
    status = json.dumps(each_cli.json("status"))
    assert ('"pool": "p"' in status, [gap["pool"] for gap in site.gaps()]) == (False, ["q"])


def test_a_run_finds_a_flipped_bit_and_has_the_records_sent_again(cli, pool):
    site = Site(cli, pool, "files")
    site.add(OLD)
    site.run()
    [path] = cli.config.directory.glob("segments/records-*")
    flip_a_bit(path, path.stat().st_size // 2)
    # A short run checks its share of the store as it ends.
    assert (site.run(), "300 documents of records-history" in site.last.stderr) == (0, True)
    assert [gap["missing"] for gap in site.gaps()] == [300]
    site.run()
    assert (total(cli), site.gaps(), path.exists()) == ((300, True), [], False)
