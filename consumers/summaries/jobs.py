"""The `jobs` summary: what is in the queues, for how long, and which jobs deserve a look."""

import heapq
from bisect import bisect_left
from collections.abc import Iterable
from itertools import product

import msgspec

from condorbus.common.ads.derived import Groups
from condorbus.common.ads.jobs import HELD, IDLE, RUNNING, TRANSFERRING_OUTPUT, job_id, schedd_name
from condorbus.common.ads.values import Ad, amount, date, number, text
from condorbus.consumers.documents.jobfields import HOUR, current_run, job_fields, nodes_of, request

from .figures import TOTAL, Sums, add_up, rows_for, rows_of

DIMENSIONS = ("schedd", "user", "owner", "group", "project", "site", "resource", "hold_reason")
BINS = {
    "5m": 300,
    "1h": HOUR,
    "4h": 4 * HOUR,
    "8h": 8 * HOUR,
    "1d": 24 * HOUR,
    "2d": 48 * HOUR,
    "1w": 168 * HOUR,
}
LONG_RUN = 48 * HOUR
MAX_STARTS = 3
WORST = 5
_STATES: dict[float | None, str] = {
    IDLE: "idle",
    RUNNING: "running",
    TRANSFERRING_OUTPUT: "running",
    HELD: "held",
}
_BIN_NAMES, _BIN_ENDS = (*BINS, "older"), tuple(BINS.values())
_TROUBLES = ("long_running", "past_limit", "restarted")
_COUNTS = ("jobs", "idle", "running", "held", "other")
_FIGURES = (
    *_COUNTS,
    *(f"{apart}_{name}" for apart in ("local", "routed") for name in _COUNTS),
    *("unmaterialized", "uncounted"),
    *(f"{state}_{name}" for state in ("idle", "running", "held") for name in _BIN_NAMES),
    *("idle_cpus", "idle_gpus", "reserved_cpus"),
    *(f"requested_{name}" for name in ("cpus", "gpus", "memory_mb", "disk_kb")),
    *("used_cpus", "used_memory_mb", "used_disk_kb", "core_hours"),
    *_TROUBLES,
)


class JobSums(msgspec.Struct):
    """What some jobs came to. Those of several schedds merge, and each can be stored."""

    sums: Sums = {}
    worst: dict[str, list[tuple[float, str]]] = {}
    """By `TROUBLE#BY#KEY`, the jobs that have most of it."""
    examples: dict[str, str] = {}

    def merge(self, other: "JobSums") -> None:
        for row, figures in other.sums.items():
            add_up(self.sums, [row], figures)
        for name, worst in other.worst.items():
            self.rank(name, worst)
        self.examples = other.examples | self.examples

    def rank(self, name: str, jobs: list[tuple[float, str]]) -> None:
        self.worst[name] = heapq.nlargest(WORST, self.worst.get(name, []) + jobs)

    def rows(self) -> list[Ad]:
        every: dict[str, dict[str, float]] = {TOTAL: {}} | self.sums
        figures = {
            row: {name: sums.get(name, 0) for name in _FIGURES}
            | {f"{name}_ids": [job for _, job in self.worst.get(f"{name}#{row}", [])] for name in _TROUBLES}
            | {"example": self.examples.get(row)}
            for row, sums in every.items()
        }
        return rows_of(figures, DIMENSIONS)


class JobTally:
    """`observed_at` is the clock for ads that have none."""

    def __init__(self, observed_at: float, schedd: str, groups: Groups, factories: Iterable[Ad]) -> None:
        self._observed_at = observed_at
        self._schedd = schedd
        self._groups = groups
        # An empty queue still has its row.
        self.sums = JobSums({f"schedd#{schedd}": {}} if schedd else {})
        for ad in factories:
            rows = rows_for(self._keys(ad, job_fields(ad, "job", observed_at, groups), "other"))
            add_up(self.sums.sums, rows, {"unmaterialized": amount(ad, "unmaterialized") or 0})

    def add(self, ad: Ad) -> None:
        now = date(ad, "ServerTime") or self._observed_at
        state = _STATES.get(number(ad, "JobStatus"), "other")
        fields = job_fields(ad, "job", now, self._groups)
        rows = rows_for(self._keys(ad, fields, state))
        if (role := fields["CountsAs"]) == "job":
            troubles = _troubles(ad, state, now) if "WallClockHr" in fields or state != "running" else {}
            figures = _figures(ad, fields, state, now) | dict.fromkeys(troubles, 1)
        else:
            figures, troubles = {f"{role}_jobs": 1, f"{role}_{state}": 1}, {}
        add_up(self.sums.sums, rows, figures)
        for (name, badness), row in product(troubles.items(), rows):
            self.sums.rank(f"{name}#{row}", [(badness, job_id(ad, self._schedd) or "")])
        if state == "held" and (reason := text(ad, "HoldReason")):
            self.sums.examples.setdefault(rows[-1], reason[:300])

    def rows(self) -> list[Ad]:
        return self.sums.rows()

    def _keys(self, ad: Ad, fields: Ad, state: str) -> dict[str, str | None]:
        keys = {
            "schedd": self._schedd or schedd_name(ad),
            "user": fields.get("EndUser"),
            "owner": text(ad, "Owner"),
            "group": fields["group"],
            "project": text(ad, "ProjectName"),
            "site": fields.get("site"),
            "resource": fields.get("GlideinResource"),
        }
        if state == "held":
            code = number(ad, "HoldReasonCode")
            keys["hold_reason"] = None if code is None else f"{code:.0f}"
        return keys


def _figures(ad: Ad, fields: Ad, state: str, now: float) -> dict[str, float]:
    figures: dict[str, float | None] = {"jobs": 1, state: 1, "uncounted": int("Uncounted" in fields)}
    if state != "other" and (entered := date(ad, "EnteredCurrentStatus")):
        figures[f"{state}_{_BIN_NAMES[bisect_left(_BIN_ENDS, now - entered)]}"] = 1
    cpus, gpus = fields.get("TotalRequestCpus"), fields.get("TotalRequestGPUs")
    if state == "idle":
        figures.update(idle_cpus=cpus, idle_gpus=gpus)
    elif state == "running":
        nodes, cores = nodes_of(ad) or 0, fields.get("ReservedCpus", 0)
        figures.update(
            reserved_cpus=cores,
            requested_cpus=cpus,
            requested_gpus=gpus,
            requested_memory_mb=fields.get("ReservedMemoryMB"),
            requested_disk_kb=(request(ad, "Disk") or 0) * nodes,
            used_cpus=fields["CpuEff"] * cores if "CpuEff" in fields else amount(ad, "CpusUsage"),
            # The ad of a parallel job tells what one node uses.
            used_memory_mb=(amount(fields, "MemoryMB") or 0) * nodes,
            used_disk_kb=(amount(ad, "DiskUsage_RAW") or 0) * nodes,
            core_hours=fields.get("CoreHr"),
        )
    return {name: value for name, value in figures.items() if value}


def _troubles(ad: Ad, state: str, now: float) -> dict[str, float]:
    """What is amiss with the job, and how badly."""
    found = {}
    if (starts := number(ad, "NumJobStarts") or 0) > MAX_STARTS:
        found["restarted"] = starts
    if state == "running" and (run := current_run(ad, now)):
        limits = ((number(ad, "MaxWallTimeMins") or 0) * 60, number(ad, "AllowedExecuteDuration") or 0)
        if run > LONG_RUN:
            found["long_running"] = run
        if run > (limit := min((limit for limit in limits if limit > 0), default=run)):
            found["past_limit"] = run - limit
    return found
