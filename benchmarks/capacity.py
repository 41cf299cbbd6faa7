"""`capacity` over a year of one pool, what its roll-ups cost, and a month's `report`.

A year of polls a minute apart takes too long to store. So only the last week has them, and the time before has one
every six hours. Its roll-ups have the same rows either way, and a question on the year reads those, with
the polls of the last hour.
"""

import random
import time
from collections.abc import Iterator
from contextlib import closing
from itertools import chain, islice, product

from msgspec.structs import replace

from condorbus.common.config.settings import Config
from condorbus.common.messages.message import Message
from condorbus.consumers.reports.capacity.rollups import roll_up
from condorbus.consumers.store import Put, Store, latest, open_store
from condorbus.consumers.summaries.current import Summary
from condorbus.consumers.summaries.figures import TOTAL, Sums, add_up, rows_of
from condorbus.consumers.summaries.slots import places_of
from condorbus.consumers.summaries.summariser import summary_puts
from condorbus.consumers.summaries.tallies import summarise
from tests.support import slot

from . import workload
from .bench import Bench, Site
from .meter import Figures
from .repeating import YEAR, repeat
from .workload import DAY, GPU_MODELS, JOBS, SITES

TIMES = 10
SEARCH_JOBS = 50_000
MOMENTS = 50
"""The polls go round so many different summaries."""
REASONS_SECONDS = 600
INCOMPLETE_EVERY = 7 * DAY
"""So often a poll is incomplete, and the jobs' hours must be cut around it."""


def capacity(bench: Bench) -> None:
    until = int(time.time()) // DAY * DAY
    for name in ("embedded", bench.search.name):
        with bench.site() as site:
            config, is_embedded = site.config, name == "embedded"
            if is_embedded:
                site.leave_servers()
                config = replace(config, broker="", search="")
            count = bench.size(JOBS // TIMES if is_embedded else SEARCH_JOBS)
            made = workload.write(
                site.directory, count, until, days=YEAR // DAY // (TIMES if is_embedded else 1)
            )
            site.run("import", made.history, made.epochs, "--pool", "p")
            made.delete()
            week, year = until - bench.size(7 * 24) * 3600, until - max(2, bench.size(YEAR // DAY)) * DAY
            store_polls(config, year, week, 6 * 3600)
            roll_up_all(config, week)
            store_polls(config, week, until, 60)
            for by in ("pool", "site"):
                bench.note(f"capacity, {name}, a week not rolled up, by {by}", ask(site, by, week, until))
            seconds = roll_up_all(config, until) * DAY / (until - week)
            bench.note(f"capacity, {name}, rolling up", {"seconds a day": seconds})
            bench.note(f"capacity, {name}, nothing to roll up", {"seconds": roll_up_all(config, until)})
            if is_embedded:
                repeat(config.directory, TIMES)
            for _, by in product(range(bench.runs), ("pool", "month", "site")):
                work = f"capacity, {name}, a year with {count * (TIMES if is_embedded else 1)} jobs, by {by}"
                bench.note(work, ask(site, by, year, until))
            month = ("--since", until - 30 * DAY, "--until", until)
            bench.note(f"report, {name}, 30 days", site.run("report", *month, "--format", "html"))


def ask(site: Site, by: str, since: int, until: int) -> Figures:
    figures = site.run("capacity", "--by", by, "--since", since, "--until", until, "--format", "jsonl")
    output = (site.directory / "log").read_text()
    assert '"capacity_core_hours"' in output, output[-3000:]
    return figures


def store_polls(config: Config, since: int, until: int, interval: int) -> None:
    with closing(open_store(config)) as store:
        puts = _polls(store, range(since, until, interval))
        while batch := list(islice(puts, 10_000)):
            store.write(batch, in_order=False)
        store.seal()
        store.refresh()


def roll_up_all(config: Config, until: int) -> float:
    """All but the last hour, as in a service. Returns the seconds, without a last call that finds nothing to do."""
    with closing(open_store(config)) as store:
        store.write([latest.put("summary", "p", "slots", until, Summary(until, []))])
        counts, times = [-1, store.count("summary-capacity-*")], []
        while counts[-1] != counts[-2]:
            began = time.monotonic()
            roll_up(store, config, "p")
            times.append(time.monotonic() - began)
            counts.append(store.count("summary-capacity-*"))
        store.seal()
    return sum(times[:-1]) or times[-1]


def _polls(store: Store, times: range) -> Iterator[Put]:
    moments = [_moment(random.Random(seed)) for seed in range(MOMENTS)]
    for number, when in enumerate(times):
        for kind, rows in moments[number % MOMENTS].items():
            if kind != "reasons" or when % REASONS_SECONDS == 0:
                header = Message(stream="summary", pool="p", kind=kind, observed_at=when)
                header.complete = when % INCOMPLETE_EVERY > 0
                yield from summary_puts(store, header, rows, times.step if kind == "slots" else None)


def _moment(chance: random.Random) -> dict[str, list[dict[str, object]]]:
    """Each site has claimed, idle and draining cores. A quarter of them have GPUs."""
    slots, places = [], Sums({TOTAL: {"jobs_without_room": chance.randrange(2)}})
    for site, state in product(range(SITES), ("Claimed", "Unclaimed", "Drained")):
        ad = slot(f"{state}@{site}", State=state, GLIDEIN_Site=f"Site{site}", Cpus=chance.randrange(50, 200))
        ad |= {"Cpus": 10 * ad["Cpus"]} if state == "Claimed" else {}
        ad |= {"GPUs": chance.randrange(1, 40), "GPUs_DeviceName": GPU_MODELS[site % 4]} if site < 10 else {}
        slots.append(ad)
        if state == "Unclaimed":
            parts = chance.sample(("quota", "no_match", "little_memory", "turnover"), 2)
            figures = chain(
                *([(f"{e}_cpus", ad["Cpus"] / 2), (f"{e}_gpus", ad.get("GPUs", 0) / 2)] for e in parts)
            )
            add_up(places, places_of(ad), dict(figures))
    queues = [{"by": "total", "key": "total", "idle_cpus": 1000, "idle_gpus": 10}]
    return {"slots": summarise("slot", slots), "jobs": queues, "reasons": rows_of(places, ())}
