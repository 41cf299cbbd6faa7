"""Questions to the store, and the room that it takes, beside earlier releases."""

import resource
import shlex
import sqlite3
import tempfile
from collections.abc import Collection, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from itertools import product
from pathlib import Path

from tests.formats.release import unpack
from tests.servers.condor import Condor
from tests.servers.server import wait_for

from .ads import slots
from .bench import PATIENCE, Bench, Site
from .meter import Figures
from .repeating import YEAR, repeat
from .workload import JOBS, MONTH, Workload, write

SLOTS = 2000
POLLS = 4
TIMES = 10
RELEASES = {"0.1.0": "6f365a3", "0.2.0": "2f87f30"}
QUESTIONS = {
    "group by a custom attribute": "query history --by Campaign --show count,sum(CoreHr)",
    "filter by a rare attribute": "query history --where Ticket=T0",
    "filter by arithmetic": "query history --where 'RemoteUserCpu < 0.3 * CommittedTime * RequestCpus' --by user",
    "filter by regexp": """query history --where 'regexp("--seed [0-9]*777 ", Args)' --by user""",
    "in, with 300 ids": "query history --where 'ClusterId in ({ids_300}) and ProcId=0' --columns job_id",
    "in, with 1,000 ids": "query history --where 'ClusterId in ({ids_1000}) and ProcId=0' --columns job_id",
    "usage by day": "usage --by day --since {since}",
    "usage by site": "usage --by site --since {since}",
    "usage by machine": "usage --by machine --since {since}",
    "usage --waste": "usage --waste --since {since}",
    "nodes": "nodes --since {since}",
    "facets": "query history --by pool,Outcome,user,ProjectName,ScheddName,site",
    "one job by its id": "query history {one_job}",
}
"""Each as it is typed after `condorbus`. `ask` fills in the braces.

The ids are those of clusters, since a thousand of jobs are too long for a query of 0.2.0.
"""
OF_A_SEARCH_SERVER = tuple(name for name in QUESTIONS if name.startswith(("usage", "nodes")))


def questions(bench: Bench) -> None:
    with _compared(bench, count := bench.size(JOBS), QUESTIONS) as (sites, workload):
        repeat(sites["now"].config.directory, TIMES)
        a_year = workload._replace(since=workload.since - YEAR)
        for _, name in product(range(bench.runs), QUESTIONS):
            bench.note(f"{TIMES * count} jobs of a year, {name}", ask(sites["now"], name, a_year))
        del (old := sites["0.2.0"]).environment["PYTHONPATH"]
        figures = ask(old, "one job by its id", workload) | {"bytes a job": bytes_on_disk(old) / count}
        bench.note(f"{count} jobs, embedded, migration from 0.2.0", figures)


