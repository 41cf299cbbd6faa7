"""Runs that end in every way on a real pool, in `nodes`, `usage` and the timeline."""

from condorbus.consumers.reports.why.timeline import timeline
from tests.producers.jobevents.jobs import POOL, Jobs
from tests.servers.server import wait_for
from tests.support import DATA

SOON = "JobStatus == 2 && time() - EnteredCurrentStatus > 2"


def test_only_runs_that_nobody_ended_on_purpose_count_against_a_machine(condor, cli):
    pool = condor(**POOL, PERIODIC_EXPR_INTERVAL=1)
    jobs = Jobs(pool)
    service = cli.start(
        "run", "--pool", f"p={pool.address}", "--kinds", "job,job_event,history,epoch", "--interval", 2
    )
    wait_for(lambda: cli.ads("events", "--where", "ad_kind=job_event"), "the first poll")

    def submit(name, more="", **rest):
        return jobs.submit(f"batch_name = {name}\n{more}", **rest)

    retried = pool.submit("log = log\n" + (DATA / "cases/timeline-order.sub").read_text())
    held, removed, drained = map(submit, ("held", "removed", "drained"))
    ends = {
        submit("clean", seconds=1): "finished",
        submit("hung", f"periodic_remove = {SOON}"): "removed",
        submit("over", f"periodic_hold = {SOON}"): "held",
        retried: "finished",
    }
    for cluster, event in (dict.fromkeys((held, removed, drained), "started") | ends).items():
        jobs.reach(cluster, event)
    jobs.act("hold", held, "held")
    jobs.act("rm", removed, "removed")
    pool.tool("condor_drain", pool.query("Startd")[0]["MyAddress"])
    jobs.reach(drained, "evicted")
    pool.tool("condor_rm", "-all")
    wait_for(lambda: len(cli.ads("history")) == 7 and len(cli.ads("epoch")) >= 8, "the records")
    wait_for(lambda: cli.ads("job_event", retried, "--where", "event=finished"), "the events")
    service.terminate()

    counts = {"runs": 3, "short": 1, "removed": 1, "held": 1, "jobs_lost": 2}
    for source in ((), ("--ads", pool.spool / "history")):
        [row] = cli.json("nodes", "--where", f"ClusterId != {retried}", *source)
        assert row.items() >= counts.items()
    usage = {row["batch"]: row for row in cli.json("usage", "--by", "batch")}
    assert (usage["clean"]["badput_core_hours"], usage["over"]["holds_per_job"]) == (0, 1)
    [job], epochs, events = (cli.ads(kind, retried) for kind in ("history", "epoch", "job_event"))
    told = [each.event for each in timeline(job, epochs, events)]
    assert told == ["submitted", "run", "held", "released", "run", "finished"]
