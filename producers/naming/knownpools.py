"""The pools that the producers of one data directory have read, and the names that those had before."""

import sqlite3
from contextlib import closing

import msgspec

from condorbus.common.config.addresses import parse_address
from condorbus.common.config.loading import pool_name
from condorbus.common.config.settings import Config
from condorbus.common.messages.events import Rename
from condorbus.common.system import clock
from condorbus.common.system.machine import is_loopback
from condorbus.producers.jobevents.published import Published
from condorbus.producers.state.file import State

FLAG = "--pool"
MAX_ORIGINS = 100


class KnownPool(msgspec.Struct):
    collectors: list[str]
    named_by: str = ""
    """The config, `FLAG`, or nothing for a name that is only the default."""
    selection: str = ""
    origins: list[str] = []


class KnownPools:
    def __init__(self, state: State, config: Config) -> None:
        self._state = state
        self._config = config

    def all(self) -> dict[str, KnownPool]:
        """Those whose collectors have answered."""
        select = "SELECT key FROM state WHERE key GLOB 'collectors#*'"
        found = {}
        for (key,) in self._state.read(select, []):
            name, memory = key.partition("#")[2], self._state.get(key, _Answered)
            if memory and (hosts := list(memory.hosts)):
                # 0.2.0 kept only the collectors.
                named_by = "" if name in map(pool_name, hosts) else "a config"
                first = KnownPool(hosts, named_by, origins=[self._config.origin])
                found[name] = self._state.get(f"pool#{name}", KnownPool) or first
        return found

    def note(self, name: str, pool: KnownPool) -> None:
        before = self._state.get(f"pool#{name}", KnownPool) or pool
        origins = list(dict.fromkeys([*pool.origins, *before.origins]))[:MAX_ORIGINS]
        self._state.put(f"pool#{name}", msgspec.structs.replace(pool, origins=origins))

    def forget(self, name: str) -> None:
        """Its checkpoints stay, so that its records are not sent again if it comes back."""
        self._state.put(f"pool#{name}", KnownPool([]))

    def rename(self, old: str, new: str) -> None:
        """What the new name has already stays."""
        known = self.all().get(old, KnownPool([]))
        # Another site's `localhost` has the same default name.
        is_local = not known.named_by and any(
            is_loopback(parse_address(each).host) for each in known.collectors
        )
        rename = Rename(old=old, new=new, at=clock.now(), origins=known.origins if is_local else [])
        earlier = [each for each in (*self.renames(old), *self.renames(new)) if each.old != new]
        self._state.put(f"former#{new}", [*earlier, rename])
        with closing(Published(self._config.directory)) as published:
            published.rename(old, new)
        self._state.change(lambda connection: _move(connection, old, new))

    def renames(self, name: str) -> list[Rename]:
        found = self._state.get(f"former#{name}", list[Rename]) or []
        return [each for each in found if clock.now() - each.at < Rename.SECONDS]

    def drop_renames(self, name: str) -> None:
        self._state.put(f"former#{name}", [])


class _Answered(msgspec.Struct):
    hosts: dict[str, object] = {}


def _move(connection: sqlite3.Connection, old: str, new: str) -> None:
    """A key of the state has its pool in second place."""
    for (key,) in connection.execute("SELECT key FROM state").fetchall():
        what, *parts = key.split("#")
        if parts[:1] == [old]:
            connection.execute(
                "UPDATE OR IGNORE state SET key = ? WHERE key = ?", ["#".join([what, new, *parts[1:]]), key]
            )
            connection.execute("DELETE FROM state WHERE key = ?", [key])
    for table in ("days", "gaps"):
        connection.execute(f"UPDATE OR IGNORE {table} SET pool = ? WHERE pool = ?", [new, old])
    connection.execute("DELETE FROM keys WHERE number IN (SELECT number FROM days WHERE pool = ?)", [old])
    for table in ("days", "gaps"):
        connection.execute(f"DELETE FROM {table} WHERE pool = ?", [old])
