"""A namespace's queues belong to one store. A message that went into another would be missing from it."""

import socket
import uuid
from collections.abc import Callable

import msgspec

from condorbus.common.bus import Bus
from condorbus.common.config.addresses import without_password
from condorbus.common.config.settings import Config
from condorbus.common.errors import UsageError
from condorbus.common.messages.topics import OWNER, QUEUES
from condorbus.common.system import clock
from condorbus.consumers.store import Store, latest

_ADOPT = "`condorbus init --adopt-queues` with this command's options"


class _Owner(msgspec.Struct):
    description: str
    names: set[str]
    """One is enough to know it by, so it may be emptied or get another URL."""


def broker_of(store: Store) -> str:
    """The broker from whose queues this store is filled, if any."""
    return latest.get(store, "broker", "", "", str) or ""


def note_broker(store: Store, config: Config) -> None:
    if broker_of(store) != (broker := without_password(config.broker)):
        store.write([latest.put("broker", "", "", clock.now(), broker)])


def token_of(store: Store) -> str:
    """A random text that the store keeps, and so does a copy of its files."""
    return latest.get(store, "store", "", "", str) or ""


def identity_of(config: Config, store: Store) -> tuple[str, set[str]]:
    """The store's description and names."""
    description = store.check() if config.search else f"{store.check()} on {socket.gethostname()}"
    return description, store.names(token_of(store))


class QueueOwner:
    def __init__(self, config: Config, store: Store) -> None:
        store.check()
        self._namespace = config.namespace
        if not token_of(store):
            store.write([latest.put("store", "", "", clock.now(), uuid.uuid4().hex)._replace(replace=False)])
        self._own = _Owner(*identity_of(config, store))

    def confirm(
        self, bus: Bus, *, adopt: bool = False, on_leaving: Callable[[str, set[str]], None] | None = None
    ) -> None:
        """Queues with no store become this one's. Raises UsageError for another's, unless told to `adopt`.

        Before they leave another store, `on_leaving` gets its description and names.
        """
        is_read = adopt and any((depth := bus.depth(queue)) and depth.consumers for queue in QUEUES)

        def judge(noted: bytes) -> bytes:
            owner = msgspec.json.decode(noted, type=_Owner) if noted else None
            if owner and owner.names & self._own.names:
                urls = {name for name in owner.names if name.startswith("url:")}
                return msgspec.json.encode(_Owner(self._own.description, self._own.names | urls))
            if owner and not adopt:
                raise self._refusal(owner)
            if owner and is_read:
                raise UsageError(f"consumers are still storing into {owner.description}; stop them first")
            if owner and on_leaving:
                on_leaving(owner.description, owner.names)
            return msgspec.json.encode(self._own)

        bus.revise(OWNER, judge)

    def _refusal(self, owner: _Owner) -> UsageError:
        return UsageError(
            f"the queues of the namespace {self._namespace} belong to {owner.description}, so nothing is taken"
            f" from them for {self._own.description}. Give the --search or --data-dir of that store, or another"
            f" --namespace. To move on purpose, stop its consumers and run {_ADOPT}"
        )
