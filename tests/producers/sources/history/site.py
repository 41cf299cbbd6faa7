"""Runs one history reader against a schedd, and tells what it stored."""

import os

from tests.servers.condor import TOOLS
from tests.support import append_history, job

READERS = ["bindings", "condor_history", "files"]


class Site:
    """A producer that has what one reader needs and no more, with default settings."""

    def __init__(self, cli, pool, reader):
        self.cli, self.pool = cli, pool
        self.file = pool.spool / "history"
        self.options = ["--kinds", "history", "--pool", f"p={pool.address}"]
        self.use(reader)

    def use(self, reader):
        self.cli.environment["PATH"] = str(TOOLS) if reader == "condor_history" else "/nonexistent"
        self.cli.environment["CONDOR_CONFIG"] = str(self.pool.config) if reader == "files" else os.devnull

    def add(self, numbers):
        append_history(self.file, map(job, numbers))

    def rotate(self, stamp):
        return self.file.rename(self.file.with_name(f"history.2026010{stamp}T000000"))

    def run(self, *arguments, **more):
        """Returns how many records were sent."""
        self.last = self.cli("run", "--once", *self.options, *arguments, **more)
        return int(self.last.stdout.splitlines()[-1].split("\t")[2])

    def verify(self, *arguments, expect=0):
        return self.cli("verify", *self.options, *arguments, expect=expect)

    def stored(self):
        ads = self.cli.ads("history", "--columns", "ClusterId,ProcId")
        return sorted(ad["ClusterId"] * 10 + ad["ProcId"] for ad in ads)

    def gaps(self):
        return self.cli.json("status")["gaps"]

    def reader(self):
        return next(
            s["reader"] for s in self.cli.json("status")["pools"][0]["sources"] if s["ad_kind"] == "history"
        )
