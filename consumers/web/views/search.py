"""The search box: a job's id, a name, a query, or words beside simple tests."""

import re

from condorbus.common.ads.kinds import KINDS
from condorbus.common.config.loading import unknown
from condorbus.common.errors import UsageError
from condorbus.consumers.engine.language.meaning import JOB_ID
from condorbus.consumers.engine.language.syntax import parse
from condorbus.consumers.reports.why.lookup import find_jobs
from condorbus.consumers.web import drilldown
from condorbus.consumers.web.link import Link
from condorbus.consumers.web.page import Page
from condorbus.consumers.web.request import Request

from .lists import TITLES, listed, query

MAX_TEXT = 500
_TERM = re.compile(
    r"(?P<test>@?[\w.]+\s*(?:=[?!]=|[=!<>]=|[=<>~])\s*(?:\"[^\"]*\"|'[^']*'|[^\s\"]+))"
    r"|(?P<quoted>\"[^\"]*\"|'[^']*')|(?P<word>\S+)"
)
_OF_A_QUERY = re.compile(r"and|or|not|in|is|isnt|.*[!<>=~()|&\"].*", re.IGNORECASE)
_GLOBAL_ID = re.compile(r"(\S+)#(\d{1,18}\.\d{1,18})#\d+")
_LOOKED_IN = {
    "job": "key Owner EndUser JobBatchName StartdName",
    "slot": "key RemoteOwner EndUser",
    "daemon": "key",
}
_NAMES = {
    "user": (
        ("job", "Owner"),
        ("job", "EndUser"),
        ("slot", "EndUser"),
        ("history", "Owner"),
        ("history", "EndUser"),
    ),
    "machine": (("slot", "Machine"), ("history", "StartdName")),
    "schedd": (("schedd", "Name"), ("job", "ScheddName")),
    "batch": (("job", "JobBatchName"), ("history", "JobBatchName")),
}
"""Where each kind of name is looked for."""


def search(request: Request, link: Link) -> Page:
    """Live jobs, finished jobs and slots, in `parts`; or the ads of one `kind`, in `rows`."""
    text = link.q.strip()
    if len(text) > MAX_TEXT:
        raise UsageError(f"a search may have {MAX_TEXT} characters")
    if link.kind and link.kind not in KINDS:
        raise unknown("kind", link.kind, KINDS)
    of_id = _GLOBAL_ID.fullmatch(text)
    is_id = bool(of_id or JOB_ID.fullmatch(text)) and KINDS[link.kind or "job"].family == "job"
    opened = _only_job(request, link, of_id) if is_id and link.kind in ("", "job", "history") else None
    lists = {
        kind: link.to("query", kind, where=tests_of(kind, text))
        for kind in ([link.kind] if link.kind else ["job", "history", "slot"][: 2 if is_id else 3])
    }
    if link.kind:
        asked = lists[link.kind].but(sort=link.sort, limit=link.limit, offset=link.offset)
        page = query(request, asked)
        only = (
            drilldown.to_ad(link, page.result.rows[0])
            if page.result.total == len(page.result.rows) == 1
            else None
        )
        page.moved_to = opened or only or asked
        return page
    parts = [listed(request, TITLES[kind], each) for kind, each in lists.items()]
    page = Page(f"Search for {text}", template="parts", parts=parts, is_live=False, moved_to=opened)
    if text.isdecimal() and is_id:
        page.related = {f"Cluster {text}": link.to("batch", cluster=int(text))}
    elif not is_id and (term := _TERM.fullmatch(text)) and not term["test"]:
        page.related = _pages_named(request, link, text[1:-1] if term["quoted"] else text)
    return page


def tests_of(kind: str, text: str) -> tuple[str, ...]:
    """Raises UsageError for a query with a mistake."""
    family, terms = KINDS[kind].family, list(_TERM.finditer(text))
    if _is_one_query(text, terms):
        parse(text)
        return (text,)
    tests = []
    for term in terms:
        if term["test"] or (family == "job" and JOB_ID.fullmatch(term[0])):
            tests.append(term[0])
            continue
        for word in filter(None, (term["quoted"][1:-1] if term["quoted"] else term[0]).split('"')):
            tests.append(" or ".join(f'{name}~"{word}"' for name in _LOOKED_IN[family].split()))
    return tuple(tests)


def _is_one_query(text: str, terms: list[re.Match[str]]) -> bool:
    """Otherwise it is words and simple tests side by side, as in `State=Claimed node7`."""
    if any(_OF_A_QUERY.fullmatch(term["word"] or "") for term in terms):
        return True
    try:
        tree = parse(text)
    except UsageError:
        return False
    has_more_words = tree.op in ("=", "!=") and tree.parts[1].op == "word" and " " in tree.parts[1].value
    return any(term["test"] for term in terms) and not has_more_words


def _only_job(request: Request, link: Link, of_id: re.Match[str] | None) -> Link | None:
    name, where = (of_id[2], [drilldown.equal("GlobalJobId", of_id[0])]) if of_id else (link.q.strip(), [])
    jobs = find_jobs(request.dataset(link), [name], where) if "." in name else []
    return drilldown.to_ad(link, jobs[0]) if len(jobs) == 1 else None


def _pages_named(request: Request, link: Link, name: str) -> dict[str, Link]:
    dataset = request.dataset(link)
    return {
        f"The {view} {name}": link.to(view, name=name)
        for view, places in _NAMES.items()
        if any(
            not dataset.select(kind, (), [drilldown.equal(field, name)]).is_empty() for kind, field in places
        )
    }
