"""`canary`."""

import threading
from contextlib import closing, suppress
from typing import Annotated

import typer

from condorbus.cli.options import AsJson, Options, Output, command
from condorbus.cli.output.printing import print_json, say
from condorbus.cli.output.results import print_rows
from condorbus.common.ads.jobs import job_id, record_key
from condorbus.common.ads.measures import Unit
from condorbus.common.ads.values import Ad
from condorbus.common.config.settings import Config
from condorbus.common.errors import CondorbusError, UnavailableError
from condorbus.common.system.stopping import stopping_on_signals
from condorbus.common.units import parse_duration
from condorbus.consumers.engine.result import Column
from condorbus.consumers.engine.tables import Table
from condorbus.consumers.index.records import find_records
from condorbus.consumers.store import open_store
from condorbus.producers.probes.canary import Canary, find_schedd
from condorbus.producers.service.setup import resolve_config


@command("canary")
def canary(
    options: Options,
    schedd: Annotated[
        str,
        typer.Option(
            metavar="NAME", help="The schedd to submit to. Default: the local one, or the pool's only one."
        ),
    ] = "",
    timeout: Annotated[
        str, typer.Option(metavar="S", help="Remove the job and exit 1 after this long.")
    ] = "10m",
    store: Annotated[
        bool, typer.Option(help="Also wait until a running pipeline has stored its record.")
    ] = True,
    as_json: AsJson = False,
    output: Output = None,
) -> None:
    """Submit one short job, and report the time to start, to finish and to be stored."""

    seconds, config = parse_duration(timeout), resolve_config(options.load())
    pool, place = find_schedd(config, schedd)
    stop, times = threading.Event(), dict[str, float]()
    with closing(Canary(config, pool, place, stop, seconds)) as job, stopping_on_signals(stop, 130):
        try:
            job.submit()
            say(f"Submitted to {place.name}.")
            record = job.follow(times)
            if store:
                what = "be stored; is `condorbus run` reading this schedd's history?"
                job.wait_until(lambda: _is_stored(config, record), what)
                times["stored"] = job.seconds
        except CondorbusError:
            try:
                job.remove()
            except UnavailableError as error:
                say(f"The job may still be queued, and the schedd will remove it: {error}")
            raise
        finally:
            steps = {f"seconds_to_{step}": at for step, at in times.items()}
            result = {"pool": pool, "schedd": place.name} | steps
            if as_json:
                print_json(result)
            else:
                table = Table("", ("step", Column("seconds", unit=Unit("duration", 1))), times.items())
                print_rows(output, [table] if times else [], [result])


def _is_stored(config: Config, record: Ad) -> bool:
    key = record_key(job_id(record) or "", record)
    with suppress(UnavailableError), closing(open_store(config)) as store:
        return bool(find_records(store, "history", {key: record}))
    return False
