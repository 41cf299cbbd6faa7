"""`demo`."""

import shlex
import shutil
import sys
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import pairwise
from pathlib import Path
from typing import Annotated

import typer

from condorbus.cli.commands.answers.hostmap import host_table
from condorbus.cli.commands.answers.serve import Open, PageAddress, open_page, page_address
from condorbus.cli.options import Options, command
from condorbus.cli.output.printing import say
from condorbus.cli.output.results import print_answer, print_rows
from condorbus.cli.producing import open_producer
from condorbus.common.bus import open_bus
from condorbus.common.config.addresses import without_password
from condorbus.common.config.settings import Config, HostMap, Pool
from condorbus.common.errors import StoppedError, UsageError
from condorbus.common.messages.message import Message
from condorbus.common.system import clock
from condorbus.consumers.engine.dataset import Dataset
from condorbus.consumers.hostmap.stored import stored_entries
from condorbus.consumers.reports.summary.question import Summary
from condorbus.consumers.service.roles import ALL_ROLES
from condorbus.consumers.service.supervisor import running
from condorbus.consumers.state.queueowner import QueueOwner
from condorbus.consumers.store import Put, Store, open_store
from condorbus.consumers.summaries.figures import TOTAL, Sums, add_up, rows_of
from condorbus.consumers.summaries.slots import places_of
from condorbus.consumers.summaries.summariser import summary_puts
from condorbus.consumers.summaries.tallies import summarise
from condorbus.producers.demo.daemons import SIMULATION
from condorbus.producers.demo.pool import COLLECTOR
from condorbus.producers.demo.simulation import STEP_SECONDS, Moment, Simulation

POOL = "simulated"
POLLS = 4
PAST = (*[18 * 3600] * 40, *[STEP_SECONDS] * 48)
"""The seconds of each step before the first poll: a month in broad strokes, and then half a day."""
LIVE_SECONDS = 3
RESTING_SECONDS = 3600
"""The interval of a demo that stops, so that its ads count as current while one tries the commands on them."""
_SUGGESTIONS = (
    "query slot --where 'GPUs>0' --where 'Memory>=16000'",
    "query job --where Status=Held --columns Owner,ClusterId,HoldReason",
    "why --where 'Status=Idle and QDate < yesterday'",
    "usage --since 7d --by project",
    "usage --waste --by user",
    "capacity --by site",
    "report --since 7d",
    "nodes",
    "fit --cpus 4 --memory 16G --jobs 500 --duration 2h",
    "status",
)


@command("demo")
def demo(
    options: Options,
    serve: Annotated[bool, typer.Option("--serve", help="Keep running, and serve the web page.")] = False,
    listen: PageAddress = None,
    is_open: Open = False,
) -> None:
    """Run the whole pipeline on a simulated pool. Needs no server."""
    if (listen or is_open) and not serve:
        raise UsageError(f"{'--listen' if listen else '--open'} goes with --serve")
    address = page_address(listen)
    # Made-up ads stay out of the real namespace unless the command line asks for that.
    given = options.load(namespace=options.flags.get("namespace") or "demo")
    directory = given.directory / "simulation"
    config = Config(
        namespace=given.namespace,
        data_dir=given.data_dir,
        broker=given.broker,
        search=given.search,
        broker_access=given.broker_access,
        search_access=given.search_access,
        page_accounts=given.page_accounts,
        page_open=given.page_open or is_open,
        timezone=given.timezone,
        origin=POOL,
        pools={POOL: Pool(collectors=[COLLECTOR], htcondor={SIMULATION: str(directory)})},
        workers=2,
        interval=LIVE_SECONDS if serve else RESTING_SECONDS,
    )
    simulation = Simulation(clock.now() - sum(PAST) - POLLS * STEP_SECONDS)
    moments = []
    for seconds in PAST:
        simulation.step(seconds)
        moments.append(simulation.moment())
    if not options.flags.get("namespace"):
        # Made-up ads may go to a different store each time.
        with closing(open_store(config)) as store, closing(open_bus(config)) as bus:
            QueueOwner(config, store).confirm(bus, adopt=True)
    say("This pool is SIMULATED. The producers, the bus and the consumers are the real ones.")
    with running(config, ALL_ROLES) as pipeline:
        producer = open_producer(pipeline)
        for number in range(1, POLLS + 1):
            simulation.step()
            simulation.save(directory)
            moments.append(simulation.moment())
            counts: dict[str, int] = {}
            for _, report in producer.poll_once():
                counts[report.ad_kind] = counts.get(report.ad_kind, 0) + report.ads
            jobs = f"{counts['job']} jobs, {counts['history']} newly finished"
            say(f"poll {number} of {POLLS}: {counts['slot']} slots, {jobs}")
        pipeline.drain()
        with closing(open_store(config)) as store:
            store.write(_past_summaries(store, moments), in_order=False)
            store.refresh()
        pipeline.notify_once(in_full=True)
    say("")
    with closing(open_store(config)) as store:
        print_answer(Summary(), Dataset(config, store, pools=[POOL]), None, as_json=False)
        print_rows(None, [host_table(stored_entries(store, HostMap()).values(), f"{POOL}: host map")])
    if not serve:
        _suggest(options, config)
    else:
        sys.stdout.flush()
        with (
            suppress(StoppedError),
            running(config, ALL_ROLES, forever=True) as pipeline,
            open_page(config, address),
        ):
            producer = open_producer(pipeline)
            while not pipeline.stop.wait(LIVE_SECONDS):
                simulation.step(LIVE_SECONDS)
                simulation.save(directory)
                producer.poll_once()


def _past_summaries(store: Store, moments: list[Moment]) -> Iterator[Put]:
    """As if each step had been polled. Jobs begin and end only at a step, so these agree with their hours."""
    for moment, following in pairwise(moments):
        places: Sums = {TOTAL: {"jobs_without_room": moment.without_room}}
        for slot, part, resource in (each for each in moment.idle if each[0][each[2]]):
            add_up(places, places_of(slot), {f"{part}_{resource.lower()}": slot[resource]})
        for kind, rows in {
            "slots": summarise("slot", moment.slots),
            "jobs": summarise("job", moment.jobs, moment.time),
            "reasons": rows_of(places, ()),
        }.items():
            header = Message(stream="summary", pool=POOL, kind=kind, origin=POOL, observed_at=moment.time)
            yield from summary_puts(store, header, rows, following.time - moment.time)


def _suggest(options: Options, config: Config) -> None:
    script = Path(sys.argv[0])
    program = (
        "condorbus" if script.name != "condorbus" or shutil.which("condorbus") == str(script) else str(script)
    )
    if Path(program).is_relative_to(Path.cwd()):
        program = str(Path(program).relative_to(Path.cwd()))
    flags = options.flags | {"namespace": config.namespace}
    place = " ".join(
        f"--{name.replace('_', '-')} {shlex.quote(without_password(value) if '://' in value else value)}"
        for name, value in flags.items()
        if value
    )
    print("Try next, on the simulated data:")
    for suggestion in _SUGGESTIONS:
        print(f"  {shlex.quote(program)} {place} {suggestion}")
    print(f"To watch it in a browser:\n  {shlex.quote(program)} demo --serve")
    print(f"Then on a real pool:\n  {shlex.quote(program)} run --once --pool mypool=COLLECTOR_HOST")
