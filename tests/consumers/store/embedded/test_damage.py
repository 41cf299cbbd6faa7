"""Damage is found and set aside or mended, and the storing goes on."""

import json
import random
import re
import sqlite3
from contextlib import closing

import pytest

from condorbus.common.system.database import DamagedError
from condorbus.consumers.store import Delete, Put
from condorbus.consumers.store.aggregates import Figure, Key
from condorbus.consumers.store.embedded import EmbeddedStore, sealing, upkeep, writing
from tests.support import flip_a_bit, job

from .helpers import INDEX, files, put, records, stored


def run_sql(directory, script):
    with closing(sqlite3.connect(directory / "store.sqlite")) as database:
        database.executescript(script)


def spoil_pages(directory, *tables):
    """The first of each, so that none of the table can be read."""
    with closing(sqlite3.connect(directory / "store.sqlite")) as database:
        pages = dict(database.execute("SELECT name, rootpage FROM sqlite_master"))
    for table in tables:
        flip_a_bit(directory / "store.sqlite", 4096 * (pages[table] - 1))


SPOIL_BLOCKS = "UPDATE bodies SET body = CAST(substr(body, 1, 50) || 'x' || substr(body, 52) AS BLOB)"


def test_a_damaged_file_is_a_gap_until_it_is_imported_restored_or_accepted(cli):
    def total():
        [row] = cli.json("summary", "--history", "--by", "total")
        return row["jobs"], row["complete"], [gap["missing"] for gap in cli.json("status")["gaps"]]

    def spoil():
        flip_a_bit(max(files(cli.config.directory), key=lambda path: path.stat().st_mtime_ns), 300)
        assert "3 documents are set aside" in cli("verify", "--store", expect=1).stderr
        assert total() == (5, False, [3])

    for numbers in (range(5), range(5, 8)):
        text = "\n".join(json.dumps(job(n)) for n in numbers)
        cli("import", "-", "--pool", "p", input=text)
    spoil()
    cli("import", "-", "--pool", "p", input=text)
    assert (total(), len(files(cli.config.directory))) == ((8, True, []), 2)
    cli("backup", "good")
    flip_a_bit(files(cli.config.directory)[0], 300)
    assert "does not have its checksum" in cli("backup", "good", expect=1).stderr
    flip_a_bit(files(cli.config.directory)[0], 300)
    assert "All 1" in cli("verify", "--store").stderr
    spoil()
    assert "so it is not copied" in cli("backup", "good", expect=1).stderr
    cli("restore", "good")
    assert total() == (8, True, [])
    spoil()
    assert "Accepted the loss of 3" in cli("verify", "--store", "--close-gaps").stderr
    assert ("have their checksums" in cli("verify", "--store").stderr, total()[::2]) == (True, (5, []))


def test_a_damaged_block_fails_one_read_and_no_write(store, tmp_path):
    put(store, [1, 2])
    store.write([Put("state", "a", records([9])["j9"])])
    run_sql(tmp_path, SPOIL_BLOCKS)
    with pytest.raises(DamagedError, match=r"a block cannot be unpacked.* 1 documents of state"):
        store.get("state", ["a"])
    put(store, [2, 3])
    assert (store.get("state", ["a"]), stored(tmp_path)) == ({}, records([2, 3]))
    assert sorted((each.index, each.alive) for each in store.damage()) == [(INDEX, 1), ("state", 1)]


@pytest.mark.parametrize("is_wide", [False, True])
def test_no_flipped_bit_in_a_file_changes_an_answer(store, tmp_path, monkeypatch, is_wide):
    def total():
        return sorted(store.group(INDEX, [], [Key("Owner")], [Figure("sum", Key("ClusterId"))]))

    store.write(Put(INDEX, name, each | {"Noise": 0}) for name, each in records(range(3000)).items())
    monkeypatch.setattr(sealing, "FULL", 8192)
    monkeypatch.setattr(sealing, "WIDE", 0 if is_wide else 400)
    store.seal()
    [path], right, outcomes = files(tmp_path), total(), set()
    size = path.stat().st_size
    for at in [0, size - 1, *random.Random(1).sample(range(size), 20)]:
        flip_a_bit(path, at)
        try:
            outcomes.add("right" if total() == right else "wrong")
        except DamagedError:
            outcomes.add("noticed")
        store.verify(id)
        assert [each.alive for each in store.damage()] == [3000]
        flip_a_bit(path, at)
        store.verify(id)
    assert outcomes == {"right", "noticed"}


