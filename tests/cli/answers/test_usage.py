"""`usage` against a plain calculation that goes minute by minute."""

import json
import random
from collections import Counter
from datetime import datetime
from statistics import median
from unittest.mock import ANY
from zoneinfo import ZoneInfo

import pytest

from tests.support import DATA, EPOCH, append_history, corpus, job, schedd

ZONE = "Europe/Berlin"
MARCH_27 = 1774569600
"""Summer time begins on the 29th, and the month ends soon after."""


def ran(number, runs, **more):
    """A job with these runs, of which the last completed it. Returns its record and its epochs."""
    (first, _), (start, end) = runs[0], runs[-1]
    record = job(
        number,
        QDate=first - 600 * number,
        JobStartDate=first,
        JobCurrentStartDate=start,
        CompletionDate=end,
        EnteredCurrentStatus=end,
        NumJobStarts=len(runs),
        RemoteWallClockTime=sum(b - a for a, b in runs),
        LastRemoteWallClockTime=end - start,
        CommittedTime=end - start,
        LastRemoteHost=f"slot1@node{len(runs)}",
        **more,
    )
    epochs = [
        {
            name: record[name]
            for name in ("MyType", "GlobalJobId", "ClusterId", "ProcId", "Owner", "RequestCpus")
        }
        | {
            "JobStatus": 2,
            "JobCurrentStartDate": a,
            "EpochWriteDate": b,
            "NumShadowStarts": at,
            "RemoteHost": f"slot1@node{at}",
        }
        for at, (a, b) in enumerate(runs, 1)
    ]
    return record, epochs


def write(path, ads):
    path.write_text("".join(json.dumps(ad) + "\n" for ad in ads))
    return path


@pytest.fixture(params=["file", "sqlite", "search"])
def ask(request, make_cli, tmp_path):
    """Gives `usage` some ads, and returns a function that calls it."""
    cli = make_cli(request.param)

    def load(*ads):
        path = write(tmp_path / "ads.jsonl", ads)
        if request.param != "file":
            cli("import", path, "--pool", "p")
        return lambda *words: cli.json("usage", *words, *(["--ads", path] if request.param == "file" else []))

    return load


def test_hours_fall_where_they_were_used_across_midnight_a_months_end_and_summer_time(ask):
    chance, ads, minutes = random.Random(1), [], []
    for number in range(60):
        times = sorted(
            MARCH_27 + 60 * each for each in chance.sample(range(8 * 1440), 2 * chance.choice([1, 1, 2, 3]))
        )
        runs = list(zip(times[::2], times[1::2], strict=True))
        record, epochs = ran(
            number, runs, RequestCpus=chance.choice([1, 8]), ProjectName=f"project{number % 2}"
        )
        ads += [record, *epochs]
        minutes += [
            (record, f"node{at}", at < len(runs), datetime.fromtimestamp(minute, ZoneInfo(ZONE)))
            for at, (start, end) in enumerate(runs, 1)
            for minute in range(start, end, 60)
        ]
    usage = ask(*ads)

    def plain(key, wanted=lambda when: True, only_lost=False):
        hours = Counter()
        for record, node, is_lost, when in minutes:
            if wanted(when) and (is_lost or not only_lost):
                hours[key(record, node, when)] += record["RequestCpus"] / 60
        return pytest.approx(dict(hours))

    def found(by, *more, figure="core_hours"):
        rows = usage("--by", by, "--timezone", ZONE, *more)
        return {tuple(row[name] for name in by.split(",")): row[figure] for row in rows if row[figure]}

    def by_day(record, _, when):
        return record["ProjectName"], f"{when:%Y-%m-%d}"

    assert found("project,day") == plain(by_day)
    assert found("project,day", figure="badput_core_hours") == plain(by_day, only_lost=True)
    assert found("month") == plain(lambda *each: (f"{each[2]:%Y-%m}",))
    window = ("--since", "2026-03-29", "--until", "2026-04-01 12:00")
    assert found("machine", *window) == plain(
        lambda _, node, __: (node,), lambda when: "03-29" <= f"{when:%m-%d %H}" < "04-01 12"
    )

    records = [ad for ad in ads if ad["JobStatus"] == 4]
    ends = [f"{datetime.fromtimestamp(ad['CompletionDate'], ZoneInfo(ZONE)):%Y-%m-%d}" for ad in records]
    assert found("day", figure="jobs") == Counter((day,) for day in ends)
    whole = Counter()
    for day, ad in zip(ends, records, strict=True):
        whole[day,] += ad["RemoteWallClockTime"] * ad["RequestCpus"] / 3600
    assert found("day", "--finished") == pytest.approx(dict(whole))
    waits = [(ad["JobStartDate"] - ad["QDate"]) / 3600 for ad in records]
    assert usage("--by", "MyType")[0]["median_wait_hours"] == pytest.approx(median(waits), abs=1e-5)


