"""How far back the record logs reach."""

import msgspec

from condorbus.common.bus import Bus
from condorbus.common.bus.base import Log, NoLogError
from condorbus.common.errors import AccessDeniedError
from condorbus.common.messages.topics import LOGS


class LogHealth(msgspec.Struct):
    log: str
    entries: int | None = None
    """A few more than it has messages."""
    oldest_at: float | None = None
    problem: str = ""


def log_health(bus: Bus) -> list[LogHealth]:
    return [_health(bus.log(each)) for each in LOGS]


def _health(log: Log) -> LogHealth:
    try:
        first, last = log.first(), log.last()
    except NoLogError:
        return LogHealth(log.name, problem="not declared")
    except AccessDeniedError:
        return LogHealth(log.name, problem="this account may not read it")
    return LogHealth(log.name, last.offset - first.offset + 1, first.at)
