"""A real schedd whose history is emptied for each test."""

import pytest

from tests.servers.condor import Condor

from .site import READERS, Site


@pytest.fixture(scope="module")
def shared_pool():
    with Condor("COLLECTOR SCHEDD") as pool:
        yield pool


@pytest.fixture
def pool(shared_pool):
    for path in shared_pool.spool.glob("*history*"):
        path.unlink()
    return shared_pool


@pytest.fixture(params=READERS)
def site(request, cli, pool):
    return Site(cli, pool, request.param)
