import os

import pytest

from tests.servers.certificates import Authority
from tests.servers.condor import Condor, TokenCondor
from tests.servers.rabbitmq import SecureRabbitMQ


@pytest.fixture(scope="package")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("our-ca"))


@pytest.fixture(scope="package")
def stranger(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("another-ca"))


@pytest.fixture(scope="package")
def broker(authority):
    with SecureRabbitMQ(authority) as server:
        yield server


@pytest.fixture(scope="package")
def signing_key():
    return os.urandom(32).hex().encode()


@pytest.fixture(scope="package")
def closed_pool(signing_key):
    with TokenCondor(signing_key) as pool:
        yield pool


@pytest.fixture(scope="package")
def plain_pool():
    with Condor("COLLECTOR SCHEDD") as pool:
        yield pool
