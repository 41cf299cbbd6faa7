"""A real pool, read into the embedded store and through RabbitMQ into a search server, gives the same answers."""

import json
import random

import pytest

from tests.producers.jobevents.jobs import POOL, Jobs
from tests.servers.server import wait_for
from tests.support import EPOCH, append_history, job

DAY = 86400
QUESTIONS = [
    *(f"query history --where QDate{test}2026-01-10 --show count" for test in ("<", ">", "=", "<=", ">=")),
    "query history --where Rank==0 --by Owner,week --show count,sum(CoreHr),p95(QueueHrs),distinct(StartdName)",
    "query history --by Seed --show count,min(QDate),max(JobCurrentStartDate)",
    'query history --where Arguments=="" --sort -CompletionDate --limit 7 --columns job_id,QDate',
    "query job --columns job_id,Status",
    *(f"usage --by {by} --since 2026-01 --until 2026-02" for by in ("day", "user,week", "machine")),
    "usage --finished --by user --since 2026-01",
    "usage --waste --since 2026-01",
    "summary --history --by user,day",
    "nodes --since 2026-01",
    "slots --all --columns Name,Cpus,Memory",
    "fit --cpus 2",
    "hostmap show",
    "verify --kinds history",
]


def finished(schedd):
    chance = random.Random(5)
    for number in range(1000, 4000):
        queued = EPOCH + chance.randrange(20 * DAY)
        start, wall = queued + chance.randrange(DAY), chance.choice([20, 3600, 30_000, 200_000])
        host = chance.randrange(12)
        times = dict.fromkeys(("JobStartDate", "JobCurrentStartDate"), start)
        times |= dict.fromkeys(("CompletionDate", "EnteredCurrentStatus"), start + wall)
        times |= {
            "QDate": queued,
            "RemoteWallClockTime": float(wall),
            "CommittedTime": wall,
            "NumJobStarts": 1,
        }
        odd = {"Rank": [0.0, -0.0, 1.0], "Seed": [2**53, 2**53 + 1], "Arguments": ["", "x"]}
        more = {name: chance.choice(values) for name, values in odd.items()}
        more |= {"LastRemoteHost": f"slot1@n{host}.invalid", "RequestMemory": 8000, "MemoryUsage": 100}
        yield job(number, schedd, ExitCode=int(host == 3), **times, **more)


@pytest.mark.timeout(800)
def test_every_command_answers_as_on_the_embedded_store(make_cli, condor):
    pool = condor(**POOL)
    jobs, clis = Jobs(pool), (make_cli(), make_cli("rabbitmq", "search"))
    made = sorted(finished(pool.query("Schedd")[0]["Name"]), key=lambda ad: ad["CompletionDate"])
    append_history(pool.spool / "history", made)
    ran = [jobs.submit(seconds=0), jobs.submit(program="/bin/false")]
    jobs.drain()
    waiting = [jobs.submit("hold = true"), jobs.submit("requirements = HasMatlab")]
    wait_for(lambda: len(pool.query("Startd")) == 1, "the slots to be free")
    for cli in clis:
        cli.write_config(f'pools.p.collectors = ["{pool.address}"]')
        cli("run", "--once")

    for question in QUESTIONS:
        stored = ("--stored",) * question.startswith(("slots", "fit"))
        embedded, served = (
            list(map(json.loads, cli(*question.split(), *stored, "--format", "jsonl").stdout.splitlines()))
            for cli in clis
        )
        assert served == embedded != [], question
    for cluster in (*ran, *waiting):
        embedded, served = (cli.json("why", f"{cluster}.0") for cli in clis)
        assert (served["verdict"], served["says"]) == (embedded["verdict"], embedded["says"])
    early = sum(ad["QDate"] < EPOCH + 9 * DAY for ad in made)
    assert clis[1].ads("history", "--where", "QDate<2026-01-10", "--show", "count") == [{"count": early}]
