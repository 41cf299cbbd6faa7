"""Every question, through its command, its address and its Python function."""

import csv
import html
import io
import json
import re
from datetime import date, timedelta

import pytest
from msgspec.structs import replace

from condorbus import consumers
from condorbus.consumers.reports import QUESTIONS, question_named
from condorbus.consumers.web.views import VIEWS
from tests.consumers.web.asking import api, ask, page
from tests.consumers.web.conftest import demo  # noqa: F401
from tests.servers.server import wait_for
from tests.support import DATA, EPOCH, job, slot, table_rows

OBSERVED = {"since": str(date.today() - timedelta(14)), "until": str(date.today() - timedelta(3))}
ASKED = [
    ("query", ["slot"], {"where": "GPUs>0", "columns": "Name,user,site", "sort": "-GPUs"}),
    ("query", ["history"], {"by": "user,year", "show": "count,sum(CoreHr)", "timezone": "Asia/Tokyo"}),
    ("query", ["job"], {"where": "Status=Held", "sort": "job_id", "columns": "job_id,HoldReason"}),
    ("capacity", [], {"by": "site,week", **OBSERVED}),
    ("report", [], OBSERVED),
    ("report", [], {"table": "users", **OBSERVED}),
    ("usage", [], {"by": "site,week", "since": "last-month", "timezone": "America/Chicago"}),
    ("usage", [], {"finished": True, "sort": "-failed", "limit": 2}),
    ("usage", [], {"waste": True}),
    ("why", ["15.0"], {}),
    ("why", [], {"where": "Status=Held"}),
    ("nodes", [], {"since": "0"}),
    ("findings", [], {}),
    ("findings", [], {"since": "0"}),
    ("summary", [], {"by": "user,total"}),
    ("summary", [], {"history": True, "by": "day,owner"}),
]


def words(options):
    return [word for name, value in options.items() for word in (f"--{name}", value) if word is not True]


def test_each_question_is_asked_here():
    assert {name for name, _, _ in ASKED} == set(QUESTIONS) <= set(consumers.__all__)


@pytest.mark.parametrize(("name", "arguments", "options"), ASKED)
def test_the_command_the_api_and_python_give_the_same_rows(demo, name, arguments, options):  # noqa: F811
    def printed(form):
        return demo(name, *arguments, *words(options), "--format", form)

    address, done = "/".join((name, *arguments)), printed("jsonl")
    rows, served = list(map(json.loads, done.stdout.splitlines())), api(demo.config, address, **options)
    called = getattr(consumers, name)(*arguments, **options, config=demo.config)
    assert rows == served["rows"] == list(called) != []
    assert done.stderr.splitlines() == served["remarks"] == called.result.remarks
    assert served["complete"] is called.result.complete is True
    assert served["totals"] == called.result.totals
    download = ask(demo.config, address, "csv", **options).body.decode()
    assert list(csv.reader(io.StringIO(printed("csv").stdout))) == list(csv.reader(io.StringIO(download)))
    assert len(download.splitlines()) == len(rows) + 1
    for table in (printed("table").stdout, demo(name, *arguments, *words(options)).stdout):
        assert name == "query" or not re.search(r"\d\.\d{7}", table)


@pytest.mark.parametrize("name", QUESTIONS)
def test_each_option_is_one_of_the_command_the_address_and_the_function(cli, name):
    described = cli(name, "--help").stdout
    for option in question_named(name).options():
        assert (option.metavar if option.is_argument else f"--{option.name}") in described
        assert option.name in (*VIEWS[name].takes, VIEWS[name].subject)
        assert option.name in getattr(consumers, name).__signature__.parameters


