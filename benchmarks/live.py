"""What is alive in a large pool: its slots and its queue. Each role is a process of its own."""

import subprocess
import time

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
_SET_BY_THE_SCHEDD = """
    GlobalJobId MyType ClusterId ProcId Owner User Cmd JobUniverse JobStatus QDate DAGManJobId CompletionDate
    EnteredCurrentStatus AcctGroup AcctGroupUser AccountingGroup
"""


def slots(bench: Bench) -> None:
    count = bench.size(SLOTS)
    with Condor() as pool:
        _advertise(pool, range(count), 1000, count)
        changed = range(0, count, 5)
        for run in range(bench.runs):
            with bench.site() as site:
                # No period ends between the polls, so only the first is sampled.
                processes = _start(site, pool, "slot", "index.sample_interval = '365d'")
                first = _poll(bench, site, pool, processes, "slot#", "slots", count)
                assert site.count("current-slot", partial=False) == site.count("samples-slot-*") == count
                same = _poll(bench, site, pool, processes, "slot#", "slots", count)
                _advertise(pool, changed, 2000 + run, len(changed))
                some = _poll(bench, site, pool, processes, "slot#", "slots", count)
                assert site.count("current-slot", partial=False, Memory=2000 + run) == len(changed)
            for name, figures in (("first poll", first), ("none changed", same), ("20% changed", some)):
                figures["% of the first poll's CPU in condorbus"] = 100 * _ours(figures) / _ours(first)
                bench.note(f"{count} slots, {name}", figures)


def jobs(bench: Bench) -> None:
    count = bench.size(JOBS)
    with Condor(
        "COLLECTOR SCHEDD", SCHEDD_INTERVAL=3600, MAX_JOBS_PER_OWNER=JOBS, CONDOR_FSYNC="false"
    ) as pool:
        name = pool.query("Schedd")[0]["Name"]
        _submit(pool, count)
        for _ in range(bench.runs):
            with bench.site() as site:
                figures = _poll(bench, site, pool, _start(site, pool, "job"), f"job#{name}", "jobs", count)
                assert site.count("current-job") == count
            bench.note(f"{count} live jobs", figures)


def _start(site: Site, pool: Condor, kind: str, more: str = "") -> dict[str, subprocess.Popen[bytes]]:
    site.write_config(f"kinds = ['{kind}']\npools.p.collectors = ['{pool.address}']\n{more}")
    return site.start_consumers("index", "summary") | {"produce": site.start_producer()}


def _poll(
    bench: Bench,
    site: Site,
    pool: Condor,
    processes: dict[str, subprocess.Popen[bytes]],
    source: str,
    summary: str,
    count: int,
) -> Figures:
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
    # The poll's event is the last thing in the indexer's queue.
    poll = wait_for(lambda: new("poll", source), "the poll to be stored", PATIENCE, 0.3)["poll"]
    site.ask("*", "_refresh")
    figures = meter.stop()
    assert poll["ok"], poll
    assert (total["complete"], total[summary] + total.get("backfill_slots", 0)) == (True, count), total
    return {"seconds to the summary": summarised, "seconds of polling": poll["seconds"]} | figures


def _ours(figures: Figures) -> float:
    roles = ("produce", "produce workers", "index", "summary")
    return sum(figures.get(f"CPU s: {role}", 0) for role in roles)


def _advertise(pool: Condor, numbers: range, memory: int, expected: int) -> None:
    collector = htcondor2.Collector(pool.address)
    for batch in ads.slots(numbers, memory):
        collector.advertise(batch, "UPDATE_STARTD_AD")
    chosen = f'MyType == "Machine" && Memory == {memory}'
    wait_for(lambda: len(pool.query("Startd", chosen, ["Name"])) == expected, "the slots to arrive", PATIENCE)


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
