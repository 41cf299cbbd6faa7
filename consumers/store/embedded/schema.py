"""The tables of `store.sqlite`.

A document is a line of a compressed block. Its entry, a number made of the block and the line, is the
key of a row that has its much-used fields, so that most questions never open a block.
"""

from fnmatch import fnmatchcase
from typing import NamedTuple

from condorbus.common.ads.catalogue import typed
from condorbus.common.units import MIB
from condorbus.consumers.store.aggregates import Key

FORMAT = 2
_EVERY = typed(keyword="pool key", date="@timestamp")


class Table(NamedTuple):
    name: str
    patterns: tuple[str, ...]
    """Of the indices whose entries it has."""
    keys: tuple[Key, ...]
    by_time: str = '"@timestamp"'
    """The columns of its main index."""
    block_bytes: int = MIB // 4
    """Before compression. Larger blocks pack better, but to read one document its whole block is unpacked."""
    open_bytes: int = MIB // 16
    """An index's last block takes more documents while it is smaller, so those that come one by one pack well too."""

    @property
    def columns(self) -> dict[str, str]:
        return {key.field: f'"{key.field}"' for key in self.keys}


def _keys(**names_by_type: str) -> tuple[Key, ...]:
    return tuple(Key(name, kind) for name, kind in (_EVERY | typed(**names_by_type)).items())


JOBS = Table(
    "jobs",
    ("records-*", "current-job"),
    _keys(
        keyword="GlobalJobId ScheddName Owner ProjectName group site JobBatchName StartdName Status Outcome"
        " CountsAs Uncounted HoldReasonName RemoveReason EndUser ExecutePool",
        long="ClusterId ProcId JobStatus JobUniverse ExitCode NumJobStarts NumHolds JobStartDate DAGManJobId"
        " JobCurrentStartDate",
        double="RequestCpus RequestGPUs RequestMemory MemoryUsage WallClockHr CoreHr GpuHr CpuTimeHr CpuEff"
        " BadputHr BadputCoreHr QueueHrs UsedCoreHr UsedGpuHr MemoryGBHr UsedMemoryGBHr JobUnitHr"
        " RemoteWallClockTime",
    ),
    # `usage` looks among each period's jobs for the few that began before it.
    '"@timestamp", JobStartDate',
)
SLOTS = Table(
    "slots",
    ("current-slot",),
    _keys(
        keyword="Name Machine State Activity SlotType RemoteOwner group site gpu_model",
        double="Cpus Memory Disk GPUs",
    ),
    block_bytes=MIB,
    open_bytes=MIB // 4,
)
SAMPLES = Table("samples", ("samples-*",), _keys(), block_bytes=MIB)
SUMMARIES = Table("summaries", ("summary-*",), _keys(), open_bytes=MIB // 4)
OTHERS = Table("others", ("*",), _keys())
TABLES = (JOBS, SLOTS, SAMPLES, SUMMARIES, OTHERS)
"""A change to their columns is a new format."""
SCHEMA = (
    "CREATE TABLE indices (number INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE)",
    """CREATE TABLE ids (index_number INTEGER, id TEXT, entry INTEGER NOT NULL, PRIMARY KEY (index_number, id))
        WITHOUT ROWID""",
    """CREATE TABLE blocks (block INTEGER PRIMARY KEY, index_number INTEGER NOT NULL, documents INTEGER NOT NULL,
        size INTEGER NOT NULL, body BLOB NOT NULL)""",
    "CREATE INDEX blocks_by_index ON blocks (index_number)",
    *(
        statement
        for table in TABLES
        for statement in (
            f"CREATE TABLE {table.name} (entry INTEGER PRIMARY KEY, index_number INTEGER NOT NULL,"
            f" {', '.join(table.columns.values())})",
            f"CREATE INDEX {table.name}_by_time ON {table.name} (index_number, {table.by_time})",
        )
    ),
    "CREATE INDEX jobs_by_id ON jobs (ClusterId, index_number)",
    """CREATE INDEX totals_by_time ON summaries (index_number, "@timestamp", pool, key) WHERE key = 'total'""",
)


def table_of(pattern: str) -> Table:
    """That of an index, or of a pattern whose indices hold one kind of document."""
    return next(table for table in TABLES if any(fnmatchcase(pattern, each) for each in table.patterns))
