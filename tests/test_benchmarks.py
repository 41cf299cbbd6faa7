import re
import subprocess
import sys
from collections import defaultdict

import pytest

from benchmarks import workload

from .servers.server import require
from .support import EPOCH, ROOT


def ads_in(path):
    blocks = re.split(r"^\*\*\* .*\n", path.read_text(), flags=re.MULTILINE)[:-1]
    return [dict(line.split(" = ", 1) for line in block.splitlines()) for block in blocks]


def test_the_workloads_jobs_end_in_order_and_agree_with_their_epochs(tmp_path):
    made = workload.write(tmp_path, 2000, EPOCH)
    jobs, runs = ads_in(made.history), defaultdict(list)
    for run in ads_in(made.epochs):
        runs[run["GlobalJobId"]].append(int(run["EpochWriteDate"]) - int(run["JobCurrentStartDate"]))
    ends = [int(job["EnteredCurrentStatus"]) for job in jobs]
    assert len({job["GlobalJobId"] for job in jobs}) == 2000
    assert [made.since, *ends, made.until] == sorted([made.since, *ends, made.until])
    for job in jobs:
        seconds = runs[job["GlobalJobId"]]
        assert (len(seconds), sum(seconds)) == (int(job["NumJobStarts"]), float(job["RemoteWallClockTime"]))
    assert 0.08 < sum(len(each) > 1 for each in runs.values()) / len(jobs) < 0.16
    assert not re.search(r"\.(edu|gov|com)\b", made.history.read_text())
    assert ads_in(workload.write(tmp_path, 2000, EPOCH).history) == jobs


@pytest.mark.timeout(2400)
def test_every_benchmark_runs_and_finds_all_stored():
    require("rabbitmq", "opensearch", "tools", "daemons")
    command = [sys.executable, "-m", "benchmarks", "--scale", "0.005", "--runs", "1"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-5000:]
    for work in ("condor_adstash from the schedd", "500 slots, a fifth refreshed", "memory over many polls"):
        assert work in done.stdout
