"""Whether a history can have rotated records away, since it was empty or ever, by the daemon's own settings."""

from collections.abc import Iterator

from condorbus.common.system import clock
from condorbus.common.units import MIB
from condorbus.producers.sources.connect import connect

from .steps import Request

DEFAULT_BYTES = 20 * MIB
DEFAULT_ROTATIONS = 2
_PERIODS = {"ROTATE_HISTORY_DAILY": 86400, "ROTATE_HISTORY_MONTHLY": 28 * 86400}


def may_have_rotated(request: Request, size: int) -> Iterator[bool]:
    """Runs in a worker. A daemon deletes a file only when it has as many rotated ones as it may keep."""

    def setting(name: str) -> str:
        return daemons.setting(request.place, name) if request.place.address else ""

    def number(name: str, default: int) -> int:
        return int(value) if (value := setting(name)).isdecimal() else default

    daemons = connect()
    prefix = "MAX_EPOCH_HISTORY" if request.reading.kind.name in ("epoch", "transfer") else "MAX_HISTORY"
    rotations = number(f"{prefix}_ROTATIONS", DEFAULT_ROTATIONS)
    # A rotated file is short of its limit by up to a record, and `size` is an estimate.
    yield size >= rotations * number(f"{prefix}_LOG", DEFAULT_BYTES) / 2 or any(
        clock.now() - request.empty_at >= rotations * seconds and setting(name).lower() == "true"
        for name, seconds in _PERIODS.items()
    )
