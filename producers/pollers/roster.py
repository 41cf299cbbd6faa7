"""Which schedds and startds there are, where they listen, and under which pool each is read."""

import threading
from typing import NamedTuple

import msgspec

from condorbus.common.ads.kinds import KINDS
from condorbus.common.config.addresses import home_pool
from condorbus.common.config.settings import Config
from condorbus.producers.htcondor.interface import Place
from condorbus.producers.sources.queue import is_wanted
from condorbus.producers.state.file import State

FRESHER_BY = 300


class Listing(msgspec.Struct):
    """What one pool said of one daemon."""

    place: Place
    seen_at: float
    collector_host: str = ""
    chosen: bool = True
    """Whether it met the pool's constraint."""
    overloaded: bool = False
    is_guest: bool = False
    """It flocks here from another pool."""
    pool: str = ""
    """The pool that gave the address. No other pool's token or security settings may be used there."""
    started_at: float | None = None


class Member(NamedTuple):
    pool: str
    daemon: str
    name: str


class Roster:
    """Kept on disk, so that last known addresses serve while the collectors are down."""

    def __init__(self, config: Config, state: State) -> None:
        self._config = config
        self._state = state
        self._lock = threading.Lock()
        self._listings = {
            (pool, daemon): _given_by(pool, state.get(_key(pool, daemon), dict[str, Listing]) or {})
            for pool in config.pools
            for daemon in ("schedd", "startd")
        }
        self._unasked = set(config.pools)
        self.members: dict[Member, Listing] = {}
        self.sought: dict[Member, float] = {}
        """Those that have refused a connection, each with until when its address is to be looked up often."""

    def update(self, pool: str, daemon: str, found: dict[str, Listing], complete_at: float | None) -> None:
        """Only complete answers count towards forgetting a daemon that is no longer listed."""
        with self._lock:
            listings = {
                name: listing
                for name, listing in self._listings[pool, daemon].items()
                if complete_at is None or listing.seen_at > complete_at - self._config.expire_after
            }
            self._listings[pool, daemon] = listings | _given_by(pool, found)
            self._state.put(_key(pool, daemon), self._listings[pool, daemon])

    def resolve(self, *asked: str) -> None:
        """Work out the members, now that these pools have been asked, whether or not they answered."""
        with self._lock:
            self._unasked.difference_update(asked)
            members: dict[Member, Listing] = {}
            for (pool, daemon), listings in self._listings.items():
                for name, listing in listings.items():
                    home = pool if daemon == "startd" else self._home(name, listing)
                    if home is None:
                        continue
                    # The home pool's own word counts, unless it has fallen silent and another has not.
                    own = self._listings[home, daemon].get(name, listing)
                    newer = listing.seen_at > own.seen_at + FRESHER_BY
                    if own.chosen and is_wanted(self._config.pools[home], daemon, name):
                        member = Member(home, daemon, name)
                        if newer and listing.place.address == own.place.address:
                            members[member] = msgspec.structs.replace(listing, pool=own.pool)
                        else:
                            members[member] = listing if newer else members.get(member, own)
            for pool, settings in self._config.pools.items():
                for reading in self._config.readings(settings):
                    daemon = reading.kind.daemon
                    for name in reading.files:
                        known = ((m.pool, m.daemon, m.name.lower()) for m in members)
                        if (pool, daemon, name.lower()) not in known:
                            members[Member(pool, daemon, name)] = Listing(Place(name), 0, pool=pool)
            self.members = members

    def schedds(self, pool: str) -> list[str]:
        """Those whose queues can be asked for."""
        members = self.members.items()
        return sorted(
            m.name for m, each in members if (m.pool, m.daemon) == (pool, "schedd") and each.place.address
        )

    def _home(self, name: str, listing: Listing) -> str | None:
        pools = {
            pool: settings.collectors
            for pool, settings in self._config.pools.items()
            if any(KINDS[kind].daemon == "schedd" for kind in self._config.kinds_of(settings))
        }
        # Two schedds can share a name, as those of personal pools do, but not their collectors as well.
        others = {pool: self._listings[pool, "schedd"].get(name) for pool in pools}
        listed_by = {pool for pool, other in others.items() if other and _is_same(other, listing)}
        # A pool that has not been asked yet may turn out to be the first that lists it.
        home = home_pool(listing.collector_host, pools, listed_by | self._unasked)
        return None if home in self._unasked - listed_by else home


def _given_by(pool: str, listings: dict[str, Listing]) -> dict[str, Listing]:
    return {name: msgspec.structs.replace(listing, pool=pool) for name, listing in listings.items()}


def _is_same(one: Listing, other: Listing) -> bool:
    return one.place.address == other.place.address or one.collector_host == other.collector_host


def _key(pool: str, daemon: str) -> str:
    return f"roster#{pool}#{daemon}"
