from contextlib import closing

import pytest

from condorbus.consumers.store.embedded import EmbeddedStore


@pytest.fixture
def store(tmp_path):
    with closing(EmbeddedStore(tmp_path)) as store:
        yield store
