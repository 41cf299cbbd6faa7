"""Asks Linux whose socket is at the other end of a connection on loopback; see sock_diag(7)."""

import socket
import struct
import sys

_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST = 4, 20, 1
_ALL_STATES, _NO_COOKIE = 0xFFFFFFFF, b"\xff" * 8
_HEADER = struct.Struct("=IHH8x")
_REQUEST = struct.Struct("=BB2xI4s16s16s4x8s")
_ANSWER = struct.Struct("=4x4s56xII")
End = tuple[str, int]


def account_at(client: End, server: End) -> int | None:
    """The uid, or None if the client's socket is closed. Raises OSError where the kernel cannot be asked.

    It is one look-up in the kernel's hash table, however many sockets there are.
    """
    if sys.platform != "linux":
        raise OSError("this is not Linux")
    family = socket.AF_INET6 if ":" in server[0] else socket.AF_INET
    ports = struct.pack("!HH", client[1], server[1])
    hosts = (socket.inet_pton(family, host) for host, _ in (client, server))
    request = _REQUEST.pack(family, socket.IPPROTO_TCP, _ALL_STATES, ports, *hosts, _NO_COOKIE)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
        kernel.settimeout(5)
        # Once connected, it takes messages from the kernel alone.
        kernel.connect((0, 0))
        kernel.send(_HEADER.pack(_HEADER.size + len(request), _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST) + request)
        answer = kernel.recv(8192)
    if _HEADER.unpack_from(answer)[1] != _SOCK_DIAG_BY_FAMILY:
        return None
    found_ports, uid, inode = _ANSWER.unpack_from(answer, _HEADER.size)
    # A closed socket has no inode and may show root's uid. For one that is gone, a listener on its port answers.
    return int(uid) if inode and found_ports == ports else None
