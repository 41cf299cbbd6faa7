"""The consumer roles: which handler reads which queue. A new role is one file and one row here."""

from collections.abc import Callable

from condorbus.common.bus.publisher import Publisher
from condorbus.common.config.settings import Config
from condorbus.common.messages.topics import HOSTMAP, LIVE, RECORDS, SUMMARY, Queue
from condorbus.consumers.hostmap.mapper import HostMapper
from condorbus.consumers.index.indexer import Indexer
from condorbus.consumers.runtime.runner import Handler
from condorbus.consumers.store import Store

from .reasons import Explainer

ROLES: dict[str, tuple[tuple[Queue, ...], Callable[[Config, Store, Publisher], Handler]]] = {
    "index": ((LIVE, RECORDS), Indexer),
    "hostmap": ((HOSTMAP,), HostMapper),
    "summary": ((SUMMARY,), Explainer),
}
NOTIFY = "notify"
"""This one reads the store, and no queue."""
ALL_ROLES = (*ROLES, NOTIFY)
