"""The pool is the judge of `why`. CONDORBUS_TEST_POOLS=N draws N pools, from CONDORBUS_TEST_FIRST_SEED on."""

import os

import pytest

from .drawing import Dice, draw
from .pool import Pool
from .trial import Trial

FIRST = int(os.environ.get("CONDORBUS_TEST_FIRST_SEED", 0))
COUNT = int(os.environ.get("CONDORBUS_TEST_POOLS", 0))
SAMPLE = (40, 46)  # one asks the pool and one the store


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("seed", range(FIRST, FIRST + COUNT) if COUNT else SAMPLE)
def test_a_job_starts_when_why_sees_nothing_in_its_way_and_not_before(seed, cli, record_property):
    scene = draw(seed)
    with Pool(scene) as pool:
        pool.stage(scene)
        trial = Trial(pool, cli, Dice(seed), scene.is_live)
        trial.run()
        record_property("tally", dict(trial.tally))
        assert not trial.faults, "\n".join([f"HTCondor {pool.version()}, {scene}", *trial.faults])
