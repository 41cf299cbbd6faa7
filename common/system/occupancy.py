"""Keeps a data directory to one machine at a time.

SQLite's processes agree through shared memory, which a network file system does not carry. So each process holds a
shared lock on a file that names its machine, and only one that gets the lock for itself may write another name there.
"""

import fcntl
import os
import random
import socket
import time
from io import FileIO
from pathlib import Path

import msgspec

from condorbus.common.errors import UnavailableError

from . import datadir
from .machine import boot_id, machine_name, shares_locks

TRIES = 20
"""Processes of one machine that start together are in each other's way for a moment."""


class _Occupant(msgspec.Struct):
    host: str = "another machine"
    machine: str = ""
    boot: str = ""


def occupy(directory: Path) -> FileIO:
    """Until the result is closed. Raises UnavailableError while another machine has the directory, and OSError."""
    own = _Occupant(socket.gethostname(), machine_name(), boot_id())
    path = datadir.create(directory / "machine.lock")
    file = FileIO(os.open(path, os.O_RDWR | os.O_NOFOLLOW), "r+")
    try:
        for _ in range(TRIES):
            fcntl.flock(file, fcntl.LOCK_SH)
            if (found := _read(file)).boot == own.boot:
                return file
            # SQLite removes these when the last process closes the file.
            is_open = any(directory.glob("*.sqlite-wal"))
            if is_open and found.machine not in ("", own.machine) and not shares_locks(directory):
                raise _refusal(path, found)
            fcntl.flock(file, fcntl.LOCK_UN)
            if not _take_over(file, own):
                time.sleep(random.uniform(0, 0.1))
        raise _refusal(path, found)
    except BaseException:
        file.close()
        raise


def _read(file: FileIO) -> _Occupant:
    try:
        return msgspec.json.decode(os.pread(file.fileno(), 1024, 0), type=_Occupant)
    except (msgspec.DecodeError, UnicodeError):
        return _Occupant()


def _take_over(file: FileIO, own: _Occupant) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    file.truncate(os.pwrite(file.fileno(), msgspec.json.encode(own) + b"\n", 0))
    os.fsync(file.fileno())
    return True


def _refusal(path: Path, occupant: _Occupant) -> UnavailableError:
    return UnavailableError(
        f"{path.parent} is in use on {occupant.host}, and a second machine would damage it. Run this command"
        f" there, or give this machine a --data-dir on a local disk. If condorbus no longer runs there, delete {path}"
    )
