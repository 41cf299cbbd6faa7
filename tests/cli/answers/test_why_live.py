"""`why` on real daemons: how fresh it is, and whether its commands work."""

import json
import re
import shlex

import pytest

from tests.consumers.web.asking import api, page
from tests.servers.server import wait_for

pytest.importorskip("htcondor2")
SLEEPER = "executable = /bin/sleep\narguments = 3600\ntransfer_executable = false\nrequest_memory = 64\n"


def test_a_service_follows_events_and_edits_and_stores_the_reasons(cli, condor):
    pool = condor("COLLECTOR NEGOTIATOR SCHEDD STARTD", START="TARGET.Banned =!= true")
    first = pool.submit(f"{SLEEPER}+Banned = true\nqueue")
    cli.write_config(
        f"[pools.p]\ncollectors = ['{pool.address}']\nads.job.interval = 3600\nads.job_event.interval = 1"
    )
    service = cli.start("run")

    def reason_of(name):
        done = cli("why", name, "--json", expect=None)
        return done.stdout and json.loads(done.stdout)["reason"]

    def becomes(name, reason):
        wait_for(lambda: reason_of(name) == reason, f"{name} to be {reason}")

    becomes(f"{first}.0", "slot_policy")
    [total] = wait_for(
        lambda: cli.ads("summary", "--where", "kind=reasons and key=slot_policy"), "the reasons"
    )
    assert total["jobs"] == 1
    shown = api(cli.config, "why")
    assert ([row["reason"] for row in shown["rows"]], "as of" in shown["remarks"][-1]) == (
        ["slot_policy", "no_match"],
        True,
    )
    assert "the slots refuse them" in page(cli.config, "pool", name="p")

    # No poll of the queue comes now.
    large = pool.submit(f"{SLEEPER}hold = true\nrequest_cpus = 99\nqueue")
    becomes(f"{large}.0", "held")
    pool.tool("condor_release", large)
    becomes(f"{large}.0", "too_large")
    pool.tool("condor_rm", large)
    becomes(f"{large}.0", "removed")
    late = pool.submit(f"{SLEEPER}max_idle = 1\nrequest_cpus = 99\nqueue 5")
    becomes(f"{late}.3", "not_materialized")
    assert [(each["reason"], each["jobs"]) for each in cli.json("why", late)] == [
        ("not_materialized", 4),
        ("too_large", 1),
    ]
    service.terminate()
    service.wait()

    cli.write_config(f"[pools.p]\ncollectors = ['{pool.address}']\nads.job.interval = 1")
    cli.start("run")
    wait_for(lambda: cli.ads("job", "--where", f"{first}.0")[0]["@timestamp"] > total["@timestamp"], "a poll")
    pool.tool("condor_qedit", first, "Requirements", "TARGET.HasMatlab")
    becomes(f"{first}.0", "requirements")
    pool.tool("condor_qedit", first, "Requirements", "Wish")
    pool.tool("condor_qedit", first, "Wish", "true")
    becomes(f"{first}.0", "slot_policy")
    pool.tool("condor_qedit", first, "Wish", "false")
    becomes(f"{first}.0", "requirements")


def test_the_advised_commands_mend_a_whole_group_on_a_real_schedd(cli, condor):
    pool = condor("COLLECTOR SCHEDD")
    cluster = pool.submit(f"{SLEEPER}hold = true\nqueue 13")
    marks = ("HoldReasonCode", 34, "HoldReasonSubCode", 102, "MemoryProvisioned", 128, "MemoryUsage", 200)
    pool.tool("condor_qedit", "-constraint", "ProcId > 0", *marks)
    options = ("why", cluster, "--pool", f"p={pool.address}")
    edit, _ = re.findall("`(.*?)`", cli.json(*options)[0]["advice"][0])
    pool.tool(*shlex.split(edit))
    assert pool.tool("condor_q", "-af", "RequestMemory").split() == ["64", *["384"] * 12]
    found = cli.json(*options)[0]
    assert (found["reason"], found["jobs"]) == ("needs_release", 12)
    pool.tool(*shlex.split(re.findall("`(.*?)`", found["advice"][0])[-1]))
    assert pool.tool("condor_q", "-af", "JobStatus").split() == ["5", *["1"] * 12]
