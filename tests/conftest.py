import os
import tempfile
import uuid
from contextlib import ExitStack
from pathlib import Path

import pytest

from condorbus.common.config.settings import Config

from .servers.condor import Condor
from .servers.rabbitmq import RabbitMQ
from .servers.search import OpenSearch, usual_server
from .servers.shared import shared, stop_shared
from .support import Cli, compile_source

# Neither the developer's own HTCondor config nor their condorbus settings may reach a test.
os.environ["CONDOR_CONFIG"] = "/dev/null"
for name in [name for name in os.environ if name.startswith("CONDORBUS_") and "TEST" not in name]:
    del os.environ[name]


def pytest_configure(config):
    if not hasattr(config, "workerinput"):
        compile_source()
        folder = os.environ["CONDORBUS_TEST_RUN"] = tempfile.mkdtemp(prefix="condorbus-run-")
        config.add_cleanup(lambda: stop_shared(Path(folder)))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share a costly set-up stay in one process, and the longest go first."""
    for item in items:
        for name in sorted(
            {"broker", "board", "account", "browser", "demo", "secure"} & set(item.fixturenames)
        )[:1]:
            item.add_marker(pytest.mark.xdist_group(name))
    items.sort(key=lambda item: -item.get_closest_marker("timeout", pytest.mark.timeout(0)).args[0])


@pytest.fixture(scope="session")
def rabbitmq():
    return shared(RabbitMQ, Path(os.environ["CONDORBUS_TEST_RUN"]))


@pytest.fixture(scope="session")
def search():
    """Elasticsearch, where it can be had."""
    return shared(usual_server(), Path(os.environ["CONDORBUS_TEST_RUN"]))


@pytest.fixture(scope="session")
def opensearch():
    """For the tests that compare the stores."""
    if usual_server() is OpenSearch:
        pytest.skip("OpenSearch is the usual search server of this run, so this is tested already")
    return shared(OpenSearch, Path(os.environ["CONDORBUS_TEST_RUN"]))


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
        for name in {"search", "opensearch"}.intersection(servers):
            searched.append((request.getfixturevalue(name), namespace))
            settings["search"] = searched[-1][0].url
        return Config(namespace=namespace, data_dir=str(tmp_path / "data"), origin="test", **settings)

    yield make
    for server, namespace in searched:
        server.clear(namespace)


@pytest.fixture(params=["sqlite", "rabbitmq"])
def each_bus(request, configure):
    return configure(request.param)


@pytest.fixture(params=["sqlite", "search"])
def each_store(request, configure):
    return configure(request.param)


@pytest.fixture
def make_cli(configure, tmp_path):
    with ExitStack() as commands:
        yield lambda *servers: commands.enter_context(Cli(configure(*servers), tmp_path))


@pytest.fixture
def cli(make_cli):
    return make_cli()


@pytest.fixture(params=[(), ("rabbitmq", "search")], ids=["no-servers", "servers"])
def each_cli(request, make_cli):
    return make_cli(*request.param)
