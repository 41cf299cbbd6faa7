"""Sealing and merging: who does it, who may read the files, and that a stop at any point loses nothing."""

import os
import signal
import stat
import subprocess
from contextlib import closing

import pytest

from condorbus.common.errors import UnavailableError
from condorbus.consumers.store import Delete, Put, open_store
from condorbus.consumers.store.conditions import Condition, Not
from condorbus.consumers.store.embedded import EmbeddedStore, sealing, upkeep
from condorbus.consumers.store.embedded.catalog import Catalog
from tests.servers.server import wait_for
from tests.support import acting_as, needs_root, public_cli

from .helpers import FULL_DISK, INDEX, die_after, files, put, records, start, status_of, stored


def test_a_writer_has_its_records_sealed_by_another_process(store, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(upkeep, "SECONDS", 0)
    monkeypatch.delattr(sealing, "seal")
    put(store, range(5))
    wait_for(lambda: store.segments(INDEX).has_files, "a file")
    assert (stored(tmp_path), caplog.text) == (records(range(5)), "")


def test_small_files_are_merged(store, tmp_path):
    for number in range(13):
        put(store, [number])
        store.seal()
    assert [each.alive for each in store.segments(INDEX).segments] == [8, 4, 1]
    assert (len(files(tmp_path)), stored(tmp_path)) == (3, records(range(13)))


@pytest.mark.parametrize("is_sealed", [False, True])
def test_only_the_segments_with_a_pool_that_is_asked_for_are_read(store, is_sealed):
    for month, pools in enumerate((["p"], ["q"], ["p", "q"], [None]), 1):
        ads = [{"pool": pool} if pool else {"key": "k"} for pool in pools]
        store.write(Put(f"records-history-2026.0{month}", str(at), ad) for at, ad in enumerate(ads))
    if is_sealed:
        store.seal()
    for test, months, count in (
        (Condition("pool", "is", "p"), "13", 2),
        (Condition("pool", "in", ("q", "r")), "23", 2),
        (Not(Condition("pool", "in", ("p",))), "234", 3),
        (Not(Condition("pool", "in", ("p", "q"))), "4", 1),
        (Not(Condition("key", "is", "k")), "1234", 4),
    ):
        read = store.segments("records-*", [test]).segments
        assert ("".join(each.index[-1] for each in read), store.count("records-*", [test])) == (months, count)


def test_a_search_for_a_few_finds_them_in_any_segment(store):
    for number in range(20):
        put(store, [number], f"records-history-{2000 + number}.01")
    for keys in (["j0", "j1"], ["j19"], ["j1", "j18"], []):
        found = store.search("records-*", [Condition("key", "in", tuple(keys))], limit=2)
        assert [each["key"] for each in found] == keys


def test_what_is_written_while_a_file_is_made_is_not_undone(store, tmp_path, monkeypatch):
    meanwhile = [lambda: put(store, [5]), lambda: store.write([Delete(INDEX, "j0")])]

    def write(*arguments, write=sealing._write):
        write(*arguments)
        if meanwhile:
            meanwhile.pop()()

    monkeypatch.setattr(sealing, "_write", write)
    put(store, range(5))
    store.seal()
    assert (len(files(tmp_path)), stored(tmp_path)) == (1, records(range(1, 6)))


def seal(directory, *death):
    if death:
        die_after(*({"sealing": sealing, "catalog": Catalog}[death[0]], *death[1:]))
    with closing(EmbeddedStore(directory)) as store:
        sealing.seal(store._database, directory / "segments", 1)


@pytest.mark.parametrize(
    ("death", "room", "status"),
    [
        (("sealing", "spool"), None, -signal.SIGKILL),
        (("sealing", "_write"), None, -signal.SIGKILL),
        (("catalog", "save"), None, -signal.SIGKILL),
        (("sealing", "_seal"), None, -signal.SIGKILL),
        ((), 100_000, FULL_DISK),
    ],
    ids=[
        "with an empty file",
        "with a whole file",
        "in the transaction",
        "before the old one is deleted",
        "full",
    ],
)
def test_a_merge_that_is_killed_or_fills_the_disk_loses_nothing_and_leaves_nothing(
    tmp_path, death, room, status
):
    with closing(EmbeddedStore(tmp_path)) as store:
        put(store, range(100))
        store.seal()
        put(store, range(100, 300))
    assert status_of(start(seal, tmp_path, *death, room=room)) == status
    assert (len(files(tmp_path)), stored(tmp_path)) == (2, records(range(300)))
    seal(tmp_path)
    assert (len(files(tmp_path)), stored(tmp_path)) == (1, records(range(300)))


@pytest.mark.parametrize(("mode", "expected"), [(0o700, 0o600), (0o2770, 0o660), (0o750, 0o640)])
def test_the_files_are_for_those_whom_the_folder_is_for(tmp_path, mode, expected):
    tmp_path.chmod(mode)
    with closing(EmbeddedStore(tmp_path)) as store:
        put(store, [1])
        store.seal()
    modes = [stat.S_IMODE(path.stat().st_mode) & 0o777 for path in (tmp_path / "segments", *files(tmp_path))]
    assert modes == [mode & 0o777, expected]


@needs_root
def test_an_account_of_the_group_shares_the_files_once_it_may_write():
    service, member = 4001, 4002
    with public_cli() as cli:
        directory = cli.config.directory
        directory.mkdir(parents=True)
        os.chown(directory, service, member)
        directory.chmod(0o2750)
        with closing(open_store(cli.config)) as store:
            put(store, [1])
            store.seal()
        assert [each.stat().st_uid for each in files(directory)] == [service]
        with acting_as(member), pytest.raises(UnavailableError, match="Permission denied"):
            open_store(cli.config)
        subprocess.run(["chmod", "-R", "g+rwX", directory], check=True)
        with acting_as(member), closing(open_store(cli.config)) as store:
            put(store, [2])
            store.seal()
            assert stored(directory) == records([1, 2])
        [found] = map(os.stat, files(directory))
        assert (found.st_uid, found.st_gid, found.st_mode & 0o777) == (member, member, 0o660)
