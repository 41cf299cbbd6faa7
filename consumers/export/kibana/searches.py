"""The data views, and the everyday searches. Queries are in Lucene's syntax, which every version reads."""

from typing import NamedTuple


class View(NamedTuple):
    name: str
    pattern: str
    """Without the namespace."""
    dated: bool = True
    """If not, it holds what is alive now, which the time picker must not cut down."""


class Search(NamedTuple):
    name: str
    title: str
    view: View
    query: str
    columns: str
    largest_first: str


SLOTS = View("slots", "current-slot", dated=False)
JOBS = View("jobs", "current-job", dated=False)
SCHEDDS = View("schedds", "current-schedd", dated=False)
HISTORY = View("history", "records-history-*")
JOB_EVENTS = View("job-events", "records-job_event-*")
SLOT_SUMMARIES = View("slot-summaries", "summary-slots-*")
JOB_SUMMARIES = View("job-summaries", "summary-jobs-*")
EVENTS = View("events", "events-*")
POLLS = View("polls", "events-*", dated=False)
"""The last good poll may be from before the time range."""
LATEST = View("latest", "state", dated=False)
VIEWS = (
    *(SLOTS, JOBS, SCHEDDS, HISTORY, JOB_EVENTS, SLOT_SUMMARIES, JOB_SUMMARIES, EVENTS, POLLS, LATEST),
    View("all-current", "current-*", dated=False),
    View("slot-samples", "samples-slot-*"),
    View("job-samples", "samples-job-*"),
    View("host-map", "hostmap", dated=False),
)

NO_BACKFILL = "NOT BackfillSlot:true"
IN_SERVICE = "NOT Offline:true AND NOT Absent:true"
AVAILABLE = f"{NO_BACKFILL} AND {IN_SERVICE} AND NOT SlotBrokenReason:*"
ON_SLOTS = "NOT JobUniverse:(7 OR 12) AND NOT CountsAs:routed"
_JOB = "pool Owner ScheddName job_id"
SEARCHES = {
    search.name: search
    for search in (
        Search(
            "held",
            "Why are my jobs held?",
            JOBS,
            "Status:Held",
            f"{_JOB} HoldReasonName HoldReason",
            "EnteredCurrentStatus",
        ),
        Search(
            "idle-gpus",
            "Which GPUs are idle?",
            SLOTS,
            f"State:Unclaimed AND GPUs:>0 AND {AVAILABLE}",
            "pool Machine site gpu_model GPUs Cpus Memory",
            "GPUs",
        ),
        Search(
            "wasted-memory",
            "Who wastes memory?",
            HISTORY,
            "Outcome:succeeded AND RequestMemory:>=8192 AND MemoryMB:<2048",
            f"{_JOB} RequestMemory MemoryMB WallClockHr",
            "RequestMemory",
        ),
        Search(
            "wasted-cores",
            "Who leaves cores unused?",
            HISTORY,
            "CpuEff:<0.25 AND CoreHr:>1",
            f"{_JOB} RequestCpus CpuEff CoreHr",
            "CoreHr",
        ),
        Search(
            "failed",
            "Which jobs failed, and where?",
            HISTORY,
            "Outcome:failed",
            f"{_JOB} ExitCode ExitSignal site StartdName",
            "@timestamp",
        ),
        Search(
            "waiting",
            "Which jobs have waited for over a day?",
            JOBS,
            "Status:Idle AND EnteredCurrentStatus:{* TO now-1d}",
            f"{_JOB} RequestCpus RequestMemory RequestGPUs EnteredCurrentStatus",
            "RequestCpus",
        ),
        Search(
            "restarted",
            "Which jobs keep restarting?",
            JOBS,
            "NumJobStarts:>3",
            f"{_JOB} Status NumJobStarts BadputCoreHr",
            "NumJobStarts",
        ),
        Search(
            "room",
            "Where is there room for a large job?",
            SLOTS,
            f"State:Unclaimed AND Cpus:>=8 AND Memory:>=32768 AND {AVAILABLE}",
            "pool Machine site Cpus Memory Disk",
            "Cpus",
        ),
        Search(
            "busy-schedds",
            "Which schedds are struggling?",
            SCHEDDS,
            "RecentDaemonCoreDutyCycle:>0.9",
            "pool Name RecentDaemonCoreDutyCycle TotalRunningJobs TotalIdleJobs",
            "RecentDaemonCoreDutyCycle",
        ),
        Search(
            "failed-polls",
            "What could not be read?",
            EVENTS,
            "kind:poll AND ok:false",
            "pool ad_kind scope error",
            "@timestamp",
        ),
    )
}
