"""`query` as a page: a list of ads with its facets, or groups of them."""

from collections import Counter
from datetime import tzinfo
from functools import partial

from msgspec.structs import replace

from condorbus.common.ads.kinds import KINDS
from condorbus.common.ads.values import Ad
from condorbus.consumers.engine.language.vocabulary import SUMMARY, Vocabulary
from condorbus.consumers.engine.result import Column, Result
from condorbus.consumers.engine.terms import split_terms
from condorbus.consumers.health.doubts import Coverage
from condorbus.consumers.reports.query.listing import usual_columns
from condorbus.consumers.reports.query.options import ALL_KINDS, EVENTS
from condorbus.consumers.reports.query.question import Query
from condorbus.consumers.web import charts, drilldown
from condorbus.consumers.web.cursor import Cursor
from condorbus.consumers.web.link import Link
from condorbus.consumers.web.page import Page, Part
from condorbus.consumers.web.request import DOWNLOADS, Request

TITLES = {
    "job": "Jobs",
    "slot": "Slots",
    "history": "Finished jobs",
    "job_event": "Job events",
    "epoch": "Runs",
    SUMMARY: "Stored summaries",
}
FACET_VALUES = 8
_FACETS = {
    "job": "Status HoldReasonName user ProjectName ScheddName",
    "history": "Outcome user ProjectName ScheddName site",
    "job_event": "event HoldReasonName user ScheddName",
    "slot": "State SlotType site gpu_model RemoteOwner",
    EVENTS: "kind ad_kind ok",
    SUMMARY: "kind by",
}
_OFFERED = {
    "job": "job_id Owner ScheddName Status JobBatchName ProjectName group Cmd QDate EnteredCurrentStatus RequestCpus"
    " RequestMemory RequestDisk RequestGPUs MemoryMB CpuEff WallClockHr CoreHr QueueHrs NumJobStarts StartdName site"
    " HoldReasonName HoldReason ExitCode",
    "slot": "Name Machine State Activity SlotType Cpus Memory Disk GPUs gpu_model LoadAvg OpSysAndVer site RemoteOwner"
    " EnteredCurrentState",
}
"""The columns that the chooser lists, by family."""
_HEADINGS = {"min(@timestamp)": "first", "max(@timestamp)": "last"}
_NAMING = ("job_id", "Name", "key")


def query(request: Request, link: Link) -> Page:
    """The rows of `condorbus query`: ads of one kind, or with `by` and `show` their groups."""
    sort = {"sort": "job_id"} if link.subject == "job" and not (link.by or link.show or link.sort) else {}
    question = request.question(link, Query, limit=request.limit(link) + 1, **sort)
    cursor, data = Cursor.of(link.after, question), request.dataset(link)
    start = cursor.rows + link.offset
    question = replace(question, after=cursor.key, offset=link.offset if cursor.key else start)
    if request.form in DOWNLOADS and not (question.columns or question.is_grouped):
        question = replace(question, columns=tuple(usual_columns(question.kind, (), [])))
    # The facets, which follow the page, give the total too.
    can_wait = request.form == "html" and link.where and request.has_many(question.kind)
    question = replace(
        question, counts=not can_wait, shown_in="page" if request.form in ("html", "part") else ""
    )
    found, key = question.page(data)
    after = Cursor(start + request.limit(link), key).text(question)
    result = request.result(replace(link, offset=start), found.rows, found.total, found, after)
    title = TITLES.get(question.kind, f"{question.kind} ads")
    page = Page(
        title, result, "list", if_empty="", is_live=not (question.is_past or question.at), after=after
    )
    page.more = {"is_past": question.is_past, "kinds": ALL_KINDS}
    if question.is_grouped:
        _as_groups(page, link, question.by, data.zone, data.vocabulary(question.kind))
        return page
    page.columns = result.columns if question.columns else _usual(request, link, result)
    names = [column.name for column in page.columns] or ["key"]
    opening = next((name for name in _NAMING if name in names), names[0]) if question.kind in KINDS else None
    page.link_of = lambda ad, name: (
        drilldown.to_ad(link, ad) if name == opening else drilldown.from_ad(link, ad, name)
    )
    family = KINDS[question.kind].family if question.kind in KINDS else ""
    page.more["offered"] = list(dict.fromkeys([*names, "pool", *_OFFERED.get(family, "").split()]))
    if request.form == "html":
        page.parts = [
            Part("facets", "", link.but(view="facets"), request.has_many(question.kind) or bool(link.at))
        ]
    return page


