"""The unit of each attribute that has one, for reading `16G` in a query and for showing values to people."""

import re
from typing import Literal, NamedTuple

from .catalogue import ATTRIBUTES
from .jobevents import EVENT_FIELDS, JOB_EVENT


class Unit(NamedTuple):
    of: Literal["size", "duration", "date", "effort", "share", "change", "money"]
    """`effort` is time on several cores or GPUs at once."""
    worth: int
    """In bytes or seconds."""


DATE = Unit("date", 1)
_BY_NAME = {
    Unit("size", 1): r"bytes(sent|recvd)|.*bytes(lastrun|total)?(?<!kbytes)",
    Unit(
        "size", 1 << 10
    ): r"(request|total|totalslot|totalinuse|detected|child)?disk|diskprovisioned|.*(kb|kbytes)"
    r"|(monitorself)?(diskusage|imagesize|residentsetsize|executablesize)(_raw)?|(total)?virtualmemory",
    Unit(
        "size", 1 << 20
    ): r"(request|total|totalslot|totalinuse|detected|child)?memory|memoryprovisioned|.*mbs?"
    r"|(gpus)?memoryusage|devicegpusmemorypeakusage",
    Unit("duration", 1): r"(last)?remotewallclocktime|(cumulative)?(remote|local)(user|sys)cpu|.*duration0?"
    r"|(committed|cumulative)(slot|suspension|transfer)?time|totaltime.*|total(claim|job)(run|suspend)time"
    r"|.*seconds|(console|keyboard)idle|monitorselfage|maxjobretirementtime|retirementtimeremaining"
    r"|(job|machine)maxvacatetime|glidein_(max_walltime|max_idle|job_max_time)",
    Unit("duration", 60): r".*mins",
    Unit("duration", 3600): r"(wallclock|badput|wait)hr|queuehrs",
    Unit("effort", 3600): r"((used)?(core|gpu)|cputime|badputcore|jobunit)hr",
}


def unit_of(name: str, kind: str = "") -> Unit | None:
    lower = name.lower()
    if kind == JOB_EVENT and EVENT_FIELDS.get(lower) == "date":
        return DATE
    if lower == "@timestamp" or (lower in ATTRIBUTES and ATTRIBUTES[lower].type == "date"):
        return DATE
    return next((unit for unit, names in _BY_NAME.items() if re.fullmatch(names, lower)), None)
