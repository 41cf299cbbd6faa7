"""`fit` and `canary`, against pools that run jobs."""

import json
import os
import pwd

import pytest

from condorbus.common.errors import UsageError
from condorbus.common.units import parse_size
from condorbus.consumers.reports.slots.fit import Job, fit
from tests.servers.server import wait_for
from tests.support import DATA, slot

DAEMONS = "COLLECTOR NEGOTIATOR SCHEDD STARTD"


def running(pool):
    return pool.tool("condor_status", "-af", "State").split().count("Claimed")


def start_all_that_can(pool, description, expected):
    """Submits more than fit, and waits until the negotiator has turned the rest away."""
    cluster = pool.submit(f"{description}\nqueue {expected + 2}")

    def statuses():
        return pool.tool("condor_q", cluster, "-af", "JobStatus").split()

    wait_for(lambda: statuses().count("2") >= expected, "the jobs to start")
    log = pool.directory / "log/NegotiatorLog"
    cycles = log.read_text().count("Finished Negotiation Cycle")
    wait_for(lambda: log.read_text().count("Finished Negotiation Cycle") >= cycles + 3, "more cycles")
    return statuses().count("2")


def test_as_many_jobs_start_as_fit_says(cli, condor):
    pool = condor(
        DAEMONS,
        START="TARGET.Polite =?= true && (DynamicSlot =?= true || Cpus > Reserved)",
        Reserved=2,
        STARTD_ATTRS="Reserved",
    )
    options = ("--pool", pool.address)
    sleeper = "executable = /bin/sleep\narguments = 600\n+Polite = true"
    # 1630 MB is rounded up to 1664, which leaves no room for the fifth that 8192 / 1630 would allow.
    [answer] = cli.json("fit", "--memory", "1630", *options)
    assert (answer["now"], answer["empty"], answer["limits_now"]) == (4, 4, {"memory": 1})
    assert start_all_that_can(pool, f"{sleeper}\nrequest_memory = 1630", 4) == 4
    wait_for(lambda: running(pool) == 4, "the collector to know")
    assert [(each["now"], each["empty"]) for each in cli.json("fit", "--memory", "1630", *options)] == [
        (0, 4)
    ]

    def fit_ad(description):
        ad = pool.directory / "work/job.ad"
        pool.tool("condor_submit", "-dry-run", ad, "-", text=f"{description}\nqueue")
        return cli.json("fit", "--job-ad", ad, *options)[0]

    assert fit_ad("executable = /bin/sleep\nrequest_memory = 1")["limits_now"] == {
        "the slot's Requirements": 1
    }
    assert fit_ad(f"{sleeper}\nrequirements = Cpus > 99")["limits_empty"] == {"the job's Requirements": 1}
    small = f"{sleeper}\nrequest_memory = 100"
    answer = fit_ad(small)
    assert (answer["now"], answer["empty"]) == (2, 6)
    assert start_all_that_can(pool, small, 2) == 2


def test_a_policy_that_the_carved_slot_would_fail_lets_none_start(cli):
    pytest.importorskip("htcondor2")
    (cli.directory / "job").write_text("RequestCpus = 1\n")
    (cli.directory / "slot").write_text(
        json.dumps(slot("s", Cpus=8, PartitionableSlot=True, Start="/Expr(Cpus > 2)/"))
    )
    assert cli.json("fit", "--job-ad", "job", "--ads", "slot")[0]["limits_now"] == {
        "the slot's Requirements": 1
    }


def test_a_job_that_is_picky_about_gpus_counts_only_those(cli):
    pytest.importorskip("htcondor2")
    for capability, expected in ((7, 1), (9, 0)):
        (cli.directory / "job").write_text(f"RequestGPUs = 1\nRequireGPUs = Capability > {capability}\n")
        assert cli.json("fit", "--job-ad", "job", "--ads", DATA / "pool.ads")[0]["now"] == expected


def test_static_draining_and_dynamic_slots_and_the_best_nodes():
    shared = {"PartitionableSlot": True, "TotalSlotCpus": 16, "TotalSlotMemory": 65536, "Memory": 65536}
    slots = [
        slot("p@a", Cpus=5, **shared),
        slot("d@a", Cpus=11, DynamicSlot=True, State="Claimed"),
        slot("p@b", Cpus=16, Draining=True, **shared),
        slot("s1@c", Cpus=8),
        slot("s2@c", Cpus=8, State="Claimed"),
    ]
    found = fit(slots, Job.of_sizes({"Cpus": 2}))
    assert [(each.machine, each.now, each.empty) for each in found.machines] == [
        ("a", 2, 8),
        ("c", 1, 2),
        ("b", 0, 8),
    ]
    best = fit(slots, Job.of_sizes({"Cpus": 2}), max_nodes=2)
    assert (found.now, found.empty, best.now, best.empty) == (3, 18, 3, 16)


def test_sizes_and_durations_mean_what_they_do_to_htcondor(cli):
    assert {
        parse_size(text, "M") for text in ("8G", "8GB", "8 GiB", "8192", "8g", "8192 MB", "8388608K")
    } == {8192}
    assert (parse_size("8192", "K"), parse_size("1.5T", "K")) == (8192, 3 * 2**29)
    with pytest.raises(UsageError, match="not a size"):
        parse_size("8,5G", "M")
    pytest.importorskip("classad2")
    [answer] = cli.json(
        "fit", "--ads", DATA / "pool.ads", "--memory", "8 GiB", "--jobs", "7", "--duration", "1h30m"
    )
    assert (answer["now"], answer["seconds_now"]) == (3, 3 * 5400)


@pytest.fixture
def canary_pool(cli, condor):
    def start(**settings):
        pool = condor(DAEMONS, **settings)
        # A schedd takes no jobs from root, and the FS method fails between these bindings and daemons.
        user = pwd.getpwuid(os.geteuid()).pw_name if os.geteuid() else "nobody"
        cli.environment["_CONDOR_UID_DOMAIN"] = "localhost"
        cli.write_config(f"""
            [pools.p]
            collectors = ["{pool.address}"]
            htcondor.SEC_CLIENT_AUTHENTICATION_METHODS = "CLAIMTOBE"
            htcondor.SEC_CLAIMTOBE_USER = "{user}"
        """)
        return pool

    return start


def test_the_canary_reports_when_it_started_finished_and_was_stored(cli, canary_pool):
    canary_pool()
    cli.start("run", "--kinds", "history", "--interval", "0.5")
    times = json.loads(cli("canary", "--json", "--timeout", "100").stdout)
    assert 0 < times["seconds_to_start"] <= times["seconds_to_finish"] <= times["seconds_to_stored"]
    assert [ad["JobBatchName"] for ad in cli.ads("history")] == ["condorbus-canary"]


def test_the_canary_removes_its_job_on_time_out(cli, canary_pool):
    pool = canary_pool(START="false")
    done = cli("canary", "--timeout", "2", "--format", "csv", expect=1)
    assert "within 2 s the job did not start" in done.stderr
    assert done.stdout.startswith("pool,schedd\np,")
    assert wait_for(lambda: pool.tool("condor_history", "-af", "JobStatus"), "its record", 50) == "3\n"
