"""`slots`, `summary`, `query` and the recipes, from a pool, a file and the store."""

import csv
import io
import json
import re
import shlex
from collections import Counter

import pytest

from condorbus.consumers.reports.slots.spreadsheet import GPU_COLUMNS
from tests.servers.condor import Condor
from tests.support import DATA, ROOT, corpus, job, slot


@pytest.fixture(scope="module")
def pool():
    with Condor() as pool:
        pool.advertise(*pool.classad.parseAds((DATA / "pool.ads").read_text()))
        yield pool


def table(text):
    return list(csv.reader(io.StringIO(text)))


def test_every_recipe_runs(cli, pool):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/guides/recipes.md").read_text(), re.DOTALL)
    lines = [line for block in blocks for line in block.splitlines()]
    assert len(lines) > 15
    for line in lines:
        done = cli(*shlex.split(re.sub(r" > [\w.]+$", "", line.replace("=CM", f"={pool.address}")))[1:])
        assert done.stdout or " hostmap " in line, line
    assert json.loads(done.stdout) == {"Name": "factory.example", "GlideinWMSVersion": "3.10.5"}
    assert json.loads((cli.directory / "host-map.json").read_text()) == {
        "ap1.example": ["cm1.example", "cm2.example"]
    }


@pytest.mark.parametrize("name", ["pool.ads", "ospool-2026.ads", "juelich-slots.ads"])
def test_cells_and_counts_equal_those_of_condor_status(make_cli, condor, name):
    cli, pool = make_cli("search"), condor()
    text = (DATA / name).read_text() if name == "pool.ads" else corpus(name)
    (cli.directory / name).write_text(text)
    pool.advertise(*pool.classad.parseAds(text))
    cli("import", name, "--pool", "saved")
    places = [("--pool", f"p={pool.address}"), ("--ads", name), ()]
    [written] = {cli("slots", "--all", *place).stdout for place in places}
    headings, *rows = table(written)
    assert len(headings) == 37
    printed = pool.tool("condor_status", "-af:t", *(column.attribute for column in GPU_COLUMNS))
    truth = {cells[5]: cells for cells in (line.split("\t") for line in printed.splitlines())}
    assert len(rows) == len(truth)
    for row in rows:
        for heading, cell, value in zip(headings, row, truth[row[5]], strict=True):
            if value in ("undefined", "true", "false"):
                assert cell == {"undefined": "", "true": "True", "false": "False"}[value]
            elif heading == "Max Glidein Hours":
                assert float(cell) == int(value) / 3600
            elif heading in ("CE", "HTCSS Version"):
                assert cell == value.split()[heading != "CE"]
            else:
                assert cell == (value.removesuffix(".0") if heading == "Glidein CPUs" else value), heading
    gpus = pool.tool("condor_status", "-constraint", "GPUs > 0", "-af", "Name").split()
    pairs = [line.split() for line in pool.tool("condor_status", "-af", "State", "RemoteOwner").splitlines()]
    states, users = (
        Counter(state for state, _ in pairs),
        Counter(user for state, user in pairs if state == "Claimed"),
    )
    for place in places:
        assert [row[5] for row in table(cli("slots", *place).stdout)[1:]] == sorted(gpus)
        summary = [row for row in cli.json("summary", "--by", "state,user", *place) if row["kind"] == "slots"]
        assert {row["key"]: row["slots"] for row in summary if row["by"] == "state"} == states
        assert {
            row["key"]: row["slots"] for row in summary if row["by"] == "user" and row["claimed_slots"]
        } == users
    lines = cli("metrics", "--format", "collectd", "--once", *places[0]).stdout
    counts = {key: int(value) for key, value in re.findall(r'gauge-slot_(\S+)" \S+ N:(\d+)', lines)}
    short = Counter(f"claimed_{user.partition('@')[0]}" for user in users.elements())
    assert counts == {"owner": states["Owner"], "unclaimed": states["Unclaimed"], **short}


