"""`verify`."""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import tzinfo
from functools import partial
from tempfile import TemporaryDirectory
from typing import Annotated

import msgspec
import typer

from condorbus.cli.options import Kinds, Options, Output, Since, Timeout, Until, command
from condorbus.cli.output.printing import Format, say
from condorbus.cli.output.results import print_rows
from condorbus.cli.producing import open_producer, recognise_pools
from condorbus.common.ads.jobs import filing_time
from condorbus.common.ads.kinds import KINDS
from condorbus.common.ads.measures import DATE
from condorbus.common.config.settings import Config
from condorbus.common.errors import AccessDeniedError, CondorbusError, UsageError
from condorbus.common.system import clock
from condorbus.common.system.datadir import holds_data
from condorbus.common.units import iso, parse_range
from condorbus.consumers.engine.result import Column
from condorbus.consumers.engine.tables import Table
from condorbus.consumers.health.damage import DAMAGED
from condorbus.consumers.health.gaps import floor_of, open_gaps
from condorbus.consumers.health.transfers import end_transfer, unfinished_transfers
from condorbus.consumers.index.records import compare_records
from condorbus.consumers.service.supervisor import running
from condorbus.consumers.state.erased import Erased
from condorbus.consumers.store import existing_store, open_store
from condorbus.producers.audit.verification import Verification
from condorbus.producers.service.setup import resolve_config

from .checksums import verify_store


@command("verify")
def verify(
    options: Options,
    since: Since = None,
    until: Until = None,
    repair: Annotated[bool, typer.Option("--repair", help="Send what is missing again.")] = False,
    close_gaps: Annotated[
        bool, typer.Option("--close-gaps", help="Also close the gaps that cannot be shown to be filled.")
    ] = False,
    of_store: Annotated[
        bool, typer.Option("--store", help="Check the checksums of the embedded store instead.")
    ] = False,
    kinds: Kinds = None,
    timeout: Timeout = None,
    output: Output = None,
) -> None:
    """Compare each daemon's history with the store. Exits 1 if anything is missing."""
    config = options.load(kinds=kinds, timeout=timeout)
    if of_store:
        if since or until or repair or kinds:
            raise UsageError("--store checks all of the store and asks no daemon; it takes only --close-gaps")
        verify_store(config, output, accept=close_gaps)
        return
    start, end = parse_range(since, until, config.zone)
    unfinished = _unfinished(config, give_up=close_gaps)
    config = resolve_config(config)
    if config.index.keep_records:
        start = max(start, clock.now() - config.index.keep_records)
    kinds_read = [KINDS[kind] for pool in config.pools.values() for kind in config.kinds_of(pool)]
    if not any(kind.record and not kind.made for kind in kinds_read):
        raise UsageError("no kind of record that a daemon holds is read; name one, as in --kinds history")
    with (
        _where_to_work(config, writes=repair or close_gaps) as (config, roles),
        running(config, roles) as pipeline,
        closing(open_store(config)) as store,
    ):
        recognise_pools(pipeline, options, may_rename=False)
        config, producer = pipeline.config, open_producer(pipeline)
        sources, all_answered = producer.record_sources()
        erased = Erased(store)
        checks = [
            Verification(
                source,
                partial(compare_records, store, erased, source.kind),
                max(start, floor_of(store, source.pool)),
                end,
                say,
            )
            for source in sorted(sources, key=lambda each: each.name)
        ]
        watch = frozenset(gap.after for _, gap in open_gaps(store, config.pools))
        for check in checks:
            check.compare(repair, watch)
        pipeline.drain()
        gaps = [
            (pool, gap)
            for pool, gap in open_gaps(store, config.pools)
            if start <= gap.start <= gap.end < end and gap.reason != DAMAGED
        ]
        for check in checks:
            check.conclude(repair)
        if closed := [
            each
            for each in gaps
            if roles and (close_gaps or any(check.has_covered(*each) for check in checks))
        ]:
            pipeline.start_consumers(["index"])
            for pool, gap in closed:
                pipeline.publisher.publish_gap(pool, msgspec.structs.replace(gap, closed=True), clock.now())
                say(f"Closed the {gap.describe()}")
            pipeline.drain()
    _print(checks, repair, output, config.zone)
    _say_where(checks)
    if not sources:
        say("No schedd was found.")
    if unfinished:
        raise CondorbusError(unfinished)
    if missing := sum(len(check.missing) for check in checks):
        hint = "they were sent and are not stored yet" if repair else "--repair sends them again"
        raise CondorbusError(f"{missing} records are missing; {hint}")
    if clashes := sum(len(check.clashes) for check in checks):
        raise CondorbusError(
            f"{clashes} records are not stored, since a different one has their key;"
            " see whether two schedds have one name"
        )
    if not all_answered or any(check.doubted for check in checks):
        raise CondorbusError("nothing is missing of what could be read, but not all could be")


def _unfinished(config: Config, *, give_up: bool) -> str:
    """What a restore or a move has left behind, which the daemons may no longer hold."""
    with existing_store(config) as store:
        transfers = unfinished_transfers(store) if store else []
        if not (store and give_up):
            return ". ".join(f"{each.describe()}; {each.remedy}" for each in transfers)
        for each in transfers:
            end_transfer(store, each)
            say(f"Accepted that {each.describe()}.")
        return ""


@contextmanager
def _where_to_work(config: Config, *, writes: bool) -> Iterator[tuple[Config, list[str]]]:
    """With the roles to run. Before a service's first start, a comparison uses a temporary folder."""
    has_data = writes or holds_data(config.directory)
    roles = ["index"] if writes or (_may_write(config) if config.search else has_data) else []
    if has_data:
        yield config, roles
        return
    with TemporaryDirectory() as scratch:
        yield msgspec.structs.replace(config, data_dir=scratch), roles


def _may_write(config: Config) -> bool:
    """Of the search server's roles, only the writer's may refresh."""
    with closing(open_store(config)) as store, suppress(AccessDeniedError):
        store.refresh()
        return True
    return False


def _say_where(checks: list[Verification]) -> None:
    elsewhere = Counter[tuple[str, str]]()
    for check in checks:
        elsewhere.update({(check.source.pool, pool): count for pool, count in check.pools.items()})
    for (own, pool), count in sorted(elsewhere.items()):
        if pool != own:
            say(
                f"{count:,} records of {own} are stored under the pool {pool}."
                f" If that was its name, `condorbus rename {pool} {own}` brings them along."
            )


def _print(checks: list[Verification], repair: bool, output: Format | None, zone: tzinfo) -> None:
    days = [row for check in checks for row in check.days()]
    parts = {"days": Table("", ("pool", "kind", "daemon", "day", "held", "missing"), days)}
    if named := [
        (check.source.pool, check.source.kind, iso(filing_time(ad)), key)
        for check in checks
        for key, ad in check.found.items()
    ]:
        part, title = ("sent_again", "sent again") if repair else ("missing", "missing")
        parts[part] = Table(title, ("pool", "kind", Column("time", unit=DATE), "key"), named)
    if clashes := [(check.source.pool, check.source.kind, key) for check in checks for key in check.clashes]:
        parts["clashes"] = Table("stored with other content", ("pool", "kind", "key"), clashes)
    records = [
        {"part": part} | dict(zip(table.names, row, strict=True))
        for part, table in parts.items()
        for row in table.rows
    ]
    print_rows(output, parts.values(), records, ("part", *parts["days"].names, "time", "key"), zone)
