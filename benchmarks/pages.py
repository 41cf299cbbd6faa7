"""How soon `serve` answers from a large embedded store."""

import time
from contextlib import closing

import msgspec

from condorbus.consumers.store import indices, latest
from condorbus.consumers.store.embedded import EmbeddedStore
from condorbus.consumers.store.rows import row_puts
from condorbus.consumers.summaries.current import Summary
from tests.servers.server import free_port, wait_for
from tests.support import http_get, message

from .ads import Lines, slots, write_history
from .bench import Bench, Site
from .workload import JOBS, MONTH, write

LIVE = 100_000
FIRST_CLUSTER = 100_000


def pages(bench: Bench) -> None:
    with bench.site() as site:
        site.leave_servers()
        finished = fill(site, bench.size(JOBS), bench.size(LIVE))
        site.write_config("page_timeout = 600")
        port = free_port()
        server = site.start("serve", "--listen", port)
        wait_for(lambda: "Serving" in server.err.read_text(), "the server")
        for _ in range(bench.runs):
            for work, address in addresses(finished).items():
                began = time.monotonic()
                status, text = http_get(f"http://127.0.0.1:{port}/{address}")
                assert status == 200, text
                bench.note(f"pages: {work}", {"milliseconds": 1000 * (time.monotonic() - began)})


def addresses(finished: str) -> dict[str, str]:
    return {
        "the overview": "",
        "the overview of a month": "?since=30d",
        "live jobs": "query/job",
        "held jobs": "query/job?where=Status=Held",
        "slots": "query/slot",
        "finished jobs": "query/history",
        "finished jobs of a project": "query/history?where=ProjectName=Project7",
        "a finished job": f"job/{finished}",
        "a held job": f"job/{FIRST_CLUSTER}.2",
        "an idle job": f"job/{FIRST_CLUSTER}.0",
        "a month's usage by user": "usage?since=30d",
        "a month's usage by user and day": "usage?since=30d&by=user,day",
        "after the page, an idle job's verdict": f"why/{FIRST_CLUSTER}.0?format=part",
        "after the page, the facets of finished jobs": "facets/history",
        "after the page, a week's nodes": "nodes",
    }


def fill(site: Site, records: int, live: int) -> str:
    """Returns the id of a finished job. Files go once they are read, since together they would take 10 GB."""
    now, file = int(time.time()), site.directory / "ads"

    def queued(number: int) -> Lines:
        cluster, proc, status = FIRST_CLUSTER + number // 100, number % 100, (1, 2, 5, 1)[number % 4]
        times = ("QDate", "EnteredCurrentStatus", "JobStartDate", "JobCurrentStartDate")
        lines = {"ClusterId": cluster, "JobStatus": status, "ServerTime": now, "CompletionDate": 0}
        lines |= dict.fromkeys(times, now - 600) | {"RemoteWallClockTime": 0, "CommittedTime": 0}
        named = {"GlobalJobId": f'"ap.example.org#{cluster}.{proc}#{now}"'}
        return {name: str(value) for name, value in lines.items()} | named

    workload = write(site.directory, records, now)
    site.run("import", workload.history, workload.epochs, "--pool", "p")
    workload.delete()
    write_history(file, live, queued)
    site.run("import", file, "--pool", "p", "--kind", "job")
    with file.open("w") as opened:
        opened.writelines(f"{ad.printOld()}\n" for batch in slots(range(live), 4096) for ad in batch)
    site.run("import", file, "--pool", "p")
    file.unlink()
    _add_trends(site, now, min(MONTH // 60, records // 20))
    return workload.one_job


def _add_trends(site: Site, now: int, minutes: int) -> None:
    """A summary for each minute, as the polls would have left: its totals, and ten more rows."""
    with closing(EmbeddedStore(site.config.directory)) as store:
        for _, kind, summary in list(latest.every(store, "summary", Summary)):
            puts = []
            for when in range(now - 60 * minutes, now, 60):
                header = msgspec.structs.replace(message([], at=when), kind=kind)
                own = {"observed_at": when, "complete": True}
                rows = {f"{row['by']}#{row['key']}": row | own for row in summary.rows[:11]}
                puts += row_puts(store, indices.summaries(kind, when), header, rows)
                if len(puts) > 10_000:
                    store.write(puts)
                    puts = []
            store.write(puts)
