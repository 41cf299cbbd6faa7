"""Which pool a schedd's jobs are stored under, when producers that do not know of each other both read it."""

import msgspec

from condorbus.common.config.addresses import parse_address, split_list
from condorbus.common.messages.message import Message
from condorbus.consumers.store import Store, latest

RENEW_SHARE = 0.1
"""A claim is written again once it is this far on its way to lapsing."""
UNNAMED = 1_000_000


class Claim(msgspec.Struct):
    pool: str
    origin: str
    collectors: list[str]
    rank: int
    """Where the schedd's `CollectorHost` first names one of the pool's collectors, or `UNNAMED`."""
    heard_at: float
    rivals: list[str] = []
    """The other pools that have reported the schedd."""


class Claims:
    """All consumers share them through the store. One that two write at once is mended by the next message."""

    def __init__(self, store: Store, lapse_after: float) -> None:
        self._store = store
        self._lapse_after = lapse_after

    def settle(self, message: Message, kind: str, *, read: bool = True) -> Claim:
        """The claim on one kind of ad from the message's schedd. Unless that was `read`, nothing changes."""
        own = _claim_of(message)
        if not message.collector_host:
            return own
        # The name alone would not do: the schedds of two personal pools can share one.
        key = f"{kind}#{message.scope}#{message.collector_host}"
        held = latest.get(self._store, "claim", "", key, Claim)
        if held is None and read:
            self._write(key, own, replace=False)
            held = latest.get(self._store, "claim", "", key, Claim)
        if held is None:
            return own
        if _is_renamed(own, held) and own.heard_at - held.heard_at <= self._lapse_after:
            return own
        settled = self._contest(own, held) if read else held
        if settled != held:
            self._write(key, settled, replace=True)
        return settled

    def _contest(self, own: Claim, held: Claim) -> Claim:
        age = own.heard_at - held.heard_at
        if own.pool == held.pool:
            wins = own.rank != held.rank or age > RENEW_SHARE * self._lapse_after
        else:
            wins = own.rank < held.rank or age > self._lapse_after
        winner = own if wins else held
        rivals = sorted({*held.rivals, held.pool, own.pool} - {winner.pool})
        # A backlog of old messages must not leave the claim lapsed, or it would go back and forth.
        heard_at = max(winner.heard_at, held.heard_at)
        return msgspec.structs.replace(winner, heard_at=heard_at, rivals=rivals)

    def _write(self, key: str, claim: Claim, *, replace: bool) -> None:
        self._store.write([latest.put("claim", "", key, claim.heard_at, claim)._replace(replace=replace)])


def _claim_of(message: Message) -> Claim:
    ours = set(map(parse_address, message.collectors))
    ranks = (at for at, word in enumerate(split_list(message.collector_host)) if parse_address(word) in ours)
    return Claim(message.pool, message.origin, message.collectors, next(ranks, UNNAMED), message.observed_at)


def _is_renamed(one: Claim, other: Claim) -> bool:
    """One pool under two names is someone's choice. At two sites, `localhost` is two collectors."""
    if one.pool == other.pool:
        return False
    shared = set(map(parse_address, one.collectors)) & set(map(parse_address, other.collectors))
    return one.rank == other.rank != UNNAMED or (bool(shared) and one.origin == other.origin)
