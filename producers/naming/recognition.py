"""Knows a producer's own pools by their collectors, so that one pool under a new name does not become two."""

import logging
import socket
from collections.abc import Callable, Collection
from contextlib import closing, suppress
from functools import cache
from ipaddress import ip_address
from typing import NamedTuple

import msgspec

from condorbus.common.ads.values import digest_of
from condorbus.common.config.addresses import parse_address, socket_name
from condorbus.common.config.loading import pool_name
from condorbus.common.config.settings import Config, Pool
from condorbus.common.errors import UsageError
from condorbus.producers.state.file import State

from .knownpools import FLAG, KnownPool, KnownPools

log = logging.getLogger(__name__)


class Listed(NamedTuple):
    """The pools that the config has, whichever of them are to be read."""

    source: str
    names: Collection[str]


def recognise(config: Config, listed: Listed, is_free: Callable[[str], bool] | None) -> Config:
    """The config with the names to use. Raises UsageError where one pool would become two.

    `is_free` says that no producer is polling a pool. Without it, a known pool keeps its name in any case.
    """
    with closing(State(config.directory)) as state:
        memory, pools = KnownPools(state, config), {}
        given = {name: _described(name, config, listed) for name in config.pools}
        for name, pool in given.items():
            known = memory.all()
            namesakes = _namesakes(name, known, given, listed)
            kept = [
                old
                for old, other in namesakes.items()
                if old not in given and (other.named_by or name not in known)
            ]
            if kept and (not pool.named_by or (is_free is None and name not in known)):
                log.info("%s is the pool %s", pool.collectors[0], kept[0])
                pools[kept[0]] = config.pools[name]
                continue
            for old, other in namesakes.items() if is_free else ():
                if old in given or old in listed.names:
                    raise _refusal(old, name, f"take {old} out of the config and ")
                if other.named_by and name in known:
                    # Both were read before, and which name is meant to stay cannot be told.
                    continue
                if other.named_by and (other.named_by == FLAG or not listed.source):
                    raise _refusal(old, name)
                if is_free and not is_free(old):
                    raise _refusal(old, name, "stop the producer that is polling it and ")
                log.warning("the pool %s is now named %s, and its data follows", old, name)
                memory.rename(old, name)
            if is_free or name not in known:
                memory.note(name, pool)
            pools[name] = config.pools[name]
    return msgspec.structs.replace(config, pools=pools)


def _namesakes(
    name: str, known: dict[str, KnownPool], given: dict[str, KnownPool], listed: Listed
) -> dict[str, KnownPool]:
    """The other names of this pool."""
    pool, found = given[name], {}
    # To resolve host names can take long, so that is done only for a pool that is new or has changed.
    is_new = name not in known or known[name].collectors != pool.collectors
    for old, other in (known | given).items():
        is_replaced = old not in (*given, *listed.names) and other.named_by in ("", listed.source)
        is_alike = is_replaced or other.selection in ("", pool.selection)
        if old != name and is_alike and _share_a_collector(pool, other, resolve=is_new and old not in given):
            found[old] = other
    return found


def _described(name: str, config: Config, listed: Listed) -> KnownPool:
    pool = config.pools[name]
    is_default = bool(pool.collectors) and name == pool_name(pool.collectors[0])
    named_by = listed.source if name in listed.names else "" if is_default else FLAG
    return KnownPool(pool.collectors, named_by, _selection(config, pool), [config.origin])


def _selection(config: Config, pool: Pool) -> str:
    """What is read of the collectors. Two pools may share those if they choose different ads."""
    constraints = {kind: each.constraint for kind, each in (config.ads | pool.ads).items() if each.constraint}
    daemons = pool.schedds, pool.schedd_constraint, pool.startds, pool.startd_constraint
    return digest_of({"chosen": [pool.kinds, constraints, *daemons], "as": pool.htcondor})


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


def _refusal(old: str, new: str, first: str = "") -> UsageError:
    return UsageError(
        f"the pool {new} has a collector of the pool {old}, and its cores and jobs would count twice."
        f" Keep the name {old}, or {first}run `condorbus rename {old} {new}`"
    )
