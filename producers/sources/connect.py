"""Gives a worker the daemons of its pool: the real ones, or the demo's."""

import os
from pathlib import Path

from condorbus.producers.demo.daemons import SIMULATION, SimulatedDaemons
from condorbus.producers.htcondor.bindings import CondorDaemons
from condorbus.producers.htcondor.interface import Daemons


def connect() -> Daemons:
    directory = os.environ.get(f"_CONDOR_{SIMULATION}")
    return SimulatedDaemons(Path(directory)) if directory else CondorDaemons()
