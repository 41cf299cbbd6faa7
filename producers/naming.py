"""Knows a producer's own pools by their collectors, so that one pool under a new name does not become two."""

import logging
import socket
from collections.abc import Callable, Collection
from contextlib import closing, suppress
from functools import cache
from ipaddress import ip_address
from typing import NamedTuple

import msgspec

from condorbus.common.config.addresses import parse_address, socket_name
from condorbus.common.config.loading import pool_name
from condorbus.common.config.settings import Config, Pool
from condorbus.common.errors import UsageError

from .knownpools import FLAG, KnownPool, KnownPools
from .memory.state import State

log = logging.getLogger(__name__)


class Listed(NamedTuple):
    """The pools that the config has, whichever of them are to be read."""

    source: str
    names: Collection[str]


def recognise(config: Config, listed: Listed, is_free: Callable[[str], bool]) -> Config:
    """The config with the names to use. `is_free` says that no producer is polling a pool. Raises UsageError."""
    with closing(State(config.directory)) as state:
        memory, pools = KnownPools(state, config), {}
        given = {name: _described(name, config, listed) for name in config.pools}
        for name, pool in given.items():
            known = memory.all()
            # To resolve names can take long, so that is done only for a pool that is new or has changed.
            is_new = name not in known or known[name].collectors != pool.collectors
            for old, other in (known | given).items():
                if old == name or not _share_a_collector(pool, other, resolve=is_new and old not in given):
                    continue
                is_used = old in given or old in listed.names
                is_default = not other.named_by and not is_used
                has_left = not is_used and other.named_by not in ("", FLAG) and listed.source != ""
                if other.selection not in ("", pool.selection) and not (
                    is_default or (has_left and other.named_by == listed.source)
                ):
                    continue
                if not pool.named_by and old not in given and not (is_default and name in known):
                    log.info("%s is the pool %s", pool.collectors[0], old)
                    pools[old], name = config.pools[name], ""
                    break
                if not (is_default or has_left) or not is_free(old):
                    raise UsageError(_refusal(old, name, is_used, is_polled=is_default or has_left))
                log.warning("the pool %s is now named %s, and its data follows", old, name)
                memory.rename(old, name)
            if name:
                memory.note(name, pool)
                pools[name] = config.pools[name]
    return msgspec.structs.replace(config, pools=pools)


def _described(name: str, config: Config, listed: Listed) -> KnownPool:
    pool = config.pools[name]
    is_default = bool(pool.collectors) and name == pool_name(pool.collectors[0])
    named_by = listed.source if name in listed.names else "" if is_default else FLAG
    return KnownPool(pool.collectors, named_by, _selection(config, pool), [config.origin])


def _selection(config: Config, pool: Pool) -> str:
    """What is read of the collectors. Two pools may share those if they choose different ads."""
    constraints = {kind: each.constraint for kind, each in (config.ads | pool.ads).items() if each.constraint}
    daemons = pool.schedds, pool.schedd_constraint, pool.startds, pool.startd_constraint
    return msgspec.json.encode([pool.kinds, constraints, *daemons], order="sorted").decode()


def _share_a_collector(one: KnownPool, other: KnownPool, *, resolve: bool) -> bool:
    def place(collector: str) -> tuple[int, str]:
        return parse_address(collector).port, socket_name(collector) or "collector"

    hosts = [
        (parse_address(ours).host, parse_address(theirs).host)
        for ours in one.collectors
        for theirs in other.collectors
        if place(ours) == place(theirs)
    ]
    return any(
        ours == theirs or (resolve and _addresses(ours) & _addresses(theirs)) for ours, theirs in hosts
    )


@cache
def _addresses(host: str) -> set[str]:
    """This machine's own name stands for `localhost` too."""
    with suppress(ValueError):
        return {str(ip_address(host))}
    with suppress(OSError, UnicodeError):
        found = {str(info[4][0]) for info in socket.getaddrinfo(host, None)}
        return found | (
            {"127.0.0.1"}
            if host.partition(".")[0] == socket.gethostname().lower().partition(".")[0]
            else set()
        )
    return set()


def _refusal(old: str, new: str, is_used: bool, *, is_polled: bool) -> str:
    first = (
        "stop the producer that is polling it"
        if is_polled
        else f"take {old} out of the config"
        if is_used
        else ""
    )
    return (
        f"the pool {new} has a collector of the pool {old}, and its cores and jobs would count twice."
        f" Keep the name {old}, or {first and f'{first} and '}run `condorbus rename {old} {new}`"
    )
