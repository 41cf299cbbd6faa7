"""After `rewrite` and `forget --records`, the removed text is in nothing that we keep."""

import json
import sqlite3
from contextlib import closing, suppress

import pytest

from condorbus.common.bus import open_bus
from condorbus.common.errors import MissedError
from condorbus.common.messages.topics import HISTORY_LOG
from condorbus.common.system.compression import zstd
from condorbus.consumers import subscribe
from tests.support import job, logged, unpacked_blocks

# A server compresses what it stores, and only text that repeats nothing stays whole.
TEXT = "qzj7xk2wv9"


def store(cli, numbers, pool="p", **attributes):
    cli("import", "-", "--pool", pool, input="\n".join(json.dumps(job(n, **attributes)) for n in numbers))


def read(cli, name):
    """What a named subscriber has yet to read."""
    found = []
    with (
        suppress(TimeoutError),
        subscribe("record.*.history", name=name, config=cli.config, timeout=1) as messages,
    ):
        for message in messages:
            found += message.ads
    return found


def bodies_in_the_log(cli):
    with closing(open_bus(cli.config)) as bus:
        return [each.envelope.body for each in logged(bus, HISTORY_LOG)]


def is_in_a_file(cli, bodies=()):
    """A message is compressed, so it is looked for as it was."""
    files = [path.read_bytes() for path in cli.config.directory.glob("*.sqlite*")]
    wanted = [TEXT.encode(), *(body[-40:] for body in bodies if TEXT.encode() in zstd.decompress(body))]
    return any(part in each for each in (*files, *unpacked_blocks(cli.config)) for part in wanted)


@pytest.mark.parametrize("command", [("rewrite",), ("forget", "p", "--records", "--yes")])
def test_the_embedded_log_is_cleaned_in_place_and_no_subscriber_loses_its_position(cli, command):
    store(cli, [0], "other")
    assert read(cli, "behind") == read(cli, "through") == []
    store(cli, [1], "other")
    store(cli, [2, 3], Args=TEXT)
    assert len(read(cli, "through")) == 3
    before = bodies_in_the_log(cli)
    assert is_in_a_file(cli, before)
    cli.write_config('secrets.drop = ["Args"]')
    cli(*command)
    assert not is_in_a_file(cli, before)
    store(cli, [4], "other")
    kept = [1, 2, 3, 4] if command == ("rewrite",) else [1, 4]
    assert [(ad["ProcId"], ad.get("Args")) for ad in read(cli, "behind")] == [(n, None) for n in kept]
    assert [ad["ProcId"] for ad in read(cli, "through")] == [4]


def test_records_are_forgotten_in_the_log_under_their_pools_former_name_too(cli):
    store(cli, [1], Args=TEXT)
    store(cli, [500])
    cli("rename", "p", "q")
    before = bodies_in_the_log(cli)
    cli("forget", "q", "--records", "--before", "2026-01-01 01:00", "--yes")
    assert not is_in_a_file(cli, before)
    assert bodies_in_the_log(cli)[-1] == before[-1]


def test_a_reader_that_keeps_the_text_in_the_store_fails_the_command(cli):
    store(cli, [1], Owner=TEXT)
    with closing(sqlite3.connect(cli.config.directory / "store.sqlite")) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM segments").fetchone()
        forget = cli.start("forget", "p", "--records", "--yes")
        assert (forget.wait(), "is reading" in forget.err.read_text()) == (1, True)
        reader.rollback()
        cli("forget", "p", "--records", "--yes")
        assert not is_in_a_file(cli)


def test_a_log_on_rabbitmq_is_deleted_only_if_it_has_the_text_and_after_asking(make_cli):
    cli = make_cli("rabbitmq")
    store(cli, [0], "other")
    assert read(cli, "behind") == read(cli, "through") == []
    store(cli, [1], Args=TEXT)
    assert len(read(cli, "through")) == 1
    before = bodies_in_the_log(cli)
    cli("rewrite")
    cli("forget", "p", "--records", "--before", "2020-01", "--yes")
    cli("forget", "p", "--records", input="n\n", expect=1)
    assert (len(cli.ads("history")), bodies_in_the_log(cli)) == (2, before)

    cli.write_config('secrets.drop = ["Args"]')
    assert "give --broker" in cli("rewrite", "--broker", "", expect=1).stderr
    said = cli("rewrite", expect=1).stderr
    assert all(
        part in said for part in ("sub.behind loses the records since", "sub.through has read all", "--yes")
    )
    assert (bodies_in_the_log(cli), TEXT in repr(cli.ads("history"))) == (before, False)
    cli("rewrite", input="y\n")
    store(cli, [2])
    assert [TEXT.encode() in zstd.decompress(each) for each in bodies_in_the_log(cli)] == [False]
    with pytest.raises(MissedError):
        read(cli, "behind")


@pytest.mark.timeout(700)
@pytest.mark.parametrize("name", ["search", "opensearch"])
def test_a_search_server_has_it_in_no_segment_however_few_are_deleted(make_cli, request, name):
    cli, server = make_cli(name), request.getfixturevalue(name)
    ads = [job(n, **({"Args": TEXT} if n == 7 else {})) for n in range(200)]
    cli("import", "-", "--pool", "p", input="\n".join(map(json.dumps, ads)))
    server.request("POST", f"/{cli.config.namespace}-*/_flush")
    [index] = server.request("GET", f"/{cli.config.namespace}-records-*").values()

    def is_on_disk():
        folder = next(server.directory.rglob(index["settings"]["index"]["uuid"]))
        return any(TEXT.encode() in path.read_bytes() for path in folder.rglob("*") if path.is_file())

    assert is_on_disk()
    cli.write_config('secrets.drop = ["Args"]')
    cli("rewrite")
    assert not is_on_disk()
