import json
import shutil

import pytest

from tests.producers.jobevents.jobs import POOL, Jobs
from tests.servers.relay import Relay
from tests.servers.server import PATIENCE, wait_for
from tests.support import DATA


def ending(process):
    """The exit status, and the row."""
    status = process.wait(PATIENCE * 2)
    assert "Traceback" not in process.err.read_text()
    return status, json.loads(process.out.read_text() or "{}")


@pytest.mark.timeout(1200)
def test_wait_ends_as_the_jobs_of_a_real_pool_do_also_when_its_connection_is_cut(condor, make_cli, rabbitmq):
    pool, cli = condor(**POOL), make_cli("rabbitmq")
    jobs = Jobs(pool)

    def wait(*arguments):
        return cli.start("wait", *arguments, "--format", "jsonl")

    earlier = jobs.submit(program="/bin/false")
    jobs.reach(earlier, "finished")
    cli.start("run", "--pool", f"p={pool.address}", "--kinds", "job,job_event,history", "--interval", 1)
    wait_for(
        lambda: cli.ads("history") and cli.ads("events", "--where", "ad_kind=job_event"), "the first polls"
    )

    factory = wait(jobs.submit("max_materialize = 1", seconds=0, queue=3))
    dag = wait(jobs.submit_dag("twice", "exit $((1 - RETRY))"))
    for name in ("wait-dag-scripts.dag", "wait-dag-node.sub"):
        shutil.copy(DATA / "cases" / name, jobs.work)
    mended_by_scripts = wait(jobs.submit_dag_file("wait-dag-scripts"))
    held = jobs.submit("hold = true\nbatch_name = fit7", seconds=0, queue=2)
    assert "gave up after 2s" in cli("wait", held, "--give-up", "2s", expect=3).stderr
    assert "found no job 999" in cli("wait", 999, expect=2).stderr
    assert f"{earlier}.0 exited with 1" in cli("wait", f"{earlier}.0", expect=1).stderr
    with Relay(rabbitmq.port) as relay:
        broker = rabbitmq.url.replace(str(rabbitmq.port), str(relay.port))
        batch = wait("--where", "JobBatchName=fit7", "--broker", broker)
        wait_for(lambda: "2 held: submitted on hold" in batch.err.read_text(), "a line of progress")
        relay.cut(10**6)
        pool.tool("condor_rm", f"{held}.1")
        jobs.act("release", held, "finished")
        wait_for(lambda: cli.ads("job_event", held, "--where", "event=finished"), "the event")
        relay.resume()
        status, row = ending(batch)
    assert (status, row["succeeded"], row["why"]) == (1, 1, f"{held}.1 was removed")
    for process, count in ((factory, 3), (dag, 1), (mended_by_scripts, 2)):
        status, row = ending(process)
        assert (status, row["succeeded"], row["failed"]) == (0, count, 0)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ((), "say which jobs"),
        (("fit7",), "is not a job's id"),
        (("--where", "Status=Held"), "cannot choose jobs by Status"),
        (("1", "--give-up", "soon"), "is not a duration"),
    ],
)
def test_a_choice_that_makes_no_sense_is_refused(cli, arguments, said):
    assert said in cli("wait", *arguments, expect=2).stderr