@pytest.mark.parametrize("servers", [(), ("search",)])
def test_a_store_moves_every_figure_of_jobs_with_one_run_as_reading_each_job_does(
    make_cli, tmp_path, servers
):
    cli, chance, ads = make_cli(*servers), random.Random(2), []
    for number in range(80):
        start = MARCH_27 + chance.randrange(40) * 7200
        used = {"RemoteUserCpu": 900, "MemoryUsage": 700, "GPUsAverageUsage": 0.3}
        more = {name: value for name, value in used.items() if chance.random() < 0.7}
        more |= {
            "RequestMemory": 9000,
            "RequestGPUs": number % 2,
            "MachineAttrGLIDEIN_Site0": f"s{number % 2}",
        }
        ads.append(ran(number, [(start, start + chance.choice([3600, 7200, 200_000]))], **more)[0])
    ads[1]["GlobalJobId"] = [MARCH_27, 2]
    cli("import", path := write(tmp_path / "ads", ads), "--pool", "p")
    window = ("--since", "2026-03-28 00:10", "--until", "2026-03-30 13:30", "--timezone", ZONE)
    for words in (("user,day",), ("site,week,month",), ("hour", *window), ("user", *window)):
        stored, read = (cli.json("usage", "--by", *words, *more) for more in ((), ("--ads", path)))
        assert len(read) > 2
        assert stored == [pytest.approx(row | {"complete": ANY}, abs=1e-5) for row in read]


def test_a_job_whose_start_is_no_date_keeps_its_hours(ask):
    record, _ = ran(0, [(EPOCH - 3600, EPOCH + 3600)])
    rows = ask(record | {"JobCurrentStartDate": [EPOCH - 3600, 1]})("--by", "day")
    assert sum(row["core_hours"] for row in rows) == 4


