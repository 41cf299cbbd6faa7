"""Job events: a mass submission, the delay to a subscriber, the cost to a schedd, and many schedds."""

import random
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from statistics import median

from condorbus.common.ads.kinds import KINDS
from condorbus.consumers import subscribe
from tests.servers.condor import Condor
from tests.servers.server import wait_for
from tests.support import append_history, job, schedd

from .bench import PATIENCE, Bench, Site

JOBS = 100_000
CHANGES = 40
QUIET_SECONDS = 120
SCHEDDS = 200
ROUNDS = 6
_SETTINGS = {"SCHEDD_INTERVAL": 300, "MAX_JOBS_PER_SUBMISSION": JOBS, "MAX_JOBS_PER_OWNER": 2 * JOBS}
_JOB = "executable = /bin/true\nqueue"


def events(bench: Bench) -> None:
    """The schedd is read as a remote one is. The full polls and the history are read too, as by default."""
    count = bench.size(JOBS)
    for _ in range(bench.runs):
        with (
            Condor("COLLECTOR SCHEDD", **_SETTINGS) as pool,
            bench.site() as site,
            _listening(site) as arrivals,
        ):
            append_history(pool.spool / "history", map(job, range(10_000, 10_100)))
            site.write_config(
                f"kinds = ['job', 'job_event', 'history']\npools.p.collectors = ['{pool.address}']"
            )
            processes = site.start_consumers("index") | {"produce": site.start("produce")}
            wait_for(lambda: site.count("events-*", ad_kind="job_event"), "the first look")

            meter = bench.meter(pool, **processes)
            cluster = pool.submit(f"{_JOB} {count}")
            submitted = meter.seconds
            wait_for(lambda: len(arrivals) == count, "every event to arrive", PATIENCE, 0.3)
            figures = {"seconds from the submission's end to the last event": meter.seconds - submitted}
            wait_for(lambda: site.count("records-job_event-*") == count, "every event to be stored", PATIENCE)
            bench.note(f"{count} jobs submitted at once", figures | meter.stop())

            delays = sorted(_delay(pool, f"{cluster}.{n}", arrivals, 1) for n in range(bench.size(CHANGES)))
            figures = {
                "median s": median(delays),
                "95% within s": delays[int(0.95 * (len(delays) - 1) + 0.5)],
            }
            bench.note(f"a change among {count} jobs to a subscriber", figures | {"longest s": delays[-1]})

            _end(processes["produce"])
            alone = _share_of_a_core(bench, pool)
            looking = site.start("produce", "--kinds", "job_event")
            _delay(pool, f"{cluster}.{count - 1}", arrivals, 1)
            time.sleep(bench.size(10))
            cost = _share_of_a_core(bench, pool) - alone
            _end(looking)
            bench.note(f"looking at a quiet schedd with {count} jobs", {"% of a core, of HTCondor": cost})


def schedds(bench: Bench) -> None:
    """One real schedd answers for all of them, on the same cores, so each of its changes is every schedd's."""
    count = bench.size(SCHEDDS)
    with Condor("COLLECTOR SCHEDD", **_SETTINGS) as real, Condor() as pool:
        [ad] = real.query("Schedd")
        place = {name: ad[name] for name in ("MyAddress", "CondorVersion")}
        pool.advertise(*(schedd(f"ap{number}.example.org", **place) for number in range(count)))
        append_history(real.spool / "history", map(job, range(10_000, 10_100)))
        for _ in range(bench.runs):
            cluster = real.submit(f"{_JOB} {ROUNDS}")
            with bench.site() as site, _listening(site) as arrivals:
                site.write_config(f"kinds = ['job_event']\npools.p.collectors = ['{pool.address}']")
                processes = site.start_consumers("index") | {"produce": site.start("produce")}
                wait_for(
                    lambda: site.count("events-*", ad_kind="job_event") >= count, "the first looks", PATIENCE
                )
                meter = bench.meter(real, **processes)
                delays = [_delay(real, f"{cluster}.{n}", arrivals, count) for n in range(bench.size(ROUNDS))]
                figures = {"median s until the last schedd's event": median(delays), "longest s": max(delays)}
                bench.note(f"job events of {count} schedds", figures | meter.stop())


def _delay(pool: Condor, job_id: str, arrivals: dict[tuple[str, str], float], copies: int) -> float:
    """From just before a hold until that many schedds' events of it have arrived."""
    time.sleep(random.uniform(0, KINDS["job_event"].interval))
    began, before = time.monotonic(), len(arrivals)
    pool.tool("condor_hold", job_id)

    def times() -> list[float]:
        news = list(arrivals.copy().items())[before:] if len(arrivals) >= before + copies else []
        return [at for (_, key), at in news if f"#{job_id}#" in key and "#held#" in key]

    wait_for(lambda: len(times()) == copies, "the hold", PATIENCE, 0.3)
    return max(times()) - began


def _share_of_a_core(bench: Bench, pool: Condor) -> float:
    meter = bench.meter(pool)
    time.sleep(bench.size(QUIET_SECONDS))
    used = meter.stop()
    return 100 * used["CPU s: HTCondor"] / used["seconds"]


def _end(producer: subprocess.Popen[bytes]) -> None:
    producer.terminate()
    producer.wait()


@contextmanager
def _listening(site: Site) -> Iterator[dict[tuple[str, str], float]]:
    """When each event first arrived, by its schedd and key."""
    arrivals: dict[tuple[str, str], float] = {}

    def listen() -> None:
        for message in messages:
            for key in message.keys:
                arrivals.setdefault((message.scope, key), time.monotonic())

    with subscribe("record.*.job_event", config=site.config) as messages:
        threading.Thread(target=listen, daemon=True).start()
        yield arrivals
