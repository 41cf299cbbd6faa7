import platform
import subprocess
import sys

import pytest

from tests.support import ROOT

POLLS_ON_SIX_THREADS = """
import os
from concurrent.futures import ThreadPoolExecutor
from benchmarks.meter import megabytes
from condorbus.common.system import interpreter

def poll():
    ads = [bytes(2000) for _ in range(25_000)]
    return ads[-1]

interpreter.tune()
threads, before = [ThreadPoolExecutor(1) for _ in range(6)], megabytes(os.getpid(), "VmRSS")
kept = [thread.submit(poll).result() for thread in threads]
print(megabytes(os.getpid(), "VmRSS") - before)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc has a heap for each thread")
def test_polls_of_50_mb_on_different_threads_use_the_same_memory():
    assert float(subprocess.check_output([sys.executable, "-c", POLLS_ON_SIX_THREADS], cwd=ROOT)) < 100
