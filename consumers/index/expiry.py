"""Clears away what is left of daemons and sources that are no longer polled."""

import msgspec

from condorbus.common.ads.kinds import KINDS
from condorbus.common.bus.publisher import Publisher
from condorbus.common.messages.events import Expiry, Gap
from condorbus.common.messages.message import Message
from condorbus.consumers.state.freshness import LastPoll
from condorbus.consumers.store import Store, latest

from .current import Current, Mark

UNPOLLED_KIND_SECONDS = 7 * 86400


def expire(store: Store, publisher: Publisher, current: Current, discovery: Message, after: float) -> None:
    """`discovery` is a complete answer of the pool's collectors, with the schedds that are still read."""
    pool, now = discovery.pool, discovery.observed_at
    for _, _, mark in list(latest.every(store, "snapshot", Mark, pool)):
        if mark.kind == "job" and mark.scope not in discovery.schedds and mark.applied_at < now - after:
            # The event goes first: after a crash it may come twice, but it cannot be lost.
            if count := current.count(pool, mark.kind, mark.scope):
                header = msgspec.structs.replace(discovery, kind="expiry", scope=mark.scope, schedds=[])
                publisher.publish_rows(header, {f"job#{mark.scope}": Expiry(scope=mark.scope, ads=count)})
            current.forget(pool, mark.kind, mark.scope)
    for _, key, last in list(latest.every(store, "poll", LastPoll, pool)):
        scope, kind = last.poll.scope, KINDS.get(last.poll.ad_kind)
        if scope in discovery.schedds or now < last.due_at + (after if scope else UNPOLLED_KIND_SECONDS):
            continue
        if kind and kind.record and kind.daemon == "schedd" and not last.poll.ok:
            gap = Gap(
                ad_kind=kind.name,
                scope=scope,
                reason="departed",
                start=int(last.ok_at or 0),
                end=int(last.observed_at),
                detail="the schedd left the pool and could not be read to its end",
                remedy="`condorbus import` its history files, then run `condorbus verify --close-gaps`",
            )
            publisher.publish_gap(pool, gap, now)
        store.write([latest.delete("poll", pool, key)])
