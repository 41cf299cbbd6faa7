"""The adapter for the bindings, against real daemons."""

import gc
import sys

import pytest

from condorbus.common.ads.kinds import KINDS
from condorbus.producers.htcondor.bindings import CondorDaemons
from condorbus.producers.htcondor.interface import ALL_JOBS, Place, Selection
from tests.support import slot

PROJECTION = ("First", *(f"Absent{number}" for number in range(200)), "Last")


@pytest.mark.parametrize("daemon", ["collector", "schedd"])
def test_a_projection_holds_and_leaves_no_object_behind_for_each_name(condor, daemon):
    pool, daemons = condor("COLLECTOR SCHEDD"), CondorDaemons()
    pool.advertise(slot("slot1@a.example", First=1, Unwanted=2, Last=3))
    pool.submit("executable = /bin/true\nhold = true\n+First = 1\n+Unwanted = 2\n+Last = 3\nqueue")
    [schedd] = pool.query("Schedd")
    place = Place(schedd["Name"], schedd["MyAddress"], schedd["CondorVersion"])

    def ask():
        if daemon == "schedd":
            return daemons.queue(place, "", ALL_JOBS, PROJECTION)
        return daemons.ads(pool.address, KINDS["slot"], Selection(), PROJECTION)

    def blocks_after(queries):
        for _ in range(queries):
            [ad] = ask()
            assert (ad["First"], ad.get("Unwanted"), ad["Last"]) == (1, None, 3)
        gc.collect()
        return sys.getallocatedblocks()

    before = blocks_after(5)
    assert blocks_after(50) - before < 50 * len(PROJECTION) / 10
