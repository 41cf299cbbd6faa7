"""The machine that this process runs on."""

import os
import re
import socket
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path

# Of a mount's type and options. Most FUSE file systems leave locks to the local kernel.
_LOCAL_LOCKS = re.compile(
    r"^(gpfs|9p|vboxsf|virtiofs|fuse(?!\.(glusterfs|ceph-fuse))(\.\S+)?) "
    r"|[ ,](nolock|local_lock=(all|flock)|localflock|nobrl)(,|$)"
)


def machine_name() -> str:
    """Host names such as `localhost` repeat, so the machine's id follows where it has one."""
    identity = ""
    with suppress(OSError):
        identity = Path("/etc/machine-id").read_text("ascii", "replace").strip()
    return "+".join(filter(None, (socket.gethostname(), identity))).lower()


def boot_id() -> str:
    """Names the running kernel, so it is the same in all of a machine's containers, and after a change of name."""
    with suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return machine_name()


def shares_locks(path: Path) -> bool:
    """Whether every machine that can reach the path sees a `flock` on it."""
    device = path.stat().st_dev
    with suppress(OSError):
        for line in Path("/proc/self/mountinfo").read_text(errors="replace").splitlines():
            if line.split()[2] == f"{os.major(device)}:{os.minor(device)}":
                return not _LOCAL_LOCKS.search(line.partition(" - ")[2])
    return True


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