def test_a_writer_finds_a_flipped_bit_by_itself_and_a_sound_copy_mends_it(store, tmp_path, monkeypatch):
    put(store, range(5))
    store.seal()
    [path] = files(tmp_path)
    sound = path.read_bytes()
    flip_a_bit(path, 500)
    monkeypatch.setattr(upkeep, "SECONDS", 0)
    store.write([Put("state", "a", {})])
    assert [each.alive for each in store.damage()] == [5]
    store.write([Delete(INDEX, "j0")])
    path.write_bytes(sound)
    store.write([Put("state", "a", {})])
    assert (store.damage(), stored(tmp_path)) == ([], records(range(1, 5)))


def test_blocks_that_a_damaged_one_kept_from_a_later_file_are_sealed_once(store, tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "BLOCK_BYTES", 1)
    monkeypatch.setattr(writing, "OPEN_BYTES", 0)
    monkeypatch.setattr(sealing, "SOON", 3)
    index = "events-2999.01"
    put(store, range(6), index)
    run_sql(tmp_path, f"{SPOIL_BLOCKS} WHERE number = 2")
    store.verify(id)
    store.seal(everything=False)
    store.accept_damage(store.damage())
    store.seal()
    assert sorted(each["key"] for each in store.search(index)) == ["j0", "j2", "j3", "j4", "j5"]


@pytest.fixture
def filled(tmp_path):
    """A file with a deleted document, and a block."""
    with closing(EmbeddedStore(tmp_path)) as store:
        put(store, range(300))
        store.seal()
        store.write([Delete(INDEX, "j0")])
        put(store, range(300, 310))
    return records(range(1, 310))


@pytest.mark.parametrize("table", ["entries", "segments", "segments_by_index"])
def test_a_write_that_meets_an_unreadable_page_rebuilds_the_tables_and_nothing_is_lost(
    tmp_path, filled, table
):
    spoil_pages(tmp_path, table)
    with closing(EmbeddedStore(tmp_path)) as store, closing(EmbeddedStore(tmp_path)) as other:
        with pytest.raises(DamagedError, match="have been rebuilt"):
            put(store, [310])
        put(other, [310])
        store.seal()
        assert (store.damage(), len(files(tmp_path))) == ([], len(store.segments(INDEX).segments))
    assert stored(tmp_path) == filled | records([310])


@pytest.mark.parametrize(
    "spoil",
    [
        "UPDATE segments SET checksum = checksum + 1",
        "DELETE FROM segments",
        "UPDATE indices SET name = 'records-history-2026.03'",
        "UPDATE entries SET id = 'k7' WHERE id = 'j7'",
        "UPDATE entries SET id = CAST(x'ff' AS TEXT) WHERE id = 'j7'",
        "UPDATE entries SET entry = entry + 1 WHERE id = 'j7'",
        "UPDATE entries SET index_number = 9 WHERE id = 'j7'",
        "UPDATE sqlite_sequence SET seq = 0",
    ],
)
def test_verify_puts_descriptions_and_keys_right(tmp_path, filled, spoil):
    run_sql(tmp_path, spoil)
    with closing(EmbeddedStore(tmp_path)) as store:
        [fault] = store.verify(id)
        assert re.search("is damaged: .* have been rebuilt", fault)
        assert store.damage() == []
    assert stored(tmp_path) == filled


def test_a_record_that_was_stored_again_while_its_key_was_spoilt_counts_once_after_verify(
    store, tmp_path, filled
):
    run_sql(tmp_path, "UPDATE entries SET id = 'k7' WHERE id = 'j7'")
    put(store, [7])
    assert (store.count(INDEX), len(store.verify(id)), stored(tmp_path)) == (310, 1, filled)


def test_documents_of_which_only_the_keys_are_left_are_set_aside(store, tmp_path, filled):
    run_sql(tmp_path, "DELETE FROM segments; DELETE FROM bodies")
    store.verify(id)
    assert [each.alive for each in store.damage()] == [10]
    put(store, range(300, 310))
    assert (store.damage(), stored(tmp_path)) == ([], filled)


def test_a_file_that_cannot_show_what_it_lacks_is_left_as_it_is(tmp_path, filled):
    spoil_pages(tmp_path, "segments", "entries")
    before = (tmp_path / "store.sqlite").read_bytes()
    with closing(EmbeddedStore(tmp_path)) as store, pytest.raises(DamagedError, match="restore a backup"):
        store.verify(id)
    assert (tmp_path / "store.sqlite").read_bytes() == before


@pytest.mark.parametrize(
    ("sound", "spoilt"),
    [
        (b"CREATE TABLE retired", b"CREATE T\xc1BLE retired"),
        (b"sqlite_sequencesqlite_sequence", b"sqlite_sequgncesqlite_sequence"),
        (b"about BLOB", b"abnut BLOB"),
    ],
)
def test_a_spoilt_schema_is_mended(tmp_path, filled, sound, spoilt):
    path = tmp_path / "store.sqlite"
    assert sound in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(sound, spoilt))
    with closing(EmbeddedStore(tmp_path)) as store:
        store.verify(id)
    assert stored(tmp_path) == filled
