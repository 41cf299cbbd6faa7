"""What the tests of the embedded store share."""

import multiprocessing
import os
import random
import resource
import signal
import sys
from contextlib import closing

from condorbus.common.errors import UnavailableError
from condorbus.common.units import iso
from condorbus.consumers.store import Put
from condorbus.consumers.store.embedded import EmbeddedStore
from tests.support import EPOCH, job

INDEX = "records-history-2026.01"
FULL_DISK = 7
"""The exit status of a process that met UnavailableError."""


def records(numbers):
    """By id. They do not pack well."""
    return {
        f"j{n}": job(n)
        | {
            "pool": "p",
            "key": f"j{n}",
            "@timestamp": iso(EPOCH + n),
            "Noise": random.Random(n).randbytes(300).hex(),
        }
        for n in numbers
    }


def put(store, numbers, index=INDEX):
    store.write(Put(index, *each) for each in records(numbers).items())


def stored(directory):
    """By every way of reading, in a store whose checks all pass."""
    with closing(EmbeddedStore(directory)) as store:
        found = dict(store.scan(INDEX))
        assert {each["key"]: each for each in store.search(INDEX)} == found == store.get(INDEX, list(found))
        assert (store.count(INDEX), store.verify(id)) == (len(found), [])
        return found


def files(directory):
    return sorted(directory.glob("segments/*"))


def start(work, *arguments, room=None):
    """In another process, in which no file can grow past `room`."""
    process = multiprocessing.get_context("forkserver").Process(target=_work, args=(work, arguments, room))
    process.start()
    return process


def status_of(process):
    process.join()
    return process.exitcode


def _work(work, arguments, room):
    if room:
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
    try:
        work(*arguments)
    except UnavailableError:
        sys.exit(FULL_DISK)


def die_after(owner, name, call=1):
    """This process is killed when that function has returned so many times."""
    function, calls = getattr(owner, name), iter(range(call - 1, -1, -1))

    def wrapped(*arguments):
        result = function(*arguments)
        if not next(calls):
            os.kill(os.getpid(), signal.SIGKILL)
        return result

    setattr(owner, name, wrapped)
