"""The five promises under faults. `make soak` runs the same tests for longer."""

import json
import os
import random
from contextlib import ExitStack

import pytest

from . import harness
from .catalogue import FAULTS
from .rig import Rig

SEED = int(os.environ.get("CONDORBUS_TEST_SEED", 1))
COUNT = int(os.environ.get("CONDORBUS_TEST_FAULTS", 0))
RECORDS = int(os.environ.get("CONDORBUS_TEST_RECORDS", 20_000))


@pytest.fixture
def make_rig(tmp_path):
    with ExitStack() as resources:
        yield lambda servers, module="tests.faults.impatient": Rig(
            resources, tmp_path, random.Random(SEED), servers=servers, module=module, long_pauses=COUNT > 0
        )


@pytest.mark.timeout(3600 + 60 * COUNT)
@pytest.mark.parametrize("servers", [False, True], ids=["no-servers", "servers"])
def test_nothing_is_lost_doubled_or_passed_off_as_complete(make_rig, servers):
    rig = make_rig(servers)
    figures = harness.run(rig, harness.plan(rig, COUNT), RECORDS)
    print(json.dumps(figures, indent=2))
    assert figures["records"] >= RECORDS
    assert figures["faults"].total() >= COUNT
    assert figures["answers"]["complete"] > 0
    assert figures["answers"]["incomplete"] > 0


def test_the_harness_catches_an_indexer_that_acknowledges_before_it_writes(make_rig):
    rig = make_rig(servers=False, module="tests.faults.hasty")
    faults = [FAULTS["another program locks the store"], FAULTS["kill -9 the active indexer"]]
    faults.append(FAULTS["kill -9 the active indexer"]._replace(inject=_kill_the_other_indexer))
    findings = r"^\d+ records lost, such as [^;]*; \d+ wrong answers, [^;]* is marked complete [^;]*; the log"
    with pytest.raises(AssertionError, match=findings):
        # A round loses nothing if the lock catches the indexer with a message that has no records.
        harness.run(rig, [faults] * 10, 2000)


def _kill_the_other_indexer(rig):
    """Either may be the one that reads the records."""
    rig.fleet.kill(*rig.fleet.of("index"))
    return ExitStack()
