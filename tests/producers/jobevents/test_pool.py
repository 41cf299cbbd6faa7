"""Job events on a real pool, against each job's own event log."""

from collections import Counter, defaultdict

import pytest

from condorbus.common.ads.jobs import HELD, RUNNING, SUSPENDED
from tests.servers.server import wait_for

from .jobs import POOL, Jobs


def stored(cli):
    found = defaultdict(list)
    for row in sorted(cli.ads("job_event"), key=lambda row: row["sequence"]):
        found[row["job_id"]].append(row)
    return found


def counts(jobs):
    return {job: Counter(events) for job, events in jobs.items()}


def assert_as_in_the_log(cli, log):
    found = stored(cli)
    assert counts({job: [row["event"] for row in rows] for job, rows in found.items()}) == counts(
        {job: [name for name, _ in events] for job, events in log.items()}
    )
    for job, rows in found.items():
        remaining = (name for name, _ in log[job])
        assert all(row["event"] in remaining for row in rows if not row["inferred"]), (rows, log[job])
    return found


@pytest.mark.timeout(1200)
def test_events_agree_with_the_jobs_own_logs_across_a_kill_and_after_a_long_pause(condor, make_cli):
    pool = condor(**POOL)
    jobs, watching, absent = Jobs(pool), make_cli(), make_cli()
    gone = jobs.submit(seconds=0)
    old = jobs.submit("requirements = false")
    jobs.act("hold", old, "held")
    jobs.act("release", old, "released")
    jobs.reach(gone, "finished")
    before = jobs.log()
    # Events begin with the producer, to within a few seconds of rounding.
    wait_for(
        lambda: (
            int(pool.query("Schedd")[0]["MyCurrentTime"])
            > max(at for each in before.values() for _, at in each) + 3
        ),
        "the schedd's clock",
    )
    options = ("--pool", f"p={pool.address}", "--kinds", "job_event")
    absent("run", "--once", *options)
    assert absent.ads("job_event") == []
    messages = watching.tail("record.*.job_event")
    producer = watching.start("run", *options, "--interval", 1)

    def sent():
        return [key for message in messages() for key in message["keys"]]

    def is_sent(cluster, ending):
        return any(f"#{cluster}.0#" in key and key.endswith(ending) for key in sent())

    def act(tool, cluster, event, status):
        jobs.act(tool, cluster, event)
        wait_for(lambda: jobs.status(cluster) == str(status), "the status")
        wait_for(lambda: is_sent(cluster, f"#{event}#1"), f"the event {event}")

    wait_for(lambda: watching.ads("events", "--where", "ad_kind=job_event"), "the first look")
    held, vacated, suspended, removed = (jobs.submit() for _ in range(4))
    lacks_input = jobs.submit(
        f"transfer_input_files = {pool.directory}/none\nshould_transfer_files = yes\nskip_filechecks = true"
    )
    held_at_exit = jobs.submit("on_exit_hold = true", seconds=0)
    begins_held = jobs.submit("hold = true", seconds=0)
    retried = jobs.submit("max_retries = 2", program="/bin/false")
    jobs.submit("max_materialize = 1", seconds=0, queue=3)
    jobs.submit("universe = local", seconds=0)
    jobs.submit_dag("twice", "exit $((1 - RETRY))")
    for cluster in (held, vacated, suspended, removed):
        wait_for(lambda cluster=cluster: is_sent(cluster, "#started#1"), "a start")
    act("hold", held, "held", HELD)
    act("suspend", suspended, "suspended", SUSPENDED)
    act("continue", suspended, "resumed", RUNNING)
    for cluster in (lacks_input, held_at_exit):
        wait_for(lambda cluster=cluster: is_sent(cluster, "#held#1"), "a hold")

    producer.kill()
    producer.wait()
    jobs.act("release", held, "started", 2)
    jobs.act("vacate_job", vacated, "started", 2)
    jobs.act("rm", removed, "removed")
    for cluster in (lacks_input, held_at_exit):
        jobs.act("release", cluster, "held", 2)
    jobs.act("release", begins_held, "finished")
    jobs.act("hold", old, "held", 2)
    jobs.act("release", old, "released", 2)
    short = jobs.submit(seconds=0)
    jobs.reach(short, "finished")
    producer = watching.start("run", *options, "--interval", 1)
    wait_for(lambda: is_sent(short, "#finished#1"), "the producer to catch up")
    pool.tool("condor_rm", old, held, vacated, suspended, lacks_input, held_at_exit)
    jobs.drain()

    log = {job: new for job, events in jobs.log().items() if (new := events[len(before[job]) :])}
    wait_for(
        lambda: all(
            rows and rows[-1]["event"] in ("finished", "removed") for rows in map(stored(watching).get, log)
        ),
        "all ends",
    )
    found = assert_as_in_the_log(watching, log)
    assert found[f"{lacks_input}.0"][2]["HoldReasonName"] == "TransferInputError"
    assert found[f"{retried}.0"][-1]["Outcome"] == "failed"
    assert [row["RemoteHost"].endswith("@localhost") for row in found[f"{short}.0"][1:]] == [True, True]
    # Only what was on its way at the kill can come twice, and the old job had nothing on its way.
    assert Counter(key.split("#", 3)[3] for key in sent() if f"#{old}.0#" in key) == Counter(
        ["held#2", "released#2", "removed#1"]
    )

    absent("run", "--once", *options)
    late = assert_as_in_the_log(absent, log)
    assert sorted(absent.keys("job_event")) == sorted(watching.keys("job_event"))
    # The epochs tell when the earlier runs were.
    assert [row["inferred"] for row in late[f"{vacated}.0"]] == [False] * 6
