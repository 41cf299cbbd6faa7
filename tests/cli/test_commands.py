import csv
import gzip
import io
import json
import os
import pty
import shlex
import subprocess
import sys
from collections import defaultdict
from contextlib import suppress

import pytest

from condorbus.producers.demo.simulation import BAD_NODE
from tests.support import DATA, corpus, slot, table_rows


@pytest.fixture
def loaded(each_cli):
    pytest.importorskip("classad2")
    each_cli("import", DATA / "pool.ads", "--pool", "saved")
    return each_cli


def in_terminal(cli, *arguments):
    ours, theirs = pty.openpty()
    environment = cli.environment | {"COLUMNS": "120", "TERM": "dumb", "LC_ALL": "C.UTF-8"}
    command = [sys.executable, "-m", "condorbus.cli", *arguments]
    with (
        subprocess.Popen(command, stdout=theirs, stderr=theirs, env=environment),
        os.fdopen(ours, "rb", 0) as screen,
    ):
        os.close(theirs)
        shown = b""
        with suppress(OSError):
            while chunk := screen.read(4096):
                shown += chunk
    return shown.decode()


def import_ads(cli, *ads):
    cli("import", "-", "--pool", "saved", input="".join(json.dumps(ad) + "\n" for ad in ads))


def test_the_demo_needs_no_server_and_no_bindings_and_its_suggestions_work(cli, tmp_path):
    for module in ("htcondor2", "classad2"):
        (tmp_path / f"{module}.py").write_text("raise ImportError('not on this platform')")
    cli.environment["PYTHONPATH"] = str(tmp_path)
    done = cli("demo")
    assert "SIMULATED" in done.stderr
    assert not [line for line in done.stderr.splitlines() if "ERROR" in line or "WARNING" in line]
    for expected in (
        "simulated: slots",
        "NVIDIA A100",
        "Sim-Lakes",
        "simulated: host map",
        "ap.campus.example",
    ):
        assert expected in done.stdout
    suggestions = [shlex.split(line)[1:] for line in done.stdout.splitlines() if "--namespace demo" in line]
    assert len(suggestions) >= 3
    assert all(cli(*words).stdout for words in suggestions)
    slots = cli.ads("slot", "--namespace", "demo")
    assert sum(ad["Cpus"] for ad in slots) == sum(
        ad["TotalCpus"] for ad in slots if ad.get("PartitionableSlot")
    )
    assert all(ad["Simulated"] for ad in slots)
    assert cli.ads("slot") == []
    assert {ad["Status"] for ad in cli.ads("job", "--namespace", "demo")} == {"Idle", "Running", "Held"}
    assert all("Requirements_EXPR" in ad for ad in cli.ads("job", "--namespace", "demo"))
    hours = defaultdict(float)
    for run in cli.ads("epoch", "--namespace", "demo"):
        hours[run["GlobalJobId"]] += run["CoreHr"]
    ended = cli.ads("history", "--namespace", "demo", "--where", "CountsAs=job")
    assert [hours[ad["GlobalJobId"]] for ad in ended] == [ad["CoreHr"] for ad in ended]
    assert {ad["Outcome"] for ad in ended} == {
        "succeeded",
        "failed",
        "removed",
    }
    assert [row["machine"] for row in cli.json("nodes", "--namespace", "demo") if row["suspect"]] == [
        BAD_NODE
    ]
    assert cli.json("why", "15.0", "--namespace", "demo")["verdict"] == "unknown"
    del cli.environment["PYTHONPATH"]
    gauges = dict(
        line.rsplit(" ", 1) for line in cli("metrics", "--once", "--namespace", "demo").stdout.splitlines()
    )
    assert gauges['condorbus_long_idle_by_verdict_jobs{pool="simulated",verdict="unmatchable"}'] == "1.0"
    assert gauges[f'condorbus_nodes_by_machine_suspects{{machine="{BAD_NODE}",pool="simulated"}}'] == "1.0"
    assert float(gauges['condorbus_usage_core_seconds{pool="simulated"}']) > 0
    cli("demo")
    assert cli.json("status", "--namespace", "demo")["gaps"] == []


def test_help_loads_no_heavy_library():
    script = "import sys, condorbus.cli.main; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout.split()
    assert not {"htcondor2", "classad2", "kombu", "elasticsearch", "apscheduler", "prometheus_client"} & set(
        loaded
    )


def test_imported_ads_are_stored_mapped_and_summarised_as_incomplete(loaded):
    assert loaded.keys("generic") == ["glidefactoryglobal#factory.example"]
    assert loaded.json("hostmap", "show") == {"ap1.example": ["cm1.example", "cm2.example"]}
    total = loaded.summary("slots")["total", "total"]
    assert (total["cpus"], total["gpus"], total["complete"]) == (12, 2, False)
    import_ads(loaded, slot("another"))
    assert len(loaded.keys("slot")) == 4


