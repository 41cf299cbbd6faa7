import subprocess
import sys

import pytest

from .servers.server import require
from .support import ROOT


@pytest.mark.timeout(2400)
def test_every_benchmark_runs_and_finds_all_stored():
    require("rabbitmq", "opensearch", "tools", "daemons")
    command = [sys.executable, "-m", "benchmarks", "--scale", "0.005", "--runs", "1"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-5000:]
    for work in ("condor_adstash from the schedd", "500 slots, a fifth refreshed", "memory over many polls"):
        assert work in done.stdout
