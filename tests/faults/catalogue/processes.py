"""Faults of the consumers and the producer, and of the machine under them."""

import os
import signal
import sqlite3
import subprocess
import time
from contextlib import suppress

from .fault import Faults
from .means import sql

FAULTS = Faults()
fault = FAULTS.add


@fault("kill -9 the billing subscribers", "billing", "", 2)
@fault("kill -9 a billing subscriber", "billing", "", 1)
def _(rig, count):
    for process in rig.random.sample(rig.fleet.of("billing"), count):
        rig.fleet.kill(process)
    yield


@fault("kill -9 the active producer", "produce", "", "produce")
@fault("kill -9 the active summary consumer", "summary", "", "summary")
@fault("kill -9 the active host-map consumer", "hostmap", "", "hostmap")
@fault("kill -9 the active indexer", "index", "", "index")
def _(rig, role):
    rig.fleet.kill(rig.fleet.active(role))
    rig.fleet.wait_for_work(role)
    yield


@fault("kill -9 a query worker", "worker")
def _(rig):
    def kill_one():
        parent = str(rig.fleet.active("produce").pid)
        table = subprocess.run(["ps", "-o", "pid=", "--ppid", parent], capture_output=True, text=True).stdout
        for pid in table.split():
            with suppress(ProcessLookupError):
                os.kill(int(pid), signal.SIGKILL)

    # The death of an idle one goes unnoticed, so it goes on until one dies in the midst of a call.
    rig.wait_for_log("the worker died: signal 9", time.monotonic(), meanwhile=kill_one)
    yield


def _spoil_checkpoints(rig, spoil, until_logged):
    """Another fault may hand the pool to the standby meanwhile. No file that was made afresh is spoiled."""
    sound = {}

    def attempt():
        path = rig.checkpoint_store(rig.fleet.active("produce"))
        with suppress(sqlite3.DatabaseError, FileNotFoundError), path.open("r+b") as file:
            inode = os.fstat(file.fileno()).st_ino
            if sound.setdefault(path, inode) == inode:
                spoil(path, file)

    rig.wait_for_log(until_logged, time.monotonic(), meanwhile=attempt)


@fault("delete the checkpoint store", "checkpoints disk")
def _(rig):
    _spoil_checkpoints(rig, lambda path, _: path.unlink(), "producer.sqlite is gone")
    yield


@fault("damage the checkpoint store", "checkpoints disk")
def _(rig):
    def damage(path, file):
        # Pages that are still in the write-ahead log would hide the damage.
        sql(path, "PRAGMA wal_checkpoint(TRUNCATE)")
        # So would a write just now. The next try undoes that, for which it needs a sound first page.
        file.seek(page := 4096)
        file.write(rig.random.randbytes(max(0, path.stat().st_size - page)))

    _spoil_checkpoints(rig, damage, "producer.sqlite is damaged")
    yield


@fault("the clock steps back", "collector")
def _(rig):
    began = time.monotonic()
    rig.set_clock(-rig.random.choice([30, 3600]))
    rig.wait_for_log("the clock stepped back", began)
    rig.fleet.wait_for_work("produce")
    rig.pause()
    yield
    rig.set_clock(0)


@fault("the disk under the data directory is full", "disk bus", "own disk")
def _(rig):
    filler = rig.disk / "filler"

    def fill():
        # A write-ahead log that has grown before has room of its own.
        for path in rig.disk.rglob("*.sqlite"):
            with suppress(sqlite3.OperationalError):
                sql(path, "PRAGMA wal_checkpoint(TRUNCATE)")
        with suppress(OSError), filler.open("ab", buffering=0) as file:
            while True:
                file.write(bytes(1 << 20))

    rig.wait_for_log("disk is full|No space left|disk I/O error", time.monotonic(), meanwhile=fill)
    rig.pause()
    yield
    filler.unlink()
