"""Real jobs with five fates, from the queue to the accounts."""

import json
import os
import shutil
from collections import Counter

import pytest

from tests.servers.condor import TOOLS, Condor
from tests.servers.server import wait_for
from tests.support import DATA, EPOCH, job

RECORDS = ("history", "epoch", "transfer", "startd_history")
SUCCEEDS, FAILS, HELD, REMOVED, EVICTED = range(1, 6)


@pytest.fixture
def pool():
    with Condor("COLLECTOR NEGOTIATOR SCHEDD STARTD") as pool:
        yield pool


def queue_of(pool):
    rows = (
        line.split()
        for line in pool.tool("condor_q", "-af", "ClusterId", "JobStatus", "NumShadowStarts").splitlines()
    )
    return {
        int(cluster): (int(status), int(starts.replace("undefined", "0"))) for cluster, status, starts in rows
    }


def submit_five(pool):
    """Those that run wait for a file, so that the test decides when they end."""
    work = pool.directory / "work"
    shutil.copy(DATA / "transfer_plugin.sh", work)
    (work / "wait.sh").write_text(
        f"#!/bin/sh\necho >>{work}/starts\nuntil [ -e {work}/go ]; do sleep 0.2; done\nexit $1\n"
    )
    (work / "wait.sh").chmod(0o755)
    files = (
        f"should_transfer_files = yes\ntransfer_plugins = demo={work}/transfer_plugin.sh\n"
        "transfer_input_files = demo://store/a.txt, demo://store/b.txt"
    )
    for more in (
        f"arguments = 0\nrequest_cpus = 2\n{files}",
        "arguments = 3",
        "hold = true",
        "requirements = false",
        "arguments = 0",
    ):
        pool.submit(f"executable = {work}/wait.sh\n{more}\nenvironment = PASSWORD=hunter2\nqueue")
    expected = {SUCCEEDS: (2, 1), FAILS: (2, 1), HELD: (5, 0), REMOVED: (1, 0), EVICTED: (2, 1)}
    wait_for(lambda: queue_of(pool) == expected, "the jobs to start")
    wait_for_starts(pool, 3)


def wait_for_starts(pool, count):
    starts = pool.directory / "work/starts"
    wait_for(lambda: starts.exists() and len(starts.read_text()) == count, "the programs to start")


