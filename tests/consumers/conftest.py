from contextlib import closing

import pytest

from condorbus.consumers.store import open_store


@pytest.fixture
def store(each_store):
    with closing(open_store(each_store)) as store:
        store.prepare()
        yield store


@pytest.fixture
def stored(store):
    """The documents of an index by key."""

    def find(pattern, *where):
        store.refresh()
        return {document["key"]: document for document in store.search(pattern, where, order="key")}

    return find
