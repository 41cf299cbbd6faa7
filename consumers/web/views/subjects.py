"""The pages of a user, a batch, a machine and a schedd. Each is made of other views, narrowed to its subject."""

from condorbus.common.errors import UsageError
from condorbus.consumers.engine.result import Column, Result
from condorbus.consumers.reports.query.question import Query
from condorbus.consumers.reports.why.lookup import find_jobs
from condorbus.consumers.web import drilldown
from condorbus.consumers.web.drilldown import equal
from condorbus.consumers.web.link import Link
from condorbus.consumers.web.page import Page, Part
from condorbus.consumers.web.request import Request

from .lists import listed

LATELY = "30d"
_DAG = {
    "DAG_NodesTotal": "nodes",
    "DAG_NodesDone": "done",
    "DAG_NodesQueued": "queued",
    "DAG_NodesFailed": "failed",
}


def user(request: Request, link: Link) -> Page:
    """A user's jobs, slots and usage, in `parts`. A `name` without a domain means any, or else the `owner`."""
    users = [] if link.owner else _users_named(request, link, _name(link))
    if not users:
        name = link.owner or link.name
        return _of_jobs(request, link, f"Account {name}", (equal("Owner", name),), "JobBatchName")
    where = (" or ".join(equal("user", each) for each in users),)
    page = _of_jobs(request, link, f"User {link.name}", where, "JobBatchName")
    if any(row["by"] == "user" and row["key"] in users for row in request.summaries(link, "slots")):
        page.parts.insert(4, listed(request, "Claimed slots", link.to("query", "slot", where=where)))
    return page


def _users_named(request: Request, link: Link, name: str) -> list[str]:
    if "@" in name:
        return [name, name.partition("@")[0]]
    groups = (
        Query(kind=kind, by=("user",)).answer(request.dataset(link)).rows for kind in ("job", "history")
    )
    known = {str(row["user"]) for rows in groups for row in rows}
    return sorted(each for each in known if each.partition("@")[0] == name)


def batch(request: Request, link: Link) -> Page:
    """The jobs of a batch by its `name`, or of a `cluster` or DAG, in `parts`. The row of a DAG has its progress."""
    where = (equal("ScheddName", link.schedd),) if link.schedd else ()
    if link.cluster is None:
        return _of_jobs(
            request, link, f"Batch {_name(link)}", (equal("JobBatchName", link.name), *where), "ClusterId"
        )
    dags = [
        job
        for job in find_jobs(request.dataset(link), [f"{link.cluster}.0"], where)
        if "DAG_NodesTotal" in job
    ]
    test = f"ClusterId=={link.cluster} or DAGManJobId=={link.cluster}"
    title = f"{'DAG' if dags else 'Cluster'} {link.cluster}" + f" on {link.schedd}" * bool(link.schedd)
    page = _of_jobs(request, link, title, (test, *where), "ScheddName")
    page.result = Result(rows=dags, total=len(dags))
    if schedds := {each.get("ScheddName") for each in dags}:
        page.result.covered_by(
            request.dataset(link).coverage("job", is_asked=lambda _, name: name in ("", *schedds))
        )
    page.columns = [Column("job_id", "DAGMan"), Column("ScheddName"), Column("Status")]
    page.columns += [Column(*each, is_figure=True) for each in _DAG.items()]
    page.link_of = lambda row, name: (
        drilldown.to_ad(link, row) if name == "job_id" else drilldown.from_ad(link, row, name)
    )
    return page


def schedd(request: Request, link: Link) -> Page:
    """A schedd's ad, collectors, jobs and usage, in `parts`."""
    page = _of_jobs(request, link, f"Schedd {_name(link)}", (equal("ScheddName", link.name),), "Owner")
    columns = "Name,pool,TotalRunningJobs,TotalIdleJobs,TotalHeldJobs,RecentDaemonCoreDutyCycle"
    page.parts[:0] = [
        listed(
            request, "Its ad", link.to("query", "schedd", where=(equal("Name", link.name),), columns=columns)
        ),
        Part("hostmap", "In the host map", link.to("hostmap", name=link.name)),
    ]
    return page


def machine(request: Request, link: Link) -> Page:
    """A machine's slots, the jobs on it, and how its runs went, in `parts`."""
    there = equal("StartdName", _name(link))
    finished = link.to("query", "history", where=(there,), since=LATELY)
    columns = "Name,State,Activity,SlotType,Cpus,Memory,GPUs,RemoteOwner"
    parts = [
        listed(
            request, "Slots", link.to("query", "slot", where=(equal("Machine", link.name),), columns=columns)
        ),
        listed(request, "Running jobs", link.to("query", "job", where=(there, "JobStatus in (2, 6, 7)"))),
        Part(
            "nodes",
            "Its runs in the last week",
            link.to("nodes", name=link.name),
            request.has_many("history", "epoch"),
        ),
        listed(request, "Outcomes by day", finished.but(by="day,Outcome"), rows=200),
        listed(request, "Finished lately", finished.but(since="")),
    ]
    return Page(f"Machine {link.name}", template="parts", parts=parts)


def _of_jobs(request: Request, link: Link, title: str, where: tuple[str, ...], split: str) -> Page:
    live, usage = link.to("query", "job", where=where), link.to("usage", where=where, since=LATELY)
    held = live.but(where=(*where, "Status=Held"), by="HoldReasonName,HoldCause")
    is_costly = request.has_many("history", "job")
    parts = [
        listed(request, "In the queues", live.but(by=f"{split},Status"), is_wide=False),
        listed(request, "Held by cause", held, is_wide=False),
        # Every idle job is matched against every slot.
        Part(
            "why",
            "Why jobs wait",
            link.to("why", "idle", where=where, limit=5),
            request.has_many("slot", "job"),
        ),
        listed(request, "Jobs", live),
        Part("usage", "Usage in the last 30 days", usage.but(by="day"), is_costly),
        Part("waste", "Reserved and not used", usage.but(by="user", mode="waste", limit=5), is_costly),
        listed(request, "Finished lately", link.to("query", "history", where=where)),
        listed(request, "Latest events", link.to("query", "job_event", where=where)),
    ]
    return Page(title, template="parts", parts=parts)


def _name(link: Link) -> str:
    if not link.name:
        raise UsageError(f"say which {link.view}, with name=")
    return link.name
