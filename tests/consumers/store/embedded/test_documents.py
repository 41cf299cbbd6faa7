"""Whatever is written comes back, from blocks and from files."""

import itertools
import json
import random
import re
import sqlite3
from contextlib import closing

import pytest

from condorbus.common.units import iso
from condorbus.consumers.store import Condition, Delete, Put, embedded, open_store
from condorbus.consumers.store.embedded import EmbeddedStore, sealing, writing
from condorbus.consumers.store.local.columns import MAX_COLUMNS
from condorbus.consumers.store.local.segment import MAX_LINES
from tests.support import EPOCH, unpacked_blocks

from .helpers import INDEX, files, put, records, stored

INDICES = ("state", "current-job", INDEX, "records-epoch-2026.01", "events-2999.01")
KEYS = [f"k{n}" for n in range(30)]


@pytest.mark.parametrize("seed", [1, 2])
def test_any_run_of_writes_and_seals_leaves_what_a_dictionary_would(configure, monkeypatch, seed):
    for module, limits in {
        writing: {"BLOCK_BYTES": 400, "OPEN_BYTES": 200},
        sealing: {"FULL": 16, "SOON": 4},
        embedded: {"SCAN_BATCH": 3},
    }.items():
        for name, value in limits.items():
            monkeypatch.setattr(module, name, value)
    # No process of its own seals, since it would have other limits.
    monkeypatch.setattr(embedded.Upkeep, "after_writing", lambda *_: None)
    config, chance, model = configure(), random.Random(seed), {index: {} for index in INDICES}

    serial = itertools.count()

    def change(turn):
        index, name = chance.choice(INDICES), chance.choice(KEYS)
        ad = {
            "pool": "p",
            "key": name,
            "@timestamp": iso(EPOCH + turn),
            "ClusterId": turn % 5,
            "Owner": f"<own{next(serial)}>",
            "Note": f"turn{turn}",
        }
        made = chance.choice([Delete(index, name), Put(index, name, ad), Put(index, name, ad, replace=False)])
        if isinstance(made, Delete):
            model[index].pop(name, None)
        elif made.replace or name not in model[index]:
            model[index][name] = ad
        return made

    with closing(open_store(config)) as store:
        for turn in range(70):
            store.write([change(turn) for _ in range(chance.randrange(40))])
            index, luck = chance.choice(INDICES), chance.random()
            if luck < 0.4:
                store.seal(everything=luck < 0.2)
            elif luck < 0.44:
                store.drop(index)
                model[index].clear()
            expected = dict(sorted(model[index].items()))
            assert (store.get(index, KEYS), store.count(index)) == (expected, len(expected))
            assert sorted(store.scan(index)) == list(expected.items())
            every = [
                ad for name in INDICES[2:4] for ad in model[name].values() if ad["ClusterId"] == turn % 5
            ]
            found = store.search("records-*", [Condition("ClusterId", "=", turn % 5)])
            assert sorted(map(canonical, found)) == sorted(map(canonical, every))
        count = sum(map(len, model.values()))
        assert b"".join(unpacked_blocks(config)).count(b"turn") <= 2 * count
        store.erase_deleted()
        assert (b"".join(unpacked_blocks(config)).count(b"turn"), store.verify(id)) == (count, [])
        # A brief has the owner a second time.
        owners = {ad["Owner"].encode() for own in model.values() for ad in own.values()}
        assert set(re.findall(rb"<own\d+>", b"".join(unpacked_blocks(config)))) == owners
        for index in INDICES:
            store.drop(index)
        store.seal()
        assert (unpacked_blocks(config), store.indices("*")) == ([], [])


def canonical(document):
    """It tells 4 from 4.0, 1 from true, and 0.0 from -0.0."""
    return json.dumps(document, sort_keys=True)


