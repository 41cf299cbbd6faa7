from contextlib import closing

import pytest

from condorbus.consumers.store import open_store
from condorbus.consumers.summaries.summariser import Summariser
from tests.support import EPOCH, Outbox, job, message, slot


@pytest.fixture(params=["sqlite", "search"])
def past(request, make_cli):
    """The pool p has one slot at midnight and two an hour later. Its jobs lack a schedd."""
    cli = make_cli(request.param)
    held = [job(code, JobStatus=5, HoldReasonCode=code) for code in (13, 3)]
    with closing(open_store(cli.config)) as store:
        summariser = Summariser(cli.config, store, Outbox())
        summariser.take_over()
        summariser.handle(message([slot("a")], at=EPOCH))
        summariser.handle(message([slot("a"), slot("b")], at=EPOCH + 3600))
        summariser.handle(message([slot("c")], at=EPOCH + 20, pool="q"))
        summariser.handle(message(held, "job", at=EPOCH + 10, scope="ap", schedds=["ap", "silent"]))
        summariser.finish()
        store.refresh()
    return cli


def test_it_shows_the_nearest_with_its_time_and_what_it_lacks(past):
    shown = past("summary", "--at", "2026-01-01 00:01")
    assert [line for line in shown.stdout.splitlines() if line.startswith("#")] == [
        "# p: slots, 2026-01-01 00:00:00 UTC",
        "# p: jobs, 2026-01-01 00:00:10 UTC (incomplete: lacks silent)",
        "# q: slots, 2026-01-01 00:00:20 UTC",
    ]
    assert shown.stderr == "Incomplete: the jobs of p: they lack silent.\n"
    [row] = past.json("summary", "--at", "2026-01-01T01:59+01:00", "--pool", "p", "--by", "state")
    assert (row["slots"], row["observed_at"]) == (2, EPOCH + 3600)
    lines = past("summary", "--at", EPOCH, "--by", "hold_reason", "--format", "csv").stdout.splitlines()
    assert [line.split(",")[3:5] for line in lines] == [["key", "complete"], ["3", "False"], ["13", "False"]]


def test_it_says_when_the_nearest_is_far_off_or_there_is_none(past):
    said = past("summary", "--at", "2025-12-29", "--by", "state", "--pool", "q", "--pool", "r").stderr
    assert said.splitlines() == [
        "No summary of the pool r is stored. `condorbus status` shows what has been polled.",
        "pool q: no summary of slots is near 2025-12-29 00:00:00 UTC; the nearest is 3 d later",
    ]
    assert (
        "No summary has a row by schedd"
        in past("summary", "--at", EPOCH, "--by", "schedd", "--pool", "q").stderr
    )
    with closing(open_store(past.config)) as store:
        store.drop("summary-jobs-2026.01")
    assert "no summary of jobs is stored any more" in past("summary", "--at", EPOCH).stderr


def test_an_empty_store_has_none(cli):
    done = cli("summary", "--at", "1h", "--json")
    assert (done.stdout, done.stderr.startswith("No summary is stored")) == ("[]\n", True)


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ("1h --history", "does not go with --history"),
        ("1h --ads /dev/null", "does not go with --ads"),
        ("1h --pool p=127.0.0.1:1", "add --stored"),
        ("soon", "'soon' is not a time"),
    ],
)
def test_it_reads_only_stored_summaries_at_a_real_time(cli, more, cause):
    assert cause in cli("summary", "--at", *more.split(), expect=2).stderr