def test_a_table_states_its_period_and_zone_and_only_it_has_a_total(cli):
    cli("import", "-", "--pool", "p", input="\n".join(json.dumps(job(n)) for n in (600, 601, 2100)))
    cli.write_config('timezone = "America/Chicago"')
    asked = ("usage", "--finished", "--by", "day", "--since", "2026-01-01", "--until", "2026-01-03")
    table = cli(*asked, "--format", "table").stdout
    assert table.splitlines()[0] == "finished jobs, 2026-01-01 to 2026-01-02 (America/Chicago)"
    assert [(row["day"], row["jobs"]) for row in table_rows(table)] == [
        ("2026-01-01", "2"),
        ("2026-01-02", "1"),
    ]
    assert table.split("-\n")[-1].split()[:4] == ["total", "3", "6", "h"]
    for form in ((), ("--format", "csv"), ("--format", "jsonl")):
        assert "total" not in cli(*asked, *form).stdout
    config = replace(cli.config, timezone="Asia/Tokyo")
    shown = page(config, "usage?by=day&since=2026-01-01&until=2026-01-03")
    assert ("2026-01-01 to 2026-01-02 (Asia/Tokyo)" in shown, "<tfoot>" in shown) == (True, True)
    assert "not a time zone" in cli("status", "--timezone", "Mars/Olympus", expect=2).stderr


@pytest.mark.parametrize("store", ["sqlite", "search"])
def test_records_group_by_minute_and_by_year(make_cli, store):
    cli = make_cli(store)
    cli("import", "-", "--pool", "p", input="\n".join(json.dumps(job(n)) for n in (-1, 0, 1, 1440)))
    minutes = cli.ads("history", "--by", "minute", "--since", EPOCH * 1000, "--timezone", "Asia/Kolkata")
    assert [row["minute"][8:16] for row in minutes] == ["01T05:30", "01T05:31", "02T05:30"]
    assert cli.ads("history", "--by", "year") == [{"year": "2025", "count": 1}, {"year": "2026", "count": 3}]
    assert [row["core_hours"] for row in cli.json("usage", "--by", "year")] == [5.966667, 2.033333]


@pytest.mark.parametrize("place", ["file", "sqlite", "search"])
def test_a_word_has_one_meaning_in_every_answer(make_cli, place):
    cli, path = make_cli(place), DATA / "cases/two-meanings.ads"
    source = ("--ads", path) if place == "file" else ()
    if not source:
        cli("import", path, "--pool", "p")
    for word, first, second in (
        ("user", "ann", "bob"),
        ("site", "Nebraska", None),
        ("resource", "Crane-CE1", None),
    ):
        expected = {first: 80, second: 0.0125}
        assert {row[word]: row["core_hours"] for row in cli.json("usage", "--by", word, *source)} == expected
        groups = cli.ads("history", "--by", word, "--show", "sum(CoreHr)", *source)
        assert dict(map(tuple, map(dict.values, groups))) == expected
        rows = cli.json("summary", "--history", "--by", word, *source)
        assert {None if row["key"] == "(none)" else row["key"]: row["core_hours"] for row in rows} == expected
        assert [row["jobs"] for row in cli.json("usage", "--where", f"{word}={first}", *source)] == [1]
    assert [row["owner"] for row in cli.json("usage", "--by", "owner", *source)] == ["portal", "bob"]
    nodes = cli.json("nodes", "--since", "0", *source)
    assert [(row["core_hours_lost"], row["short"]) for row in nodes] == [(80, 0), (0, 1)]
    assert [row["short_jobs"] for row in cli.json("usage", *source)] == [0, 1]
    fields = cli.ads("history", "--sort", "job_id", "--columns", "ReservedCpus,IsShort", *source)
    assert [tuple(each.values()) for each in fields] == [(8, False), (1, True)]


