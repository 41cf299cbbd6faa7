"""The latest summaries, with the query that finds the ads behind each figure."""

from msgspec.structs import replace

from condorbus.common.ads.derived import NONE
from condorbus.common.ads.holds import HOLD_NAMES
from condorbus.common.ads.measures import Unit
from condorbus.common.ads.values import Ad
from condorbus.common.config.loading import unknown
from condorbus.consumers.engine.result import Column, Result, columns_in
from condorbus.consumers.health.doubts import joined
from condorbus.consumers.reports.summary.past import DIMENSIONS
from condorbus.consumers.reports.summary.question import Summary, coverage_of_summary
from condorbus.consumers.summaries.slots import MIN_DISK_KB, MIN_MEMORY_MB
from condorbus.consumers.web.drilldown import equal, to_named
from condorbus.consumers.web.link import Link
from condorbus.consumers.web.page import Page
from condorbus.consumers.web.request import Request

from .reports import as_table

_OWN = "BackfillSlot=!=true"
_IN_SERVICE = f"{_OWN} and Offline=!=true and Absent=!=true"
_CLAIMED = f"State=Claimed and {_IN_SERVICE}"
_IDLE = f"State in (Unclaimed, Drained) and SlotBrokenReason=undefined and {_IN_SERVICE}"
_UNUSABLE = (
    f"Cpus>0 and {_IDLE} and (Draining or State=Drained or GLIDEIN_ToRetire<MyCurrentTime"
    f" or GLIDEIN_ToRetire<LastHeardFrom or Memory<{MIN_MEMORY_MB} or Disk<{MIN_DISK_KB})"
)
_JOB = "CountsAs=job"
FIGURES = {
    "slots": {
        "cpus": ("cores", _OWN),
        "claimed_cpus": ("claimed", _CLAIMED),
        "idle_cpus": ("idle", f"Cpus>0 and {_IDLE}"),
        "unusable_cpus": ("unusable", _UNUSABLE),
        "gpus": ("GPUs", f"GPUs>0 and {_OWN}"),
        "claimed_gpus": ("claimed", f"GPUs>0 and {_CLAIMED}"),
        "idle_gpus": ("idle", f"GPUs>0 and {_IDLE}"),
    },
    "jobs": {
        "jobs": ("jobs", _JOB),
        "running": ("running", f"JobStatus in (2, 6) and {_JOB}"),
        "idle": ("idle", f"Status=Idle and {_JOB}"),
        "held": ("held", f"Status=Held and {_JOB}"),
    },
    "schedds": {
        "running": ("running", "JobStatus in (2, 6)"),
        "idle": ("idle", "Status=Idle"),
        "held": ("held", "Status=Held"),
    },
}
"""Each figure's heading, and the query for the ads that it adds up."""
_ATTRIBUTES = {
    "slots": {
        "state": "State",
        "slot_type": "SlotType",
        "project": "ProjectName RemoteProject",
        "os": "OpSysAndVer OpSys",
    },
    "jobs": {
        "schedd": "ScheddName",
        "project": "ProjectName",
        "owner": "Owner",
        "hold_reason": "HoldReasonCode",
    },
    "schedds": {"schedd": "ScheddName"},
}
"""Where a dimension is no field: it is the first of these that an ad has."""
_MEMBERS = {"gpu_model": "GPUs>0", "hold_reason": "Status=Held"}
"""Only these ads have a row in that dimension."""
_SHOWN = {
    ("slots", "gpu_model"): "gpus claimed_gpus idle_gpus",
    ("slots", "user"): "claimed_cpus claimed_gpus",
    ("jobs", "hold_reason"): "held",
}
_HEADINGS = {("slots", "user"): {"claimed_cpus": "cores", "claimed_gpus": "GPUs"}}


def summary(request: Request, link: Link) -> Page:
    """The rows of `condorbus summary` for `slots`, `jobs` or `schedds`, by one dimension; or all its rows."""
    if not link.subject:
        return as_table(request, link, request.question(link, Summary))
    kind, by = link.subject, link.by or "total"
    if kind not in FIGURES:
        raise unknown("summary", kind, FIGURES)
    if by not in ("total", *DIMENSIONS[kind]):
        raise unknown("dimension", by, ("total", *DIMENSIONS[kind]))
    question, data = request.question(link, Summary), request.dataset(link)
    every = [
        row for row in replace(question, with_totals=True, by=(by,)).answer(data).rows if row["kind"] == kind
    ]
    headings = _HEADINGS.get((kind, by), {})
    figures = _SHOWN.get((kind, by), " ".join(FIGURES[kind])).split()
    rows = [row for row in every if row["by"] == by and (not headings or row["key"] != NONE)]
    rows.sort(key=lambda row: -(row.get(figures[0]) or 0))
    if by == "hold_reason":
        rows = [
            row | {"name": HOLD_NAMES.get(int(row["key"])) if row["key"].isdecimal() else None}
            for row in rows
        ]
    totals = [row for row in every if row["by"] == "total"]
    coverage = joined(coverage_of_summary(data, row, is_past=bool(link.at)) for row in totals)
    result = request.paged(link, rows, Result(columns=columns_in(rows)).covered_by(coverage))
    columns = [Column("pool")] * (len(totals) > 1) + [Column("key", "code" if by == "hold_reason" else by)]
    columns += [Column("name"), Column("example")] * (by == "hold_reason")
    columns += [Column(name, headings.get(name, FIGURES[kind][name][0]), is_figure=True) for name in figures]
    columns += [Column("duty_cycle", "duty cycle", Unit("share", 1), True)] * (kind == "schedds")

    def link_of(row: Ad, name: str) -> Link | None:
        if name == "key" and by in ("user", "owner", "schedd") and row["key"] != NONE:
            return to_named(link, {by: row["key"]}, by)
        return behind(link, row, name) if name in ("key", *figures) else None

    return Page(f"{kind.capitalize()} by {by.replace('_', ' ')}", result, columns=columns, link_of=link_of)


def behind(link: Link, row: Ad, figure: str) -> Link:
    """The ads that a figure of this row adds up. Any other name gives all the ads of the row."""
    kind, by, key = row["kind"], row["by"], row["key"]
    where = [FIGURES[kind][figure][1]] if figure in FIGURES[kind] else []
    if by != "total":
        names = (_ATTRIBUTES[kind].get(by) or by).split()
        value = None if key == NONE and by != "group" else int(key) if by == "hold_reason" else key
        lacks = [equal(name, None) for name in names]
        firsts = [" and ".join([*lacks[:at], equal(name, value)]) for at, name in enumerate(names)]
        where.insert(0, " and ".join(lacks) if value is None else " or ".join(firsts))
    if (member := _MEMBERS.get(by)) and not where[-1].startswith(member):
        where.append(member)
    pool = () if kind == "schedds" else (row["pool"],)
    return link.to("query", "slot" if kind == "slots" else "job", where=tuple(where), pool=pool)
