import json
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest

from condorbus.producers.demo.simulation import Simulation
from tests.support import append_history, job

from . import saved, scene

VERSIONS = sorted(Path(__file__).parent.glob("v[0-9]*"))
FOLDERS = [folder for version in VERSIONS for folder in sorted(version.iterdir())]


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda path: f"{path.parent.name}-{path.name}")
def test_what_a_release_stored_opens_whole_and_work_goes_on(folder, tmp_path, request):
    version = folder.parent
    if folder.name == "files":
        cli = scene.command_line(version.name, tmp_path)
        saved.restore_files(folder, cli.config.directory)
        if version.name != "v1":
            # The bus remembers its store, and this one is a copy in another place.
            cli("init", "--adopt-queues")
    else:
        rabbitmq, search = map(request.getfixturevalue, ("rabbitmq", "search"))
        cli = scene.command_line(version.name, tmp_path, rabbitmq.url, search.url)
        saved.restore_files(folder, cli.config.directory, ["producer.sqlite"])
        saved.restore_broker(folder, rabbitmq)
        saved.restore_search(folder, search)
    assert len(cli.keys("history", "--where", "pool=spool")) == 5
    used = cli("usage", "--pool", "spool", "--by", "user", "--format", "jsonl")
    assert sorted(json.loads(line)["user"] for line in used.stdout.splitlines()) == [
        "user0",
        "user1",
        "user2",
    ]
    assert "rewrite" not in used.stderr
    assert {each["ReservedCpus"] for each in cli.ads("history", "--pool", "spool")} == {2}

    scene.drain(cli)
    then, now = saved.read(folder / "contents.json"), scene.contents(cli)
    assert {name.split()[0] for name in then} == {*scene.KINDS, "summary", "host", "dead"}
    for name, fields in then.items():
        if name.startswith("summary jobs") and "old" in now[name]:
            # Its schedds have been silent ever since.
            fields["complete"] = False
        assert {field: now[name].get(field) for field in fields} == fields, name

    (tmp_path / "history").write_bytes(saved.read(folder / "history"))
    append_history(tmp_path / "history", [job(10)])
    simulation = Simulation(time.time())
    simulation.step()
    simulation.save(tmp_path / "simulation")
    assert "damaged" not in cli("run", "--once").stderr
    [last, *_] = cli.ads("events", "--where", "pool=spool", "--where", "ad_kind=history")
    assert (last["ads"], last["ok"]) == (1, True)
    assert len(cli.keys("history", "--where", "pool=spool")) == 11


@pytest.mark.parametrize("name", saved.DATABASES)
def test_a_file_from_a_newer_release_is_refused_untouched(name, tmp_path):
    cli = scene.command_line(VERSIONS[-1].name, tmp_path)
    saved.restore_files(VERSIONS[-1] / "files", cli.config.directory)
    path = cli.config.directory / name
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 1000")
    before = path.read_bytes()
    assert f"{name} has format 1000, from a newer condorbus" in cli("run", "--once", expect=1).stderr
    assert path.read_bytes() == before
