"""Restores and moves. While one is unfinished, the store lacks records that nothing else shows to be missing."""

import msgspec

from condorbus.common.system import clock
from condorbus.consumers.store import Store, indices, latest

TRANSFER = "transfer"
"""Their kind in the `state` index."""


class Source(msgspec.Struct):
    """A store as it was at one time."""

    description: str
    names: set[str]
    namespace: str
    read_at: float

    def has_all_of(self, other: "Source") -> bool:
        is_same = self.namespace == other.namespace and bool(self.names & other.names)
        return is_same and self.read_at >= other.read_at


class Transfer(msgspec.Struct):
    source: Source
    is_move: bool = False
    is_over: bool = False

    def describe(self) -> str:
        what = "the move from" if self.is_move else "the restore of a backup of"
        return f"{what} {self.source.description} has not finished"

    @property
    def remedy(self) -> str:
        again = (
            "run `condorbus init --adopt-queues` again, or `backup` that store and `restore` the file here"
            if self.is_move
            else "`restore` that backup again, or a later one"
        )
        return f"{again}; or accept the loss with `condorbus verify --close-gaps`"


def note_transfer(store: Store, transfer: Transfer) -> None:
    source = transfer.source
    key = f"{source.description}#{source.namespace}#{source.read_at}"
    store.write([latest.put(TRANSFER, "", key, clock.now(), transfer)])
    store.refresh(indices.STATE)


def end_transfer(store: Store, transfer: Transfer) -> None:
    """Its row stays, or a backup that was made meanwhile would bring it back as unfinished."""
    note_transfer(store, msgspec.structs.replace(transfer, is_over=True))


def unfinished_transfers(store: Store) -> list[Transfer]:
    return [each for _, _, each in latest.every(store, TRANSFER, Transfer) if not each.is_over]