def test_the_fair_share_has_the_idle_jobs_of_a_user_who_has_never_run(cli):
    accounts = [
        {"Name": "phys", "IsAccountingGroup": True},
        {"Name": "phys.ann@ap", "AccountingGroup": "phys", "Priority": 500},
    ]
    idle = {"phys.ann@ap": 3, "phys.new@ap": 1, "done@ap": 0}
    ads = [each | {"MyType": "Accounting", "NegotiatorName": "n"} for each in accounts]
    ads += [{"MyType": "Submitter", "Name": name, "IdleJobs": count} for name, count in idle.items()]
    cli("import", "-", "--pool", "p", input="\n".join(map(json.dumps, ads)))
    assert {key: row["idle_jobs"] for (_, key), row in cli.summary("fair_share").items()} == {
        "total": 4,
        "phys": 4,
        "ann@ap": 3,
        "new@ap": 1,
    }


@pytest.mark.parametrize("known_group", ["physics", "<none>"])
def test_a_job_its_slot_and_its_fair_share_have_one_user(cli, known_group):
    account = {"AccountingGroup": "physics.ann.lee@ap", "Name": "physics.ann.lee@ap"}
    ads = [
        job(
            1,
            JobStatus=2,
            ServerTime=EPOCH,
            Owner="portal",
            User="portal@ap",
            AcctGroupUser="ann.lee",
            AcctGroup="physics",
            AccountingGroup="physics.ann.lee",
        ),
        slot("slot1@a", State="Claimed", RemoteOwner="portal@ap", RemoteGroup=known_group)
        | account
        | {"Name": "slot1@a"},
        account | {"MyType": "Accounting", "AccountingGroup": known_group},
    ]
    cli("import", "-", "--pool", "p", input="\n".join(map(json.dumps, ads)))
    (cli.directory / "pool.ads").write_text("\n".join(map(json.dumps, ads)))
    for source in ((), ("--ads", "pool.ads")):
        rows = cli.json("summary", "--by", "user", *source)
        assert {(row["kind"], row["key"]) for row in rows} == {
            (kind, "ann.lee@ap") for kind in ("slots", "jobs", "fair_share")
        }
    assert cli.keys("slot", "--where", "user=ann.lee@ap") == ["slot1@a"]
    assert cli.ads("job", "--columns", "user,User") == [{"user": "ann.lee@ap", "User": "portal@ap"}]
    assert 'jobs_by_user_jobs{pool="p",user="ann.lee@ap"} 1' in cli("metrics", "--stored", "--once").stdout


def test_a_remark_is_only_about_what_was_asked(cli):
    cli("import", "-", "--pool", "p", input=json.dumps(job(1, RequestCpus="two")))
    said = [
        cli(*each.split()).stderr
        for each in ("usage --waste", "usage", "summary --history", "query history --where site=x")
    ]
    assert not re.search("rewrite|batch", "".join(said), re.IGNORECASE)
    assert "No history ad has site." in said[-1]
    assert "ad has" not in html.unescape(page(cli.config, "search?q=nobody"))


def test_with_an_empty_store_the_local_pool_is_asked(cli, condor):
    pool = condor("COLLECTOR SCHEDD")
    pool.advertise(slot("slot1@a", Cpus=4, Requirements=True))
    pool.submit("executable = /bin/true\nhold = true\nqueue")
    cli.write_config(f"htcondor.COLLECTOR_HOST = '{pool.address}'")
    assert [row["cpus"] for row in cli.json("summary", "--by", "state")] == [4]
    assert cli.json("fit")[0]["now"] == 1
    assert "daemon negotiator: it is not advertised" in cli("check", expect=2).stdout
    wait_for(lambda: pool.query("Schedd"), "the schedd")
    assert cli.json("why", "1.0")["verdict"] == "held"
    assert cli.json("summary", "--stored") == []
    cli("import", "-", "--pool", "p", input=json.dumps(slot("b", Cpus=9)))
    assert [row["cpus"] for row in cli.json("summary", "--by", "state")] == [9]


