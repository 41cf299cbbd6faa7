"""`query` and the same for programs, on what the pipeline has stored."""

import csv
from contextlib import closing

import pytest

from condorbus.common.bus import open_bus
from condorbus.common.errors import UsageError
from condorbus.common.messages.message import encode
from condorbus.consumers import query, subscribe
from tests.consumers.web.asking import api
from tests.support import EPOCH, append_history, index, job, message, slot, table_rows

HELD = job(420, JobStatus=5, HoldReason="No room in /scratch/a", HoldReasonCode=12, MyTag="a")


@pytest.fixture
def history(cli, tmp_path):
    failed = job(17420, ExitCode=3, LastRemoteHost="slot1@node7", MemoryUsage=2048)
    append_history(tmp_path / "history", [job(420), job(421), failed])
    cli("import", "history", "--pool", "p")


def test_a_column_has_the_name_as_typed_in_every_form(cli, history):
    words = ["history", "--by", "outcome,day", "--show", "count, Sum(corehr)", "--sort", "-sum(CoreHr)"]
    rows = [
        {"outcome": "succeeded", "day": "2026-01-01", "count": 2, "Sum(corehr)": 4},
        {"outcome": "failed", "day": "2026-01-13", "count": 1, "Sum(corehr)": 2},
    ]
    assert cli.ads(*words) == cli.ads(*words, "--ads", "history") == rows
    assert list(csv.DictReader(cli("query", *words, "--format", "csv").stdout.splitlines())) == [
        {name: str(value) for name, value in row.items()} for row in rows
    ]
    parts = {"by": ["outcome", "day"], "show": "count,Sum(corehr)", "sort": "-sum(CoreHr)"}
    assert list(query("history", **parts, config=cli.config)) == rows
    assert len(cli.ads("history", "--since", "2026-01", "--until", "2026-01-02")) == 2
    assert (
        "no history record is of that time"
        in cli("query", "history", "--since", "9999-12-31T23:59-10:00").stderr
    )


def test_a_table_has_the_columns_that_fit_the_question(cli, history):
    def table(*words):
        return table_rows(cli("query", *words, "--format", "table").stdout)

    [failed] = table("history", "--where", "MemoryUsage>1G")
    assert (
        failed.items()
        >= {"job_id": "1742.0", "ExitCode": "3", "StartdName": "node7", "MemoryUsage": "2 GiB"}.items()
    )
    [good] = table("history", "42.0", "--timezone", "Europe/Paris")
    assert ("ExitCode" in good, good["@timestamp"]) == (False, "2026-01-01 08:00:00 CET")
    index(cli.config, message([HELD], "job", scope="ap"))
    assert table("job", "42")[0]["HoldReason"] == HELD["HoldReason"]
    assert "2 of 3; see more" in cli("query", "history", "--format", "table", "--limit", "2").stderr


def test_an_answer_says_when_a_job_that_is_only_lean_may_have_the_attribute(cli):
    def warns(*words):
        return "stored in lean form, without MyTag" in cli("query", "job", *words).stderr

    jobs = [job(number, JobStatus=1) for number in (10, 20)]
    whole = [ad | {"MyTag": "a"} for ad in jobs]
    index(cli.config, message(jobs, "job", EPOCH, scope="ap", lean=True))
    assert warns("--where", "MyTag=a")
    index(cli.config, message(whole[:1], "job", EPOCH, scope="ap", stream="change"))
    assert warns("--where", "MyTag=a")
    assert warns("--where", "MyTag=undefined")
    assert warns("--by", "MyTag")
    assert warns("2.0", "--columns", "MyTag")
    assert not warns("1.0", "--columns", "MyTag")
    assert "lean" not in cli("query", "job", "--where", "Owner=user1", "--format", "table").stderr
    index(cli.config, message(whole, "job", EPOCH, scope="ap", stream="change"))
    assert not warns("--where", "MyTag=undefined")


def test_an_empty_answer_says_why(cli, tmp_path):
    def said(*words):
        done = cli("query", *words)
        assert done.stdout == ""
        return done.stderr

    assert "nothing has been polled" in said("slot")
    cli.environment["CONDORBUS_NAMESPACE"] = "demo"
    cli("demo")
    assert "No job ad has Stauts; did you mean Status?" in said("job", "--where", "Stauts=Held")
    assert "No job ad has State; did you mean Status?" in said("job", "--where", "State=Held")
    assert 'If it is text, write "alice" in double quotes' in said("history", "--where", "Owner == alice")
    assert "try `condorbus query history 9.9`" in said("job", "9.9")
    assert "transfer is not being read" in said("transfer")
    assert said("job", "--where", "Iwd=/home") == "Nothing matches.\nNo job ad has Iwd.\n"
    assert "not kept in samples" in said("slot", "--at", "now", "--where", "KFlops>0")
    assert "no sample of the slot ads is within a day" in said("slot", "--at", "2020-01")
    assert "no history record is of that time" in said("history", "--until", "2020-01")
    assert "write Owner=undefined" in said("history", "--where", "Owner == undefined")
    assert said("history", "--where", "Owner=nobody") == "Nothing matches.\n"


