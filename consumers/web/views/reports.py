"""`usage`, the fair share and `nodes` as pages."""

from condorbus.common.ads.measures import DATE, Unit
from condorbus.common.ads.values import Ad
from condorbus.common.config.loading import unknown
from condorbus.common.units import parse_range
from condorbus.consumers.questions import dimensions
from condorbus.consumers.questions.accounting import lacking_schedds
from condorbus.consumers.questions.direct import share_rows
from condorbus.consumers.questions.nodes import USUAL_SINCE, node_rows
from condorbus.consumers.questions.stored import StoredAds
from condorbus.consumers.questions.terms import split_terms
from condorbus.consumers.questions.usage import Asked
from condorbus.consumers.questions.usage_rows import (
    HEADINGS,
    shown_figures,
    unit_of_figure,
    usage_report,
    usual_by,
)
from condorbus.consumers.reports import fairshare
from condorbus.consumers.reports.nodes import ENDINGS
from condorbus.consumers.store.arranging import PERIODS
from condorbus.consumers.web import charts, leads
from condorbus.consumers.web.link import Link
from condorbus.consumers.web.results import Column, Page
from condorbus.consumers.web.visit import Visit

_HOURS = Unit("effort", 3600)
_CHARTED = {"core_hours": "core hours", "gpu_hours": "GPU hours", "jobs": "jobs"}
_CHARTED_WASTE = {"unused_core_hours": "unused core hours", "unused_memory_gb_hours": "unused GB hours"}
_OF_SHARES = {
    "user": "priority priority_factor in_use idle_jobs idle_demand",
    "group": "quota config_quota in_use idle_jobs idle_demand",
}


def usage(visit: Visit, link: Link) -> Page:
    """The rows of `condorbus usage`."""
    finder = visit.finder(link)
    by, sort = split_terms(link.by) or usual_by(link.mode), split_terms(link.sort)
    since, until = parse_range(link.since, link.until, finder.zone)
    report = usage_report(finder, Asked(by=by, where=link.where, since=since, until=until), link.mode, sort)
    result = visit.paged(link.but(sort="", offset=link.offset), report.rows, remarks=report.remarks)
    result.next = result.next and link.but(offset=link.offset + len(result.rows)).text("json")
    result.complete = report.complete
    result.freshness = visit.ages(link, "history")
    figures = report.names[len(by) :] if visit.form == "csv" else shown_figures(by, sort, report.rows)
    columns = [Column(name) for name in by]
    columns += [Column(name, HEADINGS.get(name, ""), unit_of_figure(name), True) for name in figures]
    page = Page(
        "Waste" if link.mode == "waste" else "Usage", result, "usage", columns, if_empty="", is_live=False
    )
    fields = [dimensions.FIELDS.get(name, name) for name in by]
    jobs = link.to(
        "query", "history", where=(*link.where, "CountsAs=job"), since=link.since, until=link.until
    )
    has_query = set(by).isdisjoint(dimensions.MADE) and not any(
        dimensions.RAN_IN in each for each in link.where
    )

    def lead(row: Ad, name: str) -> Link | None:
        if name not in ("jobs", "failed") or not has_query:
            return leads.to_named(link, row, name) if name in by else None
        chosen = jobs.but(where=(*jobs.where, "Outcome=failed")) if name == "failed" else jobs
        return leads.to_group(chosen, dict(zip(fields, row.values(), strict=False)), fields)

    page.lead, page.more = lead, {"dimensions": dimensions.NAMES, "periods": PERIODS, "by": by}
    page.charts = charts.of_groups(
        _CHARTED_WASTE if link.mode == "waste" else _CHARTED, report.rows, by, finder.zone
    )
    return page


def shares(visit: Visit, link: Link) -> Page:
    """The fair share of `condorbus summary`, by `user` or by `group`."""
    if (by := link.by or "user") not in fairshare.DIMENSIONS:
        raise unknown("dimension", by, fairshare.DIMENSIONS)
    stored, pools = StoredAds(visit.store, visit.config, []), visit.pools(link)
    rows = [row for pool in stored.pools if not pools or pool in pools for row in share_rows(stored, pool)]
    chosen = sorted((row for row in rows if row["by"] == by), key=lambda row: -row["in_use"])
    ages = [age for kind in fairshare.NEEDS for age in visit.ages(link, kind)]
    result = visit.paged(link, chosen, freshness=ages, complete=all(row["complete"] for row in rows))
    columns = [Column("key", by), Column("pool")]
    columns += [Column(name, name.replace("_", " "), is_figure=True) for name in _OF_SHARES[by].split()]
    page = Page("Fair share", result, "usage", columns, if_empty=f"No accounting ad of a {by} is stored.")
    page.related = {f"By {each}": link.but(by=each, sort="") for each in fairshare.DIMENSIONS if each != by}
    if by == "user":
        page.lead = lambda row, name: (
            link.to("user", name=row[name].removeprefix(f"{row['group']}.")) if name == "key" else None
        )
    page.charts = charts.of_groups({"in_use": "slot weight in use"}, chosen, ["key"], visit.finder(link).zone)
    return page


def nodes(visit: Visit, link: Link) -> Page:
    """The rows of `condorbus nodes`, the worst first, or only that of the machine `name`."""
    finder = visit.finder(link)
    times = parse_range(link.since or ("" if link.until else USUAL_SINCE), link.until, finder.zone)
    rows = [row for row in node_rows(finder, *times, link.where) if link.name in ("", row["machine"])]
    is_complete = not any(
        lacking_schedds(visit.store, kind, *times, finder.pools) for kind in ("history", "epoch")
    )
    result = visit.paged(link, rows, freshness=visit.ages(link, "history"), complete=is_complete)
    columns = [Column("machine")]
    columns += [Column(name, is_figure=True) for name in ("suspect", "runs", *ENDINGS)]
    columns += [
        Column("jobs_lost", "jobs lost", None, True),
        Column("core_hours_lost", "core h lost", _HOURS, True),
    ]
    extra = {"since": Column("since", unit=DATE), "slot_trouble": Column("slot_trouble", "slots")}
    columns += [column for name, column in extra.items() if any(row.get(name) for row in result.rows)]
    page = Page("Nodes", result, "nodes", columns, if_empty="No run of that time is stored.", is_live=False)
    page.lead = lambda row, name: leads.to_named(link, row, name)
    page.more = {
        "suspects": [row for row in rows if row["suspect"]],
        "troubled": [row for row in rows if row["slot_trouble"]],
    }
    return page
