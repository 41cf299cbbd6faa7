"""`--format`, across the commands."""

import csv
import io
import json
from contextlib import closing

import pytest

from condorbus.common.bus import open_bus
from condorbus.common.messages.message import Envelope
from condorbus.consumers.store.local import duck
from tests.consumers.web.test_findings import finding, store_findings
from tests.support import job, schedd, slot, table_rows

FIT = "fit --cpus 2 --jobs 10 --duration 25m"


@pytest.fixture
def cli(cli):
    ads = [
        slot("slot1@a", Cpus=8, Memory=2000, GPUs=1, GLIDEIN_Site="=1+1", GLIDEIN_Max_Walltime=9000),
        schedd("ap", "cm1.invalid, cm2.invalid"),
        job(1, RemoteWallClockTime=4000.0),
    ]
    (cli.directory / "ads.json").write_text(json.dumps(ads))
    cli("import", "ads.json", "--pool", "p")
    return cli


def rows(cli, command, **expected):
    """The JSON lines, once the CSV has been seen to hold the same."""

    def cell(value):
        if isinstance(value, list | dict):
            return json.dumps(value, separators=(",", ":"))
        return "" if value is None else "'=1+1" if value == "=1+1" else str(value)

    def output(name):
        return cli(*command.split(), "--format", name, **expected).stdout

    found = [json.loads(line) for line in output("jsonl").splitlines()]
    sheet = csv.DictReader(io.StringIO(output("csv")))
    assert list(sheet) == [{name: cell(row.get(name)) for name in sheet.fieldnames} for row in found]
    assert found
    assert {name for row in found for name in row} <= set(sheet.fieldnames)
    return found


@pytest.mark.parametrize("command", ["summary", "summary --by site", "summary --history", "summary --at 0s"])
def test_a_summarys_rows_are_those_of_its_json(cli, command):
    assert rows(cli, command) == cli.json(*command.split())


@pytest.mark.parametrize(
    ("command", "types"),
    [
        ("query history", {"@timestamp": "TIMESTAMP WITH TIME ZONE", "ProcId": "BIGINT", "CoreHr": "DOUBLE"}),
        ("usage --by user", {"user": "VARCHAR", "jobs": "BIGINT", "gpu_hours": "DOUBLE"}),
        ("slots", {"Slot CPUs": "BIGINT", "GWMS Site": "VARCHAR"}),
        (FIT, {"part": "VARCHAR", "complete": "BOOLEAN"}),
    ],
)
def test_parquet_has_the_rows_with_their_types(cli, command, types):
    process = cli.start(*command.split(), "--format", "parquet")
    assert process.wait() == 0
    source = f"FROM read_parquet('{process.out}')"
    assert dict(row[:2] for row in duck.rows(f"DESCRIBE {source}")).items() >= types.items()
    lines = cli(*command.split(), "--format", "jsonl").stdout.splitlines()
    assert list(duck.rows(f"SELECT count(*) {source}")) == [(len(lines),)]


def test_check_keeps_its_exit_status(cli):
    command = "check --ads ads.json --require Cpus>8"
    assert rows(cli, command, expect=2) == json.loads(cli(*command.split(), "--json", expect=2).stdout)
    assert "  CRITICAL  " in cli(*command.split(), "--format", "table", expect=2).stdout


def test_dead_letters_have_a_heading_even_when_there_are_none(cli):
    assert cli("dead-letters", "list", "--format", "csv").stdout.split() == [
        "id,from_queue,routing_key,bytes,reason"
    ]
    with closing(open_bus(cli.config)) as bus:
        bus.publish(Envelope("record.p.history", b"x" * 2048))
    cli("consume", "index", "--drain", expect=1)
    assert rows(cli, "dead-letters list") == cli.json("dead-letters", "list")
    assert "  2 KiB  " in cli("dead-letters", "list", "--format", "table").stdout


def test_fit_has_each_pools_total_and_its_machines(cli):
    [whole], [total, machine] = cli.json(*FIT.split()), rows(cli, FIT)
    assert machine == {"part": "machines", "pool": "p", "complete": False} | whole.pop("machines")[0]
    assert total == {"part": "total"} | whole


def test_status_has_all_that_its_json_has(cli):
    cli("demo", "--namespace", cli.config.namespace)
    store_findings(cli.config, finding("a"))
    whole, parts = cli.json("status"), {}
    for row in rows(cli, "status"):
        parts.setdefault(row.pop("part"), []).append(row)
    assert parts["sources"] == [{"pool": p["pool"]} | each for p in whole["pools"] for each in p["sources"]]
    assert parts["findings"] == whole["findings"] != []
    assert (parts["queues"], parts["logs"]) == (whole["queues"], whole["logs"])
    assert parts["store"] == [{name: whole[name] for name in ("store", "dead_letters", "fields")}]


def test_the_other_commands_give_their_tables_rows(cli):
    [entry] = rows(cli, "hostmap show")
    assert {entry["machine"]: entry["hosts"]} == cli.json("hostmap", "show")
    assert {"index": "current-slot", "documents": 1, "changed": 0} in rows(cli, "rewrite")
    assert {"pool": "p", "kind": "history", "ads": 1} in rows(cli, "import ads.json --pool p")
    assert [row["part"] for row in rows(cli, "init")] == ["bus", "store"]
    assert rows(cli, "slots")[0]["Slot Memory"] == 2000


@pytest.mark.parametrize(
    ("command", "plain", "readable"),
    [("summary --history", "\t2.222222\t", "  2.22 h  "), (FIT, "\t4 h\n", "  4h 10m\n")],
)
def test_a_pipe_gets_readable_values_only_when_it_asks_for_a_table(cli, command, plain, readable):
    usual, table = (cli(*command.split(), *more).stdout for more in ((), ("--format", "table")))
    assert plain in usual
    assert readable in table
    assert "\t" not in table


def test_a_table_of_slots_has_each_columns_unit(cli):
    [row] = table_rows(cli("slots", "--format", "table").stdout)
    assert (row["Slot Memory"], row["Max Glidein Hours"], row["Slot CPUs"]) == ("1.95 GiB", "2h 30m", "8")


def test_a_format_that_cannot_be_had_is_a_usage_error(make_cli):
    cli = make_cli()
    assert "not both" in cli("status", "--format", "csv", "--json", expect=2).stderr
    assert "not both" in cli("check", "--json", "--format", "csv", expect=3).stdout
    assert "--once" in cli("run", "--format", "csv", expect=2).stderr
