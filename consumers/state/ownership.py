"""Which pool a schedd's jobs are stored under, when producers that do not know of each other both read it."""

import msgspec

from condorbus.common.config.addresses import parse_address, split_list
from condorbus.common.messages.message import Message
from condorbus.common.system.clock import newer
from condorbus.consumers.store import Store, latest

RENEW_SHARE = 0.1
"""An owner is stored again once this share of the time until it would lapse has passed."""
UNNAMED = 1_000_000


class Owner(msgspec.Struct):
    pool: str
    origin: str
    collectors: list[str]
    rank: int
    """Where the schedd's `CollectorHost` first names one of the pool's collectors, or `UNNAMED`."""
    heard_at: float
    rivals: list[str] = []
    """The other pools that have reported the schedd."""


class Ownership:
    """All consumers share the owners through the store. If two write one at once, the next message mends it."""

    def __init__(self, store: Store, lapse_after: float) -> None:
        self._store = store
        self._lapse_after = lapse_after

    def resolve(self, message: Message, *, read: bool = True) -> Owner:
        """The pool for this kind of ad from the message's schedd. A poll that could not `read` it changes nothing."""
        own = _owner_by(message)
        if not message.collector_host:
            return own
        # The name alone would not do: the schedds of two personal pools can share one.
        key = f"{message.kind}#{message.scope}#{message.collector_host}"
        held = latest.get(self._store, "claim", "", key, Owner)
        if held is None and read:
            self._write(key, own, replace=False)
            held = latest.get(self._store, "claim", "", key, Owner)
        if held is None:
            return own
        if _is_renamed(own, held) and own.heard_at - held.heard_at <= self._lapse_after:
            return own
        resolved = self._contest(own, held) if read else held
        if resolved != held:
            self._write(key, resolved, replace=True)
        return resolved

    def _contest(self, own: Owner, held: Owner) -> Owner:
        age = own.heard_at - held.heard_at
        if own.pool == held.pool:
            wins = own.rank != held.rank or age > RENEW_SHARE * self._lapse_after
        else:
            wins = own.rank < held.rank or age > self._lapse_after
        winner = own if wins else held
        rivals = sorted({*held.rivals, held.pool, own.pool} - {winner.pool})
        # A backlog of old messages must not leave the owner lapsed, or the schedd would go back and forth.
        heard_at = newer(winner.heard_at, held.heard_at)
        return msgspec.structs.replace(winner, heard_at=heard_at, rivals=rivals)

    def _write(self, key: str, owner: Owner, *, replace: bool) -> None:
        self._store.write([latest.put("claim", "", key, owner.heard_at, owner)._replace(replace=replace)])


def _owner_by(message: Message) -> Owner:
    ours = set(map(parse_address, message.collectors))
    ranks = (at for at, word in enumerate(split_list(message.collector_host)) if parse_address(word) in ours)
    return Owner(message.pool, message.origin, message.collectors, next(ranks, UNNAMED), message.observed_at)


def _is_renamed(one: Owner, other: Owner) -> bool:
    """One pool under two names is someone's choice. At two sites, `localhost` is two collectors."""
    if one.pool == other.pool:
        return False
    shared = set(map(parse_address, one.collectors)) & set(map(parse_address, other.collectors))
    return one.rank == other.rank != UNNAMED or (bool(shared) and one.origin == other.origin)
