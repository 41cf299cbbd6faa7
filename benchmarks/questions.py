"""Questions to the store, and the room that it takes, beside release 0.1.0."""

import resource
import sqlite3
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

from tests.formats.release import unpack
from tests.servers.condor import Condor
from tests.servers.server import wait_for
from tests.support import EPOCH

from .ads import Lines, slots, write_history
from .bench import PATIENCE, Bench, Site

JOBS = 1_000_000
SLOTS = 2000
POLLS = 4
MONTH = 30 * 86400


def questions(bench: Bench) -> None:
    count = bench.size(JOBS)

    def spread(number: int) -> Lines:
        ended = str(EPOCH + number * MONTH // count)
        return {
            "ProjectName": f'"Project{number // 7 % 50}"',
            "CompletionDate": ended,
            "Tag": f'"t{number % 50_000}"',
        }

    with _releases(bench) as (old, new), bench.site() as searched:
        write_history(file := new.directory / "history", count, spread)
        # At the same time, so that both have the same machine.
        with ThreadPoolExecutor(2) as threads:
            imports = list(threads.map(lambda site: site.run("import", file, "--pool", "p"), (old, new)))
        for name, site, figures in zip(("0.1.0", "now"), (old, new), imports, strict=True):
            bench.note(f"import {count} jobs, {name}", figures | {"bytes a job": _size(site) / count})
        searched.run("import", file, "--pool", "p")
        file.unlink()
        server = ("--search", bench.search.url, "--namespace", searched.config.namespace)
        accounts = ("summary", "--history", "--by", "project,day", "--json")
        grouped = ("query", "history", "--by", "ProjectName,day", "--show", "count,sum(CoreHr)")
        cluster = count // 200 + 1
        tagged = ("query", "history", "--where", "Tag=t7")
        for _ in range(bench.runs):
            for work, site, words in (
                ("by project and day, SQLite, 0.1.0", old, accounts),
                ("by project and day, SQLite, now", new, grouped),
                ("summary --history, SQLite, now", new, accounts),
                ("by project and day, search server, 0.1.0", old, (*accounts, *server)),
                ("by project and day, search server, now", new, (*grouped, *server)),
                ("one by its id, 0.1.0", old, (*tagged[:3], f"ClusterId={cluster}", "--where", "ProcId=0")),
                ("one by its id, now", new, (*tagged[:2], f"{cluster}.0")),
                ("by an attribute with no column, 0.1.0", old, tagged),
                ("by an attribute with no column, now", new, tagged),
            ):
                bench.note(f"{count} jobs, {work}", site.run(*words))
                assert (
                    '"ProjectName"' in (text := (site.directory / "log").read_text()) or '"project"' in text
                )
        del old.environment["PYTHONPATH"]
        bench.note(
            f"{count} jobs, migration from 0.1.0", old.run("status") | {"bytes a job": _size(old) / count}
        )


def room(bench: Bench) -> None:
    """A month's growth is that of a poll with a sample every 15 minutes, and of one without every other minute."""
    count = bench.size(SLOTS)
    with _releases(bench) as sites, Condor() as pool:

        def poll(site: Site, sample_interval: int) -> None:
            site.write_config(
                f"pools.p.collectors = ['{pool.address}']\nindex.sample_interval = {sample_interval}"
            )
            site.run("run", "--once")

        def advertise(memory: int) -> None:
            for batch in slots(range(count), memory):
                pool.advertise(*batch)

        for at, (name, site) in enumerate(zip(("0.1.0", "now"), sites, strict=True)):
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
            bench.note(f"{count} slots in SQLite, {name}", figures)


def _written(pid: int) -> int:
    return int(Path(f"/proc/{pid}/io").read_text().partition("\nwrite_bytes:")[2].split()[0])


def _has_slots(site: Site, count: int, memory: int) -> bool:
    """In their whole form."""
    found = site.ads("slot", "--where", f"Memory={memory}", "--columns", "partial")
    return sum(not each["partial"] for each in found) == count


@contextmanager
def _releases(bench: Bench) -> Iterator[tuple[Site, Site]]:
    """With no servers. The first runs the release's code, from this repository's history."""
    with ExitStack() as stack:
        code = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        unpack(code)
        old, new = stack.enter_context(bench.site()), stack.enter_context(bench.site())
        for site in (old, new):
            site.leave_servers()
        old.environment["PYTHONPATH"] = str(code)
        yield old, new


def _size(site: Site) -> int:
    """Of the store's pages that are in use."""
    with closing(sqlite3.connect(site.config.directory / "store.sqlite")) as store:
        pages, free, size = (
            store.execute(f"PRAGMA {n}").fetchone()[0] for n in ("page_count", "freelist_count", "page_size")
        )
    return int((pages - free) * size)
