"""Ads that are easy to count wrongly, each with its right value from a file and from the store."""

import json
import time

import pytest

from tests.servers.server import wait_for
from tests.support import DATA, append_history, job, samples, slot

CASES = DATA / "cases"
HISTORY = {
    "parallel-nodes": {"jobs": 1, "wall_hours": 1, "core_hours": 32},
    "routed-twice": {
        "jobs": 1,
        "core_hours": 2,
        "badput_core_hours": 0,
        "routed_jobs": 1,
        "routed_core_hours": 2,
    },
    "success-exit-code": {"succeeded": 1, "failed": 0},
    "no-wall-time": {"core_hours": 4, "badput_core_hours": 0},
}
LIVE = {
    "parallel-running": ("jobs", {"running": 1, "requested_cpus": 6, "core_hours": 6}),
    "request-with-target": ("jobs", {"idle": 1, "idle_cpus": 4}),
    "offline-idle": ("slots", {"cpus": 72, "idle_cpus": 8, "unusable_cpus": 0, "offline_cpus": 64}),
    "broken-slot": ("slots", {"idle_cpus": 0, "idle_gpus": 0, "broken_cpus": 8, "broken_gpus": 2}),
}


def total(rows, kind):
    [row] = [row for row in rows if (row["kind"], row["by"]) == (kind, "total")]
    return row


def both_ways(cli, file, *arguments):
    cli("import", file, "--pool", "x")
    return [cli.json("summary", *arguments), cli.json("summary", *arguments, "--ads", file)]


@pytest.mark.parametrize("name", HISTORY)
def test_finished_jobs_come_to_the_right_total(cli, name):
    for rows in both_ways(cli, CASES / f"{name}.ads", "--history"):
        assert total(rows, "history").items() >= (HISTORY[name] | {"uncounted": 0}).items()


@pytest.mark.parametrize("name", LIVE)
def test_live_ads_come_to_the_right_total(cli, name):
    kind, figures = LIVE[name]
    for rows in both_ways(cli, CASES / f"{name}.ads"):
        assert total(rows, kind).items() >= (figures | {"uncounted": 0}).items()


def test_fit_and_the_metrics_leave_out_offline_and_broken_slots_too(cli):
    files = [word for name in ("offline-idle", "broken-slot") for word in ("--ads", CASES / f"{name}.ads")]
    [found] = cli.json("fit", "--cpus", 8, *files)
    assert (found["now"], found["limits_now"]["offline"]) == (1, 1)
    assert cli.json("fit", "--gpus", 1, *files)[0]["now"] == 0
    gauges = samples(cli("metrics", *files).stdout)
    figures = ("idle_cpus", "idle_gpus", "offline_cpus", "broken_cpus")
    assert [float(gauges[f'condorbus_slots_{name}{{pool="file"}}']) for name in figures] == [8, 0, 64, 8]


def test_each_node_of_a_parallel_job_has_a_record_of_its_own(cli):
    for _ in range(2):
        cli("import", CASES / "parallel-startd-records.ads", "--pool", "x")
    assert [(ad["Node"], ad["CoreHr"]) for ad in cli.ads("startd_history")] == [(0, 2), (1, 2), (2, 2)]


def test_a_job_that_checkpoints_itself_has_the_efficiency_of_its_last_execution(cli):
    assert cli.ads("history", "--ads", CASES / "checkpoint-efficiency.ads", "--columns", "CpuEff") == [
        {"CpuEff": 1}
    ]


def test_a_slot_is_in_the_group_of_its_job_whose_user_has_a_dot(cli):
    file = CASES / "slot-group-dotted-user.ads"
    for rows in both_ways(cli, file, "--by", "group"):
        assert {(row["kind"], row["key"]) for row in rows} == {("slots", "physics"), ("jobs", "physics")}
    for source in ((), ("--ads", file)):
        assert cli.ads("slot", "--columns", "group", *source) == [{"group": "physics"}]
    assert (
        'condorbus_slots_by_group_cpus{group="physics",pool="file"} 4.0'
        in cli("metrics", "--ads", file).stdout
    )


def test_accounting_ads_settle_the_group_on_the_first_poll(cli, condor):
    pool = condor()
    claimed = slot(
        "slot1@a", State="Claimed", RemoteOwner="portal@a", AccountingGroup="physics.hep.ann.lee@a"
    )
    groups = [
        {"MyType": "Accounting", "Name": name, "IsAccountingGroup": True}
        for name in ("physics", "physics.hep")
    ]
    pool.advertise(claimed, *groups)
    live = ("--pool", f"p={pool.address}")
    cli("run", "--once", "--kinds", "slot,accounting", *live)
    for source in ((), live):
        rows = cli.json("summary", "--by", "group", *source)
        assert [row["key"] for row in rows if row["kind"] == "slots"] == ["physics.hep"]
        assert cli.ads("slot", "--columns", "group", *source) == [{"group": "physics.hep"}]


def test_a_total_says_how_many_ads_it_could_not_count(cli, tmp_path):
    slots = [slot("a", Cpus="8"), slot("b", Cpus=2), slot("c", Memory=-1)]
    (tmp_path / "slots.json").write_text(json.dumps(slots))
    for rows in both_ways(cli, "slots.json"):
        assert (total(rows, "slots")["cpus"], total(rows, "slots")["uncounted"]) == (3, 2)
    assert cli.json("fit")[0]["uncounted"] == 2
    shown = cli("summary")
    assert "uncounted" in shown.stdout
    assert "2 ads of its slots have a size or count that is no number" in shown.stderr

    odd = [
        {"JobStartDate": 1000},
        {"CompletionDate": 4_000_000_000},
        {"RemoteUserCpu": 1e12},
        {"RequestCpus": "8"},
    ]
    append_history(tmp_path / "history", [job(number, **each) for number, each in enumerate([{}, *odd])])
    for rows in both_ways(cli, "history", "--history"):
        assert total(rows, "history").items() >= {"jobs": 5, "uncounted": 4, "core_hours": 4}.items()
    assert {ad["Uncounted"] for ad in cli.ads("history", "--where", "Uncounted!=undefined")} == {
        "it started before it was submitted",
        "it is dated in the future",
        "it has more CPU time than its machine could have given",
        "its cores are not known",
    }