def test_jobs_show_up_live_and_then_in_every_kind_of_record(make_cli, pool):
    submit_five(pool)
    plain, served = make_cli(), make_cli("rabbitmq", "search")
    options = ("--kinds", ",".join(("job", *RECORDS)), "--pool", f"p={pool.address}")
    for cli in (plain, served):
        cli.environment["PATH"] = "/nonexistent"
        cli("run", "--once", *options)
        live = {ad["ClusterId"]: ad for ad in cli.ads("job")}
        assert [ad["Status"] for ad in live.values()] == ["Running", "Running", "Held", "Idle", "Running"]
        running = live[SUCCEEDS]
        assert running["CoreHr"] == 2 * (running["ServerTime"] - running["JobCurrentStartDate"]) / 3600
        total, statuses = (
            cli.summary("jobs")["total", "total"],
            Counter(s for s, _ in queue_of(pool).values()),
        )
        assert [total[name] for name in ("idle", "running", "held")] == [
            statuses[1],
            statuses[2],
            statuses[5],
        ]
        assert cli.summary("jobs")["hold_reason", "15"]["held"] == 1

    pool.tool("condor_rm", REMOVED)
    pool.tool("condor_vacate_job", "-fast", EVICTED)
    wait_for_starts(pool, 4)
    (pool.directory / "work/go").touch()
    wait_for(lambda: list(queue_of(pool)) == [HELD], "the jobs to end")
    startd_history = pool.directory / "log/startd_history"
    wait_for(lambda: startd_history.read_text().count("\n*** ") == 4, "the startd's records")
    columns = ("ClusterId", "EnteredCurrentStatus", "CompletionDate", "RemoteWallClockTime", "RequestCpus")
    printed = json.loads(pool.tool("condor_history", "-json"))
    truth = {ad["ClusterId"]: [ad.get(name, 0) for name in columns[1:]] for ad in printed}

    for cli in (plain, served):
        cli("run", "--once", *options)
        assert [ad["ClusterId"] for ad in cli.ads("job")] == [HELD]
        history = {ad["ClusterId"]: ad for ad in cli.ads("history")}
        outcomes = {SUCCEEDS: "succeeded", FAILS: "failed", REMOVED: "removed", EVICTED: "succeeded"}
        assert {cluster: ad["Outcome"] for cluster, ad in history.items()} == outcomes
        for cluster, (entered, completed, wall, cpus) in truth.items():
            assert history[cluster]["RecordTime"] == (completed or entered)
            assert history[cluster]["CoreHr"] == pytest.approx(wall * cpus / 3600)
        assert "QueueHrs" not in history[REMOVED]
        assert history[EVICTED]["BadputHr"] > 0
        [total] = cli.json("summary", "--history", "--since", "1h", "--by", "total")
        assert [total[name] for name in ("jobs", "succeeded", "failed", "removed_by_user")] == [
            len(truth),
            2,
            1,
            1,
        ]
        assert total["core_hours"] == pytest.approx(
            sum(w * c for *_, w, c in truth.values()) / 3600, abs=1e-6
        )

        for kind in ("epoch", "startd_history"):
            runs = cli.ads(kind)
            assert sorted(ad["ClusterId"] for ad in runs) == [SUCCEEDS, FAILS, EVICTED, EVICTED]
            seconds = sum(ad["WallClockHr"] for ad in runs if ad["ClusterId"] == EVICTED) * 3600
            # The shadow, the starter and the schedd each read the clock for themselves.
            assert seconds == pytest.approx(truth[EVICTED][2], abs=6)
        transfers = [(ad["TransferClass"], ad["TransferUrl"], ad["ScheddName"]) for ad in cli.ads("transfer")]
        assert transfers == [
            ("INPUT", f"demo://store/{name}.txt", history[FAILS]["ScheddName"]) for name in "ab"
        ]
        assert "hunter2" not in json.dumps([cli.ads(kind) for kind in RECORDS])
        assert cli.json("status")["gaps"] == []
        cli("verify", *options)
        assert [line.split("\t")[2] for line in cli("run", "--once", *options).stdout.splitlines()[-4:]] == [
            "0"
        ] * 4
    assert plain.json("summary", "--history") == served.json("summary", "--history")

    # By default the same runs are stored lean, and count in no total of finished jobs.
    usual = make_cli()
    usual("run", "--once", *options[2:])
    lean, whole = usual.ads("epoch"), plain.ads("epoch")
    assert [("Iwd" in ad, ad.get("partial")) for ad in lean + whole] == [(False, True)] * 4 + [
        (True, None)
    ] * 4
    for name in ("key", "CoreHr", "StartdName", "Owner", "ExitCode", "VacateReasonCode", "ToE"):
        assert [ad.get(name) for ad in lean] == [ad.get(name) for ad in whole]
    assert usual.json("summary", "--history") == plain.json("summary", "--history")
    assert "stored in lean form, without Iwd" in usual("query", "epoch", "--by", "Iwd").stderr

    # The other readers, and an import of the daemons' files, find the same records.
    keys = {kind: plain.keys(kind) for kind in RECORDS}
    tool, files, imported = make_cli(), make_cli(), make_cli()
    tool.environment["PATH"] = f"{TOOLS}:{os.defpath}"
    files.environment["CONDOR_CONFIG"] = str(pool.config)
    for cli, readers in ((tool, {"condor_history", "bindings"}), (files, {"files"})):
        cli("run", "--once", *options)
        assert {each["reader"] for each in cli.json("status")["pools"][0]["sources"]} - {""} == readers
    imported("import", pool.spool / "history", pool.spool / "epoch_history", startd_history, "--pool", "p")
    for cli in (tool, files, imported):
        assert {kind: cli.keys(kind) for kind in RECORDS} == keys
    imported("import", "-", "--pool", "p", input=pool.tool("condor_q", "-long"))
    assert imported.keys("job") == plain.keys("job")
    assert imported.summary("jobs")["total", "total"]["held"] == 1


def test_accounting_by_day_user_and_project_is_the_same_from_both_stores(make_cli):
    jobs = [
        job(n, ProjectName=f"P{n % 2}", RequestGPUs=n % 2, RemoteWallClockTime=1234.5)
        for n in range(0, 60_000, 21)
    ]
    jobs += [
        job(1, JobUniverse=7),
        job(2, JobStatus=3, RemoveReason="The system macro SYSTEM_PERIODIC_REMOVE"),
    ]
    answers = []
    for cli in (make_cli(), make_cli("search")):
        cli("import", "-", "--pool", "p", input="\n".join(map(json.dumps, jobs)))
        answers.append(
            [cli.json("summary", "--history", "--since", since) for since in ("2026-01-01", "2026-02-01")]
        )
    assert answers[0] == answers[1]
    whole, february = ({(row["by"], row["key"]): row for row in rows} for rows in answers[0])
    assert whole["total", "total"].items() >= {"jobs": 2859, "local_jobs": 1, "removed_by_policy": 1}.items()
    assert whole["project", "P1"]["gpu_hours"] == pytest.approx(1429 * 1234.5 / 3600)
    assert whole["day", "2026-01-02"]["jobs"] == len([n for n in range(0, 60_000, 21) if 1440 <= n < 2880])
    later = [ad for ad in jobs if ad["CompletionDate"] >= EPOCH + 31 * 86400]
    assert february["user", "user0"]["succeeded"] == len(later)
