"""The conversion from formats 1 and 2."""

import json
import signal
import sqlite3
from contextlib import closing

import msgspec
import pytest

from condorbus.common.system.compression import zstd
from condorbus.consumers.store.embedded import EmbeddedStore, migration, sealing

from .helpers import FULL_DISK, INDEX, die_after, files, put, records, start, status_of, stored

COUNT = 1000
DOCUMENTS = records(range(COUNT))


def format_1(database):
    database.execute("""CREATE TABLE documents (index_name TEXT NOT NULL, id TEXT NOT NULL, pool TEXT, key TEXT,
        timestamp TEXT, body TEXT NOT NULL, UNIQUE (index_name, id))""")
    rows = [(INDEX, name, json.dumps(each)) for name, each in DOCUMENTS.items()]
    database.executemany("INSERT INTO documents (index_name, id, body) VALUES (?, ?, ?)", rows)


def format_2(database):
    """Each block ends with a line that was deleted."""
    database.executescript(f"""
        CREATE TABLE indices (number INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE);
        CREATE TABLE ids (index_number INTEGER, id TEXT, entry INTEGER NOT NULL, PRIMARY KEY (index_number, id))
            WITHOUT ROWID;
        CREATE TABLE blocks (block INTEGER PRIMARY KEY, index_number INTEGER NOT NULL, documents INTEGER NOT NULL,
            size INTEGER NOT NULL, body BLOB NOT NULL);
        CREATE TABLE jobs (entry INTEGER PRIMARY KEY, index_number INTEGER NOT NULL);
        INSERT INTO indices VALUES (1, '{INDEX}');
    """)
    for block in range(1, COUNT // 50 + 1):
        names = list(DOCUMENTS)[50 * (block - 1) : 50 * block]
        lines = [msgspec.msgpack.encode(each) for each in (*map(DOCUMENTS.get, names), {"key": "deleted"})]
        body = zstd.compress(msgspec.msgpack.encode(lines))
        database.execute("INSERT INTO blocks VALUES (?, 1, 51, 0, ?)", [block, body])
        database.executemany(
            "INSERT INTO ids VALUES (1, ?, ?)", zip(names, range(block << 12, 1 << 20), strict=False)
        )


@pytest.fixture(params=[1, 2], ids=["format 1", "format 2"])
def version(request, tmp_path):
    with closing(sqlite3.connect(tmp_path / "store.sqlite")) as database, database:
        database.executescript(f"PRAGMA journal_mode = WAL; PRAGMA user_version = {request.param}")
        (format_1, format_2)[request.param - 1](database)
    return request.param


def convert(directory, *death):
    migration.BATCH = 100
    if death:
        die_after({"migration": migration, "sealing": sealing}[death[0]], *death[1:])
    EmbeddedStore(directory).close()


def left(directory):
    with closing(sqlite3.connect(directory / "store.sqlite")) as database:
        tables = database.execute(
            "SELECT name FROM sqlite_master WHERE name IN ('documents', 'ids')"
        ).fetchall()
        return sum(database.execute(f"SELECT count(*) FROM {name}").fetchone()[0] for (name,) in tables)


def test_it_shows_its_progress_seals_and_gives_the_room_back(version, tmp_path, caplog, monkeypatch):
    size = (tmp_path / "store.sqlite").stat().st_size
    monkeypatch.setattr(migration, "PROGRESS_SECONDS", -1)
    monkeypatch.setattr(migration, "BATCH", 400)
    caplog.set_level("INFO")
    assert (stored(tmp_path), len(files(tmp_path))) == (DOCUMENTS, 1)
    assert "converted 800 of 1000 documents (80%)" in caplog.text
    assert (tmp_path / "store.sqlite").stat().st_size < size / 4


def test_it_goes_on_after_a_full_disk_and_after_kills(version, tmp_path):
    assert status_of(start(convert, tmp_path, room=300_000)) == FULL_DISK
    assert 300 < (before := left(tmp_path)) < COUNT
    assert status_of(start(convert, tmp_path, "migration", "write", 3)) == -signal.SIGKILL
    assert left(tmp_path) == before - 200
    assert status_of(start(convert, tmp_path, "sealing", "_write")) == -signal.SIGKILL
    assert (left(tmp_path), stored(tmp_path)) == (0, DOCUMENTS)


def test_processes_that_start_together_convert_once(version, tmp_path):
    assert list(map(status_of, [start(convert, tmp_path) for _ in range(3)])) == [0, 0, 0]
    assert (left(tmp_path), stored(tmp_path)) == (0, DOCUMENTS)


def test_what_was_damaged_before_is_set_aside_until_it_is_written_again(version, tmp_path):
    spoil, count = {
        1: ("UPDATE documents SET body = '{\"cut' WHERE id = 'j0'", 1),
        2: ("UPDATE blocks SET body = substr(body, 1, 99) WHERE block = 1", 50),
    }[version]
    with closing(sqlite3.connect(tmp_path / "store.sqlite")) as database:
        database.executescript(spoil)
    assert stored(tmp_path) == records(range(count, COUNT))
    with closing(EmbeddedStore(tmp_path)) as store:
        assert [each.alive for each in store.damage()] == [count]
        put(store, range(count))
        assert (store.damage(), store.count(INDEX)) == ([], COUNT)
