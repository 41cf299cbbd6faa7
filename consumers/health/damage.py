"""What the embedded store has set aside as damaged, as gaps and as doubts."""

from collections.abc import Iterator

from condorbus.common.messages.events import Gap
from condorbus.common.system import clock
from condorbus.consumers.store import Store, indices
from condorbus.consumers.store.local.segment import Segment

from .doubts import Doubt, Scope

DAMAGED = "damaged"
"""The reason of such a gap."""
_ACCEPT = "`condorbus restore` a backup, or accept the loss with `condorbus verify --store --close-gaps`"
_OF_RECORDS = (
    "a running producer sends again what its daemon still holds. For the rest, `condorbus import` the history"
    f" files again, {_ACCEPT}"
)


def gaps_of(lost: Segment) -> Iterator[tuple[str, Gap]]:
    """One for each schedd whose records it had, with the pool. That is empty where it is not known."""
    is_records = lost.index.startswith("records-")
    places = lost.schedds if is_records else {(pool, "") for pool, _ in lost.schedds}
    for pool, schedd in sorted(places or [("", "")]):
        yield (
            pool,
            Gap(
                ad_kind=lost.index.split("-")[1] if is_records else lost.index,
                scope=schedd,
                reason=DAMAGED,
                start=int(lost.since) if lost.since <= lost.until else 0,
                end=int(max(0, lost.until) if lost.since <= lost.until else clock.now()),
                detail=f"segment {lost.number} of the store is damaged: {lost.damage}",
                remedy=_OF_RECORDS if is_records else _ACCEPT,
                missing=lost.alive if len(places) <= 1 else 0,
            ),
        )


def doubts_of_damage(store: Store, scope: Scope) -> list[Doubt]:
    """That of records is among their gaps. Without the state or the fields, nothing can be shown to be whole."""
    bearing = (indices.STATE, indices.FIELDS, indices.current(scope.kind))
    return [
        Doubt(
            "incomplete", scope.kind, "", "", f"the store's {index}", "it is damaged; see `condorbus status`"
        )
        for index in sorted({each.index for each in store.damage()}.intersection(bearing))
    ]
