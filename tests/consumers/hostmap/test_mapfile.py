import collections
import json
import os
import pickle

import pytest

from condorbus.common.errors import CondorbusError
from condorbus.consumers.hostmap import mapfile
from tests.servers.server import wait_for
from tests.support import schedd

OLD = {"Gone.example": {"cm.old.example:9618"}, "empty.example": set(), "ap": {"stale"}, "silent": {"kept"}}


class Trap:
    def __reduce__(self):
        return os.mkdir, ("sprung",)


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
@pytest.mark.parametrize("container", [dict, lambda entries: collections.defaultdict(set, entries)])
def test_a_pickle_of_any_protocol_is_read(tmp_path, protocol, container):
    (tmp_path / "m.pkl").write_bytes(pickle.dumps(container(OLD), protocol))
    assert mapfile.read(tmp_path / "m.pkl") == OLD


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_saved_any_way_is_read(tmp_path, encoding):
    (tmp_path / "m.json").write_bytes('\r\n{"a": ["x"],\r\n "b": "y, z"}'.encode(encoding))
    assert mapfile.read(tmp_path / "m.json") == {"a": {"x"}, "b": {"y", "z"}}


@pytest.mark.parametrize(
    "data",
    [
        pickle.dumps({"a": Trap()}),
        pickle.dumps(OLD)[:-9],
        pickle.dumps({"a": {1}}),
        pickle.dumps(["a"]),
        b"\x80\x02}r\xff\xff\xff\x7f.",
        b'{"a": ["x"',
        b"",
        b" " * (mapfile.MAX_BYTES + 1),
    ],
    ids=range(8),
)
def test_a_damaged_or_unsafe_file_is_refused_by_name_and_left_as_it_was(tmp_path, monkeypatch, data):
    monkeypatch.chdir(tmp_path)
    (path := tmp_path / "m.pkl").write_bytes(data)
    with pytest.raises(CondorbusError, match=r"m\.pkl is not a host map"):
        mapfile.merge(path, {"new": ["x"]})
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (data, [path])


def test_update_merges_into_an_existing_pickle_and_loses_no_entry(cli, condor):
    pool, path = condor(), cli.directory / "ospool-host-map.pkl"
    pool.advertise(schedd("ap", "cm1:9618, cm2"), schedd("silent"), schedd("pinned", "x"))
    path.write_bytes(pickle.dumps(OLD))
    path.chmod(0o640)
    cli.write_config(
        "hostmap.pinned = { pinned = ['pin'] }\nhostmap.defaults = { ap = ['no'], extra = ['d'] }"
    )
    cli("hostmap", "update", path, "--pool", "dead=127.0.0.1:9", expect=1)
    assert pickle.loads(path.read_bytes()) == OLD
    assert cli("hostmap", "update", path, "--pool", pool.address).stderr == ""
    assert pickle.loads(path.read_bytes()) == OLD | {"ap": {"cm1", "cm2"}, "pinned": {"pin"}, "extra": {"d"}}
    assert path.stat().st_mode & 0o777 == 0o640


def test_an_imported_map_outlasts_a_running_consumer_which_keeps_a_file_current(each_cli, condor):
    pool, here = condor(), each_cli.directory
    pool.advertise(schedd("ap", "cm1"))
    each_cli.write_config("hostmap.file = 'kept.json'")
    each_cli.start("run", "--kinds", "schedd", "--interval", "0.3", "--pool", pool.address)
    wait_for((here / "kept.json").exists, "the file")
    (here / "old.pkl").write_bytes(pickle.dumps(OLD))
    each_cli("hostmap", "import", "old.pkl")
    expected = OLD | {"ap": {"cm1"}}
    listed = {machine: sorted(hosts) for machine, hosts in expected.items()}
    wait_for(lambda: json.loads((here / "kept.json").read_text()) == listed, "the file to follow")
    each_cli("hostmap", "export", "new.pkl")
    with (here / "new.pkl").open("rb") as file:
        exported = pickle.load(file)
    assert (type(exported), set(map(type, exported.values())), exported) == (dict, {set}, expected)


def test_export_does_not_put_an_old_files_word_over_a_newer_files(cli):
    (cli.directory / "old.json").write_text('{"a": ["old"], "b": ["old"]}')
    (cli.directory / "new.json").write_text('{"a": ["new"]}')
    cli("hostmap", "import", "old.json")
    cli("hostmap", "export", "new.json")
    assert json.loads((cli.directory / "new.json").read_text()) == {"a": ["new"], "b": ["old"]}
