"""CheckResult schedds and following their queues, against real daemons."""

import signal
import time

import pytest

from tests.servers.server import wait_for
from tests.support import append_history, job

KINDS = ("--kinds", "schedd,job,history")


def hold(pool, count=1):
    return pool.submit(f"executable = /bin/true\nhold = true\nqueue {count}")


@pytest.fixture
def schedd(condor):
    """A pool with a schedd of this name. With `collector`, only the schedd, which reports there."""

    def start(name, collector=None, **settings):
        if collector is None:
            return condor("COLLECTOR SCHEDD", SCHEDD_NAME=name, **settings)
        pool = condor("SCHEDD", SCHEDD_NAME=name, COLLECTOR_HOST=collector.address, **settings)
        wait_for(lambda: collector.query("Schedd", f'Name == "{name}"'), "the schedd's ad")
        return pool

    return start


def test_a_job_that_leaves_the_queue_leaves_current(each_cli, schedd):
    pool = schedd("a@x")
    cluster = hold(pool, 3)
    each_cli("run", "--once", *KINDS, "--pool", f"p={pool.address}")
    assert [ad["Status"] for ad in each_cli.ads("job")] == ["Held"] * 3
    pool.tool("condor_rm", f"{cluster}.1")
    wait_for(lambda: len(pool.tool("condor_q", "-af", "ProcId").split()) == 2, "the job to leave")
    each_cli("run", "--once", *KINDS, "--pool", f"p={pool.address}")
    assert [ad["ProcId"] for ad in each_cli.ads("job")] == [0, 2]
    assert [ad["Outcome"] for ad in each_cli.ads("history")] == ["removed"]


def test_a_schedd_that_keeps_no_epochs_fails_only_where_the_config_names_them(cli, schedd):
    pool = schedd("a@x", JOB_EPOCH_HISTORY="")
    append_history(pool.spool / "history", [job(1)])
    where = ("--pool", f"p={pool.address}")
    assert cli("run", "--once", *where).stderr == ""
    assert cli("verify", "--since", "2020-01", *where).stderr == ""
    [status] = cli.json("status")["pools"]
    assert (status["state"], len(cli.keys("history"))) == ("ok", 1)
    assert "no schedd keeps epoch records" in cli("query", "epoch").stderr
    assert "JOB_EPOCH_HISTORY is not set" in cli("run", "--once", "--kinds", "epoch", *where, expect=1).stderr


def test_a_queue_of_several_pages_arrives_whole(cli, schedd):
    pool = schedd("a@x")
    hold(pool, 6000)
    hold(pool, 4500)
    cli("run", "--once", "--kinds", "job", "--pool", f"p={pool.address}")
    whole = cli.keys("job", "--where", "Iwd != undefined && !partial")
    assert len(whole) == cli.summary("jobs")["total", "total"]["held"] == 10_500


def test_a_hung_schedd_delays_no_other_loses_no_job_and_is_named(cli, condor, schedd):
    pool = condor()
    healthy, hung = schedd("healthy@x", pool), schedd("hung@x", pool)
    hold(healthy, 1)
    hold(hung, 2)
    options = (*KINDS, "--pool", f"p={pool.address}")
    cli("run", "--once", *options)
    assert (
        cli.summary("jobs")["total", "total"].items() >= {"held": 3, "complete": True, "missing": []}.items()
    )
    hung.signal(signal.SIGSTOP)
    snapshots = cli.tail("snapshot.p.job")
    service = cli.start("run", "--interval", "0.3", "--timeout", "500", *options)
    wait_for(lambda: len(snapshots()) >= 10, "ten rounds")
    assert {each["scope"] for each in snapshots()} == {"healthy@x"}
    service.terminate()
    assert service.wait(60) == 0

    assert (
        "schedd hung@x: no answer within 4 s"
        in cli("run", "--once", "--timeout", "4", *options, expect=1).stderr
    )
    assert len(cli.keys("job")) == 3
    total = cli.summary("jobs")["total", "total"]
    assert (total["complete"], total["missing"]) == (False, ["hung@x"])
    assert "lacks hung@x" in cli("summary").stdout


def test_the_last_known_address_serves_while_the_collector_is_down(cli, condor, schedd):
    pool = condor()
    submit = schedd("a@x", pool)
    cli("run", "--once", *KINDS, "--pool", f"p={pool.address}")
    pool.stop()
    hold(submit)
    append_history(submit.spool / "history", [job(1)])
    assert "cannot connect" in cli("run", "--once", *KINDS, "--pool", f"p={pool.address}", expect=1).stderr
    assert (len(cli.keys("job")), len(cli.keys("history"))) == (1, 1)