def test_a_default_kind_without_a_poll_may_only_be_awaited(cli):
    poll = {"ad_kind": "slot", "interval": 60}
    index(cli.config, message([poll], "poll", stream="event", keys=["slot#"]))
    assert "no poll of job is stored. Unless the producer has just started" in cli("query", "job").stderr


def test_at_reads_each_pools_nearest_sample(each_store, caplog):
    def state(states, at, **fields):
        return message([slot(f"s{n}", State=each) for n, each in enumerate(states)], at=EPOCH + at, **fields)

    queues = [
        message([job(n, schedd, JobStatus=1)], "job", EPOCH + 900 + n, scope=schedd)
        for n, schedd in enumerate("ab")
    ]
    index(each_store, state("AAB", 0), state("B", 60), state("BC", 910), state("D", 100, pool="q"), *queues)

    def states(at, **more):
        return {
            row["State"]: row["count"] for row in query("slot", at=at, by="State", config=each_store, **more)
        }

    assert states("2026-01-01 00:05") == {"A": 2, "B": 1, "D": 1}
    assert states(EPOCH + 600, pool="p") == {"B": 1, "C": 1}
    assert states("2026-01-01 01:16", timezone="Europe/Paris", where="State!=B") == {"C": 1, "D": 1}
    assert len(list(query("job", at=EPOCH, pool="p,q", config=each_store))) == 2
    assert "The pool q has no sample of that time." in caplog.text


def test_a_program_gets_an_error_where_it_calls_and_remarks_in_its_log(cli, history, caplog):
    with pytest.raises(UsageError, match="ends too soon"):
        query("history", where="Owner ==", config=cli.config)
    assert [
        row["ProcId"]
        for row in query("history", "42", data_dir=cli.config.data_dir, namespace=cli.config.namespace)
    ] == [1, 0]
    assert list(query("history", where="Onwer=a", config=cli.config)) == []
    assert "did you mean Owner?" in caplog.text


def test_the_search_box_takes_a_query_or_words_beside_tests(configure):
    config = configure()
    ads = [
        slot("node7", Cpus=2, HasSIF=True, Note="out of memory"),
        slot("node8", Memory=20_000, State="Claimed"),
    ]
    index(config, message(ads), message([job(420), job(17420)], "job", scope="ap"))
    for text, expected in {
        "node": "78",
        "State=Claimed node": "8",
        "DE7 Cpus>1 State=Unclaimed": "7",
        "HasSIF && Cpus>1": "7",
        "!(Cpus*2 > 3)": "8",
        "Memory/Cpus > 2000": "8",
        "Memory>=16 GB": "8",
        "Note~out of memory": "7",
        "Name=node7||Name=node8": "78",
    }.items():
        assert (
            "".join(ad["key"][-1] for ad in api(config, "search", kind="slot", q=text)["rows"]) == expected
        ), text
    assert [ad["job_id"] for ad in api(config, "search?kind=job&q=42.0")["rows"]] == ["42.0"]


def test_a_subscriber_gets_the_ads_that_pass(configure):
    config = configure()
    with pytest.raises(UsageError, match="JobStatus holds a number"):
        subscribe("record.*.history", where="JobStatus=Done", config=config)
    options = {"name": "s", "where": "CoreHr > 3 or State=Claimed", "timeout": 0.3, "config": config}
    with subscribe("record.#", "snapshot.#", **options) as messages, closing(open_bus(config)) as bus:
        for each in (
            message([job(1)], "history", stream="record"),
            message([job(2), job(3, RequestCpus=4)], "history", stream="record"),
            message([slot("a"), slot("b", State="Claimed")], digests=["1", "2"]),
            message([slot("a")]),
        ):
            bus.publish(encode(each))
        found = [(each.keys, each.digests, len(each.ads)) for each in messages]
    assert found == [([job(3)["GlobalJobId"]], [], 1), (["b"], ["2"], 1), ([], [], 0)]
    with subscribe("record.#", "snapshot.#", **options | {"where": ()}) as messages:
        assert list(messages) == []


def test_without_the_bindings_only_functions_fail(cli, history, tmp_path):
    for name in ("htcondor2", "classad2"):
        (tmp_path / f"{name}.py").write_text("raise ImportError('not on this platform')")
    cli.environment["PYTHONPATH"] = str(tmp_path)
    assert len(cli.ads("history", "--where", "ExitCode * 2 =!= 6 && QDate < time()")) == 2
    failed = cli("query", "history", "--where", r'regexp("(a)\\1", Owner)', expect=1)
    assert "this needs HTCondor's Python bindings" in failed.stderr
