"""The machine that this process runs on."""

import socket
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path


def machine_name() -> str:
    """Host names such as `localhost` repeat, so the machine's id follows where it has one."""
    identity = ""
    with suppress(OSError):
        identity = Path("/etc/machine-id").read_text("ascii", "replace").strip()
    return "+".join(filter(None, (socket.gethostname(), identity))).lower()


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