def searches(bench: Bench) -> None:
    with _compared(bench, bench.size(JOBS // 5), OF_A_SEARCH_SERVER, with_servers=True):
        pass


@contextmanager
def _compared(
    bench: Bench, count: int, names: Collection[str], *, with_servers: bool = False
) -> Iterator[tuple[dict[str, Site], Workload]]:
    """Has 0.2.0 and today's code import the same jobs, and answer those questions in turn."""
    work = f"{count} jobs, {'search server' if with_servers else 'embedded'}"
    with _releases(bench, "0.2.0", with_servers=with_servers) as sites:
        workload = write(sites["now"].directory, count)
        for release, site in sites.items():
            figures = site.run("import", workload.history, workload.epochs, "--pool", "p")
            if size := bytes_on_disk(site):
                figures["bytes a job"] = size / count
            bench.note(f"{work}, import, {release}", figures)
        workload.delete()
        for _, name, (release, site) in product(range(bench.runs), names, sites.items()):
            bench.note(f"{work}, {name}, {release}", ask(site, name, workload))
        yield sites, workload


def ask(site: Site, name: str, workload: Workload) -> Figures:
    """Times one of the `QUESTIONS`, and counts the rows of its answer, which must have some."""
    values = {"since": workload.since, "one_job": workload.one_job}
    for count in (300, 1000):
        ids = workload.clusters[:: max(1, len(workload.clusters) // count)][:count]
        values[f"ids_{count}"] = ",".join(map(str, ids))
    figures = site.run(*(word.format(**values) for word in shlex.split(QUESTIONS[name])), "--format", "jsonl")
    output = (site.directory / "log").read_text()
    rows = sum(line.startswith("{") for line in output.splitlines())
    assert rows, f"{name}: {output[-3000:]}"
    return figures | {"rows": rows}


def bytes_on_disk(site: Site) -> int:
    """Of the embedded store."""
    return sum(file.stat().st_size for file in site.config.directory.glob("store.sqlite*")) + _sealed(site)


def room(bench: Bench) -> None:
    """A month's growth is that of a poll with a sample every 15 minutes, and of one without every other minute."""
    count = bench.size(SLOTS)
    with _releases(bench, "0.1.0") as sites, Condor() as pool:

        def poll(site: Site, sample_interval: int) -> None:
            site.write_config(
                f"pools.p.collectors = ['{pool.address}']\nindex.sample_interval = {sample_interval}"
            )
            site.run("run", "--once")

        def advertise(memory: int) -> None:
            for batch in slots(range(count), memory):
                pool.advertise(*batch)

        for at, (name, site) in enumerate(sites.items()):
            advertise(1000 + at)
            poll(site, 1)
            sizes = [_size(site)]
            for sample_interval in (0, 1):
                for _ in range(POLLS):
                    poll(site, sample_interval)
                sizes.append(_size(site))
            plain, sampled = ((sizes[n + 1] - sizes[n]) / POLLS for n in (0, 1))
            month = sizes[0] + plain * MONTH / 60 + (sampled - plain) * MONTH / 900
            advertise(2000 + at)
            before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_oublock
            poll(site, 0)
            once = (resource.getrusage(resource.RUSAGE_CHILDREN).ru_oublock - before) * 512
            service, written = site.start("run", "--interval", max(1, count / 100)), []
            for memory in range(3000 + 10 * at, 3001 + 10 * at + POLLS):
                advertise(memory)
                is_stored = partial(_has_slots, site, count, memory)
                wait_for(is_stored, "the refreshed slots", PATIENCE)
                written.append(_written(service.pid))
            service.terminate()
            service.wait()
            figures = {
                "KB a poll": plain / 1e3,
                "KB a sample": (sampled - plain) / 1e3,
                "GB in 30 days": month / 1e9,
                "MB written by a poll of the service when all change": (written[-1] - written[0])
                / POLLS
                / 1e6,
                "MB written by run --once when all change": once / 1e6,
            }
            bench.note(f"{count} slots, embedded, {name}", figures)


def _written(pid: int) -> int:
    return int(Path(f"/proc/{pid}/io").read_text().partition("\nwrite_bytes:")[2].split()[0])


def _has_slots(site: Site, count: int, memory: int) -> bool:
    """In their whole form."""
    found = site.ads("slot", "--where", f"Memory={memory}", "--columns", "partial")
    return sum(not each["partial"] for each in found) == count


@contextmanager
def _releases(bench: Bench, release: str, *, with_servers: bool = False) -> Iterator[dict[str, Site]]:
    """One site runs the release's code, from this repository's history, and the one named `now` today's."""
    with ExitStack() as stack:
        code = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        unpack(code, RELEASES[release])
        sites = {name: stack.enter_context(bench.site()) for name in (release, "now")}
        for site in () if with_servers else sites.values():
            site.leave_servers()
        sites[release].environment["PYTHONPATH"] = str(code)
        yield sites


def _sealed(site: Site) -> int:
    files = (site.config.directory / "segments").rglob("*")
    return sum(file.stat().st_size for file in files if file.is_file())


def _size(site: Site) -> int:
    """Of the store's pages that are in use, and its sealed files."""
    with closing(sqlite3.connect(site.config.directory / "store.sqlite")) as store:
        pages, free, size = (
            store.execute(f"PRAGMA {n}").fetchone()[0] for n in ("page_count", "freelist_count", "page_size")
        )
    return int((pages - free) * size) + _sealed(site)
