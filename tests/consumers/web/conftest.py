import uuid

import pytest

from condorbus.common.config.settings import Config
from tests.support import Cli


@pytest.fixture(scope="module", params=["sqlite", "search"])
def demo(request, tmp_path_factory):
    """The commands, on a store that has the simulated pool."""
    directory = tmp_path_factory.mktemp("demo")
    server = request.getfixturevalue("search") if request.param == "search" else None
    namespace = f"t{uuid.uuid4().hex[:10]}"
    config = Config(namespace=namespace, data_dir=str(directory), search=server.url if server else "")
    with Cli(config, directory) as cli:
        cli("demo", "--namespace", namespace)
        yield cli
    if server:
        server.clear(namespace)
