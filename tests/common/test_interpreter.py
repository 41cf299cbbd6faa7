import platform
import subprocess
import sys

import pytest

POLLS_ON_SIX_THREADS = """
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from condorbus.common import interpreter

def poll():
    ads = [bytes(2000) for _ in range(25_000)]
    return ads[-1]

def resident_mb():
    return int(Path("/proc/self/status").read_text().partition("VmRSS:")[2].split()[0]) // 1000

interpreter.tune()
threads, before = [ThreadPoolExecutor(1) for _ in range(6)], resident_mb()
kept = [thread.submit(poll).result() for thread in threads]
print(resident_mb() - before)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc has a heap for each thread")
def test_polls_of_50_mb_on_different_threads_use_the_same_memory():
    assert int(subprocess.check_output([sys.executable, "-c", POLLS_ON_SIX_THREADS])) < 100
