"""The slot spreadsheet."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from condorbus.common.ads.measures import Unit
from condorbus.common.ads.values import LARGEST, Ad


class Column(NamedTuple):
    heading: str
    attribute: str
    show: Callable[[Any], Any] = lambda value: value
    unit: Unit | None = None
    """Where `show` changes that of the attribute."""


def _if_number(convert: Callable[[float], object]) -> Callable[[Any], Any]:
    return lambda value: convert(value) if type(value) in (int, float) and abs(value) < LARGEST else value


def _first_word(value: Any) -> Any:
    return value.partition(" ")[0] if isinstance(value, str) else value


def _version(value: Any) -> Any:
    found = re.match(r"\$CondorVersion:\s*(\S+)", value) if isinstance(value, str) else None
    return found[1] if found else value


GPU_COLUMNS = (
    Column("Factory", "GLIDEIN_Factory"),
    Column("GWMS Entry", "GLIDEIN_Entry_Name"),
    Column("GWMS Site", "GLIDEIN_Site"),
    Column("GWMS Resource", "GLIDEIN_ResourceName"),
    Column("CE", "GLIDEIN_Gatekeeper", _first_word),
    Column("Slot Name", "Name"),
    Column("Batch SW", "GLIDEIN_SiteWMS"),
    Column(
        "Max Glidein Hours",
        "GLIDEIN_Max_Walltime",
        _if_number(lambda seconds: seconds / 3600),
        Unit("duration", 3600),
    ),
    Column("HTCSS Version", "CondorVersion", _version),
    Column("Slot Type", "SlotType"),
    Column("State", "State"),
    Column("Activity", "Activity"),
    Column("OS", "OpSysAndVer"),
    Column("Arch", "Arch"),
    Column("Host CPUs", "DetectedCpus"),
    Column("Glidein CPUs", "TotalCpus", _if_number(int)),
    Column("Slot CPUs", "Cpus"),
    Column("Glidein GPUs", "TotalGPUs"),
    Column("Slot GPUs", "GPUs"),
    Column("GPU Capability", "GPUs_Capability"),
    Column("GPU Memory", "GPUs_GlobalMemoryMb"),
    Column("Host Memory", "DetectedMemory"),
    Column("Glidein Memory", "TotalMemory"),
    Column("Slot Memory", "Memory"),
    Column("Glidein Disk", "TotalDisk"),
    Column("Slot Disk", "Disk"),
    Column("MIPS", "Mips"),
    Column("HTCSS Has Singularity", "HasSingularity"),
    Column("Glidein Has Singularity", "HAS_SINGULARITY"),
    Column("Singularity Version", "SingularityVersion"),
    Column("Singularity Mode", "SINGULARITY_MODE"),
    Column("File Transfer Plugins", "HasFileTransferPluginMethods"),
    Column("OSDF Plugin Version", "OSDF_PLUGIN_VERSION"),
    Column("CVMFS connect", "HAS_CVMFS_connect_opensciencegrid_org"),
    Column("CVMFS OASIS", "HAS_CVMFS_oasis_opensciencegrid_org"),
    Column("CVMFS Stash", "HAS_CVMFS_stash_osgstorage_org"),
    Column("Accounting Group", "AccountingGroup"),
)


def columns_of(words: Iterable[str]) -> list[Column]:
    """Each word is `Attr` or `Heading=Attr`."""
    parts = (word.rpartition("=") for word in words)
    return [Column((heading or attribute).strip(), attribute.strip()) for heading, _, attribute in parts]


def slot_rows(ads: Iterable[Ad], columns: Sequence[Column]) -> Iterator[list[Any]]:
    """A missing value is None."""
    for ad in ads:
        values = {name.lower(): value for name, value in ad.items()}
        yield [column.show(values.get(column.attribute.lower())) for column in columns]