def test_a_long_job_without_epochs_and_a_running_one(ask):
    day = 86400
    long, _ = ran(
        0, [(EPOCH - 3 * day, EPOCH - 2 * day - day // 2), (EPOCH - day, EPOCH + day)], RequestCpus=64
    )
    running = job(
        1, JobStatus=2, CompletionDate=None, QDate=EPOCH - day, RemoteWallClockTime=0, CommittedTime=0
    )
    running |= {
        "JobCurrentStartDate": EPOCH - 3600,
        "EnteredCurrentStatus": EPOCH - 3600,
        "ServerTime": EPOCH + 7200,
    }
    just_finished = long | {
        "JobStatus": 2,
        "ServerTime": EPOCH,
        "CompletionDate": 0,
        "RemoteWallClockTime": day // 2,
    }
    rows = ask(long, running, just_finished)("--by", "user,day")
    assert [
        (row["user"], row["day"][5:], row["core_hours"], row["good_core_hours"], row["jobs"]) for row in rows
    ] == [
        ("user0", "12-29", 384, 0, 0),
        ("user0", "12-30", 384, 0, 0),
        ("user0", "12-31", 1536, 1536, 0),
        ("user0", "01-01", 1536, 1536, 0),
        ("user0", "01-02", 0, 0, 1),
        ("user1", "12-31", 2, 2, 0),
        ("user1", "01-01", 4, 4, 0),
    ]


def test_users_sites_and_the_figures_of_a_row(ask):
    usage = ask(
        job(
            0, Owner="portal", AcctGroupUser="ann", User="portal@a.example", MachineAttrGLIDEIN_Site0="Coast"
        ),
        job(
            1, Owner="ann", User="ann@b.example", MATCH_EXP_JOBGLIDEIN_ResourceName="Coast-CE", RequestCpus=4
        ),
        job(
            2,
            Owner="bo",
            RemoteUserCpu=3600,
            RequestMemory=13000,
            MemoryUsage=6500,
            NumJobStarts=1,
            NumHolds=1,
            ExitCode=1,
        ),
        job(3, Owner="bo", RequestGPUs=2, GPUsAverageUsage=0.5, RequestDisk=20 << 20, NumJobStarts=2),
        job(4, Owner="bo", RemoteWallClockTime=36, CommittedTime=36, RemoteUserCpu=72, NumJobStarts=3),
        job(5, Owner="bo", JobUniverse=7),
    )
    rows = {row["user"]: row for row in usage()}
    assert list(rows) == ["bo", "ann@b.example", "ann@a.example"]
    expected = {
        "jobs": 3,
        "succeeded": 2,
        "failed": 1,
        "short_jobs": 1,
        "starts_per_job": 2,
        "holds_per_job": 1 / 3,
    }
    expected |= {"core_hours": 4.02, "gpu_hours": 2, "job_unit_hours": 4 + 5 + 0.02}
    expected |= {"cpu_efficiency": 0.5, "memory_efficiency": 0.5, "gpu_efficiency": 0.25}
    assert {name: rows["bo"][name] for name in expected} == pytest.approx(expected, abs=1e-5)
    places = {(row["site"], row["resource"]) for row in usage("--by", "site,resource")}
    assert places == {("Coast", None), (None, "Coast-CE"), (None, None)}
    assert [row["user"] for row in usage("--sort", "core_hours", "--limit", "1")] == ["ann@a.example"]


def test_waste_is_ranked_with_the_request_that_would_have_covered_most_jobs(ask):
    def used(number, owner, cores, memory):
        return job(
            number,
            Owner=owner,
            RequestCpus=8,
            RequestMemory=8192,
            RemoteUserCpu=3600 * cores,
            MemoryUsage=memory,
        )

    usage = ask(
        *(used(n, "ann", 1.02, 1000) for n in range(19)), used(19, "ann", 9, 9000), used(20, "bo", 7, 8000)
    )
    ann, bo = usage("--waste")
    assert (ann["user"], ann["enough_cpus"], ann["enough_memory_mb"], ann["requested_cpus"]) == (
        "ann",
        1,
        1024,
        8,
    )
    assert (ann["unused_core_hours"], bo["unused_core_hours"]) == pytest.approx((19 * 6.98, 1))


def test_waste_has_the_jobs_that_still_run_and_counts_one_that_has_just_ended_once(ask):
    now = {"JobStatus": 2, "JobCurrentStartDate": EPOCH, "ServerTime": EPOCH + 7200, "RemoteWallClockTime": 0}
    live = now | {"CompletionDate": None, "ExitCode": None, "EnteredCurrentStatus": EPOCH}
    gpus = {"Owner": "ann", "RequestGPUs": 2, "GPUsAverageUsage": 0.02}
    usage = ask(job(0, **gpus, **live), job(1, **gpus, **live), job(1, **gpus))
    [row] = usage("--waste")
    assert (row["jobs"], row["unused_gpu_hours"], row["enough_gpus"]) == (2, pytest.approx(3 * 1.98), 1)
    assert [row["jobs"] for row in usage("--waste", "--until", EPOCH + 3600)] == [1]
    assert [(row["day"], row["jobs"]) for row in usage("--waste", "--by", "day")] == [("2026-01-01", 2)]


@pytest.mark.parametrize("servers", [(), ("search",)])
def test_ran_in_goes_by_the_job_and_else_by_the_host_map(make_cli, tmp_path, servers):
    cli = make_cli(*servers)
    ads = [schedd("a", "cm.example.org:9618"), schedd("b", "cm.other.example")]
    ads += [
        job(0, "a"),
        job(1, "b"),
        job(2, "b", LastRemotePool="CM.example.org:9618?sock=c"),
        job(3, "a", LastRemotePool="far"),
        job(4, "c"),
    ]
    cli("import", write(tmp_path / "ads", ads), "--pool", "p")
    counts = {row["ran_in"]: row["jobs"] for row in cli.json("usage", "--by", "ran_in")}
    assert counts == {"cm.example.org": 2, "cm.other.example": 1, "far": 1, None: 1}
    for test, jobs in (
        ("ran_in=cm.example.org", {"a": 1, "b": 1}),
        ("ran_in!=cm.example.org", {"a": 1, "b": 1, "c": 1}),
    ):
        assert {
            row["schedd"]: row["jobs"] for row in cli.json("usage", "--by", "schedd", "--where", test)
        } == jobs


def test_a_period_with_a_gap_or_from_before_the_records_is_incomplete(cli, tmp_path):
    cli.write_config(f"kinds = ['history']\npools.p.ads.history.files.ap = '{tmp_path}/history'")
    for numbers in ([600, 1500], [3000, 4400, 6000]):
        (tmp_path / "history").unlink(missing_ok=True)
        append_history(tmp_path / "history", map(job, numbers[:1]))
        cli("run", "--once")
        append_history(tmp_path / "history", map(job, numbers[1:]))
        cli("run", "--once")
    done = cli("usage", "--by", "day", "--finished", "--json")
    assert [row["complete"] for row in json.loads(done.stdout)] == [False, False, False, True, True]
    assert "the history of ap in p, for all time before 2026-01-01 10:00:01 (UTC)" in done.stderr
    assert "ap in p, for 2026-01-02 01:00 to 2026-01-03 02:00:01 (UTC): the records read last" in done.stderr


def test_real_jobs_add_up_to_their_own_totals_and_to_the_summary(cli, tmp_path):
    (tmp_path / "jobs").write_text(corpus("chtc-jobs.newads"))
    cli("import", tmp_path / "jobs", "--pool", "p")
    [total] = cli.json("summary", "--history", "--by", "total")
    for words in (["--by", "hour"], ["--by", "resource,day"], ["--finished"]):
        rows = cli.json("usage", *words)
        sums = {
            name: sum(row[name] for row in rows)
            for name in ("jobs", "failed", "core_hours", "badput_core_hours")
        }
        assert sums == pytest.approx({name: total[name] for name in sums}, abs=0.01)


def test_what_cannot_be_answered_is_said(cli, tmp_path):
    ads = ("--ads", write(tmp_path / "ads", [job(0, Owner="=cmd()")]))
    assert "did you mean 'core_hours'" in cli("usage", "--sort", "-corehours", *ads, expect=2).stderr
    assert "No job has Projet" in cli("usage", "--by", "Projet", *ads).stderr
    assert "No job of that time matches" in cli("usage", "--where", "Owner=nobody", *ads).stderr
    assert cli("usage", "--format", "csv", *ads).stdout.splitlines()[1].startswith("'=cmd(),1,")


def test_ads_that_are_easy_to_count_wrongly_have_their_right_figures(make_cli):
    cli = make_cli()
    for name, figures in {
        "memory-request-expression.ads": {"memory_efficiency": 0.0625, "job_unit_hours": 8},
        "checkpoint-badput.ads": {"badput_core_hours": 0, "core_hours": 40},
        "adstash-text-numbers.json": {"holds_per_job": 2},
        "wait-includes-deferral.ads": {"median_wait_hours": 0},
    }.items():
        [row] = cli.json("usage", "--ads", DATA / "cases" / name)
        assert row.items() >= figures.items()
