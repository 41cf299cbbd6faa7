"""Finished jobs, from a schedd or its file until they are searchable, beside condor_adstash."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

from tests.servers.condor import TOOLS, Condor

from .ads import write_history
from .bench import CONDORBUS, TRIAL_SCALE, Bench, Site
from .meter import Figures

JOBS = 25_000
BACKLOG = 250_000
BUNCH_SIZES = (250, 1000, 5000)


def history(bench: Bench) -> None:
    count = bench.size(JOBS)
    with Condor("COLLECTOR SCHEDD") as pool:
        write_history(pool.spool / "history", count)
        # The search server's compiler needs this long to settle, for both sides.
        for _ in range(bench.runs if bench.scale > TRIAL_SCALE else 0):
            _peer(bench, pool, "file", count, BUNCH_SIZES[-1])
            _ours(bench, pool, "files", count)
            _ours(bench, pool, "files", count)
        for _ in range(bench.runs):
            # One run is too noisy to tell the peer's best setting, so all are reported.
            for source, bunch in product(("schedd", "file"), BUNCH_SIZES):
                work = f"{count} history jobs, condor_adstash from the {source}, se_bunch_size {bunch}"
                bench.note(work, _peer(bench, pool, source, count, bunch))
            for reader in ("condor_history", "bindings", "files"):
                bench.note(f"{count} history jobs, through {reader}", _ours(bench, pool, reader, count))


def backlog(bench: Bench) -> None:
    count = bench.size(BACKLOG)
    with Condor("COLLECTOR SCHEDD") as pool:
        write_history(pool.spool / "history", count)
        for _ in range(bench.runs):
            for reader in ("condor_history", "files"):
                bench.note(f"a backlog of {count} jobs, through {reader}", _ours(bench, pool, reader, count))


def indexers(bench: Bench) -> None:
    """The roles one after the other, which gives the capacity of each."""
    count = bench.size(JOBS)
    with Condor("COLLECTOR SCHEDD") as pool:
        write_history(pool.spool / "history", count)
        for _ in range(bench.runs):
            for number in (1, 2):
                with bench.site() as site:
                    _use(site, pool, "files")
                    site("produce", "--once")
                    bench.note(f"{count} queued jobs, {number} indexers", _drain(bench, site, number))
                    assert site.count("records-history-*") == count


def _drain(bench: Bench, site: Site, number: int) -> Figures:
    started = {f"index {at + 1}": site.start("consume", "index", "--drain") for at in range(number)}
    meter = bench.meter(**started)
    with ThreadPoolExecutor(number) as threads:
        list(
            threads.map(lambda each: os.waitid(os.P_PID, each.pid, os.WEXITED | os.WNOWAIT), started.values())
        )
    figures = meter.stop()
    assert [each.wait() for each in started.values()] == [0] * number
    return figures


def _use(site: Site, pool: Condor, reader: str) -> None:
    """Gives the producer what this reader needs and no more, with default settings."""
    site.environment["PATH"] = str(TOOLS) if reader == "condor_history" else "/nonexistent"
    site.environment["CONDOR_CONFIG"] = str(pool.config) if reader == "files" else os.devnull
    site.write_config(f"kinds = ['history']\npools.p.collectors = ['{pool.address}']")


def _ours(bench: Bench, pool: Condor, reader: str, count: int) -> Figures:
    with bench.site() as site:
        _use(site, pool, reader)
        meter = bench.meter(pool)
        meter.run("condorbus", [*CONDORBUS, "run", "--once"], site.environment, site.directory / "log")
        assert site.count("records-history-*") == count
        last = site.latest("poll", f"history#{pool.query('Schedd')[0]['Name']}")["poll"]
        assert (last["reader"], last["complete"]) == (reader, True), last
    return meter.figures


def _peer(bench: Bench, pool: Condor, source: str, count: int, bunch: int) -> Figures:
    with bench.site() as site:
        options = {
            # Its other interface needs a client of the server's own major version. This one speaks to both.
            "interface": "opensearch",
            "collectors": pool.address,
            "se_host": f"127.0.0.1:{bench.search.port}",
            "se_index_name": f"{site.config.namespace}-adstash",
            "se_bunch_size": bunch,
            "checkpoint_file": site.directory / "checkpoint",
            "log_file": site.directory / "adstash.log",
            "schedd_history_max_ads": count,
            "schedd_history_timeout": 1800,
        }
        words = [f"--{name}={value}" for name, value in options.items()]
        words += ["--schedd_history"] if source == "schedd" else [f"--ad_file={pool.spool / 'history'}"]
        command = [sys.executable, TOOLS / "condor_adstash", "--standalone", "--se_no_log_mappings", *words]
        environment = {
            "CONDOR_CONFIG": str(pool.config),
            "PYTHONPATH": str(Path(TOOLS).parent / "libexec/condor"),
        }
        meter = bench.meter(pool)
        meter.run("adstash", command, environment, site.directory / "log")
        site.ask("adstash", "_refresh")
        assert site.count("adstash") == count, (site.directory / "adstash.log").read_text()[-3000:]
    return meter.figures
