"""Takes passwords out of the command line that `ps` shows to every user of the machine."""

import os
import re
import sys
from pathlib import Path

from condorbus.common.config.addresses import PASSWORD_IN_ARGUMENT

from .output import say

_ARGUMENTS_FIELD = 45
"""Of `arg_start` in /proc/PID/stat, counted from 0 after the program's name."""


def hide_passwords_from_ps() -> None:
    if not any(re.match(PASSWORD_IN_ARGUMENT, word) for word in sys.argv[1:]):
        return
    try:
        _overwrite_arguments()
    except (OSError, ValueError, IndexError):
        say("The password in this command shows in the process list; give it in a file or a variable.")


def _overwrite_arguments() -> None:
    """Linux shows the process's own memory. Python has its copy of the arguments by now."""
    words = Path("/proc/self/cmdline").read_bytes().split(b"\0")
    hidden = b"\0".join(
        re.sub(PASSWORD_IN_ARGUMENT.encode(), lambda found: found[1] + b"*" * len(found[2]), word)
        for word in words
    )
    start = int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[_ARGUMENTS_FIELD])
    with Path("/proc/self/mem").open("r+b", buffering=0) as memory:
        if os.pread(memory.fileno(), len(hidden), start) != b"\0".join(words):
            raise ValueError("the arguments are not where the kernel says")
        os.pwrite(memory.fileno(), hidden, start)
