"""`condorbus run` as a service: among hung daemons, following a history file, and with nothing to do."""

import random
import socket
import subprocess
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from datetime import datetime
from itertools import pairwise
from statistics import median

from tests.servers.condor import Condor
from tests.servers.server import wait_for
from tests.support import append_history, job, schedd

from . import ads
from .bench import PATIENCE, Bench, Site
from .meter import Figures, children, megabytes

POOLS = 20
SCHEDDS_PER_POOL = 10
INTERVAL = 20
POLLS = 1000
IDLE_SECONDS = 120
SMALL_POOL = 50


def hung(bench: Bench) -> None:
    """Every tenth collector and schedd accepts connections and never answers. One real schedd is all the others."""
    interval = max(2, bench.size(INTERVAL))
    with ExitStack() as servers:
        silent = servers.enter_context(socket.create_server(("127.0.0.1", 0), backlog=4096))
        nowhere = f"127.0.0.1:{silent.getsockname()[1]}"
        real = servers.enter_context(Condor("COLLECTOR SCHEDD")).query("Schedd")[0]
        pools = [servers.enter_context(Condor()) for _ in range(bench.size(POOLS))]
        for number, pool in enumerate(pools):
            addresses = [f"<{nowhere}>", *[real["MyAddress"]] * (SCHEDDS_PER_POOL - 1)]
            pool.advertise(
                *(
                    schedd(
                        f"ap{at}.p{number}.example.org",
                        MyAddress=address,
                        CondorVersion=real["CondorVersion"],
                    )
                    for at, address in enumerate(addresses)
                )
            )
        hosts = [*(pool.address for pool in pools), *[nowhere] * (len(pools) // 10)]
        config = "".join(f"pools.p{number}.collectors = ['{host}']\n" for number, host in enumerate(hosts))
        for _ in range(bench.runs):
            with bench.site() as site:
                site.write_config(f"kinds = ['schedd', 'job', 'history']\ninterval = {interval}\n{config}")
                figures = _lateness(bench, site, interval, len(pools) * (2 + 2 * (SCHEDDS_PER_POOL - 1)))
            bench.note(f"{len(pools)} pools, {len(pools) * SCHEDDS_PER_POOL} schedds, a tenth hung", figures)


def _lateness(bench: Bench, site: Site, interval: float, healthy: int) -> Figures:
    def polls() -> list[list[tuple[float, float]]]:
        query = {"size": 10_000, "sort": "@timestamp", "query": {"term": {"ok": True}}}
        found = defaultdict(list)
        for hit in (site.ask("events-*", "_search", query) or {"hits": {"hits": []}})["hits"]["hits"]:
            each = hit["_source"]
            at = datetime.fromisoformat(each["@timestamp"]).timestamp()
            found[each["pool"], each["key"]].append((at, at + each["seconds"]))
        return list(found.values()) if sum(len(times) >= 3 for times in found.values()) == healthy else []

    began, meter = time.time(), bench.meter(condorbus=site.start("run"))
    sources = wait_for(polls, "three polls of each healthy source", PATIENCE, interval / 4)
    # The first poll comes at start-up and the second at the source's own phase. From then on they are regular.
    gaps = [later[0] - earlier[0] for times in sources for earlier, later in pairwise(times[1:])]
    return {
        "seconds until each healthy source was first read": max(times[0][1] for times in sources) - began,
        "longest later poll, s": max(end - start for times in sources for start, end in times[2:]),
        "longest time between polls, % of the interval": 100 * max(gaps) / interval,
    } | meter.stop()


def latency(bench: Bench) -> None:
    chance = random.Random(1)
    for _ in range(bench.runs):
        with Condor("COLLECTOR SCHEDD") as pool:
            with bench.site() as site:
                site.environment["CONDOR_CONFIG"] = str(pool.config)
                append_history(pool.spool / "history", [job(0)])
                site.start("run")
                wait_for(lambda: site.count("records-history-*") == 1, "the service to start")
                delays = []
                for number in range(bench.size(8)):
                    cluster = pool.submit("executable = /bin/true\nhold = true\nqueue")
                    time.sleep(chance.uniform(0, 1))
                    began = time.monotonic()
                    pool.tool("condor_rm", cluster)
                    wait_for(lambda wanted=number + 2: site.count("records-history-*") == wanted, "the job")
                    delays.append(time.monotonic() - began)
            bench.note("a job's end to its document", {"median s": median(delays), "longest s": max(delays)})


def idle(bench: Bench) -> None:

    def measure(site: Site, service: subprocess.Popen[bytes]) -> Figures:
        wait_for(lambda: site.count("current-slot", partial=False) == SMALL_POOL, "the first poll")
        time.sleep(bench.size(5))
        meter = bench.meter(condorbus=service)
        time.sleep(bench.size(IDLE_SECONDS))
        used = meter.stop()
        ours = used["CPU s: condorbus"] + used.get("CPU s: condorbus workers", 0)
        return {"% of a core": 100 * ours / used["seconds"]} | used

    _on_a_small_pool(bench, "an idle run", measure)


def memory(bench: Bench) -> None:
    """Each poll of the slots goes with one of the schedds, the queue and the history."""
    count = max(10, bench.size(POLLS))

    def measure(site: Site, service: subprocess.Popen[bytes]) -> Figures:
        figures = {}
        for polls in (count // 5, count):
            wait_for(lambda n=polls: site.count("events-*", ad_kind="slot") >= n, "the polls", PATIENCE)
            figures[f"MB after {polls} polls"] = megabytes(service.pid, "VmRSS")
            workers = [megabytes(pid, "VmRSS") for pid in children(service.pid)]
            figures[f"workers after {polls}"] = len(workers)
            figures[f"MB in all workers after {polls}"] = sum(workers)
            figures[f"MB in the largest worker after {polls}"] = max(workers, default=0)
        return figures

    options = ("--interval", "0.1", "--kinds", "slot,schedd,job,history")
    _on_a_small_pool(bench, "memory over many polls", measure, *options)


def _on_a_small_pool(
    bench: Bench, work: str, measure: Callable[[Site, subprocess.Popen[bytes]], Figures], *options: str
) -> None:
    with Condor("COLLECTOR SCHEDD NEGOTIATOR") as pool:
        for batch in ads.slots(range(SMALL_POOL), 1000):
            pool.advertise(*batch)
        for _ in range(bench.runs):
            with bench.site() as site:
                site.environment["CONDOR_CONFIG"] = str(pool.config)
                bench.note(work, measure(site, site.start("run", *options)))
