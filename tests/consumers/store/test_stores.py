"""The contract that both stores keep."""

import sqlite3
import threading
from contextlib import closing

import msgspec
import pytest

from condorbus.common.ads.derived import OWN_FIELDS
from condorbus.common.errors import CondorbusError, RejectedError, UnavailableError
from condorbus.common.system.machine import machine_name
from condorbus.consumers.store import Condition, Delete, Put, open_store
from condorbus.consumers.store.search import requests
from condorbus.consumers.store.search.server import SearchStore
from tests.servers.proxy import proxy

INDEX = "current-slot"

NEWER = {"written_by": "condorbus", "format": 9}


def put(key, into=INDEX, replace=True, **fields):
    return Put(
        into, key, {"pool": "p", "key": key, "@timestamp": "2026-01-01T00:00:00.000Z"} | fields, replace
    )


def test_a_document_comes_back_as_it_went_in(store):
    change = put("a/b #é", Cpus=1, Memory=1.0, Note="é\n\u2028", Nested={"a": [1, None]}, Big=2**62)
    store.write([change])
    assert repr(store.get(INDEX, [change.id, "absent"])) == repr({change.id: change.document})


def test_an_integer_of_more_than_64_bits_comes_back_too(store):
    store.write([change := put("a", Nested={"a": 10**30}, Cpus=1)])
    store.refresh()
    assert list(store.search(INDEX)) == [change.document]
    assert list(store.search(INDEX, fields=["Cpus"])) == [{"Cpus": 1}]


def test_a_put_replaces_unless_told_that_the_first_wins(store, stored):
    store.write([put("a", Cpus=1), put("b", Cpus=1)])
    store.write([put("a", Cpus=2), put("b", replace=False, Cpus=2), put("c", replace=False, Cpus=2)])
    assert {key: each["Cpus"] for key, each in stored(INDEX).items()} == {"a": 2, "b": 1, "c": 2}


def test_deleting_what_is_not_there_is_no_error(store, stored):
    store.write([put("a"), put("b")])
    store.write([Delete(INDEX, "a"), Delete(INDEX, "a"), Delete("current-job", "a")])
    assert list(stored(INDEX)) == ["b"]


def test_a_missing_index_is_empty(store):
    store.refresh(INDEX)
    assert (list(store.search(INDEX, order="key")), store.count("records-*"), store.get(INDEX, ["a"])) == (
        [],
        0,
        {},
    )


def test_conditions_mean_the_same(store, stored):
    store.map_fields(INDEX, {"Speed": "double"})
    store.write(
        [
            put(
                "a",
                State="Claimed",
                Speed=1.5,
                ChildCpus=[1, 8],
                Draining=True,
                Name="x*y",
                JobStart=1700000000,
            ),
            put("b", State="Owner", Speed=10, ChildCpus=[2], Draining=False, Name="xzy", DetectedGPUs=0),
            put("c"),
        ]
    )
    for field, how, value, expected in [
        ("State", "=", "claimed", "a"),
        ("State", "is", "claimed", ""),
        ("State", "!=", "CLAIMED", "b"),
        ("State", ">", "D", "b"),
        ("Name", "~", "X*", "a"),
        ("Name", "=", "x*", ""),
        ("Speed", ">", 2, "b"),
        ("Speed", "<=", 1.5, "a"),
        ("Speed", "=", 10.0, "b"),
        ("ChildCpus", ">=", 8, "a"),
        ("ChildCpus", "!=", 1, "b"),
        ("Draining", "=", False, "b"),
        ("DetectedGPUs", "=", "0", "b"),
        ("JobStart", ">=", 1700000000, "a"),
        ("JobStart", ">", 1700000000, ""),
        ("@timestamp", ">=", "2026-01-01T00:00:00.000Z", "abc"),
        ("@timestamp", ">", "2026-01-01T00:00:00.000Z", ""),
    ]:
        condition = Condition(field, how, value)
        assert "".join(stored(INDEX, condition)) == expected, condition
        assert store.count(INDEX, [condition]) == len(expected), condition


def test_a_search_gives_every_match_in_order(store):
    months = {n: f"2026-{n % 3 + 1:02}-01T00:00:00.000Z" for n in range(10_500)}
    store.write(
        [put(f"{n:05}", f"records-history-{n % 3}", **{"@timestamp": when}) for n, when in months.items()]
    )
    store.refresh()
    newest = [each["key"] for each in store.search("records-history-*", fields=["key"], order="newest")]
    assert newest == [f"{n:05}" for n in sorted(months, key=lambda n: -(n % 3))]
    assert next(store.search("records-history-*", fields=["key"], order="key")) == {"key": "00000"}


def test_indices_can_be_listed_and_dropped(store, stored):
    store.write([put("a", "samples-slot-2026.01.01"), put("b", "samples-slot-2026.01.02"), put("c")])
    assert store.indices("samples-*") == ["samples-slot-2026.01.01", "samples-slot-2026.01.02"]
    store.drop("samples-slot-2026.01.01")
    assert list(stored("samples-*")) == ["b"]


