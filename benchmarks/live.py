"""What is alive in a large pool: its slots and its queue. Each role is a process of its own."""

import subprocess
import time
from datetime import datetime
from functools import partial
from itertools import pairwise

import htcondor2

from condorbus.common.ads.kinds import KINDS
from tests.servers.condor import Condor
from tests.servers.server import wait_for

from . import ads
from .bench import PATIENCE, Bench, Site
from .meter import Figures

SLOTS = 100_000
JOBS = 150_000
CLUSTER = 1000
INTERVAL = 60
POLLS = 10
POLLS_PER_REFRESH = 5
_SET_BY_THE_SCHEDD = """
    GlobalJobId MyType ClusterId ProcId Owner User Cmd JobUniverse JobStatus QDate DAGManJobId CompletionDate
    EnteredCurrentStatus AcctGroup AcctGroupUser AccountingGroup
"""


def slots(bench: Bench) -> None:
    count = bench.size(SLOTS)
    with Condor() as pool:
        startds = _Startds(pool, count)
        for _ in range(bench.runs):
            with bench.site() as site:
                poll = partial(_poll, bench, site, pool, _start(site, pool, "slot"), "slot#", "slots", count)
                first = poll(count)
                assert site.count("samples-slot-*") == count
                same = poll(count)
                usual = poll(startds.refresh(), UpdateSequenceNumber=startds.updates)
            for name, figures in (
                ("first poll", first),
                ("none refreshed", same),
                ("a fifth refreshed", usual),
            ):
                figures["% of the first poll's CPU in condorbus"] = 100 * _ours(figures) / _ours(first)
                bench.note(f"{count} slots, {name}", figures)
            with bench.site() as site:
                bench.note(f"{count} slots that refresh, as a service", _serve(bench, site, pool, startds))


class _Startds:
    """A startd sends each slot's ad again every five minutes, which is a fifth of them between two polls."""

    def __init__(self, pool: Condor, count: int) -> None:
        self.count, self.updates = count, 0
        self._pool = pool
        self._advertise(range(count))

    def refresh(self) -> int:
        """Returns how many slots did."""
        return self._advertise(range(self.updates % POLLS_PER_REFRESH, self.count, POLLS_PER_REFRESH))

    def _advertise(self, numbers: range) -> int:
        self.updates += 1
        collector = htcondor2.Collector(self._pool.address)
        for batch in ads.slots(numbers, 1000):
            for ad in batch:
                ad["UpdateSequenceNumber"] = self.updates
            collector.advertise(batch, "UPDATE_STARTD_AD")
        chosen = f'MyType == "Machine" && UpdateSequenceNumber == {self.updates}'
        wait_for(
            lambda: len(self._pool.query("Startd", chosen, ["Name"])) == len(numbers), "the slots", PATIENCE
        )
        return len(numbers)


def _serve(bench: Bench, site: Site, pool: Condor, startds: _Startds) -> Figures:
    """The producer on its own schedule, from its start. The interval shrinks with the pool."""
    interval = max(1, bench.size(INTERVAL))
    _configure(site, pool, "slot")
    processes = site.start_consumers("index", "summary")
    meter = bench.meter(pool, **processes, produce=site.start("produce", "--interval", interval))
    for number in range(1, max(3, bench.size(POLLS)) + 1):
        startds.refresh()
        time.sleep(max(0, number * interval - meter.seconds))

    def polls() -> list[float]:
        query = {"size": 1000, "sort": "@timestamp", "query": {"term": {"ad_kind": "slot"}}}
        hits = (site.ask("events-*", "_search", query) or {"hits": {"hits": []}})["hits"]["hits"]
        return [datetime.fromisoformat(hit["_source"]["@timestamp"]).timestamp() for hit in hits]

    times = wait_for(lambda: len(found := polls()) > 2 and found, "three polls", PATIENCE)
    gaps = [later - earlier for earlier, later in pairwise(times)]
    return {
        # The second poll comes at the pool's own phase, up to half an interval late.
        "seconds to the second poll": gaps[0],
        "longest time between later polls, % of the interval": 100 * max(gaps[1:]) / interval,
        "age of the last stored poll, s": time.time() - times[-1],
        "% of slots stored whole": 100 * site.count("current-slot", partial=False) / startds.count,
    } | meter.stop()


