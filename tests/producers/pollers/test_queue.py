"""Whole live jobs and job factories, against a real schedd."""

import json
import threading
from contextlib import closing

import msgspec

from condorbus.common.bus.publisher import Publisher
from condorbus.common.config.settings import Pool
from condorbus.producers.pollers import changes
from condorbus.producers.service.producer import Producer
from tests.servers.server import wait_for

TAGGED = """
executable = /bin/true
My.MyTag = "a"
My.Size = 3
My.Twice = Size * 2
request_memory = Twice * 100
requirements = TARGET.HasMatlab
queue 3
"""


def test_whole_jobs_are_sent_when_they_change_and_an_edit_shows_when_they_are_due(cli, condor, monkeypatch):
    pool, stop = condor("COLLECTOR SCHEDD"), threading.Event()
    pool.submit(TAGGED)
    pool.submit("executable = /bin/true\nqueue")
    config = msgspec.structs.replace(cli.config, kinds=["job"], pools={"p": Pool(collectors=[pool.address])})
    cli("init")
    seen = cli.tail("change.p.job")

    def ids(*where):
        return [ad["job_id"] for ad in cli.ads("job", "--where", *where)]

    def poll():
        assert all(report.ok for _, report in producer.poll_once())
        cli("consume", "index", "--drain")

    with (
        closing(Publisher(config, stop)) as publisher,
        closing(Producer(config, publisher, stop)) as producer,
    ):
        poll()
        assert (ids("MyTag=a"), ids("MyTag=undefined")) == (["1.0", "1.1", "1.2"], ["2.0"])
        assert "lean" not in cli("query", "job", "--where", "MyTag=undefined").stderr
        stored, live = (cli.ads("job", *source) for source in ((), ("--pool", f"p={pool.address}")))
        for document in (*stored, *live):
            for name in ("digest", "partial", "@timestamp", "ServerTime"):
                document.pop(name, None)
        assert stored == live
        assert "HasMatlab" in stored[0]["Requirements_EXPR"]
        assert not any("MyTag" in ad for ad in cli.ads("job", "--at", "now")), "samples stay lean"

        poll()
        assert publisher.counts()["change.p.job"] == 1
        pool.tool("condor_hold", "1.1")
        pool.tool("condor_rm", "1.2")
        wait_for(lambda: len(pool.tool("condor_q", "-af", "ProcId").split()) == 3, "the job to leave")
        monkeypatch.setattr(changes, "RESEND_SECONDS", 0)
        poll()
        _, change = wait_for(lambda: seen()[1:] and seen(), "the second change")
        assert [(ad["ProcId"], ad["JobStatus"], ad["MyTag"]) for ad in change["ads"]] == [(1, 5, "a")]
        assert [key.split("#")[1] for key in change["gone"]] == ["1.2"]

        pool.tool("condor_qedit", "1.1", "MyTag", '"b"')
        poll()
        assert ids("MyTag=b") == ["1.1"]


def test_the_history_is_read_after_a_job_has_left_the_queue_unless_it_is_to_be_read_rarely(cli, condor):
    pool, stop = condor("COLLECTOR SCHEDD"), threading.Event()
    pool.submit("executable = /bin/true\nhold = true\nqueue 3")
    pools = {"p": Pool(collectors=[pool.address])}
    config = msgspec.structs.replace(cli.config, kinds=["job", "history"], pools=pools)
    cli("init")

    def is_asked_for(removed=None):
        if removed:
            pool.tool("condor_rm", removed)
            wait_for(lambda: not pool.tool("condor_q", removed, "-af", "ProcId").strip(), "the job to leave")
        history.is_overdue = False
        producer.poll_once()
        began = {report.ad_kind: at for _, at, report in producer.last_polls()}
        assert began["job"] <= began["history"]
        return history.is_overdue

    with (
        closing(Publisher(config, stop)) as publisher,
        closing(Producer(config, publisher, stop)) as producer,
    ):
        [history], _ = producer.record_sources()
        assert [is_asked_for(), is_asked_for(), is_asked_for("1.0")] == [True, False, True]
        history.interval = 3600
        assert not is_asked_for("1.1")


def test_the_jobs_that_factories_have_yet_to_make_are_counted_as_condor_q_shows_them(cli, condor):
    pool = condor("COLLECTOR SCHEDD")
    for lines in (
        "accounting_group = g\nqueue 10",
        "queue 3 x in (a, b, c, d)",
        "queue 7",
        "queue 50",
        "queue 2",
    ):
        pool.submit(f"executable = /bin/true\nmax_materialize = 2\n{lines}")

    def queued(count):
        wait_for(lambda: len(pool.tool("condor_q", "-af", "ProcId").split()) == count, f"{count} jobs")

    queued(10)
    # The third is paused with no job in the queue, and the fourth is gone.
    pool.tool("condor_hold", "3")
    pool.tool("condor_rm", "3.0", "3.1", "4")
    queued(6)
    factories = pool.tool("condor_q", "-factory", "-af", "TotalSubmitProcs - JobMaterializeNextProcId")
    assert sum(map(int, factories.split())) == 8 + 10 + 5
    where = ("--pool", f"p={pool.address}")
    cli("run", "--once", "--kinds", "job", *where)
    live = json.loads(cli("summary", "--jobs", "--json", *where).stdout)
    for rows in (
        cli.summary("jobs"),
        {(row["by"], row["key"]): row for row in live if row["kind"] == "jobs"},
    ):
        assert (rows["total", "total"]["jobs"], rows["total", "total"]["unmaterialized"]) == (6, 23)
        assert rows["group", "g"]["unmaterialized"] == 8
        assert [row["unmaterialized"] for (by, _), row in rows.items() if by == "schedd"] == [23]
    assert "unmaterialized" in cli("summary", "--format", "table").stdout