def test_a_store_from_a_newer_release_is_refused(store, each_store, request):
    if each_store.search:
        template = {"index_patterns": [f"{each_store.namespace}-new"], "_meta": NEWER}
        request.getfixturevalue("search").request(
            "PUT", f"/_index_template/{each_store.namespace}-new", template
        )
    else:
        with closing(sqlite3.connect(each_store.directory / "store.sqlite")) as connection:
            connection.execute("PRAGMA user_version = 9")
    with pytest.raises(CondorbusError, match="format 9, from a newer condorbus"):
        open_store(each_store).check()


def test_a_file_has_one_name_however_it_is_reached(configure, tmp_path):
    config = configure()
    (tmp_path / "link").symlink_to(config.data_dir)
    expected = {f"file:{machine_name()}:{config.directory.resolve()}/store.sqlite"}
    for each in (config, msgspec.structs.replace(config, data_dir=str(tmp_path / "link"))):
        with closing(open_store(each)) as store:
            assert store.names("t") > expected


def test_a_search_server_is_named_by_its_url_and_by_its_cluster_if_that_may_be_seen(search):
    cluster = f"cluster:{search.request('GET', '/')['cluster_uuid']}"
    for url in (search.url, f"http://ada:secret@LOCALHOST:{search.port}/"):
        with closing(SearchStore(url, "n")) as store:
            assert store.names("t") == {cluster, "token:t", f"url:{machine_name()}:{search.port}"}
    with proxy(0, lambda *_: 403) as port, closing(SearchStore(f"http://127.0.0.1:{port}/Es/", "n")) as store:
        assert store.names("t") == {"token:t", f"url:{machine_name()}:{port}/es"}


def test_a_field_of_a_later_release_reaches_the_template_and_the_indices_that_exist(
    configure, search, monkeypatch
):
    config, puts = configure("search"), []
    with (
        proxy(search.port, lambda r, _: puts.append(r.path) if r.command == "PUT" else None) as port,
        closing(SearchStore(f"http://127.0.0.1:{port}", config.namespace)) as store,
    ):
        store.write([put("a")])
        puts.clear()
        assert store.prepare()
        assert puts == []
    monkeypatch.setitem(OWN_FIELDS, "Later", "double")
    with closing(open_store(config)) as store:
        store.prepare()
        [found] = search.request("GET", f"/_index_template/{config.namespace}-slot")["index_templates"]
        assert "Later" in found["index_template"]["template"]["mappings"]["properties"]
        assert found["index_template"]["_meta"]["format"] == 1
        store.write([put("b", Later=2)])
        store.refresh()
        assert store.count(INDEX, [Condition("Later", ">", 1)]) == 1


def test_the_search_server_keeps_the_rest_when_it_refuses_a_document(configure):
    with closing(open_store(configure("search"))) as store:
        with pytest.raises(RejectedError, match="refused 1 documents"):
            store.write([put("bad", Cpus="many"), put("good", Cpus=1)])
        assert list(store.get(INDEX, ["bad", "good"])) == ["good"]


def test_a_blocked_index_is_an_outage(configure, search):
    config = configure("search")
    with closing(open_store(config)) as store:
        store.write([put("a")])
        search.request("PUT", f"/{config.namespace}-{INDEX}/_settings", {"index.blocks.write": True})
        with pytest.raises(UnavailableError, match="cluster_block"):
            store.write([put("b")])


@pytest.mark.parametrize("server", ["search", "opensearch"])
@pytest.mark.parametrize(
    "read",
    [
        lambda store: store.get(INDEX, ["a"]),
        lambda store: store.count(INDEX),
        lambda store: list(store.search("current-*")),
    ],
    ids=["get", "count", "search"],
)
def test_a_read_waits_for_an_index_that_is_being_created_but_not_for_ever(
    configure, request, monkeypatch, server, read
):
    config, ask = configure(server), request.getfixturevalue(server).request
    index, allocation = f"/{config.namespace}-{INDEX}", "index.routing.allocation.enable"
    ask("PUT", f"{index}?wait_for_active_shards=0", {"settings": {allocation: "none"}})
    with closing(open_store(config)) as store:
        monkeypatch.setattr(requests, "STARTING_SECONDS", 0.3)
        with pytest.raises(UnavailableError, match="shard"):
            read(store)
        monkeypatch.setattr(requests, "STARTING_SECONDS", 60)
        starting = threading.Timer(0.5, ask, ["PUT", f"{index}/_settings", {allocation: "all"}])
        starting.start()
        assert not read(store)
        starting.join()


def test_a_bulk_that_is_too_large_is_split(configure, search):
    def judge(request, body):
        return 413 if "_bulk" in request.path and len(body) > 1000 else None

    with proxy(search.port, judge) as port:
        store = SearchStore(f"http://127.0.0.1:{port}", configure("search").namespace)
        store.write([put(str(n)) for n in range(50)])
        assert len(store.get(INDEX, [str(n) for n in range(50)])) == 50


def test_a_server_that_refuses_even_an_ordinary_document_as_too_large_is_an_outage(configure, search):
    with proxy(search.port, lambda request, _: 413 if "_bulk" in request.path else None) as port:
        store = SearchStore(f"http://127.0.0.1:{port}", configure("search").namespace)
        with pytest.raises(UnavailableError, match="raise its limit on requests"):
            store.write([put("a"), put("b")])
        with pytest.raises(RejectedError, match="larger than the server takes"):
            store.write([put("c", Blob="x" * 2**20)])
