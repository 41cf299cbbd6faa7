"""HTCondor addresses and server URLs as data. Nothing here resolves a name or connects."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from itertools import chain
from typing import NamedTuple
from urllib.parse import SplitResult, urlsplit

from condorbus.common.errors import UsageError

COLLECTOR_PORT = 9618
PASSWORD_IN_ARGUMENT = r"(?s)^((?:--[\w-]+=)?\w+://[^:/]*:)(.+)(?=@)"
"""Matches a word that is a URL, alone or after `--flag=`. The second group is the password."""


class Address(NamedTuple):
    host: str
    port: int = COLLECTOR_PORT


def split_list(value: str) -> list[str]:
    """An HTCondor list: commas and spaces both separate."""
    return [word for word in re.split(r"[,\s]+", value) if word]


def parse_address(value: str) -> Address:
    """Reads `host`, `host:port`, `host:port?sock=x`, `[::1]:port` and `<address>`."""
    place = value.strip("<>").partition("?")[0].lower()
    if place.startswith("["):
        host, _, port = place[1:].partition("]")
    elif place.count(":") == 1:
        host, _, port = place.partition(":")
    else:
        host, port = place, ""
    port = port.removeprefix(":")
    return Address(host, int(port) if re.fullmatch(r"[0-9]{1,5}", port) else COLLECTOR_PORT)


def collector_hosts(collector_host: str) -> list[str]:
    """The distinct hosts in a schedd's `CollectorHost`, without ports."""
    return sorted({parse_address(word).host for word in split_list(collector_host)} - {""})


def home_pool(
    collector_host: str, pools: Mapping[str, Sequence[str]], listed_by: Collection[str]
) -> str | None:
    """The pool that `CollectorHost` names first, else the first of `pools` that lists the schedd."""
    for word in split_list(collector_host):
        for name, collectors in pools.items():
            if parse_address(word) in map(parse_address, collectors):
                return name
    return next((name for name in pools if name in listed_by), None)


def guest_schedds(collector_host: Mapping[str, str], collectors: Sequence[str]) -> set[str]:
    """Of a pool's schedds, each with its `CollectorHost`, those that only flock to it.

    The config may call the collector by another name than its schedds do. Then most of them agree on theirs.
    """
    named = {name: set(map(parse_address, split_list(hosts))) for name, hosts in collector_host.items()}
    counts = Counter(chain(*named.values()))
    ours = counts.keys() & set(map(parse_address, collectors))
    ours = ours or {address for address, count in counts.items() if 2 * count > len(named)}
    return {name for name, addresses in named.items() if addresses and not addresses & ours}


def parse_endpoint(option: str, value: str, default_port: int | None = None) -> Address:
    """`HOST:PORT` from a flag. A port alone means loopback."""
    found = re.fullmatch(r"(?:(\[[0-9a-fA-F:.]+\]|[\w.-]*):)?([0-9]{1,5})|([\w.-]+)", value, re.ASCII)
    port = int(found[2]) if found and found[2] else default_port
    if found is None or port is None or not 0 < port < 65536:
        raise UsageError(f"{option} {value!r} is not HOST:PORT")
    return Address((found[1] or found[3] or "127.0.0.1").strip("[]"), port)


def without_password(url: str) -> str:
    """The URL as it may be shown. It need not be well formed."""
    if "@" not in url:
        # With the host left out, the password stands where a port would.
        url = re.sub(
            r"^(\w+:/+[^:/\[]*:)(?![0-9]*(,[\w.-]+(:[0-9]+)?)*(/|$)).*", r"\1***", url, flags=re.DOTALL
        )
    return re.sub(r"^(\w+:/+)?.*@", r"\1", url, flags=re.DOTALL).partition("?")[0]


def hide_passwords(text: str) -> str:
    """For text that may quote a URL which was given in the wrong place."""
    return re.sub(r"(://[^\s:/]*:)\S+@", r"\1***@", text)


def hosts_of(url: str) -> list[SplitResult]:
    """The `hostname` and `port` of each host in `amqp://user@one,two:5673/vhost`."""
    return [urlsplit(f"//{each}") for each in urlsplit(url).netloc.rpartition("@")[2].split(",")]


def check_url(option: str, url: str, schemes: Sequence[str], example: str, *, several: bool = False) -> None:
    """With `several`, it may name more than one host."""
    try:
        parts = urlsplit(url)
        hosts = hosts_of(url) if several else [parts]
        if parts.scheme not in schemes:
            cause = "it must begin with " + " or ".join(f"{scheme}://" for scheme in schemes)
        elif several and re.search(r"[;,]\s*\w+://", url):
            cause = "give one URL, with commas between its hosts"
        elif "@" in parts.path + parts.query + parts.fragment:
            cause = "a /, ? or # in the password must be percent-encoded"
        elif any(not each.hostname or re.search(r"\s", each.hostname) for each in hosts):
            cause = "it names no host"
        elif parts.query or parts.fragment:
            cause = "it takes no options after a ? or #"
        elif 0 in [each.port for each in hosts]:
            cause = "its port is 0"
        else:
            return
    except ValueError:
        cause = "its host or port is not valid"
    raise UsageError(f"the {option} URL {without_password(url)!r} is wrong: {cause}, as in {example}")


def socket_name(address: str) -> str:
    """Daemons behind a shared port differ only in this. Empty for one with a port of its own."""
    found = re.search(r"[?&]sock=([^&>]+)", address)
    return found[1] if found else ""