def facets(request: Request, link: Link) -> Page:
    """How many ads match, in all and for each value of some attributes, which `by` can name."""
    kind = link.subject.lower()
    of_family = "user ScheddName" if kind in KINDS and KINDS[kind].family == "job" else ""
    names = split_terms(link.by) or ("pool", *_FACETS.get(kind, of_family).split())
    asked = request.question(link.but(columns="", sort=""), Query, by=names)
    counts, total = {name: Counter[object]() for name in names}, 0
    found, groups = asked.stream(request.dataset(link))
    for group in groups:
        total += group["count"]
        for name in names:
            if isinstance(group[name], str | int | float):
                counts[name][group[name]] += group["count"]
    rows = [
        {"facet": name, "value": value, "count": count}
        for name in names
        for value, count in counts[name].most_common(None if link.by else FACET_VALUES)
    ]
    result = Result(rows=rows, total=total).covered_by(Coverage(found.freshness, found.doubts))
    listed = link.but(view="query", by="")

    def toggled(row: Ad, _: str) -> Link:
        test = drilldown.equal(row["facet"], row["value"], request.dataset(link).vocabulary(kind))
        rest = tuple(each for each in link.where if each != test)
        return listed.but(where=rest if test in link.where else (*rest, test))

    columns = [Column("facet"), Column("value"), Column("count")]
    more = {"sizes": {name: len(each) for name, each in counts.items()}, "listed": listed}
    return Page("Facets", result, "facets", columns, toggled, is_live=not asked.is_past, more=dict(more))


def listed(request: Request, title: str, link: Link, *, rows: int = 10, is_wide: bool = True) -> Part:
    """A list or a grouping as a section of another page."""
    name = title.lower().replace(" ", "_")
    return Part(name, title, link.but(limit=rows), request.has_many(link.subject), is_wide)


def _usual(request: Request, link: Link, result: Result) -> list[Column]:
    """What names an ad comes first, and a pool only where there are several."""
    rows, columns = result.rows, {each.name: each for each in result.columns}
    if len({*request.known_pools(link), *(row["pool"] for row in rows)}) == 1:
        columns.pop("pool", None)
    if link.subject.lower() == "job" and any(row.get("Status") == "Held" for row in rows):
        columns.setdefault("HoldReason", Column("HoldReason"))
    kept = [each for name, each in columns.items() if not rows or any(name in row for row in rows)]
    return sorted(kept or [Column("key")], key=lambda each: each.name not in _NAMING)


def _as_groups(page: Page, link: Link, by: tuple[str, ...], zone: tzinfo, vocabulary: Vocabulary) -> None:
    result = page.result
    page.columns = [replace(each, heading=_HEADINGS.get(each.name, "")) for each in result.columns]
    behind = partial(
        drilldown.to_group,
        link.but(by="", show="", sort="", limit=None),
        by=by,
        zone=zone,
        vocabulary=vocabulary,
    )
    page.link_of = lambda row, name: drilldown.to_named(link, row, name) if name in by else behind(row)
    figure = result.columns[len(set(by))].name
    if by and result.total == len(result.rows) and figure in (result.totals or ()):
        page.charts = charts.of_groups(
            {figure: page.title.lower() if figure == "count" else figure}, result.rows, by, zone
        )