@pytest.mark.parametrize(
    "pools", [("away", "home"), ("away",)], ids=["listed by two", "listed by one it flocks to"]
)
def test_a_flocking_schedd_is_read_once_and_is_in_the_map(cli, condor, schedd, pools):
    away = condor()
    home = schedd("a@x", FLOCK_TO=away.address)
    home.submit("executable = /bin/true\nqueue")
    append_history(home.spool / "history", [job(1)])
    # A schedd advertises itself to the pools that it flocks to once it has asked its own in vain.
    away.advertise(home.query("Schedd")[0])
    addresses = {"away": away.address, "home": home.address}
    done = cli("run", "--once", *KINDS, *(f"--pool={name}={addresses[name]}" for name in pools))
    read = [
        line.split("\t")[:3] for line in done.stdout.splitlines() if line.split("\t")[1] in ("job", "history")
    ]
    assert read == [[pools[-1], "job", "1"], [pools[-1], "history", "1"]]
    assert cli.json("hostmap", "show", "a@x") == {"localhost": ["127.0.0.1"]}
    assert cli("hostmap", "show").stdout.split()[-1] == pools[-1]


def test_schedds_of_one_name_in_two_pools_are_two(cli, schedd):
    first, second = schedd("a@x"), schedd("a@x")
    hold(first, 1)
    hold(second, 2)
    cli(
        "run",
        "--once",
        *KINDS,
        "--pool",
        f"one=localhost:{first.port}",
        "--pool",
        f"two=localhost:{second.port}",
    )
    assert [ad["pool"] for ad in cli.ads("job")] == ["one", "two", "two"]


@pytest.mark.parametrize("choice", ["schedds = ['B@*']", "schedd_constraint = 'Name != \"a@x\"'"])
def test_a_list_or_a_constraint_chooses_among_schedds(cli, condor, schedd, choice):
    pool = condor()
    for name in ("a@x", "b@x"):
        hold(schedd(name, pool))
    cli.write_config(f"[pools.p]\ncollectors = ['{pool.address}']\n{choice}")
    cli("run", "--once", *KINDS)
    assert [ad["ScheddName"] for ad in cli.ads("job")] == ["b@x"]
    assert cli.summary("jobs")["total", "total"]["complete"]


def test_a_local_schedd_is_read_without_a_collector(cli, condor):
    pool = condor("SCHEDD", COLLECTOR_HOST="", CONDOR_HOST="", SCHEDD_NAME="solo@x")
    wait_for((pool.spool / ".schedd_classad").exists, "the schedd's own ad")
    hold(pool)
    append_history(pool.spool / "history", [job(1)])
    cli.environment["CONDOR_CONFIG"] = str(pool.config)
    cli("run", "--once")
    assert [(ad["pool"], ad["scope"]) for ad in cli.ads("job")] == [("local", "solo@x")]
    assert len(cli.keys("history")) == 1


def test_a_service_picks_up_a_new_schedd_and_expires_one_that_left(cli, condor, schedd):
    pool = condor()
    cli.write_config("expire_after = 3")
    cli.start("run", "--interval", "0.3", *KINDS, "--pool", f"p={pool.address}")
    wait_for(lambda: cli.json("status")["pools"], "the first poll")
    submit = schedd("a@x", pool)
    hold(submit, 2)
    wait_for(lambda: len(cli.keys("job")) == 2, "the new schedd's jobs")
    submit.stop()
    time.sleep(5)
    assert len(cli.keys("job")) == 2, "it is still listed, so its jobs stay"
    pool.withdraw("Scheduler", "a@x")
    [event] = wait_for(lambda: cli.ads("events", "--where", "kind=expiry"), "the expiry")
    assert (event["scope"], event["ads"], cli.keys("job")) == ("a@x", 2, [])
    wait_for(lambda: cli.json("status")["pools"][0]["state"] == "ok", "the schedd to leave the status")
    assert cli.summary("jobs")["total", "total"].items() >= {"jobs": 0, "complete": True}.items()
    [gap] = wait_for(lambda: cli.json("status")["gaps"], "the gap for what it may have left unread")
    assert (gap["scope"], gap["reason"]) == ("a@x", "departed")
    cli("verify", "--close-gaps", "--pool", f"p={pool.address}")
    wait_for(lambda: not cli.json("status")["gaps"], "the gap to close")
