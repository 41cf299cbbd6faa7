"""Importing this keeps the machine's own HTCondor and condorbus settings out of the benchmarks."""

import os

os.environ["CONDOR_CONFIG"] = os.devnull
for _name in [name for name in os.environ if name.startswith("CONDORBUS_") and "TEST" not in name]:
    del os.environ[_name]
