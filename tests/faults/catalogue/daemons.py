"""Faults of the collector and the schedd."""

import time

from .fault import Faults
from .means import cut, frozen, kill, stall

FAULTS = Faults()
fault = FAULTS.add


@fault("kill -9 the schedd", "schedd")
def _(rig):
    rig.pool.away.add("schedd")
    kill(rig.pool.schedd)
    yield
    (rig.pool.schedd.spool / ".schedd_address").unlink()
    rig.pool.schedd.start()
    rig.pool.away.remove("schedd")


@fault("kill -9 the collector", "collector")
def _(rig):
    rig.pool.away.add("collector")
    kill(rig.pool.collector)
    yield
    rig.pool.collector.start()
    rig.pool.refill()
    rig.pool.away.remove("collector")


@fault("SIGSTOP the collector", "collector", "", "collector")
@fault("SIGSTOP the schedd", "schedd", "", "schedd")
def _(rig, daemon):
    rig.pool.away.add(daemon)
    with frozen(getattr(rig.pool, daemon)):
        time.sleep(5)
        yield
    rig.pool.away.remove(daemon)


fault("cut connections to the collector", "collector bus", "", "collector")(cut)
fault("stall connections to the collector", "collector bus", "", "collector")(stall)
