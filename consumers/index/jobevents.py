"""Keeps a job's event from being stored twice, in the indices of two months."""

from itertools import compress

import msgspec

from condorbus.common.ads.jobs import filing_time
from condorbus.common.ads.values import date
from condorbus.common.messages.message import Message
from condorbus.consumers.store import Store, indices

DAY = 86400
MAX_DAYS = 120


def without_doubles(store: Store, message: Message) -> Message:
    """Two producers can give one event two times, where one of them had to infer it."""
    now = message.observed_at
    queued = max(now - MAX_DAYS * DAY, min((date(ad, "QDate") or now for ad in message.ads), default=now))
    months = {indices.records(message.kind, day) for day in (*range(int(queued), int(now), DAY), now)}
    ids = list(map(indices.document_id, message.keys))
    targets = [indices.records(message.kind, filing_time(ad)) for ad in message.ads]
    stored: set[str] = set()
    for index in months:
        if others := [name for name, target in zip(ids, targets, strict=True) if target != index]:
            stored.update(store.get(index, others))
    is_new = [name not in stored for name in ids]
    return msgspec.structs.replace(
        message, ads=list(compress(message.ads, is_new)), keys=list(compress(message.keys, is_new))
    )
