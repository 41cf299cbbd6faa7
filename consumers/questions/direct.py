"""Summaries and documents from ads that were just read, by the same functions as the consumers use."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import groupby

import msgspec

from condorbus.common.ads.derived import OWN_FIELDS
from condorbus.common.ads.jobs import filing_time
from condorbus.common.ads.kinds import KINDS
from condorbus.common.ads.source import AdSource, PoolAds
from condorbus.common.ads.values import Ad
from condorbus.common.config.settings import Config
from condorbus.common.errors import UnavailableError
from condorbus.common.messages.message import Message
from condorbus.consumers.documents.builder import documents
from condorbus.consumers.documents.fitting import Fitter
from condorbus.consumers.reports import history
from condorbus.consumers.reports.tallies import SUMMARISED, summarise

from .lookup import Filter

_ENDING = re.compile(r"(_AD|_STRING|_NUMBER)+$", re.IGNORECASE)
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


def what_to_read(kind: str, chosen: Filter, names: list[str]) -> tuple[Sequence[str], str]:
    """The attributes and the constraint that a query for these columns needs. No names mean whole ads."""
    wanted = [*names, *chosen.names] if names else []
    attributes = [name for name in wanted if name not in OWN_FIELDS]
    attributes += [base for name in attributes if (base := _ENDING.sub("", name)) != name]
    if wanted and (KINDS[kind].family == "job" or {"group", "site", "gpu_model"} & set(wanted)):
        attributes += KINDS[kind].needs if KINDS[kind].family == "job" else SUMMARISED["slot"]
    # Generic ads come from a search of the whole collector, so it is told which type is wanted.
    types = [
        each.value
        for each in chosen.indexed
        if each[:2] == ("MyType", "=") and re.fullmatch(r"\w+", str(each.value), re.ASCII)
    ]
    constraint = " && ".join(f'MyType == "{each}"' for each in types if kind == "generic")
    return attributes or (KINDS[kind].key if wanted else ()), constraint


def summary_rows(found: PoolAds) -> list[Ad]:
    rows = summarise(found.kind, found.ads, found.observed_at, found.groups)
    if found.kind == "job":
        rows[0]["missing"] = found.missing
    shared = {"pool": found.pool, "kind": f"{found.kind}s", "complete": not found.doubt}
    return [shared | {"observed_at": found.observed_at} | row for row in rows]


def history_rows(
    found: PoolAds, config: Config, dimensions: tuple[str, ...], since: float, until: float
) -> list[Ad]:
    made = documents_of(found, config, Fitter(None, config.index))
    rows = history.summarise_history(
        (each for each in made if since <= filing_time(each) < until), dimensions
    )
    shared = {"pool": found.pool, "kind": "history", "complete": not found.doubt}
    return [shared | row for row in rows.get(found.pool, [])]


def documents_of(found: PoolAds, config: Config, fitter: Fitter) -> Iterator[Ad]:
    """Those that the indexer would make, had these ads been published."""
    stream = "record" if KINDS[found.kind].record else "snapshot"
    header = Message(
        stream=stream, pool=found.pool, kind=found.kind, origin=config.origin, observed_at=found.observed_at
    )
    for scope, positions in groupby(range(len(found.ads)), found.scopes.__getitem__):
        message = msgspec.structs.replace(header, scope=scope, ads=found.ads, keys=found.keys)
        yield from documents(message, fitter, found.groups, positions=list(positions))
