"""Clears away what is left of daemons and sources that are no longer polled."""

import msgspec

from condorbus.common.ads.kinds import KINDS, Kind
from condorbus.common.bus.publisher import Publisher
from condorbus.common.messages.events import Expiry, Gap
from condorbus.common.messages.message import Message
from condorbus.consumers.health.freshness import GRACE_SECONDS, LastPoll, lifetime
from condorbus.consumers.health.gaps import note_gap
from condorbus.consumers.store import Condition, Store, indices, latest

from .current import Current

UNPOLLED_KIND_SECONDS = 7 * 86400


def _kept(store: Store, kind: Kind, schedd: str) -> bool:
    """Epochs are asked of every schedd, and one of which none are stored may never have kept any."""
    own = [Condition("ScheddName", "is", schedd)]
    return kind.name != "epoch" or any(store.search(indices.patterns_of(kind)[0], own, limit=1))


def expire(store: Store, publisher: Publisher, current: Current, discovery: Message, after: float) -> None:
    """`discovery` is a complete answer of the pool's collectors, with the schedds that are still read."""
    pool, now = discovery.pool, discovery.observed_at
    for row in list(current.scopes.rows(pool)):
        if row.kind == "job" and row.scope not in discovery.schedds and row.applied_at < now - after:
            # The event goes first: after a crash it may come twice, but it cannot be lost.
            if gone := list(current.stored(pool, row.kind, row.scope)):
                header = msgspec.structs.replace(discovery, kind="expiry", scope=row.scope, schedds=[])
                publisher.publish_rows(header, {f"job#{row.scope}": Expiry(scope=row.scope, ads=len(gone))})
            current.note_departure(pool, row, gone, now)
            current.forget(pool, row.kind, row.scope)
    for _, key, last in list(latest.every(store, "poll", LastPoll, pool)):
        scope, kind = last.poll.scope, KINDS.get(last.poll.ad_kind)
        overdue = now - last.observed_at - lifetime(last.poll) + GRACE_SECONDS
        if scope in discovery.schedds or overdue < (after if scope else UNPOLLED_KIND_SECONDS):
            continue
        if (
            kind
            and kind.record
            and not kind.made
            and kind.daemon == "schedd"
            and not last.poll.ok
            and _kept(store, kind, scope)
        ):
            gap = Gap(
                ad_kind=kind.name,
                scope=scope,
                reason="departed",
                start=int(last.ok_at or 0),
                end=int(last.observed_at),
                detail="the schedd left the pool and could not be read to its end",
                remedy="`condorbus import` its history files, then run `condorbus verify --close-gaps`",
            )
            store.write(note_gap(pool, gap, now))
            publisher.publish_gap(pool, gap, now)
        store.write([latest.delete("poll", pool, key)])
