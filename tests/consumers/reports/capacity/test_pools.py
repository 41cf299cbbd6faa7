"""Whole pools, against their jobs' own hours."""

import json
import time
from collections import Counter

import pytest

from tests.servers.server import wait_for

CORES, SECONDS = 4, 20


def test_the_demos_claimed_hours_are_those_of_its_runs(cli):
    cli("--namespace", cli.config.namespace, "demo")
    folder = cli.config.directory / "simulation"
    runs = [json.loads(line) for line in (folder / "epoch.jsonl").read_text().splitlines()]
    now = json.loads((folder / "ads.json").read_text())["job"]
    runs += [job for job in now if job["JobStatus"] == 2 and job["JobUniverse"] == 5]
    until = now[0]["ServerTime"] - 3600
    for by, attribute in (("site", "MachineAttrGLIDEIN_Site0"), ("gpu_model", "MachineAttrGPUs_DeviceName0")):
        rows = cli.json("capacity", "--by", by, "--until", until)
        for unit, request in (("core", "RequestCpus"), ("gpu", "RequestGPUs")):
            truth = Counter()
            for run in runs:
                seconds = min(run.get("EpochWriteDate", until), until) - run["JobCurrentStartDate"]
                key = run[attribute] if by == "site" or run["RequestGPUs"] else None
                truth[key] += run[request] * max(0, seconds) / 3600
            assert sum(truth.values()) > 100
            for name in ("claimed", "job"):
                found = Counter({row[by]: row[f"{name}_{unit}_hours"] for row in rows})
                assert +found == pytest.approx(+truth, abs=0.01), (by, unit, name)


def test_a_real_pools_claimed_hours_are_those_of_its_jobs(cli, condor):
    pool = condor("COLLECTOR NEGOTIATOR SCHEDD STARTD", NUM_CPUS=CORES, UPDATE_INTERVAL=1, CLAIM_WORKLIFE=0)
    cli.write_config(f"interval = 2\npools.p.collectors = ['{pool.address}']")
    service = cli.start("run")

    def asked(*words):
        return json.loads(cli("capacity", *words, "--json", expect=None).stdout or "[]")

    wait_for(lambda: any(row["capacity_core_hours"] for row in asked()), "a complete poll", 300)
    since = int(time.time()) + 1
    sleeper = f"executable = /bin/sleep\ntransfer_executable = false\narguments = {SECONDS}"
    pool.submit(f"{sleeper}\nrequest_memory = 64\nrequest_cpus = 2\nqueue\nrequest_cpus = 1\nqueue")
    wait_for(lambda: len(pool.tool("condor_history", "-af", "ProcId").split()) == 2, "the jobs", 300)
    wait_for(lambda: "Claimed" not in pool.tool("condor_status", "-af", "State"), "the claims to end", 300)
    until = int(time.time()) + 3
    wait_for(lambda: len(cli.keys("history")) == 2, "their records", 300)
    wait_for(lambda: cli.summary("slots")["total", "total"]["observed_at"] > until, "a later poll", 300)
    service.terminate()
    service.wait()
    ran = pool.tool("condor_history", "-af", "RequestCpus * RemoteWallClockTime")
    own = sum(map(float, ran.split())) / 3600
    [row] = asked("--since", since, "--until", until)
    assert row["observed_hours"] + row["unobserved_hours"] == pytest.approx((until - since) / 3600, abs=1e-5)
    assert row["observed_hours"] > 0.9 * (until - since) / 3600
    assert row["capacity_core_hours"] == pytest.approx(CORES * row["observed_hours"], rel=0.25)
    assert row["job_core_hours"] == pytest.approx(own, rel=0.15)
    assert row["claimed_core_hours"] == pytest.approx(own, rel=0.5)
    assert row["reserved_unused_core_hours"] > row["good_work_core_hours"]
