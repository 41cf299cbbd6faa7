import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest

from tests.servers.install import HOME
from tests.servers.server import require


def test_the_demo_and_its_questions_work_on_the_sqlite_of_enterprise_linux_8(cli):
    require("sqlite")
    sqlite3.connect("").close()
    loaded = [
        line.split()[-1]
        for line in Path("/proc/self/maps").read_text().splitlines()
        if "/libsqlite3.so" in line
    ]
    if not loaded:
        pytest.skip("this Python has its SQLite built in")
    # Python needs a few newer functions to load, and never calls them here.
    cli.environment["LD_PRELOAD"] = f"{HOME}/sqlite/lib/libsqlite3.so.0 {loaded[0]}"

    def run(*words):
        done = subprocess.run(
            [sys.executable, *words], env=cli.environment, cwd=cli.directory, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    assert run("-c", "import sqlite3; print(sqlite3.sqlite_version)") == "3.26.0\n"
    assert "simulated: slots" in run("-m", "condorbus.cli", "demo")
    for question in ("usage --by site,day", "query job --by Owner --sort Owner", "verify --store", "rewrite"):
        run("-m", "condorbus.cli", *question.split(), "--namespace", "demo")