def test_badput_is_shown_in_core_hours_beside_the_core_hours(cli, tmp_path):
    append_history(tmp_path / "history", [job(0, RequestCpus=32, RemoteWallClockTime=36000, NumJobStarts=2)])
    headings, row, *_ = (
        line.split("\t") for line in cli("summary", "--history", "--ads", "history").stdout.splitlines()[1:]
    )
    assert dict(zip(headings, row, strict=True)).items() >= {"core h": "320", "badput core h": "288"}.items()


def pool_with_a_parallel_job(condor):
    """With the start of a description that the jobs share. None if the job did not start at the first try."""
    pool = condor(
        "COLLECTOR SCHEDD STARTD NEGOTIATOR JOB_ROUTER",
        SCHEDD_NAME="ap@localhost",
        # The dedicated scheduler takes as many slots as it is offered, so the routed job's is not one of them.
        NUM_SLOTS_TYPE_1=4,
        SLOT_TYPE_1="cpus=2",
        SLOT_TYPE_1_PARTITIONABLE="false",
        STARTD_ATTRS="DedicatedScheduler",
        **{f"SLOT{n}_DedicatedScheduler": '"DedicatedScheduler@ap@localhost"' for n in (1, 2, 3)},
        JOB_ROUTER="$(LIBEXEC)/condor_job_router",
        JOB_ROUTER_POLLING_PERIOD=1,
        JOB_ROUTER_ROUTE_NAMES="here",
        JOB_ROUTER_ROUTE_here="UNIVERSE vanilla\nREQUIREMENTS RouteMe\nSET RouteMe false\nSET Requirements true",
    )
    go = pool.directory / "work/go"
    common = f"""executable = /bin/sh
        arguments = "-c 'until [ -e {go} ]; do sleep 0.2; done; sleep 1'"
        transfer_executable = false
        should_transfer_files = YES
        request_cpus = 2
        request_memory = 64
        request_disk = 1024
    """
    wait_for(lambda: len(pool.query("Startd", 'Activity == "Idle"')) == 4, "the slots")
    pool.submit(
        common + 'universe = parallel\nmachine_count = 3\n+ParallelShutdownPolicy = "WAIT_FOR_ALL"\nqueue'
    )
    deadline = time.monotonic() + 90
    wait_for(
        lambda: len(pool.query("Startd", 'Activity == "Busy"')) == 3 or time.monotonic() > deadline, "a start"
    )
    if pool.tool("condor_q", "-allusers", "-af", "JobStatus", "NumShadowStarts").split() == ["2", "1"]:
        return pool, common
    pool.stop()
    return None


def test_parallel_and_routed_jobs_of_a_real_pool_count_as_its_slots_saw_them(cli, condor):
    # On a busy machine, HTCondor's dedicated scheduler now and then fails to start a job.
    pool, common = next(filter(None, (pool_with_a_parallel_job(condor) for _ in range(4))))
    go = pool.directory / "work/go"
    pool.submit(common + "+RouteMe = true\nrequirements = false\nqueue")
    wait_for(
        lambda: pool.tool("condor_q", "-allusers", "-af", "JobStatus").split() == ["2"] * 3, "all to run"
    )
    wait_for(lambda: sum(ad["Cpus"] for ad in pool.query("Startd", 'Activity == "Busy"')) == 8, "busy slots")
    run = ("run", "--once", "--kinds", "slot,job,history,startd_history", "--pool", f"p={pool.address}")
    cli(*run)
    figures = {
        "running": 2,
        "requested_cpus": 8,
        "requested_memory_mb": 256,
        "routed_running": 1,
        "uncounted": 0,
    }
    assert cli.summary("jobs")["total", "total"].items() >= figures.items()
    assert cli.summary("slots")["total", "total"]["claimed_cpus"] == 8

    go.touch()
    wait_for(lambda: len(pool.tool("condor_history", "-af", "ClusterId").split()) == 3, "all to finish")
    wait_for(
        lambda: (pool.directory / "log/startd_history").read_text().count("\n***") >= 4,
        "the startd's records",
    )
    cli(*run)
    names = (
        "ClusterId",
        "RemoteWallClockTime",
        "CommittedTime ?: 0",
        "LastRemoteWallClockTime ?: RemoteWallClockTime",
    )
    lines = pool.tool("condor_history", "-af", *names).splitlines()
    seconds = {cluster: list(map(float, times)) for cluster, *times in map(str.split, lines)}
    runs = [(6, *seconds["1"]), (2, *seconds["3"])]
    found = total(cli.json("summary", "--history"), "history")
    assert found.items() >= {"jobs": 2, "routed_jobs": 1, "uncounted": 0}.items()
    assert found["core_hours"] == pytest.approx(
        sum(cores * wall for cores, wall, *_ in runs) / 3600, abs=1e-5
    )
    lost = sum(cores * max(0, wall - (committed or last)) for cores, wall, committed, last in runs)
    assert found["badput_core_hours"] == pytest.approx(lost / 3600, abs=1e-5)
    assert found["badput_core_hours"] < found["core_hours"]
