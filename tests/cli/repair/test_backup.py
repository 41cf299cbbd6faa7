"""`backup`, `restore`, and the move to another store."""

import shutil
import subprocess
import sys
from contextlib import closing

import pytest
from msgspec.structs import replace

from condorbus.consumers.store import open_store
from tests.support import EPOCH, append_history, index, job, message, schedd, slot

JANUARY = ("--since", "2026-01-01", "--until", "2026-01-02")


def contents(cli, *patterns):
    with closing(open_store(cli.config)) as store:
        store.refresh()
        names = (name for pattern in patterns for name in store.indices(pattern))
        return {name: found for name in names if (found := dict(store.scan(name)))}


def imported(cli, jobs):
    append_history(path := cli.directory / f"history.{cli.config.namespace}", jobs)
    cli("import", path, "--pool", "p")
    return cli


def total(cli):
    [row] = cli.json("summary", "--history", "--by", "total", *JANUARY)
    return row["jobs"], row["complete"]


def test_a_move_takes_everything_along_and_a_backup_all_but_the_live_ads(make_cli):
    new, restored, old = make_cli("search"), make_cli(), ("--search", "")
    named = ("--namespace", new.config.namespace)
    new("demo", *old, *named)
    asked = [("usage", "--by", "user"), ("hostmap", "show"), ("summary", "--at", "1m")]
    counts = [("query", kind, "--by", "pool") for kind in ("history", "job_event", "job", "slot")]
    before = [new(*words, *old).stdout for words in counts]
    said = new("init", "--adopt-queues").stderr
    assert "job events" in said and "Left out" not in said
    assert [new(*words).stdout for words in counts] == before
    for words in asked:
        assert len(new.json(*words)) == len(new.json(*words, *old)) > 0
    assert {row["complete"] for row in new.json("usage")} == {True}
    assert new.json("status")["unfinished"] == []

    new("backup", "file")
    assert (new.directory / "file").stat().st_mode & 0o777 == 0o600
    assert "live ads, which the next poll brings" in restored("restore", "file").stderr
    kept = ("records-*", "samples-*", "summary-*", "events-*", "hostmap", "fields")
    new.config = replace(new.config, search="")
    assert contents(restored, *kept) == contents(new, *kept)
    assert contents(restored, "current-*") == {}
    assert "none have been read" in restored("query", "slot").stderr
    assert restored.json("summary", "--at", "1m")
    kinds = {row["kind"] for row in contents(restored, "state")["state"].values()}
    assert kinds.isdisjoint({"store", "stock", "snapshot"})


def test_a_store_that_cannot_be_reached_is_missed_until_its_backup_is_restored(make_cli, tmp_path):
    old = imported(make_cli("rabbitmq"), map(job, range(5)))
    old.write_config(f"kinds = ['history']\npools.p.ads.history.files.ap = '{tmp_path}/empty'")
    (tmp_path / "empty").touch()
    old("backup", "early")
    shutil.move(old.config.data_dir, tmp_path / "away")
    new = ("--data-dir", "new")
    assert "its file is not on this machine" in old("init", "--adopt-queues", *new, expect=1).stderr
    old("restore", "early", *new)
    assert "the move from" in old("status", *new).stdout
    assert "has not finished" in old("verify", *new, expect=1).stderr
    assert "has not finished" in old("usage", *JANUARY, *new).stderr
    old("backup", "late", "--data-dir", "away")
    old("restore", "late", *new)
    assert old.json("status", *new)["unfinished"] == []


def test_a_backup_goes_through_a_pipe_beside_a_service_and_the_stores_own_records_win(make_cli):
    source = imported(make_cli(), map(job, range(20)))
    target = imported(make_cli(), [job(0, Note="first"), job(30)])
    for each in (source, target):
        each.start("consume", "index")
    command = [sys.executable, "-m", "condorbus.cli"]
    with subprocess.Popen([*command, "backup", "-"], env=source.environment, stdout=subprocess.PIPE) as out:
        subprocess.run([*command, "restore", "-"], env=target.environment, stdin=out.stdout, check=True)
    assert total(target) == (21, True)
    assert len(target.keys("history", "--where", "Note=first")) == 1


@pytest.mark.parametrize(
    "which",
    [("--before", "2026-01-01T00:07"), ("--where", "Owner=user1"), ()],
    ids=["before", "where", "all"],
)
def test_what_was_forgotten_under_a_new_name_does_not_come_back(cli, which):
    imported(cli, map(job, range(20)))
    index(cli.config, message([slot("slot1@a", RemoteOwner="user1")], at=EPOCH))
    cli("backup", "file")
    cli("rename", "p", "q")
    cli("forget", "q", "--records", "--yes", *which)
    before = contents(cli, "records-*", "samples-*"), cli("usage", *JANUARY).stderr
    with closing(open_store(cli.config)) as store:
        for name in store.indices("records-*") + store.indices("samples-*"):
            store.drop(name)
    assert "which `forget` has deleted" in cli("restore", "file").stderr
    assert (contents(cli, "records-*", "samples-*"), cli("usage", *JANUARY).stderr) == before


def test_an_empty_store_does_not_replace_a_backup(cli):
    index(cli.config, message([schedd("ap")], "schedd"))
    cli("backup", "file")
    before = (cli.directory / "file").read_bytes()
    assert "nothing is stored" in cli("backup", "file", "--namespace", "other", expect=1).stderr
    assert "cannot write" in cli("backup", "no/file", expect=1).stderr
    assert (cli.directory / "file").read_bytes() == before
    assert [path.name for path in cli.directory.glob("*file*")] == ["file"]
