"""Gives a worker the daemons of its pool: the real ones, or the demo's."""

import os
from collections.abc import Iterator
from pathlib import Path

from condorbus.producers.demo.daemons import SIMULATION, SimulatedDaemons
from condorbus.producers.htcondor.bindings import CondorDaemons
from condorbus.producers.htcondor.interface import Daemons, Place


def connect() -> Daemons:
    directory = os.environ.get(f"_CONDOR_{SIMULATION}")
    return SimulatedDaemons(Path(directory)) if directory else CondorDaemons()


def read_parameter(name: str) -> Iterator[str]:
    yield connect().parameter(name)


def read_local(daemon: str) -> Iterator[Place]:
    return filter(None, [connect().local(daemon)])