def jobs(bench: Bench) -> None:
    count = bench.size(JOBS)
    with Condor(
        "COLLECTOR SCHEDD", SCHEDD_INTERVAL=3600, MAX_JOBS_PER_OWNER=JOBS, CONDOR_FSYNC="false"
    ) as pool:
        name = pool.query("Schedd")[0]["Name"]
        _submit(pool, count)
        for _ in range(bench.runs):
            with bench.site() as site:
                poll = partial(
                    _poll, bench, site, pool, _start(site, pool, "job"), f"job#{name}", "jobs", count
                )
                bench.note(f"{count} live jobs, first poll", poll(count))
                bench.note(f"{count} live jobs, none changed", poll(count))


def _configure(site: Site, pool: Condor, kind: str) -> None:
    # No period ends between the polls, so only the first is sampled.
    site.write_config(
        f"kinds = ['{kind}']\npools.p.collectors = ['{pool.address}']\nindex.sample_interval = '365d'"
    )


def _start(site: Site, pool: Condor, kind: str) -> dict[str, subprocess.Popen[bytes]]:
    _configure(site, pool, kind)
    return site.start_consumers("index", "summary") | {"produce": site.start_producer()}


def _poll(
    bench: Bench,
    site: Site,
    pool: Condor,
    processes: dict[str, subprocess.Popen[bytes]],
    source: str,
    summary: str,
    count: int,
    whole: int,
    **terms: object,
) -> Figures:
    """Of `count` ads, until so many `whole` ones with these attributes are stored."""

    def new(kind: str, key: str) -> object:
        assert all(each.poll() is None for each in processes.values()), (
            f"a process died; see {site.directory}"
        )
        found = site.latest(kind, key)
        return found if found and found["observed_at"] >= began else None

    began, meter = time.time() - 0.001, bench.meter(pool, **processes)
    processes["produce"].stdin.write(b"\n")
    total = wait_for(lambda: new("summary", summary), "the summary", PATIENCE, 0.3)["rows"][0]
    summarised = meter.seconds
    poll = wait_for(lambda: new("poll", source), "the poll to be stored", PATIENCE, 0.3)["poll"]
    # Counting makes the server refresh its index, so that waits until all is sent.
    processes["produce"].stdout.readline()
    index = f"current-{poll['ad_kind']}"
    wait_for(lambda: site.count(index, partial=False, **terms) == whole, "the whole ads", PATIENCE, 0.3)
    site.ask("*", "_refresh")
    figures = meter.stop()
    assert poll["ok"], poll
    assert (total["complete"], total[summary] + total.get("backfill_slots", 0)) == (True, count), total
    return {"seconds to the summary": summarised, "seconds of polling": poll["seconds"]} | figures


def _ours(figures: Figures) -> float:
    roles = ("produce", "produce workers", "index", "summary")
    return sum(figures.get(f"CPU s: {role}", 0) for role in roles)


def _submit(pool: Condor, count: int) -> None:
    """Idle and held jobs that carry the figures of running ones. None can run: the pool has no slots."""
    population = ads.Population("job")
    wanted = set(KINDS["job"].lean) - set(_SET_BY_THE_SCHEDD.split())
    for number, start in enumerate(range(0, count, CLUSTER)):
        lines = population.models[number % len(population.models)] | population.own_lines(number)
        lines |= {"RemoteUserCpu": "$(ProcId).5", "ResidentSetSize_RAW": "1$(ProcId)"}
        own = "".join(f"My.{name} = {text}\n" for name, text in lines.items() if name in wanted)
        pool.submit(
            f"executable = /bin/true\nhold = {number % 4 == 0}\n{own}queue {min(CLUSTER, count - start)}"
        )
