"""The rules about daemons, on real ones that are restarted, killed and switched off."""

import os
import signal
import subprocess

import pytest

from tests.servers.server import wait_for

from .pool import DAEMONS, SLEEPER, TIME, watched

pytest.importorskip("htcondor2")
RULES = ("schedd_down", "schedd_overloaded", "negotiator_down", "collector_down", "source_failing")
KINDS = ["slot", "schedd", "collector", "negotiator", "accounting", "job", "history", "epoch", "job_event"]


def kill(pool, program):
    pids = ",".join(map(str, pool.processes()))
    table = subprocess.run(["ps", "-o", "pid=,comm=", "-p", pids], capture_output=True, text=True).stdout
    for pid, name in (line.split()[:2] for line in table.splitlines()):
        if name == program:
            os.kill(int(pid), signal.SIGKILL)


@pytest.mark.timeout(900)
def test_each_daemon_that_fails_makes_one_finding_and_a_restart_makes_none(cli, condor):
    pool = condor(
        DAEMONS, SCHEDD_NAME="ap@localhost", MASTER_BACKOFF_CONSTANT=1, NEGOTIATOR_UPDATE_INTERVAL=2
    )
    (epochs := pool.directory / "epochs").touch()
    settings = f"ads.epoch.files.'ap@localhost' = '{epochs}'\nkinds = {KINDS}"
    pool.submit(f"{SLEEPER}queue 2")
    with watched(cli, pool) as service:
        service.start(settings)
        wait_for(lambda: pool.tool("condor_q", "-af", "JobStatus").split() == ["2", "2"], "the jobs to run")
        wait_for(lambda: service.counted("schedd"), "a census")
        service.admin("condor_restart", "-schedd")
        # A poll may fall into the seconds in which it has no ad.
        service.shows(r"The schedd ap@localhost (restarted|joined the pool)\.", of=["schedd"], but="went")
        pool.config.write_text(config := f"{pool.config.read_text()}MASTER_BACKOFF_CONSTANT = 3600\n")
        service.admin("condor_reconfig")
        service.start(settings, **dict.fromkeys(RULES, 3), cores_idle=0, jobs_unmatchable=0, machines_lost=0)
        service.judges("negotiator_down", "cores_idle", "machines_lost")
        assert service.is_quiet()

        down = {
            "schedd_down:p:ap": f"The schedd ap@localhost does not answer, and was last read at {TIME}: .+"
        }
        for end in (
            lambda: kill(pool, "condor_schedd"),
            lambda: service.admin("condor_off", "-fast", "-schedd"),
        ):
            end()
            [finding] = service.opens(down).values()
            assert finding.severity == "critical"
            service.follow(finding)
            service.ends(*down)

        # These three have causes of their own. None is a reason for cores_idle, although a job waits.
        pool.config.write_text(f"{config}CURB_MATCHMAKING = true\n")
        service.admin("condor_reconfig", "-schedd")
        service.admin("condor_off", "-fast", "-negotiator")
        pool.submit(f"{SLEEPER}queue 4")
        epochs.unlink()
        found = service.opens(
            {
                "negotiator_down:p": r"No job is matched: the pool has no negotiator\.",
                "schedd_overloaded:p:ap": "The schedd ap@localhost is overloaded: its `CURB_MATCHMAKING` is .+",
                "source_failing:p:ap": "The epoch ads of ap@localhost cannot be read: .+",
            }
        )
        negotiator, overloaded, _ = (found[key] for key in sorted(found))
        assert "INPUT" in service.follow(overloaded)
        assert "epoch" in service.cli("status", expect=None).stdout
        # On a busy machine, one `condor_on` does not always start it.
        wait_for(lambda: (service.follow(negotiator), pool.query("Negotiator"))[1], "the negotiator")
        pool.config.write_text(config)
        service.admin("condor_reconfig", "-schedd")
        epochs.touch()
        service.ends(*found)

        service.admin("condor_off", "-fast", "-collector")
        service.opens(
            {"collector_down:p": f"The collector of p does not answer, and was last read at {TIME}: .+"}
        )
        service.admin("condor_on", "-collector")
        service.ends("collector_down:p")
        service.shows(r"The collector .+ restarted\.", of=["collector", "machine"])
        service.judges("negotiator_down", "machines_lost")
        assert service.is_quiet()
