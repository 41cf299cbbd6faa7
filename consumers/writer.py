"""Builds the documents for a message's ads: the ad, the fields derived from it, and ours."""

from collections.abc import Callable, Sequence

from ..common.ads import Ad
from ..common.config import Index
from ..common.derived import slot_fields
from ..common.errors import RejectedError
from ..common.kinds import KINDS, Kind
from ..common.messages import Message
from ..common.units import iso
from .documents import Documents
from .reports.jobfields import compatible_fields, job_fields
from .stores import Store


def kind_of(message: Message) -> Kind:
    kind = KINDS.get(message.kind)
    if kind is None or kind.record != (message.stream == "record"):
        raise RejectedError(f"this release knows no {message.stream} of the kind {message.kind!r}")
    return kind


class Writer:
    def __init__(self, store: Store, config: Index) -> None:
        self._documents = Documents(store, config)

    def documents(
        self,
        message: Message,
        positions: Sequence[int],
        indices: Sequence[str],
        to_come: Callable[[], Sequence[Ad]] = tuple,
    ) -> list[Ad]:
        """For the ads at these positions in the message. The rest is as in `Documents.build`."""
        if not positions:
            return []
        kind = kind_of(message)
        ads = [message.ads[at] for at in positions]
        if kind.family == "job":
            ads = [ad | compatible_fields(ad, message.scope if kind.daemon == "schedd" else "") for ad in ads]
        shared = {
            "@timestamp": iso(message.observed_at),
            "pool": message.pool,
            "origin": message.origin,
            "kind": kind.name,
        }
        documents = self._documents.build(ads, indices, to_come)
        for at, ad, document in zip(positions, ads, documents, strict=True):
            document.update(shared, key=message.keys[at])
            if kind.family == "slot":
                document.update(slot_fields(ad))
            elif kind.family == "job":
                document.update(job_fields(ad, kind.name, message.observed_at))
        return documents
