from contextlib import closing, contextmanager

import pytest
from hypothesis import HealthCheck, settings

from condorbus.consumers.store import open_store

# The same examples on every run, and no check that depends on the machine's speed.
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=100,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")


@pytest.fixture
def fresh_store(configure):
    """Empties one SQLite store for each example, which is much quicker than making one."""

    @contextmanager
    def emptied():
        for index in store.indices("*"):
            store.drop(index)
        yield store

    with closing(open_store(configure())) as store:
        store._database.read("PRAGMA synchronous = OFF")
        yield emptied
