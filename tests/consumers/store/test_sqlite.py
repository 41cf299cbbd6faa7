"""The SQLite store's blocks, and the move from format 1."""

import json
import random
import resource
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from condorbus.common.system.database import DamagedError
from condorbus.common.units import iso
from condorbus.consumers.store import Delete, Put
from condorbus.consumers.store.embedded import SqliteStore, blocks, migration, writing
from condorbus.consumers.store.embedded.schema import table_of
from tests.support import EPOCH, job, unpacked_blocks

INDICES = ("current-slot", "current-job", "state")


def test_any_run_of_writes_leaves_what_a_dictionary_would_in_bounded_room(configure, monkeypatch):
    small = {"block_bytes": 600, "open_bytes": 300}
    monkeypatch.setattr(writing, "table_of", lambda index: table_of(index)._replace(**small))
    config, chance, model = configure(), random.Random(5), {}
    with closing(SqliteStore(config.directory)) as store:
        for turn in range(300):
            changes = []
            for _ in range(chance.randrange(12)):
                place = chance.choice(INDICES), f"k{chance.randrange(30)}"
                document = {"pool": "p", "key": place[1], "Owner": f"turn{turn}.{len(changes)}"}
                changes.append(
                    chance.choice([Delete(*place), Put(*place, document), Put(*place, document, False)])
                )
                if isinstance(changes[-1], Delete):
                    model.pop(place, None)
                elif changes[-1].replace or place not in model:
                    model[place] = document
            store.write(changes)
            index = chance.choice(INDICES)
            expected = {name: each for (into, name), each in sorted(model.items()) if into == index}
            assert store.get(index, [f"k{n}" for n in range(30)]) == expected
            assert list(store.search(index, order="key")) == list(expected.values())
        assert b"".join(unpacked_blocks(config)).count(b"turn") <= 2 * len(model)
        store.erase_deleted()
        assert b"".join(unpacked_blocks(config)).count(b"turn") == len(model)
        for index in INDICES:
            store.drop(index)
        assert (unpacked_blocks(config), store.indices("*")) == ([], [])


def test_a_block_holds_no_more_lines_than_its_entries_can_number(tmp_path):
    with closing(SqliteStore(tmp_path)) as store:
        store.write([Put("state", str(n), {"n": n}) for n in range(blocks.MAX_LINES + 5)])
        assert sorted(each["n"] for each in store.search("state")) == list(range(blocks.MAX_LINES + 5))


def test_a_search_sees_one_moment_while_its_reader_writes(tmp_path):
    with closing(SqliteStore(tmp_path)) as store:
        store.write([Put("state", str(n), {"key": str(n), "text": "x" * 200_000}) for n in range(9)])
        found = store.search("state", fields=["key"], order="key")
        assert next(found) == {"key": "0"}
        store.drop("state")
        assert len(list(found)) == 8


def test_a_damaged_block_is_named(tmp_path):
    with closing(SqliteStore(tmp_path)) as store:
        store.write([Put("state", "a", {"key": "a"})])
        with closing(sqlite3.connect(tmp_path / "store.sqlite")) as database, database:
            database.execute("UPDATE blocks SET body = CAST(replace(body, 'key', 'kex') AS BLOB)")
        with pytest.raises(DamagedError, match="is damaged: block 1 cannot be unpacked"):
            store.get("state", ["a"])


def format_1(directory, count=2500):
    """Returns the documents by id."""
    chance = random.Random(6)
    documents = {
        f"j{n}": job(n)
        | {"pool": "p", "key": f"j{n}", "@timestamp": iso(EPOCH + n), "Noise": chance.randbytes(300).hex()}
        for n in range(count)
    }
    with closing(sqlite3.connect(directory / "store.sqlite")) as database:
        database.executescript("""
            PRAGMA journal_mode = WAL;
            PRAGMA user_version = 1;
            CREATE TABLE documents (index_name TEXT NOT NULL, id TEXT NOT NULL, pool TEXT, key TEXT, timestamp TEXT,
                body TEXT NOT NULL, UNIQUE (index_name, id));
        """)
        rows = [("records-history-2026.01", name, json.dumps(each)) for name, each in documents.items()]
        database.executemany("INSERT INTO documents (index_name, id, body) VALUES (?, ?, ?)", rows)
        database.commit()
    return documents


def open_in_a_process(directory, first="", **more):
    program = f"""if True:
        import os, pathlib
        from condorbus.consumers.store.embedded import SqliteStore, migration
        migration.BATCH = 100
        {first}
        SqliteStore(pathlib.Path({str(directory)!r}))
    """
    return subprocess.Popen([sys.executable, "-c", program], stderr=subprocess.PIPE, text=True, **more)


def left_and_stored(directory):
    with closing(sqlite3.connect(directory / "store.sqlite")) as database:
        has_old = database.execute("SELECT 1 FROM sqlite_master WHERE name = 'documents'").fetchone()
        left = database.execute("SELECT count(*) FROM documents").fetchone()[0] if has_old else 0
    with closing(SqliteStore(directory)) as store:
        return left, {each["key"]: each for each in store.search("records-*")}


def test_a_migration_shows_its_progress_and_gives_the_room_back(tmp_path, caplog, monkeypatch):
    documents, size = format_1(tmp_path), (tmp_path / "store.sqlite").stat().st_size
    monkeypatch.setattr(migration, "PROGRESS_SECONDS", -1)
    caplog.set_level("INFO")
    assert left_and_stored(tmp_path) == (2500, documents)
    assert "converted 2000 of 2500 documents (80%)" in caplog.text
    assert (tmp_path / "store.sqlite").stat().st_size < size * 0.6


def test_a_migration_that_is_killed_goes_on(tmp_path):
    documents = format_1(tmp_path)
    kill = "lambda c, puts, w=migration.write: (w(c, puts), puts[-1].id > 'j2' and os.kill(os.getpid(), 9))"
    with open_in_a_process(tmp_path, f"migration.write = {kill}") as process:
        assert process.wait() == -9
    assert left_and_stored(tmp_path) == (1400, documents)


def test_a_migration_that_fills_the_disk_goes_on(tmp_path):
    documents = format_1(tmp_path)
    room = (tmp_path / "store.sqlite").stat().st_size // 2
    with open_in_a_process(
        tmp_path, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
    ) as process:
        assert "UnavailableError: cannot use" in process.stderr.read()
    left, stored = left_and_stored(tmp_path)
    assert (0 < left < 2500, stored) == (True, documents)


def test_a_damaged_document_is_set_aside_and_the_others_move(tmp_path, caplog):
    documents = format_1(tmp_path, 3)
    with closing(sqlite3.connect(tmp_path / "store.sqlite")) as database:
        database.executescript("UPDATE documents SET body = '{\"cut' WHERE id = 'j1'")
        del documents["j1"]
        assert left_and_stored(tmp_path) == (3, documents)
        assert database.execute("SELECT id, body FROM unreadable").fetchall() == [("j1", b'{"cut')]
    assert "j1 in records-history-2026.01 is damaged" in caplog.text


def test_processes_that_start_together_migrate_once(tmp_path):
    documents = format_1(tmp_path)
    for process in [open_in_a_process(tmp_path) for _ in range(3)]:
        assert process.communicate() == (None, "")
    assert left_and_stored(tmp_path) == (0, documents)
