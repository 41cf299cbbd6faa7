"""What the dashboards show. Totals follow the rules of `summary`, so that the two agree."""

from typing import Literal, NamedTuple

from .searches import (
    AVAILABLE,
    EVENTS,
    HISTORY,
    IN_SERVICE,
    JOB_EVENTS,
    JOB_SUMMARIES,
    JOBS,
    LATEST,
    NO_BACKFILL,
    ON_SLOTS,
    POLLS,
    SEARCHES,
    SLOT_SUMMARIES,
    SLOTS,
    Search,
    View,
)


class Metric(NamedTuple):
    label: str
    how: Literal["count", "sum", "avg", "max"] = "count"
    field: str = ""


class Panel(NamedTuple):
    """`line` and `columns` run over time, with a series for each value of `by`."""

    shape: Literal["number", "bars", "table", "line", "columns"]
    title: str
    view: View
    query: str
    metrics: tuple[Metric, ...]
    by: tuple[str, ...] = ()
    counts: str = ""
    """Follows the title where the panel cannot keep a rule of `usage`."""

    @property
    def full_title(self) -> str:
        return f"{self.title} ({self.counts})" if self.counts else self.title


class Dashboard(NamedTuple):
    name: str
    title: str
    days: int
    """The time range that it opens with."""
    rows: tuple[tuple[Panel | Search, ...], ...]


def _sum(label: str, field: str) -> Metric:
    return Metric(label, "sum", field)


def _trend(title: str, view: View, **figures: str) -> Panel:
    """A summary's rows are gauges, so they are averaged, and each pool keeps its own line."""
    metrics = tuple(Metric(label, "avg", figure) for label, figure in figures.items())
    return Panel("line", title, view, "by:total AND complete:true", metrics, ("pool",))


def _age(kind: str) -> Panel:
    """An ad that stays the same is not written again, so only the polls tell how old the ads are."""
    last = (Metric("Last read", "max", "@timestamp"),)
    return Panel(
        "table",
        f"When the {kind} ads below were last read",
        POLLS,
        f"kind:poll AND ok:true AND ad_kind:{kind}",
        last,
        ("pool", "scope"),
    )


_WHOLE = "each finished job whole, on the day it ended"
_CLAIMED = f"State:Claimed AND {NO_BACKFILL} AND {IN_SERVICE}"
_IDLE = f"State:(Unclaimed OR Drained) AND {AVAILABLE}"
_CORES, _GPUS, _JOBS = (_sum("Cores", "Cpus"),), (_sum("GPUs", "GPUs"),), (Metric("Jobs"),)
_WITH_GPUS = f"GPUs:>0 AND {NO_BACKFILL}"
_WAITING, _RUNNING, _HELD = (f"JobStatus:{each} AND {ON_SLOTS}" for each in ("1", "(2 OR 6)", "5"))
_HOURS = (
    *_JOBS,
    _sum("Core hours", "CoreHr"),
    _sum("GPU hours", "GpuHr"),
    _sum("Badput core hours", "BadputCoreHr"),
)
_EFFICIENCY = (
    *_JOBS,
    Metric("Mean CPU efficiency", "avg", "CpuEff"),
    Metric("Mean MB asked for", "avg", "ReservedMemoryMB"),
    Metric("Mean MB used", "avg", "MemoryMB"),
)
_POLLS, _FAILED = "kind:poll AND ok:true", "kind:poll AND ok:false"