def test_query_conditions_read_as_typed(loaded):
    gpu, claimed, cpu = "slot1@gpu1.example", "slot1_1@gpu1.example", "slot1@cpu1.example"
    for conditions, expected in [
        (["cpus>=4"], [cpu, gpu]),
        (['State == "claimed"'], [claimed]),
        (["Name~GPU1", "State!=Claimed"], [gpu]),
        (["scratchspeed>100"], [gpu]),
        (["PartitionableSlot=True"], [gpu]),
        (["group=group_bio"], [claimed]),
        (["KeyboardIdle<3.5"], [cpu]),
        (["RemoteOwner =?= undefined"], [cpu, gpu]),
        (["RemoteOwner!=UNDEFINED"], [claimed]),
        (["NoSuchThing=1"], []),
        (["Name=*"], []),
    ]:
        assert loaded.keys("slot", *(f"--where={each}" for each in conditions)) == expected, conditions
    assert loaded.keys("slot", "--pool", "other") == []
    assert "holds a number" in loaded("query", "slot", "--where", "Cpus=lots", expect=2).stderr
    assert loaded.keys("slot", "--where", "Cpus>1 && GPUs>0") == [gpu, claimed]


def test_text_from_ads_stays_text(cli):
    nasty = '=cmd()\x1b[2J[bold]x[/bold]\n"two",\tlines'
    import_ads(cli, slot(nasty, GLIDEIN_Site=nasty, Rank=-1))
    [row] = csv.DictReader(io.StringIO(cli("query", "slot", "--format", "csv").stdout))
    assert (row["Name"], row["Rank"]) == ("'" + nasty, "-1")
    assert len(table_rows(cli("query", "slot", "--format", "table").stdout)) == 1
    for shown in (in_terminal(cli, "query", "slot", "--columns", "Name"), in_terminal(cli, "summary")):
        assert "\x1b[2J" not in shown
        assert "=cmd()\\x1b" in shown
    assert "[bold]x[/bold]" in in_terminal(cli, "query", "slot", "--columns", "Name")


def test_a_terminal_gets_a_short_table_and_a_pipe_gets_everything(cli):
    import_ads(cli, *(slot(f"s{n:03}") for n in range(120)))
    shown = in_terminal(cli, "query", "slot")
    assert ("───" in shown, "50 of 120" in shown, "s050" in shown) == (True, True, False)
    assert len(cli.ads("slot")) == 120
    assert "░░░" in in_terminal(cli, "summary")
    assert all(cli(command).stdout.isascii() for command in ("summary", "status", "init"))


def test_import_reports_each_bad_ad_by_file_and_line_and_keeps_the_rest(cli, tmp_path):
    text = 'Name = "slot1@a"\n\nName = "slot2@a"\nbroken\n\nState = "Owner"\n\nName = "slot3@a"\n'
    (tmp_path / "ads.txt").write_bytes(gzip.compress(text.encode()))
    errors = cli("import", "ads.txt", "--pool", "saved", expect=1).stderr.splitlines()
    assert [line.split(" ")[0] for line in errors] == ["ads.txt:4:", "ads.txt:6:", "condorbus:"]
    assert cli.keys("slot") == ["slot1@a", "slot3@a"]


def test_import_takes_the_kind_it_is_told_and_the_later_of_two_ads(cli):
    done = cli(
        "import", "-", "--pool", "p", "--kind", "had", input='Name = "a"\nN = 1\n\nName = "a"\nN = 2\n'
    )
    assert "same key (1)" in done.stderr
    assert [ad["N"] for ad in cli.ads("had")] == [2]
    import_ads(cli, slot("a", Cpus=8), slot("a", Cpus=2))
    assert cli.summary("slots")["total", "total"]["cpus"] == 2


def test_projected_jobs_take_their_schedd_from_the_heading(cli):
    text = "".join(f"\n\n-- Schedd: {name} : <127.0.0.1:9>\nClusterId = 1\nProcId = 0\n\n" for name in "ab")
    cli("import", "-", "--pool", "p", input=text)
    assert [ad["ScheddName"] for ad in cli.ads("job")] == ["a", "b"]


def test_numbers_compare_as_numbers_even_if_a_placeholder_came_first(each_cli):
    import_ads(each_cli, slot("a", Speed="Unknown", Load=False, Version="3"))
    import_ads(each_cli, slot("b", Speed=97, Load=5), slot("c", Speed=1000))
    found = [
        each_cli.keys("slot", "--where", test)
        for test in ("Speed>200", "Load>1", "Version>'20'", "Version>20")
    ]
    assert found == [["c"], ["b"], ["a"], []]


def test_import_checks_its_arguments_before_it_stores_anything(cli):
    assert "--pool NAME" in cli("import", DATA / "pool.ads", expect=2).stderr
    assert "no such file" in cli("import", DATA / "pool.ads", "absent", "--pool", "p", expect=2).stderr
    assert cli.keys("slot") == []


def test_no_ad_of_the_corpus_is_rejected(each_cli, tmp_path):
    pytest.importorskip("classad2")
    names = ["ospool-2026.ads", "juelich-slots.ads", "chtc-jobs.newads", "condor-q.json"]
    for name in names:
        (tmp_path / name).write_text(corpus(name))
    each_cli("import", *names, "--pool", "corpus")
    assert [len(each_cli.keys(kind)) for kind in ("slot", "history", "job", "generic")] == [725, 174, 20, 3]
    status = each_cli.json("status")
    assert (status["dead_letters"], status["fields"]["over_budget"]) == (0, 0)
    assert status["fields"]["generated"] > 300


def test_tail_ends_after_its_count(cli):
    tail = cli.start("tail", "summary.#", "--count", "1")
    while tail.poll() is None:
        import_ads(cli, slot("a"))
    assert tail.returncode == 0
    assert json.loads(tail.out.read_text())["ads"][0]["slots"] == 1
