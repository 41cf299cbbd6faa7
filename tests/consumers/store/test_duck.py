import subprocess
import sys

FIRST_USE = """
from concurrent.futures import ThreadPoolExecutor
from condorbus.consumers.store.local import duck

with ThreadPoolExecutor(8) as threads:
    tables = list(threads.map(lambda number: duck.Table(f"SELECT {number}"), range(8)))
print(*(next(duck.rows(f"FROM {each}"))[0] for each in tables))
"""


def test_threads_that_begin_at_once_share_one_database():
    done = subprocess.run([sys.executable, "-c", FIRST_USE], capture_output=True, text=True)
    assert done.stdout == "0 1 2 3 4 5 6 7\n", done.stderr