_POOL = (
    (_age("slot"),),
    (
        Panel("number", "In the pool", SLOTS, NO_BACKFILL, (*_CORES, *_GPUS, Metric("Slots"))),
        Panel("number", "Claimed", SLOTS, _CLAIMED, (*_CORES, _sum("MB of memory", "Memory"))),
        Panel("number", "Unclaimed or drained", SLOTS, _IDLE, (*_CORES, _sum("MB of memory", "Memory"))),
    ),
    (
        _trend("Cores over time", SLOT_SUMMARIES, All="cpus", Claimed="claimed_cpus"),
        _trend("Idle cores that no job can use", SLOT_SUMMARIES, Cores="unusable_cpus"),
    ),
    (
        Panel("bars", "Cores by state", SLOTS, NO_BACKFILL, _CORES, ("State",)),
        Panel("bars", "Cores by site", SLOTS, NO_BACKFILL, _CORES, ("site",)),
        Panel("table", "Claimed cores by user", SLOTS, _CLAIMED, _CORES, ("EndUser",)),
    ),
)
_GPU = (
    (_age("slot"), _age("job")),
    (
        Panel("number", "GPUs claimed", SLOTS, _CLAIMED, _GPUS),
        Panel("number", "GPUs idle", SLOTS, _IDLE, _GPUS),
        Panel(
            "number", "GPUs that waiting jobs ask for", JOBS, _WAITING, (_sum("GPUs", "TotalRequestGPUs"),)
        ),
    ),
    (_trend("GPUs over time", SLOT_SUMMARIES, All="gpus", Claimed="claimed_gpus"),),
    (
        Panel("bars", "GPUs by model", SLOTS, _WITH_GPUS, _GPUS, ("gpu_model",)),
        Panel("bars", "Idle GPUs by model", SLOTS, f"GPUs:>0 AND {_IDLE}", _GPUS, ("gpu_model",)),
        Panel("table", "Claimed GPUs by user", SLOTS, f"GPUs:>0 AND {_CLAIMED}", _GPUS, ("EndUser",)),
    ),
    (SEARCHES["idle-gpus"],),
)
_LIVE_JOBS = (
    (_age("job"),),
    (
        Panel("number", "Running", JOBS, _RUNNING, (*_JOBS, _sum("Cores", "ReservedCpus"))),
        Panel("number", "Idle", JOBS, _WAITING, (*_JOBS, _sum("Cores", "TotalRequestCpus"))),
        Panel("number", "Held", JOBS, _HELD, _JOBS),
    ),
    (_trend("Jobs over time", JOB_SUMMARIES, Running="running", Idle="idle", Held="held"),),
    (
        Panel("bars", "Running jobs by user", JOBS, _RUNNING, _JOBS, ("EndUser",)),
        Panel("bars", "Idle jobs by user", JOBS, _WAITING, _JOBS, ("EndUser",)),
        Panel("table", "Jobs by schedd", JOBS, ON_SLOTS, _JOBS, ("ScheddName",)),
    ),
    (
        Panel("table", "Held jobs by reason code", JOBS, _HELD, _JOBS, ("HoldReasonCode", "HoldReasonName")),
        Panel("table", "Held jobs by cause", JOBS, _HELD, _JOBS, ("HoldCause", "EndUser")),
    ),
    (SEARCHES["held"],),
)
_HISTORY = (
    (
        Panel("number", "Finished", HISTORY, ON_SLOTS, _HOURS, counts=_WHOLE),
        Panel("number", "Failed", HISTORY, f"Outcome:failed AND {ON_SLOTS}", _JOBS),
        Panel("number", "Not counted in full", HISTORY, f"Uncounted:* AND {ON_SLOTS}", _JOBS),
    ),
    (
        Panel("columns", "Core hours by project", HISTORY, ON_SLOTS, _HOURS[1:2], ("ProjectName",), _WHOLE),
        Panel("columns", "Jobs by outcome", HISTORY, ON_SLOTS, _JOBS, ("Outcome",)),
    ),
    (
        Panel("table", "Hours by user", HISTORY, ON_SLOTS, (*_HOURS[1:], *_JOBS), ("EndUser",), _WHOLE),
        Panel(
            "table",
            "Efficiency by user",
            HISTORY,
            ON_SLOTS,
            _EFFICIENCY,
            ("EndUser",),
            "means of finished jobs, not weighted by hours",
        ),
    ),
    (
        Panel(
            "bars",
            "Badput by site",
            HISTORY,
            ON_SLOTS,
            _HOURS[3:],
            ("site",),
            "all of a job's badput at its last site",
        ),
        SEARCHES["wasted-memory"],
    ),
)
_ANY_EVENT, _HOLDS, _EVENTS = "event:*", "event:held", (Metric("Events"),)
_JOB_EVENTS = (
    tuple(
        Panel("number", name.capitalize(), JOB_EVENTS, f"event:{name}", _EVENTS)
        for name in ("submitted", "started", "evicted", "held")
    ),
    (
        Panel("columns", "Events over time", JOB_EVENTS, _ANY_EVENT, _EVENTS, ("event",)),
        Panel("columns", "Holds over time", JOB_EVENTS, _HOLDS, _EVENTS, ("HoldReasonName",)),
    ),
    (
        Panel(
            "table", "Holds by cause", JOB_EVENTS, _HOLDS, _EVENTS, ("HoldReasonName", "HoldCause", "EndUser")
        ),
    ),
    (
        Panel("bars", "Holds by user", JOB_EVENTS, _HOLDS, _EVENTS, ("EndUser",)),
        Panel("bars", "Evictions by machine", JOB_EVENTS, "event:evicted", _EVENTS, ("StartdName",)),
    ),
)
_PIPELINE = (
    (
        Panel("table", "Last poll", LATEST, "kind:poll", (Metric("At", "max", "@timestamp"),), ("pool",)),
        Panel(
            "table", "Sources that failed", EVENTS, _FAILED, (Metric("Polls"),), ("pool", "ad_kind", "scope")
        ),
        Panel(
            "table",
            "Gaps reported",
            EVENTS,
            "kind:gap AND NOT closed:true",
            (Metric("Gaps"),),
            ("scope", "reason"),
        ),
    ),
    (
        Panel("columns", "Failed polls", EVENTS, _FAILED, (Metric("Polls"),), ("pool",)),
        Panel("line", "Longest poll", EVENTS, _POLLS, (Metric("Seconds", "max", "seconds"),), ("ad_kind",)),
    ),
    (SEARCHES["failed-polls"],),
)
DASHBOARDS = (
    Dashboard("pool", "Pool", 1, _POOL),
    Dashboard("gpus", "GPUs", 1, _GPU),
    Dashboard("jobs", "Live jobs", 1, _LIVE_JOBS),
    Dashboard("events", "Job events and holds", 1, _JOB_EVENTS),
    Dashboard("history", "History and efficiency", 30, _HISTORY),
    Dashboard("pipeline", "Pipeline health", 1, _PIPELINE),
)
