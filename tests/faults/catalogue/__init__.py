"""The faults, from the store back to the daemons.

A round injects its faults in that order, since the proof of each needs messages to flow from further back.
"""

from . import bus, daemons, processes, store

FAULTS = store.FAULTS | processes.FAULTS | bus.FAULTS | daemons.FAULTS
