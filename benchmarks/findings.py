"""What the `notify` role costs on a large pool."""

import time

import msgspec

from condorbus.common.config.loading import load
from condorbus.common.messages.events import Poll
from tests.support import index, message

from . import workload
from .answers import LARGE_JOBS, LARGE_SHAPES, LARGE_SLOTS, write_pool
from .bench import Bench, Site
from .meter import Meter

FINISHED = 100_000
SECONDS = 600
DAY = 86400


def notify(bench: Bench) -> None:
    """Every default rule is at work, and the owners' batches are followed. The store stands still meanwhile."""
    slots, jobs = bench.size(LARGE_SLOTS), bench.size(LARGE_JOBS // LARGE_SHAPES)
    for store in ("the embedded store", bench.search.name):
        with bench.site() as site:
            if store != bench.search.name:
                site.leave_servers()
            pool, _, queue = write_pool(site.directory, slots, LARGE_SHAPES, jobs)
            made = workload.write(site.directory, bench.size(FINISHED), int(time.time()), days=1)
            site.run("import", pool, queue, made.history, made.epochs, "--pool", "p")
            site.write_config(
                "notify.users = {url = 'json://127.0.0.1:9', owners = '{owner}', schedds = ['ap.example.org']}"
            )
            _mark_as_polled(site)
            bench.note(
                f"{slots} slots, {store}, one round of all rules", site.run("consume", "notify", "--drain")
            )
            role = site.start_consumers("notify")["notify"]
            meter = Meter(notify=role.pid)
            time.sleep(bench.size(SECONDS))
            figures = meter.stop()
            share = {"% of a core": 100 * figures["CPU s: all"] / figures["seconds"]}
            bench.note(f"{slots} slots, {store}, as a service", figures | share)


def _mark_as_polled(site: Site) -> None:
    """Rules judge only what is polled. These polls stay current for days."""
    flags = {
        name: site.environment.get(f"CONDORBUS_{name.upper()}")
        for name in ("namespace", "data_dir", "search")
    }
    polls = [Poll(ad_kind=kind, interval=DAY) for kind in ("slot", "schedd", "negotiator", "collector")]
    polls += [
        Poll(ad_kind=kind, scope="ap.example.org", interval=DAY) for kind in ("job", "history", "job_event")
    ]
    keys = [f"{each.ad_kind}#{each.scope}" for each in polls]
    index(load(flags), message(msgspec.to_builtins(polls), "poll", stream="event", keys=keys))
