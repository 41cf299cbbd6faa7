"""The rules about jobs, and the bursts of the timeline, on jobs that really run."""

import json
import re
from contextlib import ExitStack

import pytest

from tests.servers.condor import Condor
from tests.servers.server import wait_for

from .pool import DAEMONS, SLEEPER, TIME, watched

pytest.importorskip("htcondor2")
QUICK = "executable = /bin/{}\ntransfer_executable = false\nrequest_memory = 64\n"
THRESHOLDS = {"holds_jump": 5, "failures_jump": 5, "gpus_unused": 0.0001}


def statuses(pool, *chosen):
    return pool.tool("condor_q", "-allusers", *chosen, "-af", "JobStatus").split()


def submit(pool, user, text):
    return pool.submit(f"accounting_group_user = {user}\n{text}")


@pytest.mark.timeout(900)
def test_bursts_are_lines_and_each_trouble_of_jobs_is_one_finding(make_cli, condor):
    pool = condor(
        DAEMONS,
        NUM_CPUS=20,
        MACHINE_RESOURCE_GPUs="GPU-a GPU-b",
        LICENSE_LIMIT=1,
        UID_DOMAIN="localhost",
        NEGOTIATOR_JOB_CONSTRAINT="JobCurrentStartDate =?= undefined",
        CLAIM_WORKLIFE=0,
    )
    with watched(make_cli("search"), pool) as service:
        thresholds = "".join(f"rules.{name}.threshold = {each:f}\n" for name, each in THRESHOLDS.items())
        service.start(thresholds, **dict.fromkeys([*THRESHOLDS, "jobs_unmatchable", "cores_idle"], 0))
        # Jobs that are queued before the first poll may have no event for that.
        wait_for(service.has_polled, "a poll of the events")
        burst = submit(pool, "ann", f"{SLEEPER}queue 20")
        wait_for(lambda: pool.tool("condor_status", "-af", "Activity").count("Busy") == 20, "the jobs to run")
        pool.tool("condor_vacate_job", burst)
        wait_for(lambda: statuses(pool) == ["1"] * 20, "the evictions")
        pool.tool("condor_hold", burst)
        service.shows(
            r"20 jobs of ann@localhost were submitted( within .+)?\.",
            r"20 jobs of ann@localhost were evicted.*",
            r"20 jobs of ann@localhost were held.*: via condor_hold .+",
            of=["job"],
        )
        assert service.is_quiet()

        hog = submit(pool, "gus", f"{SLEEPER}request_gpus = 2\n+GPUsAverageUsage = 0.0\nqueue")
        lacking = pool.directory / "work/lacking"
        transfer = f"should_transfer_files = yes\ntransfer_input_files = {lacking}\nskip_filechecks = true\n"
        held = submit(pool, "hal", f"{QUICK.format('true')}{transfer}queue 5")
        submit(pool, "fay", f"{QUICK.format('false')}queue 5")
        wait_for(lambda: statuses(pool, hog) == ["2"], "the GPUs to be taken")
        submit(pool, "wes", f"{SLEEPER}request_gpus = 1\nqueue")
        large = submit(pool, "lea", f"{SLEEPER}request_cpus = 99\nqueue 2")
        limited = submit(pool, "lim", f"{SLEEPER}concurrency_limits = license\nqueue 7")
        found = service.opens(
            {
                "cores_idle:p": "The pool has 7 jobs waiting, and 6 of its 20 cores are kept idle: the concurrency"
                " limit license is used up.",
                "failures_jump:p:fay": "Of 5 jobs of fay@localhost that ended .+, 5 failed, with exit code 1.",
                "gpus_unused:p:gus": "gus@localhost holds 2 GPUs with 1 job and has used 0% .+ 1 GPU job waiting.",
                "holds_jump:p:": "5 jobs of hal@localhost went on hold: Transfer input files .+",
                "jobs_unmatchable:p:lea": "No slot would run 2 idle jobs of lea@localhost: .+",
            }
        )
        cores, failures, gpus, holds, unmatchable = (found[key] for key in sorted(found))
        assert "LICENSE_LIMIT" in cores.remedy
        assert "license" in service.follow(cores)
        assert [json.loads(line)["ExitCode"] for line in service.follow(failures).splitlines()] == [1] * 5
        assert [each["jobs"] for each in json.loads(service.follow(holds, "--json"))] == [5]
        assert [each["jobs"] for each in json.loads(service.follow(unmatchable, "--json"))] == [2]

        service.follow(gpus, hog)
        lacking.touch()
        pool.tool("condor_release", held)
        pool.tool("condor_rm", large, limited)
        # Her failures are then too few of the jobs that ended.
        pool.tool("condor_rm", submit(pool, "fay", f"{SLEEPER}hold = true\nqueue 25"))
        service.ends(*found)


