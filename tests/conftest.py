import os
import uuid
from contextlib import ExitStack

import pytest

from condorbus.common.config import Config

from .servers.condor import Condor
from .servers.opensearch import OpenSearch
from .servers.rabbitmq import RabbitMQ
from .support import Cli

# Neither the developer's own HTCondor config nor their condorbus settings may reach a test.
os.environ["CONDOR_CONFIG"] = "/dev/null"
for name in [name for name in os.environ if name.startswith("CONDORBUS_") and "TEST" not in name]:
    del os.environ[name]


@pytest.fixture(scope="session")
def rabbitmq():
    with RabbitMQ() as server:
        yield server


@pytest.fixture(scope="session")
def opensearch():
    with OpenSearch() as server:
        yield server


@pytest.fixture
def condor():
    """Starts pools, and ends them after the test."""
    with ExitStack() as pools:
        yield lambda *arguments, **settings: pools.enter_context(Condor(*arguments, **settings))


@pytest.fixture
def configure(request, tmp_path):
    """Makes a config in a fresh namespace, for the servers that are named and SQLite otherwise."""
    searched = []

    def make(*servers, **settings):
        namespace = f"t{uuid.uuid4().hex[:10]}"
        if "rabbitmq" in servers:
            settings["broker"] = request.getfixturevalue("rabbitmq").url
        if "opensearch" in servers:
            searched.append((request.getfixturevalue("opensearch"), namespace))
            settings["search"] = searched[-1][0].url
        return Config(namespace=namespace, data_dir=str(tmp_path / "data"), origin="test", **settings)

    yield make
    for server, namespace in searched:
        server.request("DELETE", f"/{namespace}-*")


@pytest.fixture(params=["sqlite", "rabbitmq"])
def each_bus(request, configure):
    return configure(request.param)


@pytest.fixture(params=["sqlite", "opensearch"])
def each_store(request, configure):
    return configure(request.param)


@pytest.fixture
def make_cli(configure, tmp_path):
    with ExitStack() as commands:
        yield lambda *servers: commands.enter_context(Cli(configure(*servers), tmp_path))


@pytest.fixture
def cli(make_cli):
    return make_cli()


@pytest.fixture(params=[(), ("rabbitmq", "opensearch")], ids=["no-servers", "servers"])
def each_cli(request, make_cli):
    return make_cli(*request.param)
