"""A daemon that restarts forgets the security sessions that its clients have cached."""

import pytest

from condorbus.common.ads.kinds import KINDS
from condorbus.common.errors import UnavailableError
from condorbus.producers.htcondor.bindings import CondorDaemons
from condorbus.producers.htcondor.interface import ALL_JOBS, Place, Selection
from tests.producers.jobevents.jobs import POOL, Jobs
from tests.servers.server import free_port, wait_for


def test_the_first_read_after_a_restart_works_and_a_submit_is_not_repeated(condor, monkeypatch):
    ports = {f"{name}_ARGS": f"-p {free_port()}" for name in ("SCHEDD", "STARTD")}
    pool, daemons = condor("COLLECTOR SCHEDD STARTD", **ports), CondorDaemons()
    schedd, startd = (
        Place(ad["Name"], ad["MyAddress"], ad["CondorVersion"])
        for ad in (pool.query("Schedd")[0], pool.query("Startd")[0])
    )

    def restart():
        pool.stop()
        # A question from this process would use up the stale session.
        monkeypatch.setattr(pool, "is_ready", lambda: True)
        pool.start()
        wait_for(is_listed, "the daemons to be back")

    def is_listed():
        try:
            return {"Scheduler", "Machine"} <= set(
                pool.tool("condor_status", "-any", "-af", "MyType").split()
            )
        except AssertionError:
            return False

    def read_all():
        assert len(daemons.ads(pool.address, KINDS["schedd"], Selection(), ("Name",))) == 1
        assert daemons.queue(schedd, "", ALL_JOBS, ()) == []
        assert list(daemons.history(startd, KINDS["startd_history"])) == []

    read_all()
    restart()
    read_all()
    restart()
    assert daemons.setting(schedd, "HISTORY_HELPER_MAX_HISTORY")

    tries = []

    def refuse(*_):
        tries.append(None)
        raise pool.htcondor.HTCondorException("no answer")

    monkeypatch.setattr(pool.htcondor.Schedd, "submit", refuse)
    with pytest.raises(UnavailableError):
        daemons.submit(schedd, {"executable": "/bin/true"})
    assert len(tries) == 1


def test_a_schedd_that_is_back_on_another_port_without_its_spool_is_read_at_once(condor, cli):
    """Its first job has the id of one that succeeded."""
    pool = condor(**POOL)
    jobs, [before] = Jobs(pool), pool.query("Schedd")
    assert jobs.submit(seconds=0, queue=2) == 1
    jobs.drain()
    cli.write_config(
        'kinds = ["job", "history", "job_event"]\ninterval = "1h"\n[ads.job_event]\ninterval = 1'
    )
    cli.start("run", "--pool", f"p={pool.address}")
    wait_for(
        lambda: len(cli.ads("history")) == 2 and cli.ads("events", "--where", "ad_kind=job"), "the polls"
    )

    pool.stop()
    for path in pool.spool.glob("job_queue.log*"):
        path.unlink()
    pool.start()
    assert pool.query("Schedd")[0]["MyAddress"] != before["MyAddress"]
    wait_for(lambda: len(cli.ads("events", "--where", "ad_kind=job and ok")) == 2, "a poll before the hour")

    assert jobs.submit() == 1
    name = pool.tool("condor_q", "-allusers", "-af", "GlobalJobId").strip()
    wait_for(lambda: cli.ads("job_event", name, "--where", "event=started"), "the new job's event")
    assert [cli.json("why", name)["verdict"] for name in ("1.0", "1")] == ["running"] * 2
    assert "no job 1.1" in cli("why", "1.1", expect=1).stderr
    assert "no job 1.1" in cli("wait", "1.1", expect=2).stderr
    assert "0 done, 1 running" in cli("wait", 1, "--give-up", "8s", expect=3).stderr
