"""Ties a namespace's queues to another store, and finds the store that they have left."""

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from msgspec.structs import replace

from condorbus.common.bus import Bus
from condorbus.common.config.settings import Access, Config
from condorbus.common.errors import NotFoundError
from condorbus.common.system import clock
from condorbus.common.system.machine import machine_name
from condorbus.consumers.health.transfers import Source, Transfer, note_transfer, unfinished_transfers
from condorbus.consumers.state.queueowner import QueueOwner, identity_of, note_broker, token_of
from condorbus.consumers.store import Store, open_store

from .stream import Stream, stream_of


def adopt_queues(config: Config, store: Store, bus: Bus) -> list[Transfer]:
    """Returns the moves that are still to be made, with any that was stopped. Each is noted before the queues move."""

    def note(description: str, names: set[str]) -> None:
        source = Source(description, names, config.namespace, clock.now())
        # A data directory that was carried here as files has left nothing behind.
        is_copy = any(name.startswith(f"token:{token_of(store)}:") for name in names)
        if not is_copy or _file_of(source, f"{machine_name()}:"):
            note_transfer(store, Transfer(source, is_move=True))

    QueueOwner(config, store).confirm(bus, adopt=True, on_leaving=note)
    note_broker(store, config)
    return [each for each in unfinished_transfers(store) if each.is_move]


@contextmanager
def left_behind(config: Config, source: Source) -> Iterator[Stream]:
    """Raises CondorbusError if that store cannot be read from here."""
    if url := re.match(r"the search server at (\S+)", source.description):
        # This store's password is not for that server's eyes.
        config = replace(config, search=url[1], search_access=Access(ca_file=config.search_access.ca_file))
    elif path := _file_of(source):
        config = replace(config, search="", data_dir=str(path.parents[1]), namespace=path.parent.name)
    else:
        raise NotFoundError("its file is not on this machine")
    with closing(open_store(config)) as store:
        if not identity_of(config, store)[1] & source.names:
            raise NotFoundError("another store is in its place")
        yield stream_of(store, config)._replace(source=source)


def _file_of(source: Source, machine: str = "") -> Path | None:
    """By default whatever its machine was called, since each container has a name of its own."""
    paths = (Path(name.split(":", 2)[2]) for name in source.names if name.startswith(f"file:{machine}"))
    return next(filter(Path.exists, paths), None)
