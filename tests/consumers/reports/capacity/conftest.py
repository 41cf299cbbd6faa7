from contextlib import ExitStack, closing

import pytest

from condorbus.consumers.store import open_store

from .ledger import Ledger


@pytest.fixture
def make_ledger(configure, monkeypatch):
    def make(server="sqlite", **settings):
        config = configure(server, **settings)
        store = stores.enter_context(closing(open_store(config)))
        store.prepare()
        return Ledger(config, store, monkeypatch)

    with ExitStack() as stores:
        yield make


@pytest.fixture
def ledger(make_ledger):
    return make_ledger()