VALUES = [
    *(4, 4.0, "4", 0, 0.0, -0.0, 1, True, False, None, "", "null", 0.1 + 0.2, 5e-324, 1.7976931348623157e308),
    *(2**53 + 1, 2**63 - 1, -(2**63), 2**63, 2**64, -(2**63) - 1, 10**40),
    *("a\0b", "'\"\\\n", "ß😀\u2028", "2026-01-01", "x" * 3_000_000),
    *([], {}, [4, 4.0, -0.0, None, "a\0", [2**70]], {"a": {"A": 1.0, "a": None}}),
]
NAMES = [
    "entry",
    "id",
    "time",
    "rare",
    "",
    " a b ",
    "q\"'",
    "a\0b",
    "a\nb",
    "a.b",
    "a/b~",
    "É",
    "é",
    "n" * 400,
]


@pytest.mark.parametrize(
    "documents",
    [
        [{}, *({"v": each} for each in VALUES)],
        [{"Owner": "a"}, {"owner": "b"}, {"Owner": 1, "OWNER": 2}, *({name: 1, "v": name} for name in NAMES)],
        [{f"f{n}": n for n in range(MAX_COLUMNS + 5)}, *({"f0": each, "late": each} for each in VALUES)],
    ],
    ids=["values", "names", "more fields than columns"],
)
def test_documents_come_back_exactly_from_a_file_and_from_a_merged_one(store, tmp_path, documents):
    expected = {}
    for turn in "ab":
        new = {f"{turn}{at}\0'": each for at, each in enumerate(documents)}
        expected |= new
        store.write(Put(INDEX, *each) for each in new.items())
        store.seal()
        assert len(files(tmp_path)) == 1
        assert canonical(store.get(INDEX, list(expected))) == canonical(expected)
    assert sorted(map(canonical, store.search(INDEX))) == sorted(map(canonical, expected.values()))


def test_a_block_holds_no_more_lines_than_its_entries_can_number(store):
    store.write([Put("state", str(n), {"n": n}) for n in range(MAX_LINES + 5)])
    assert sorted(each["n"] for each in store.search("state")) == list(range(MAX_LINES + 5))


def test_a_scan_gives_each_document_once_as_it_is_when_its_turn_comes(store):
    for numbers in ([0, 1, 2, 3], [4, 5]):
        put(store, numbers)
        store.seal()
    found = store.scan(INDEX)
    assert next(found)[0] == "j0"
    store.write(
        [Put(INDEX, "j0", {}), Put(INDEX, "j4", {"is": "new"}), Delete(INDEX, "j5"), Put(INDEX, "j6", {})]
    )
    store.seal()
    assert list(found) == [*records([1, 2, 3]).items(), ("j4", {"is": "new"})]


@pytest.mark.parametrize("is_sealed", [False, True])
def test_a_half_read_search_keeps_its_moment_and_its_files_but_no_transaction(store, tmp_path, is_sealed):
    put(store, range(300))
    if is_sealed:
        store.seal()
    before = files(tmp_path)
    with closing(EmbeddedStore(tmp_path)) as pager:
        found = pager.search(INDEX, order="key")
        first = next(found)
        put(store, range(300, 700))
        store.seal()
        store.drop(INDEX)
        store.seal()
        with closing(sqlite3.connect(tmp_path / "store.sqlite", timeout=0)) as other:
            assert other.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone() == (0, 0, 0)
        assert set(before) <= set(files(tmp_path))
        assert {each["key"]: each for each in (first, *found)} == records(range(300))
    store.seal()
    assert files(tmp_path) == []


@pytest.mark.parametrize("name", ["a*b?", "[ab] {c,d}", 'it\'s "x" 5%41#', "year=2026", "back\\slash"])
def test_the_path_may_have_any_characters(tmp_path, name):
    for directory, numbers in (
        (tmp_path / "aXbY", [9]),
        (tmp_path / name, [1, 2]),
        (tmp_path / name, [3, 4]),
    ):
        with closing(EmbeddedStore(directory)) as store:
            put(store, numbers)
            store.seal()
    assert (len(files(directory)), stored(directory)) == (1, records([1, 2, 3, 4]))
