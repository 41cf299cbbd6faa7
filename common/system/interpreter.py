"""The settings of Python for a process that works on many ads."""

import atexit
import ctypes
import gc
import sys

_M_ARENA_MAX = -8


def tune() -> None:
    # A batch of ads is thousands of containers and no cycle, and by default the collector runs after every 700.
    gc.set_threshold(50_000)
    # Each answer from a server would otherwise wait 5 ms for a thread that is building documents.
    sys.setswitchinterval(0.0005)
    # On its way out Python would walk all objects several times.
    atexit.register(gc.freeze)
    # Polls move from thread to thread, and glibc would keep a heap the size of the largest poll for each.
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)