def test_a_job_of_no_seconds_is_short_and_one_that_completed_is_not_lost_by_its_removal(cli):
    ran = {
        "JobCurrentStartDate": EPOCH + 60,
        "LastRemoteHost": "slot1@a",
        "RemoteWallClockTime": 0,
        "CommittedTime": 0,
    }
    cleared = job(2, JobStatus=3, LastJobStatus=4, JobCurrentStartDate=EPOCH - 3480, LastRemoteHost="slot1@a")
    never_ran = job(3, JobStatus=3, RemoteWallClockTime=0, CommittedTime=0)
    cli("import", "-", "--pool", "p", input="\n".join(map(json.dumps, (job(1, **ran), cleared, never_ran))))
    assert [each.get("IsShort") for each in cli.ads("history", "--sort", "job_id")] == [True, False, None]
    [row], [node] = cli.json("usage", "--by", "pool"), cli.json("nodes", "--since", "0")
    assert (row["short_jobs"], row["succeeded"], row["badput_core_hours"]) == (1, 2, 0)
    assert (node["short"], node["runs"]) == (1, 2)


def test_why_tells_of_a_job_that_completed_and_was_then_removed_both_at_their_times(cli):
    cleared = job(2, JobStatus=3, LastJobStatus=4, EnteredCurrentStatus=EPOCH + 900)
    cli("import", "-", "--pool", "p", input=json.dumps(cleared))
    told = cli.json("why", "0.2")
    assert told["says"].startswith("It succeeded with exit code 0")
    moments = [(each["event"], each["time"] - EPOCH) for each in told["timeline"]]
    assert moments[-2:] == [("finished", 120), ("removed", 900)]


def test_the_usage_page_leads_to_the_jobs_of_its_period_that_have_ended_in_the_queue(cli):
    jobs = [job(n, ServerTime=EPOCH + 900) for n in range(1, 6)]
    cli("import", "-", "--pool", "p", input="\n".join(map(json.dumps, jobs)))
    period = {"since": EPOCH + 120, "until": EPOCH + 240}
    [link] = re.findall(r'href="([^"]*)">Ended and still', page(cli.config, "usage", **period))
    assert [row["job_id"] for row in api(cli.config, html.unescape(link))["rows"]] == ["0.2", "0.3"]
    assert api(cli.config, "usage", **period)["totals"]["jobs"] == 2


def test_a_table_that_is_cut_to_one_row_has_the_total_of_all(cli):
    cli("import", "-", "--pool", "p", input="\n".join(json.dumps(job(n)) for n in range(3)))
    for words in (("usage",), ("query", "history")):
        assert "total" in cli(*words, "--by", "owner", "--limit", 1, "--format", "table").stdout
        assert "total" not in cli(*words, "--by", "pool", "--format", "table").stdout


def test_the_page_of_a_user_is_not_that_of_the_account_that_submitted_for_her(cli):
    jobs = [
        job(n, Owner="portal", User="portal@ap", AcctGroupUser=who)
        for n, who in enumerate(("ann", "joann", None))
    ]
    jobs.append(jobs[0] | job(9, Owner="portal", JobStatus=1, ServerTime=EPOCH))
    cli("import", "-", "--pool", "p", input="\n".join(map(json.dumps, jobs)))
    for address, count in (("name=ann", 1), ("name=ann@ap", 1), ("name=portal", 1), ("owner=portal", 3)):
        assert api(cli.config, f"user?{address}")["parts"]["finished_lately"]["total"] == count
    assert "No job ad has" not in page(cli.config, "user?name=ann")
    assert "try user~ann@" in cli("usage", "--where", "user=ann").stderr


def test_a_user_whose_accounting_ad_lingers_uses_nothing(cli):
    ads = [
        {"MyType": "Accounting", "Name": name, "WeightedResourcesUsed": 2, "LastHeardFrom": EPOCH + heard}
        for name, heard in (("here@ap", 300), ("left@ap", 0))
    ]
    rows = json.loads(cli("summary", "--ads", "-", "--json", input="\n".join(map(json.dumps, ads))).stdout)
    assert {row["key"]: row["in_use"] for row in rows} == {"total": 2, "here@ap": 2, "left@ap": 0}
