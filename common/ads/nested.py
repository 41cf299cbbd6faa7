"""The well-known members of the well-known nested ads. Only these are indexed, so a mapping cannot grow."""

from .catalogue import FieldType, typed
from .holds import HOLD_NAMES, VACATE_NAMES

# HTCondor writes a plugin's protocol in capitals.
_PROTOCOLS = "Cedar OSDF PELICAN STASH HTTP HTTPS DAV DAVS S3 GS FTP FILE"
_FIGURES = "FilesCountTotal FilesCountLastRun SizeBytesTotal SizeBytesLastRun"
_TRANSFERS: dict[str, FieldType] = {
    f"{protocol}{figure}": "double" for protocol in _PROTOCOLS.split() for figure in _FIGURES.split()
}

NESTED: dict[str, dict[str, FieldType]] = {
    "TransferInputStats": _TRANSFERS,
    "TransferOutputStats": _TRANSFERS,
    "NumHoldsByReason": dict.fromkeys(HOLD_NAMES.values(), "double"),
    "NumVacatesByReason": dict.fromkeys(VACATE_NAMES.values(), "double"),
    "AvailableGPUs": typed(
        # A keyword takes true and false too, whereas a boolean field would refuse a document for a stray text.
        keyword="Id DeviceName DeviceUuid DevicePciBusId NvidiaDriver ECCEnabled",
        double="Capability GlobalMemoryMb DriverVersion MaxSupportedVersion ClockMhz ComputeUnits CoresPerCU",
    ),
}
