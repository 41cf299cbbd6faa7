"""`run`, `produce`, `consume` and `init`."""

import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from typing import Annotated

import typer

from condorbus.cli.commands.repair.backup import take_along
from condorbus.cli.options import Kinds, Options, Output, Timeout, command
from condorbus.cli.output.printing import Format, say
from condorbus.cli.output.results import print_rows
from condorbus.cli.producing import open_producer, recognise_pools
from condorbus.common.bus import open_bus
from condorbus.common.config.addresses import without_password
from condorbus.common.config.loading import unknown
from condorbus.common.config.settings import Config
from condorbus.common.errors import CondorbusError, StoppedError, UsageError
from condorbus.common.messages.events import Poll
from condorbus.common.units import parse_time
from condorbus.consumers.backup.move import adopt_queues
from condorbus.consumers.engine.tables import Table
from condorbus.consumers.service.roles import ALL_ROLES
from condorbus.consumers.service.supervisor import running
from condorbus.consumers.store import open_store
from condorbus.producers.service.setup import resolve_config

log = logging.getLogger(__name__)
Once = Annotated[bool, typer.Option("--once", help="Poll once, and exit 1 if any source failed.")]
Interval = Annotated[str | None, typer.Option(metavar="S", help="Time between polls, for every kind.")]
Origin = Annotated[
    str | None, typer.Option(metavar="LABEL", help="This site's label. Default: the host name.")
]
Shard = Annotated[
    str | None, typer.Option(metavar="K/N", help="Read one of N shares of the schedds and startds, from 0/N.")
]
Listen = Annotated[
    str | None,
    typer.Option(metavar="[HOST:]PORT", help="Serve /healthz and /metrics, by default on loopback."),
]
Again = Annotated[
    str | None,
    typer.Option(metavar="TIME", help="With --once: read records again from then, and replace them."),
]


def _polling(roles: Sequence[str], description: str) -> Callable[..., None]:
    def poll(
        options: Options,
        once: Once = False,
        kinds: Kinds = None,
        interval: Interval = None,
        timeout: Timeout = None,
        origin: Origin = None,
        since: Again = None,
        shard: Shard = None,
        listen: Listen = None,
        output: Output = None,
    ) -> None:
        if output and not once:
            raise UsageError("--format goes with --once")
        if listen and once:
            raise UsageError("give --listen or --once, not both")
        config = options.load(
            kinds=kinds, interval=interval, timeout=timeout, origin=origin, shard=shard, listen=listen
        )
        _poll(options, config, roles, once, since, output)

    poll.__doc__ = description
    return poll


command("run")(_polling(ALL_ROLES, "Poll the pools and run all consumers."))
command("produce")(_polling((), "Poll the pools and publish, with no consumer."))


@command("consume")
def consume(
    options: Options,
    role: Annotated[str, typer.Argument(metavar="index|hostmap|summary|notify", help="Which consumer.")],
    drain: Annotated[bool, typer.Option("--drain", help="Exit when nothing is waiting.")] = False,
    listen: Listen = None,
) -> None:
    """Run one consumer."""
    if role not in ALL_ROLES:
        raise unknown("role", role, ALL_ROLES)
    if listen and drain:
        raise UsageError("give --listen or --drain, not both")
    config = options.load(listen=listen)
    listen = "" if drain else config.listen
    with suppress(StoppedError), running(config, [role], forever=not drain, listen=listen) as pipeline:
        if drain:
            pipeline.drain()
            pipeline.notify_once(in_full=True)
        else:
            log.info("the %s consumer is running", role)
            pipeline.wait()


@command("init")
def init(
    options: Options,
    adopt: Annotated[
        bool,
        typer.Option("--adopt-queues", help="Move the queues, and all that their store holds, to this one."),
    ] = False,
    output: Output = None,
) -> None:
    """Declare the exchange, the queues and the index templates."""
    config = options.load()
    with closing(open_bus(config)) as bus, closing(open_store(config)) as store:
        description = store.check()
        bus.declare()
        if not store.prepare():
            raise CondorbusError(
                "this account may not install index templates; run `init` as an administrator"
            )
        if adopt:
            moves = adopt_queues(config, store, bus)
            say("The queues now belong to this store.")
            for move in moves:
                take_along(config, store, move)
    place = without_password(config.broker) or config.directory / "bus.sqlite"
    rows = [("bus", str(place)), ("store", description)]
    print_rows(output, [Table(f"namespace {config.namespace} is ready", ("part", "place"), rows)])


def _poll(
    options: Options,
    config: Config,
    roles: Sequence[str],
    once: bool,
    since: str | None,
    output: Format | None,
) -> None:
    if since is not None and not once:
        raise UsageError("--since goes with --once")
    start = None if since is None else parse_time(since, zone=config.zone)
    config = resolve_config(config)
    if not once:
        with suppress(StoppedError), running(config, roles, forever=True, listen=config.listen) as pipeline:
            recognise_pools(pipeline, options)
            producer = open_producer(pipeline)
            log.info("polling %s", ", ".join(pipeline.config.pools))
            producer.run()
        return
    with running(config) as pipeline:
        recognise_pools(pipeline, options)
        producer = open_producer(pipeline, start)
        producer.start_worker()
        if producer.announce_renames() and roles:
            # So that nothing is still queued under the old name when it is announced again, after the polls.
            pipeline.start_consumers(roles)
            pipeline.drain()
        with pipeline.starting_consumers(roles):
            reports = producer.poll_once()
        pipeline.drain()
        if refills := producer.refill_once():
            reports += refills
            pipeline.start_consumers({"index"}.intersection(roles))
            pipeline.drain()
        pipeline.notify_once()
        print_rows(output, [_table_of(reports)])
        if not all(report.ok for _, report in reports):
            raise typer.Exit(1)


def _table_of(reports: list[tuple[str, Poll]]) -> Table:
    groups: defaultdict[tuple[str, str], list[Poll]] = defaultdict(list)
    for pool, report in reports:
        groups[pool, report.ad_kind].append(report)

    def result(polls: list[Poll]) -> str:
        if not all(poll.ok for poll in polls):
            return "failed"
        return "ok" if all(poll.complete for poll in polls) else "incomplete"

    rows = [(*place, sum(poll.ads for poll in polls), result(polls)) for place, polls in groups.items()]
    return Table("", ("pool", "kind", "ads", "result"), rows)
