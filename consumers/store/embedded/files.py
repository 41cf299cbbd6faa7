"""The folder of sealed files. Readers share a lock on it, and a file is deleted only when it is free."""

import fcntl
import os
import time
import weakref
from contextlib import suppress
from pathlib import Path

from condorbus.common.system.database import Database

FOLDER = "segments"


class Lease:
    """While this object lives, no file that was listed after it was made is deleted."""

    def __init__(self, folder: Path) -> None:
        with suppress(FileNotFoundError):
            descriptor = os.open(folder, os.O_RDONLY)
            weakref.finalize(self, _release, descriptor, os.getpid())
            fcntl.flock(descriptor, fcntl.LOCK_SH)


def _release(descriptor: int, pid: int) -> None:
    """A fork has the same lock, and must neither give it up nor keep it."""
    if pid == os.getpid():
        fcntl.flock(descriptor, fcntl.LOCK_UN)
    os.close(descriptor)


def delete_retired(database: Database, folder: Path, patience: float = 0) -> bool:
    """For whoever alone is sealing. False if some reader may still have one of the files."""
    names = [name for (name,) in database.read("SELECT file FROM retired")]
    deadline = time.monotonic() + patience
    while names and not _is_free(folder):
        if time.monotonic() >= deadline:
            return False
        time.sleep(0.05)
    for name in names:
        (folder / Path(name).name).unlink(missing_ok=True)
        with database.transaction() as connection:
            connection.execute("DELETE FROM retired WHERE file = ?", [name])
    return True


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _is_free(folder: Path) -> bool:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    finally:
        os.close(descriptor)
    return True
