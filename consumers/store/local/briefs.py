"""A block of live jobs or slots begins with its brief: their most used fields, by column.

Those change too often to be sealed, and the brief spares the usual questions the unpacking of whole ads.
"""

from collections.abc import Callable, Collection, Sequence
from functools import lru_cache
from typing import Any, TypedDict

import msgspec

from condorbus.common.ads.values import Ad

from .columns import Columns

INDICES = ("current-job", "current-slot")
_NAMES = """
    @timestamp pool key scope partial group site gpu_model ExecutePool Outcome CountsAs Uncounted job_id
    HoldReasonName EndUser GlideinResource WallClockHr CoreHr GpuHr BadputHr BadputCoreHr UsedCoreHr UsedGpuHr
    MemoryGBHr UsedMemoryGBHr JobUnitHr RunStartDate RunEndDate EarlierRunsHr GlobalJobId ScheddName Owner ProjectName
    JobBatchName StartdName Status ClusterId ProcId JobStatus DAGManJobId QDate EnteredCurrentStatus JobStartDate
    RequestCpus RequestGPUs RequestMemory Name Machine State Activity SlotType RemoteOwner Cpus Memory Disk GPUs
    SlotBrokenReason LastDrainStartTime Draining EnteredCurrentState LastHeardFrom User AccountingGroup JobPrio
    LastRejMatchReason LastRejMatchTime ConcurrencyLimits WaitHr HoldCause Cmd DaemonStartTime CondorVersion
    GLIDEIN_ToRetire
"""
FIELDS = frozenset(name + end for name in _NAMES.split() for end in ("", "_EXPR", "_STRING", "_NUMBER"))
"""A stored brief has all of these that its documents have, so a longer list is a new format."""


def brief_of(documents: dict[int, Ad]) -> bytes:
    """The documents go by their lines. Empty if one has a value that a column cannot hold."""
    own = documents.values()
    columns = {name: [each.get(name) for each in own] for name in FIELDS.intersection(set().union(*own))}
    try:
        return msgspec.msgpack.encode(columns | {"": list(documents)})
    except OverflowError:
        return b""


@lru_cache(maxsize=64)
def reader(fields: Collection[str]) -> Callable[[bytes], tuple[Sequence[int], Columns]]:
    """Gives the lines of a brief's documents, and these of its columns."""
    make: Any = TypedDict
    decode = msgspec.msgpack.Decoder(make("Brief", dict.fromkeys(["", *fields], list), total=False)).decode
    return lambda brief: ((columns := decode(brief)).pop(""), columns)
