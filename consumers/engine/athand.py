"""Documents from ads that were just read, by the same functions as the consumers use."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby

import msgspec

from condorbus.common.ads.kinds import KINDS
from condorbus.common.ads.source import AdSource, PoolAds
from condorbus.common.ads.values import Ad
from condorbus.common.config.settings import Config
from condorbus.common.errors import UnavailableError
from condorbus.common.messages.message import Message
from condorbus.consumers.documents.builder import documents
from condorbus.consumers.documents.fitting import Fitter

_NAMING_GROUPS = {
    "accounting": ("Name", "IsAccountingGroup"),
    "job": ("AccountingGroup", "AcctGroup", "AcctGroupUser", "Owner"),
}


def with_groups(source: AdSource, found: PoolAds, *, jobs: bool = False) -> PoolAds:
    """Where an ad's group is in doubt, it asks the accounting ads. Queues are asked only for `jobs`."""
    if not all(map(found.groups.is_sure, found.ads)):
        for kind in ("accounting", "job") if jobs or source.origin != "pool" else ("accounting",):
            with suppress(UnavailableError):
                found.groups.learn(kind, source.read(found.pool, kind, _NAMING_GROUPS[kind]).ads)
    return found


def documents_of(found: PoolAds, config: Config, fitter: Fitter) -> Iterator[Ad]:
    """Those that the indexer would make, had these ads been published."""
    stream = "record" if KINDS[found.kind].record else "snapshot"
    header = Message(
        stream=stream, pool=found.pool, kind=found.kind, origin=config.origin, observed_at=found.observed_at
    )
    for scope, positions in groupby(range(len(found.ads)), found.scopes.__getitem__):
        message = msgspec.structs.replace(header, scope=scope, ads=found.ads, keys=found.keys)
        yield from documents(message, fitter, found.groups, positions=list(positions))
