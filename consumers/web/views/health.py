"""The pipeline's health, as `status` shows it, the findings, and the host map."""

from contextlib import closing

import msgspec

from condorbus.common.ads.measures import DATE, Unit
from condorbus.common.ads.values import Ad
from condorbus.common.bus import open_bus
from condorbus.common.config.addresses import hide_passwords
from condorbus.common.errors import CondorbusError, UnavailableError
from condorbus.common.messages.topics import DEAD
from condorbus.common.system.stopping import aside
from condorbus.consumers.engine.result import Column, Result
from condorbus.consumers.health.gaps import open_gaps
from condorbus.consumers.health.status import QueueHealth, pool_health, queue_health
from condorbus.consumers.hostmap.stored import stored_entries
from condorbus.consumers.reports.findings.question import Findings
from condorbus.consumers.web.link import Link
from condorbus.consumers.web.page import Page, Part
from condorbus.consumers.web.request import Request

from .lists import listed

BROKER_SECONDS = 3


def health(request: Request, link: Link) -> Page:
    """The store. `parts` has the findings, sources, gaps, queues, failed polls and the host map."""
    failed = link.to("query", "events", where=("kind=poll and ok=false",), since="24h")
    parts = [
        Part("attention", "Needs attention", link.to("attention")),
        Part("sources", "Sources", link.to("sources", limit=25)),
        Part("gaps", "Gaps", link.to("gaps", limit=10)),
        Part("queues", "Queues", link.to("queues")),
        listed(request, "Failed polls", failed.but(columns="@timestamp,pool,ad_kind,scope,error")),
        Part("hostmap", "Host map", link.to("hostmap", limit=25)),
    ]
    result = Result(rows=[{"store": request.store.check(), "namespace": request.config.namespace}], total=1)
    return Page("Health", result, "parts", [Column("store"), Column("namespace")], parts=parts)


def findings(request: Request, link: Link) -> Page:
    """The rows of `condorbus findings`: what is wrong now, or with `since` or `until` the timeline."""
    question = request.question(link, Findings)
    result, _ = request.answer(link, question)
    title = "Timeline" if question.is_past else "Findings"
    return Page(title, result, "findings", is_live=not link.until, more={"is_past": question.is_past})


def attention(request: Request, link: Link) -> Page:
    """The open findings, each also with a `level` (`bad` or `warning`), `what` it says and where to `see` more."""
    page = findings(request, link)
    for row in page.result.rows:
        level = "bad" if row["severity"] == "critical" and not row["silenced_until"] else "warning"
        row |= {"level": level, "what": row["says"], "see": row["link"]}
    page.result.columns[:0] = [Column("level"), Column("what")]
    page.moved_to = link.but(view="findings")
    return page


def sources(request: Request, link: Link) -> Page:
    """Each source's last poll, those in trouble first."""
    rows = [
        {"pool": pool.pool} | msgspec.to_builtins(each)
        for pool in pool_health(request.store, request.pools(link))
        for each in pool.sources
    ]
    rows.sort(key=lambda row: row["state"] == "ok")
    columns = [Column("pool"), Column("ad_kind", "kind"), Column("scope", "daemon"), Column("state")]
    columns += [Column("ads", is_figure=True), Column("seconds", "took", Unit("duration", 1), True)]
    columns.append(Column("ok_at", "last good", DATE))
    columns += [Column(name) for name in ("error", "notes") if any(row.get(name) for row in rows)]
    return Page("Sources", request.paged(link, rows), columns=columns, if_empty="No poll is stored.")


def gaps(request: Request, link: Link) -> Page:
    """The records that the store lacks, and how to get them."""
    rows = [
        {"pool": pool} | msgspec.to_builtins(gap)
        for pool, gap in open_gaps(request.store, request.pools(link))
    ]
    columns = [Column("pool"), Column("ad_kind", "kind"), Column("scope", "daemon")]
    columns += [
        Column("start", unit=DATE),
        Column("end", unit=DATE),
        Column("detail", "what"),
        Column("remedy"),
    ]
    return Page("Gaps", request.paged(link, rows), columns=columns, if_empty="None is open.")


def queues(request: Request, link: Link) -> Page:
    """The messages that wait in each queue. Both figures are null for one that is not declared."""
    columns = [
        Column("queue"),
        Column("messages", "waiting", None, True),
        Column("consumers", is_figure=True),
    ]
    try:
        rows = msgspec.to_builtins(_queues(request))
    except UnavailableError as error:
        # The finding that the broker is down leads to the page of health, which has this as a part.
        if request.form != "html":
            raise
        return Page("Queues", if_empty=f"The queues cannot be seen: {hide_passwords(str(error))}")
    return Page("Queues", request.paged(link, rows), columns=columns)


def hostmap(request: Request, link: Link) -> Page:
    """Each schedd's machine and its collectors, or only the entry that has the machine or schedd `name`."""
    pools, wanted = set(request.pools(link)), link.name.lower()
    rows: list[Ad] = [
        msgspec.to_builtins(entry)
        for machine, entry in sorted(stored_entries(request.store, request.config.hostmap).items())
        if (not pools or pools & set(entry.pools)) and wanted in ("", machine, *map(str.lower, entry.names))
    ]
    columns = [Column("machine"), Column("names", "schedds"), Column("hosts", "collectors")]
    columns += [Column("home_pool", "home pool"), Column("source")]
    page = Page("Host map", request.paged(link, rows), columns=columns, if_empty="No schedd has been seen.")
    page.link_of = lambda row, name: link.to("schedd", name=row[name]) if name == "names" else None
    return page


def _queues(request: Request) -> list[QueueHealth]:
    """The dead letters come last. A broker that hangs holds up no page for long."""

    def ask() -> list[QueueHealth]:
        with closing(open_bus(request.config)) as bus:
            found = queue_health(bus, request.config.namespace)
        return [found[each] for each in sorted(found, key=lambda each: each == DEAD)]

    try:
        return aside("queues", ask).result(BROKER_SECONDS)
    except TimeoutError as error:
        raise UnavailableError(f"the broker did not answer within {BROKER_SECONDS} s") from error
    except CondorbusError as error:
        raise UnavailableError(str(error)) from error
