"""What only jobs that really run can show, on whichever version of HTCondor the tests have."""

import pytest

from tests.servers.condor import TOOLS
from tests.servers.server import wait_for

DAEMONS = "COLLECTOR NEGOTIATOR SCHEDD STARTD"
SLEEPER = "executable = /bin/sleep\ntransfer_executable = false\nrequest_memory = 64"
# As condor_gpu_discovery prints them.
GPUS = """DetectedGPUs = "GPU-a, GPU-b, GPU-c"
Common = [ DeviceName = "Test GPU"; GlobalMemoryMb = 16000; Capability = 8.0 ]
GPU_a = [ id = "GPU-a" ]
GPU_b = [ id = "GPU-b" ]
GPU_c = [ id = "GPU-c" ]
"""


def test_gpus_are_counted_matched_and_charged(cli, condor):
    inventory = "/usr/bin/printf " + GPUS.replace(" = ", "=").replace(" ", r"\040").replace("\n", r"\n")
    pool = condor(DAEMONS, MACHINE_RESOURCE_INVENTORY_GPUs=inventory.replace('"', r"\042"))
    cli.write_config(f"pools.p.collectors = ['{pool.address}']")
    running = pool.submit(f"{SLEEPER}\narguments = 600\nrequest_gpus = 2\nqueue")
    wait_for(lambda: "Busy" in pool.tool("condor_status", "-af", "Activity"), "the job to start")
    wait_for(lambda: sorted(pool.tool("condor_status", "-af", "GPUs").split()) == ["1", "2"], "the slots")
    wide = pool.submit(f"{SLEEPER}\nrequest_gpus = 2\nqueue")
    picky = pool.submit(f"{SLEEPER}\nrequest_gpus = 1\nrequire_gpus = Capability > 9\nqueue")
    cli("run", "--once")
    row = cli.summary("slots")["gpu_model", "Test GPU"]
    assert (row["gpus"], row["claimed_gpus"], row["idle_gpus"]) == (3, 2, 1)
    assert [(each["now"], each["empty"]) for each in cli.json("fit", "--gpus", "1")] == [(1, 3)]
    verdicts = [cli.json("why", f"{cluster}.0")["verdict"] for cluster in (running, wide, picky)]
    assert verdicts == ["running", "busy", "unmatchable"]
    pool.tool("condor_rm", wide, picky)
    pool.tool("condor_rm", running)
    wait_for(lambda: pool.tool("condor_history", running, "-af", "ProcId"), "its record")
    cli("run", "--once")
    [job] = cli.ads("history", "--where", f"{running}.0")
    assert job["GpuHr"] == pytest.approx(2 * job["RemoteWallClockTime"] / 3600, abs=1e-4)
    assert job["GpuHr"] > 0


@pytest.mark.parametrize("reader", ["files", "bindings", "condor_history"])
def test_the_start_of_a_run_is_no_second_epoch(cli, condor, reader):
    pool = condor(DAEMONS)
    cluster = pool.submit(f"{SLEEPER}\narguments = 1\nqueue 2")
    wait_for(lambda: len(pool.tool("condor_history", cluster, "-af", "ProcId").split()) == 2, "the jobs")
    banners = [line.split()[1] for line in (pool.spool / "epoch_history").open() if line.startswith("***")]
    assert (banners.count("EPOCH"), banners.count("SPAWN")) == (2, 2 * (pool.version() >= (24, 12)))
    cli.environment["PATH"] += f":{TOOLS}"
    if reader == "files":
        cli.environment["CONDOR_CONFIG"] = str(pool.config)
    cli.write_config(f"[pools.p]\ncollectors = ['{pool.address}']\nads.epoch.reader = '{reader}'")
    for _ in range(2):
        assert "WARNING" not in cli("run", "--once").stderr
    runs = cli.ads("epoch")
    assert sorted(run["ProcId"] for run in runs) == [0, 1]
    assert all(run["WallClockHr"] > 0 for run in runs)
