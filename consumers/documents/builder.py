"""Builds the documents for a message's ads: the ad, the fields derived from it, and ours."""

import time
from collections.abc import Callable, Sequence

from condorbus.common.ads.derived import Groups, slot_fields
from condorbus.common.ads.kinds import KINDS, Kind
from condorbus.common.ads.values import Ad
from condorbus.common.config.settings import Index
from condorbus.common.errors import RejectedError
from condorbus.common.messages.message import Message
from condorbus.common.units import iso
from condorbus.consumers.reports.jobfields import compatible_fields, job_fields
from condorbus.consumers.store import Store

from .fitting import Documents


def kind_of(message: Message) -> Kind:
    kind = KINDS.get(message.kind)
    if kind is None or kind.record != (message.stream == "record"):
        raise RejectedError(f"this release knows no {message.stream} of the kind {message.kind!r}")
    return kind


def derived_fields(kind: Kind, ad: Ad, observed_at: float, groups: Groups) -> Ad:
    if kind.family == "job":
        # A long read comes to records that were written after it began.
        return job_fields(ad, kind.name, max(observed_at, time.time() * kind.record), groups)
    return slot_fields(ad, groups) if kind.family == "slot" else {}


class Writer:
    def __init__(self, store: Store, config: Index) -> None:
        self._documents = Documents(store, config)

    def documents(
        self,
        message: Message,
        positions: Sequence[int],
        indices: Sequence[str],
        groups: Groups,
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
            document.update(derived_fields(kind, ad, message.observed_at, groups))
        return documents