def test_a_constraint_means_the_same_everywhere(cli, pool):
    cli("import", DATA / "pool.ads", "--pool", "saved")
    chosen = ("--constraint", 'slotweight >= 4 && (ScratchSpeed =?= "Unknown" || size(AvailableGPUs) == 1)')
    for place in (("--pool", pool.address), ("--ads", DATA / "pool.ads"), ("--pool", "saved")):
        done = cli("slots", *chosen, "--columns", "name,Speed=scratchspeed", "--format", "jsonl", *place)
        assert [list(json.loads(line).values()) for line in done.stdout.splitlines()] == [
            ["slot1@cpu1.example", "Unknown"],
            ["slot1@gpu1.example", 412.5],
        ]
    assert "--constraint is wrong" in cli("slots", "--constraint", "Cpus >", expect=2).stderr
    assert "nothing is stored of a pool 'cm'" in cli("slots", "--pool", "cm", expect=2).stderr


def test_a_one_shot_command_asks_only_for_what_it_needs_and_leaves_nothing_behind(cli, pool):
    log = pool.directory / "log/CollectorLog"
    for command in (
        "slots",
        "summary",
        "fit",
        "metrics --once",
        "metrics --once --format collectd",
        "metrics --once --format graphite --select startds/*/Cpus",
        "check --require Cpus>0 --daemon schedd",
        "hostmap update m.json",
        "query generic --where MyType=glidefactoryglobal --columns GlideinWMSVersion",
    ):
        start = len(log.read_text())
        cli(*command.split(), "--pool", pool.address)
        asked = re.findall(r"projection=\{(.*?)\}", log.read_text()[start:], re.DOTALL)
        assert asked and all(0 < len(each.split()) < 45 for each in asked), command
    assert not cli.config.directory.exists()


def test_a_pool_that_fails_is_named_and_the_others_are_shown(cli, pool):
    for command in ("slots", "summary", "fit"):
        done = cli(command, "--pool", "dead=127.0.0.1:9", "--pool", f"p={pool.address}", expect=1)
        assert ("pool dead: collector" in done.stderr, len(done.stdout.splitlines()) > 2) == (True, True)
    assert cli("slots", "--pool", "dead=127.0.0.1:9", expect=1).stdout == ""


def test_no_missing_or_mistyped_attribute_breaks_a_report(cli):
    whole = slot("s@m", **{column.attribute: 1 for column in GPU_COLUMNS if column.attribute != "Name"})
    whole |= {
        "State": "Unclaimed",
        "PartitionableSlot": True,
        "TotalSlotCpus": 4,
        "RemoteOwner": "a@b",
        "Memory": 999,
    }
    values = (None, "text", True, [1], {"a": 1}, -1, 1e308)
    ads = [whole | {"Name": f"{name}{n}", name: value} for name in whole for n, value in enumerate(values)]
    ads = [ad for ad in ads if ad["MyType"] == "Machine"]
    (cli.directory / "odd").write_text("\n".join(map(json.dumps, ads)))
    assert len(table(cli("slots", "--all", "--ads", "odd").stdout)) == len(ads) + 1
    (cli.directory / "job").write_text("RequestCpus = 1\nRequirements = TARGET.Memory > 5\n")
    for command in ("summary", "fit --gpus 1 --disk 1", "fit --job-ad job", "query slot --format csv"):
        assert cli(*command.split(), "--ads", "odd").stdout
    for style in ("collectd", "graphite", "jsonl", "prometheus"):
        assert cli("metrics", "--format", style, "--ads", "odd").stdout
    assert (
        "Cpus0"
        in cli("check", "--ads", "odd", "--require", "Cpus > 0", "--expect-machines", "m", expect=2).stdout
    )


def test_summaries_of_jobs_and_history_come_from_files_too(cli):
    (cli.directory / "jobs").write_text("\n".join(map(json.dumps, [job(1), job(2), job(3, JobStatus=1)])))
    assert [(row["kind"], row["idle"]) for row in cli.json("summary", "--ads", "jobs", "--by", "total")] == [
        ("jobs", 1)
    ]
    [total] = cli.json("summary", "--history", "--ads", "jobs", "--by", "total")
    assert (total["succeeded"], total["core_hours"]) == (2, 4)