class Node(Condor):
    """A startd of another name. Its jobs fail while its file `broken` exists."""

    def __init__(self, pool, name, site):
        super().__init__("STARTD", COLLECTOR_HOST=pool.address, NUM_CPUS=2, STARTD_ATTRS="GLIDEIN_Site")
        self.name, self.broken, wrapper = (
            f"{name}.localhost",
            *(self.directory / e for e in ("broken", "wrap")),
        )
        wrapper.write_text(f'#!/bin/sh\ntest -e {self.broken} && exit 7\nexec "$@"\n')
        wrapper.chmod(0o755)
        self.settings |= {
            "NETWORK_HOSTNAME": self.name,
            "GLIDEIN_Site": f'"{site}"',
            "USER_JOB_WRAPPER": wrapper,
        }

    def is_ready(self):
        return True


def run_on(pool, counts):
    """One cluster, with so many jobs for each node."""
    names = " ".join(node.name for node, count in counts.items() for _ in range(count))
    pool.submit(f'{QUICK.format("true")}requirements = Machine == "$(node)"\nqueue node in ({names})')


@pytest.mark.timeout(900)
def test_a_bad_node_and_a_bad_site_are_one_finding_each_and_no_jump_in_failures(cli, condor):
    pool = condor("COLLECTOR NEGOTIATOR SCHEDD", SYSTEM_JOB_MACHINE_ATTRS="GLIDEIN_Site")
    sites = {"hole": "A", "a": "A", "b": "B", "c1": "C", "c2": "C"}
    with ExitStack() as stack, watched(cli, pool) as service:
        hole, a, b, c1, c2 = (stack.enter_context(Node(pool, *each)) for each in sites.items())
        for node in (hole, c1, c2):
            node.broken.touch()
        run_on(pool, {hole: 12, a: 1, b: 1})
        run_on(pool, {c1: 14, c2: 14, a: 1, b: 1})
        wait_for(lambda: not statuses(pool), "the jobs to end")
        service.start("rules.failures_jump.threshold = 5", suspect_node=0, suspect_site=0)
        found = service.opens(
            {
                "suspect_node:p:hole": f"The machine hole.localhost spoils jobs since {TIME}: of 12 runs 12 failed.+",
                "suspect_site:p:C": f"The site C spoils jobs since {TIME}: of 28 runs 28 failed.+",
            }
        )
        avoiding = " && ".join(re.search("`requirements = (.*?)`", e.remedy)[1] for e in found.values())
        left = pool.tool("condor_status", "-constraint", avoiding, "-af", "Machine")
        assert set(left.split()) == {a.name, b.name}
        for node in (hole, c1, c2):
            node.broken.unlink()
        run_on(pool, {hole: 12, c1: 20, c2: 20, a: 1, b: 1})
        service.ends(*found)
        service.follow(found["suspect_node:p:hole"], hole.name)
        wait_for(lambda: service.counted("machine")[hole.name].is_draining, "the drain")
