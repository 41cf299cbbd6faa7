"""`metrics`."""

import os
import re
import threading
from contextlib import suppress
from enum import StrEnum
from typing import Annotated

import msgspec
import typer

from condorbus.cli.options import AdFiles, Options, Stored, Timeout, command
from condorbus.cli.output.printing import print_lines, say
from condorbus.cli.sources import open_dataset, say_doubts
from condorbus.common.config.addresses import parse_endpoint
from condorbus.common.errors import StoppedError, UsageError
from condorbus.common.system.stopping import on_stop, stopping_on_signals
from condorbus.common.units import parse_duration
from condorbus.consumers.export.metrics.exporters import Collectd, Exporter, Prometheus, Statistics
from condorbus.consumers.export.metrics.plan import Plan
from condorbus.consumers.export.metrics.statistics import Selector
from condorbus.consumers.service.supervisor import running
from condorbus.consumers.web.vitals import serve_gauges
from condorbus.producers.sources.livepools import LivePools

CARBON_PORT = 2003


class Style(StrEnum):
    collectd = "collectd"
    graphite = "graphite"
    prometheus = "prometheus"
    jsonl = "jsonl"


@command("metrics")
def metrics(
    options: Options,
    style: Annotated[
        Style, typer.Option("--format", help="The monitoring system to write for.")
    ] = Style.prometheus,
    once: Annotated[bool, typer.Option("--once", help="Poll once, and exit 1 if any read failed.")] = False,
    interval: Annotated[
        str,
        typer.Option(metavar="S", help="Time between polls. Default: 60 s; for collectd, its own or 10 s."),
    ] = "",
    select: Annotated[
        list[str] | None,
        typer.Option(metavar="TYPE/NAME/ATTR", help="Which statistics; * is any. Repeatable."),
    ] = None,
    prefix: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The first part of each name; may contain {pool}.")
    ] = None,
    to: Annotated[str, typer.Option(metavar="HOST:PORT", help="Send Graphite lines to carbon.")] = "",
    listen: Annotated[
        str, typer.Option(metavar="[HOST:]PORT", help="Serve /metrics, by default on loopback.")
    ] = "",
    bare_types: Annotated[bool, typer.Option("--bare-types", help="For collectd: leave out gauge-.")] = False,
    follow: Annotated[
        bool, typer.Option("--follow", help="Read the bus in place of the pool. --broker implies it.")
    ] = False,
    max_retries: Annotated[
        int | None, typer.Option(min=0, max=100, metavar="N", help="How often to retry a failed read.")
    ] = None,
    retry_delay: Annotated[str, typer.Option(metavar="S", help="Time between retries.")] = "",
    ads: AdFiles = None,
    stored: Stored = False,
    timeout: Timeout = None,
) -> None:
    """Feed collectd, Graphite, Prometheus or a reader of JSON lines."""
    for flag, given, styles in (
        ("--to", to, ["graphite"]),
        ("--listen", listen, ["prometheus"]),
        ("--bare-types", bare_types, ["collectd"]),
        ("--select and --prefix", select or prefix, ["graphite", "jsonl"]),
    ):
        if given and style not in styles:
            raise UsageError(f"{flag}: only with --format {' or '.join(styles)}")
    if listen and once:
        raise UsageError("give --listen or --once, not both")
    config = options.load(timeout=timeout)
    changes: dict[str, object] = {"select": select, "prefix": prefix, "max_retries": max_retries}
    changes |= {"retry_delay": parse_duration(retry_delay)} if retry_delay else {}
    settings = msgspec.structs.replace(config.metrics, **{k: v for k, v in changes.items() if v is not None})
    if style is Style.graphite and not re.fullmatch(r"([\w.-]|\{pool\})*", settings.prefix or "", re.ASCII):
        raise UsageError(f"the prefix {settings.prefix!r} is not a Graphite path")
    config = msgspec.structs.replace(config, metrics=settings)
    seconds = parse_duration(
        interval or (os.environ.get("COLLECTD_INTERVAL", 10) if style is Style.collectd else 60)
    )
    if seconds < 0.01:
        raise UsageError("the interval must be at least 0.01 s")

    exporter: Exporter
    if style is Style.collectd:
        exporter = Collectd(print_lines, seconds, bare_types)
    elif style is Style.prometheus:
        exporter = Prometheus(print_lines)
        if listen:
            serve_gauges(address := parse_endpoint("--listen", listen), exporter)
            say(f"Serving /metrics on {address.host}:{address.port}")
    else:
        selectors = [Selector.parse(each) for each in settings.select or ["*/*/*"]]
        carbon = parse_endpoint("--to", to, CARBON_PORT) if to else None
        exporter = Statistics(print_lines, selectors, settings.prefix, style is Style.graphite, carbon)

    # A broker in the config is the pipeline's, and gives way to collectors named on the command line.
    on_bus = follow or "broker" in options.flags or (config.broker and not options.is_live(config))
    once = once or (bool(ads) and not listen and not interval)
    plan = Plan(config, options.chosen_pools(config), exporter, seconds, once, served=bool(listen))
    with suppress(StoppedError):
        if on_bus and not (ads or stored):
            with running(config, forever=not once, only_listens=True) as pipeline:
                plan.follow(pipeline)
            return
        stop, live = threading.Event(), options.is_live(config, by_default=True) and not stored
        with open_dataset(options, config, ads, live=live) as data, stopping_on_signals(stop, 0):
            if not (source := data.ads).pools:
                say_doubts(data, "slot")
            if isinstance(source, LivePools):
                on_stop(stop, source.workers.close)
                plan.name_pools(source.config.pools)
            succeeded = plan.poll(source, stop)
        if not succeeded:
            raise typer.Exit(1)
