from contextlib import closing, nullcontext

import pytest

from condorbus.consumers.store import open_store

from .shelf import Shelf


@pytest.fixture(params=["file", "sqlite", "search", "opensearch"])
def shelf(request, configure):
    config = configure(request.param)
    with nullcontext() if request.param == "file" else closing(open_store(config)) as store:
        yield Shelf(config, store)
