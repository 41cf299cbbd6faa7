"""`canary`."""

import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Annotated, TypeVar

import typer

from condorbus.cli.options import AsJson, Options, command
from condorbus.cli.output import print_json, print_table, say
from condorbus.common.ads.jobs import COMPLETED, HELD, is_running, job_id, record_key
from condorbus.common.ads.values import Ad, date, number, text
from condorbus.common.config.settings import Config
from condorbus.common.errors import CondorbusError, StoppedError, UnavailableError, UsageError
from condorbus.common.stopping import stopping_on_signals
from condorbus.common.units import parse_duration
from condorbus.consumers.index.records import find_records
from condorbus.consumers.store import open_store
from condorbus.producers.canary import Canary
from condorbus.producers.direct import LOCATION, LivePools, place_of
from condorbus.producers.htcondor.interface import Place
from condorbus.producers.htcondor.workers import Workers
from condorbus.producers.setup import settle
from condorbus.producers.sources.collector.pages import read_local
from condorbus.producers.sources.findings import is_called

T = TypeVar("T")
POLL_SECONDS = 0.5


@command("canary")
def canary(
    options: Options,
    schedd: Annotated[
        str, typer.Option(metavar="NAME", help="Default: the local one, or the pool's only one.")
    ] = "",
    timeout: Annotated[str, typer.Option(metavar="S", help="How long it may all take.")] = "10m",
    store: Annotated[
        bool, typer.Option(help="Also wait until a running pipeline has stored its record.")
    ] = True,
    as_json: AsJson = False,
) -> None:
    """Submit one short job, and report the time to start, to finish and to be stored."""
    seconds, config = parse_duration(timeout), settle(options.load())
    pool, place = _find_schedd(config, schedd)
    stop, times = threading.Event(), dict[str, float]()
    with closing(Canary(config, pool, place)) as job, stopping_on_signals(stop, 130):
        watch = _Watch(stop, seconds)
        try:
            job.submit(seconds)
            say(f"Submitted to {place.name}.")
            record = _follow(job, watch, times)
            if store:
                watch.until(
                    _is_stored(config, record), "be stored; is `condorbus run` reading this schedd's history?"
                )
                times["stored"] = watch.seconds
        except CondorbusError:
            try:
                job.remove()
            except UnavailableError as error:
                say(f"The job may still be queued, and the schedd will remove it: {error}")
            raise
        finally:
            if as_json:
                print_json(
                    {"pool": pool, "schedd": place.name}
                    | {f"seconds_to_{step}": at for step, at in times.items()}
                )
            elif times:
                print_table("", ("step", "seconds"), list(times.items()))


class _Watch:
    def __init__(self, stop: threading.Event, limit: float) -> None:
        self._stop = stop
        self._limit = limit
        self._began = time.monotonic()

    @property
    def seconds(self) -> float:
        return round(time.monotonic() - self._began, 1)

    def until(self, condition: Callable[[], T | None], what: str) -> T:
        while not (result := condition()):
            if self.seconds > self._limit:
                raise CondorbusError(f"within {self._limit:g} s the job did not {what}")
            if self._stop.wait(POLL_SECONDS):
                raise StoppedError("stopped; the job is removed")
        return result


def _follow(job: Canary, watch: _Watch, times: dict[str, float]) -> Ad:
    def has(started_only: bool) -> bool:
        ad = job.in_queue()
        if ad and number(ad, "JobStatus") == HELD:
            raise CondorbusError(f"the job was held: {text(ad, 'HoldReason')}")
        return ad is None or (started_only and (is_running(ad) or bool(date(ad, "JobStartDate"))))

    watch.until(lambda: has(started_only=True), "start")
    started = watch.seconds
    watch.until(lambda: has(started_only=False), "finish")
    record = watch.until(job.in_history, "reach the history")
    if (number(record, "JobStatus"), number(record, "ExitCode")) != (COMPLETED, 0):
        raise CondorbusError("the job was removed, or did not exit with 0")
    times.update(start=started, finish=watch.seconds)
    return record


def _is_stored(config: Config, record: Ad) -> Callable[[], bool]:
    key = record_key(job_id(record) or "", record)

    def look() -> bool:
        with suppress(UnavailableError), closing(open_store(config)) as store:
            return bool(find_records(store, "history", {key: record}))
        return False

    return look


def _find_schedd(config: Config, name: str) -> tuple[str, Place]:
    found: dict[Place, str] = {}
    with closing(Workers(config.workers)) as workers:
        pools = LivePools(config, workers)
        for pool, settings in config.pools.items():
            local = (
                list(workers.stream(config.parameters(settings), 30, read_local, "schedd"))
                if settings.local
                else []
            )
            if local and name.lower() in ("", local[0].name.lower()):
                return pool, local[0]
            for ad in pools.read(pool, "schedd", LOCATION).ads:
                if is_called(ad, name or "*"):
                    found.setdefault(place_of(ad), pool)
    if len(found) != 1:
        choices = ", ".join(sorted(place.name for place in found)[:20])
        raise UsageError(
            f"say which schedd with --schedd: {choices}" if found else f"no schedd {name} is advertised"
        )
    [(place, pool)] = found.items()
    return pool, place
