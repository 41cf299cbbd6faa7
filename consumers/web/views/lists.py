"""`query` as a page: a list of ads with its facets, or groups of them."""

from collections import Counter
from functools import partial

import msgspec

from condorbus.common.ads.kinds import KINDS
from condorbus.common.ads.measures import unit_of
from condorbus.common.ads.values import Ad
from condorbus.common.units import parse_range
from condorbus.consumers.engine.terms import split_terms
from condorbus.consumers.reports.query.answer import Answer
from condorbus.consumers.reports.query.grouping import Grouping
from condorbus.consumers.reports.query.listing import usual_columns
from condorbus.consumers.reports.query.question import EVENTS, Question
from condorbus.consumers.reports.summary.accounting import lacking_schedds
from condorbus.consumers.web import charts, drilldown
from condorbus.consumers.web.link import Link
from condorbus.consumers.web.page import Column, Page, Part, Result
from condorbus.consumers.web.request import Request

TITLES = {
    "job": "Jobs",
    "slot": "Slots",
    "history": "Finished jobs",
    "job_event": "Job events",
    "epoch": "Runs",
}
FACET_VALUES = 8
_FACETS = {
    "job": "Status HoldReasonName user ProjectName ScheddName",
    "history": "Outcome user ProjectName ScheddName site",
    "job_event": "event HoldReasonName user ScheddName",
    "slot": "State SlotType site gpu_model user",
    EVENTS: "kind ad_kind ok",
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
    question = _question(request, link)
    if request.form == "csv" and not (question.columns or question.is_grouped):
        question = msgspec.structs.replace(question, columns=tuple(usual_columns(question.kind, (), [])))
    is_shown = request.form in ("html", "part")
    answer = Answer(question, request.config, request.store, is_whole=is_shown)
    rows = list(answer.rows())
    # The facets, which follow the page, give the total too.
    can_wait = request.form == "html" and link.where and not question.is_grouped
    total = None if can_wait and request.has_many(question.kind) else answer.total()
    result = request.result(link, rows, total, remarks=answer.remarks())
    _note_completeness(request, link, answer, result)
    title = TITLES.get(question.kind, f"{question.kind} ads")
    page = Page(title, result, "list", if_empty="", is_live=not (question.is_past or question.at))
    page.more = {"is_past": question.is_past, "kinds": [*KINDS, EVENTS]}
    if isinstance(answer.shape, Grouping):
        _as_groups(page, link, answer, answer.shape)
        return page
    names = answer.shape.names or _usual(request, link, answer, result.rows)
    page.columns = [Column(name, unit=unit_of(name.rpartition(".")[2], question.kind)) for name in names]
    opening = next((name for name in _NAMING if name in names), names[0]) if question.kind != EVENTS else None
    page.lead = lambda ad, name: (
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
    asked = _question(request, link.but(by=",".join(names), columns="", sort=""))
    counts, total = {name: Counter[object]() for name in names}, 0
    answer = Answer(msgspec.structs.replace(asked, limit=None), request.config, request.store)
    for group in answer.rows():
        total += group["count"]
        for name in names:
            if isinstance(group[name], str | int | float):
                counts[name][group[name]] += group["count"]
    rows = [
        {"facet": name, "value": value, "count": count}
        for name in names
        for value, count in counts[name].most_common(None if link.by else FACET_VALUES)
    ]
    result = Result(rows=rows, total=total)
    _note_completeness(request, link, answer, result)
    listed = link.but(view="query", by="")

    def toggled(row: Ad, _: str) -> Link:
        test = drilldown.equal(row["facet"], row["value"])
        rest = tuple(each for each in link.where if each != test)
        return listed.but(where=rest if test in link.where else (*rest, test))

    columns = [Column("facet"), Column("value"), Column("count")]
    more = {"sizes": {name: len(each) for name, each in counts.items()}, "listed": listed}
    return Page("Facets", result, "facets", columns, toggled, is_live=not asked.is_past, more=dict(more))


def listed(request: Request, title: str, link: Link, *, rows: int = 10, is_wide: bool = True) -> Part:
    """A list or a grouping as a section of another page."""
    name = title.lower().replace(" ", "_")
    return Part(name, title, link.but(limit=rows), request.has_many(link.subject), is_wide)


def _question(request: Request, link: Link) -> Question:
    is_list_of_jobs = link.subject == "job" and not (link.by or link.show)
    return Question(
        kind=link.subject.lower(),
        where=link.where,
        since=link.since or None,
        until=link.until or None,
        at=link.at or None,
        timezone=link.timezone,
        by=split_terms(link.by),
        show=split_terms(link.show),
        sort=split_terms(link.sort or "job_id" * is_list_of_jobs),
        columns=split_terms(link.columns),
        limit=request.limit(link) + 1,
        offset=link.offset,
        pools=request.pools(link),
    )


def _note_completeness(request: Request, link: Link, answer: Answer, result: Result) -> None:
    question = answer.question
    result.freshness = [] if question.at else request.ages(link, question.kind)
    if question.is_past:
        times = parse_range(question.since, question.until, answer.zone)
        result.complete = not lacking_schedds(request.store, question.kind, *times, question.pools)
    else:
        result.complete = answer.has_whole_samples and all(
            age.complete and not age.old for age in result.freshness
        )


def _usual(request: Request, link: Link, answer: Answer, rows: list[Ad]) -> list[str]:
    """What names an ad comes first, and a pool only where there are several."""
    names = usual_columns(answer.question.kind, answer.asked_about, rows)
    if len({*request.known_pools(link), *(row["pool"] for row in rows)}) == 1:
        names.remove("pool")
    if answer.question.kind == "job" and any(row.get("Status") == "Held" for row in rows):
        names = list(dict.fromkeys([*names, "HoldReason"]))
    names = [name for name in names if not rows or any(name in row for row in rows)] or ["key"]
    return sorted(names, key=lambda name: name not in _NAMING)


def _as_groups(page: Page, link: Link, answer: Answer, shape: Grouping) -> None:
    by, result = answer.question.by, page.result
    page.columns = [
        Column(name, _HEADINGS.get(name, ""), shape.unit(name), name not in by) for name in shape.names
    ]
    behind = partial(drilldown.to_group, link.but(by="", show="", sort="", limit=None), by=by)
    page.lead = lambda row, name: drilldown.to_named(link, row, name) if name in by else behind(row)
    figure = shape.names[len(by)]
    if by and result.total == len(result.rows) and figure.lower().startswith(("count", "sum(")):
        page.charts = charts.of_groups(
            {figure: page.title.lower() if figure == "count" else figure}, result.rows, by, answer.zone
        )
