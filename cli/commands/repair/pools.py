"""`forget` and `rename`."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Annotated

import typer

from condorbus.cli.options import Options, command
from condorbus.cli.output.printing import say
from condorbus.cli.output.progress import Progress
from condorbus.cli.producing import is_free
from condorbus.common.bus import open_bus
from condorbus.common.config.loading import check_pool_name, unknown
from condorbus.common.config.settings import Config
from condorbus.common.errors import CondorbusError, UsageError
from condorbus.common.messages.topics import RECORDS
from condorbus.common.system import clock
from condorbus.common.units import iso, parse_time
from condorbus.consumers.health.spans import retire
from condorbus.consumers.index import pools
from condorbus.consumers.index.erasure import forgetting
from condorbus.consumers.index.renaming import move_pool
from condorbus.consumers.store import Store, open_store
from condorbus.producers.naming.knownpools import KnownPools
from condorbus.producers.state.file import FILE as STATE_FILE
from condorbus.producers.state.file import State

from .erasejobs import erase_jobs
from .erasing import Yes, erase, is_agreed


@command("forget")
def forget(
    options: Options,
    name: Annotated[str, typer.Argument(metavar="POOL", help="The name of the pool.")],
    records: Annotated[bool, typer.Option("--records", help="Delete its records too, for good.")] = False,
    before: Annotated[
        str | None,
        typer.Option(metavar="DATE", help="With --records: delete only those before then, and nothing else."),
    ] = None,
    where: Annotated[
        list[str] | None,
        typer.Option(metavar="QUERY", help="With --records: erase only these jobs, from all that is kept."),
    ] = None,
    yes: Yes = False,
) -> None:
    """Remove a retired pool's live ads, polls and gauges, so that it stops alerting."""
    if where and (not records or before is not None):
        raise UsageError("--where goes with --records, and not with --before; put a date into the query")
    if where and not all(map(str.strip, where)):
        raise UsageError("--where is empty; give a query, such as Owner=alice")
    if before is not None and not records:
        raise UsageError("--before goes with --records")
    config = options.load()
    limit = None if before is None else parse_time(before, zone=config.zone)
    if limit is not None and not 0 < limit <= clock.now():
        raise UsageError(f"--before is {iso(limit)}; give a time in the past")
    with (
        closing(open_store(config)) as store,
        _known_pools(config) as known,
        closing(open_bus(config)) as bus,
    ):
        _require(store, name)
        if where:
            erase_jobs(config, store, bus, name, where, yes=yes)
            return
        count = pools.count_records(store, name, limit)
        which = f"{count:,} records of the pool {name}" + (f" from before {iso(limit)}" if limit else "")
        erasure = bus.plan_erasure(forgetting(store, name, limit), [RECORDS]) if records else None
        if erasure:
            if not is_agreed(
                f"delete {which}{', and each log that is named above' if erasure.losses else ''}",
                erasure,
                yes=yes,
            ):
                raise CondorbusError("nothing was deleted; answer `y`, or give --yes")
            _show(name, count, pools.forget_records(store, name, limit))
            say(
                f"Deleted {which}. Records of that time are no longer compared, or stored when they are read again."
            )
        if limit is None:
            if not records:
                retire(store, name)
            pools.forget_live(store, name)
            if known and records:
                known.forget(name)
            kept = f" Its {count:,} records stay." if count and not records else ""
            say(
                f"Forgot the live ads and polls of {name}.{kept} A producer that still polls it brings it back."
            )
        if erasure:
            erase(config, store, erasure)


@command("rename")
def rename(
    options: Options,
    old: Annotated[str, typer.Argument(metavar="OLD", help="The name that the pool had.")],
    new: Annotated[str, typer.Argument(metavar="NEW", help="Its new name.")],
) -> None:
    """Give a pool another name: move its records, gaps, samples and summaries, and forget the old name."""
    check_pool_name(new)
    if old == new:
        raise UsageError("the two names are the same")
    config = options.load()
    with closing(open_store(config)) as store, _known_pools(config) as known:
        # A site's producer has no store, and announces the name to the indexers when it next starts.
        if not (is_read := known and old in known.all()):
            _require(store, old)
        if not is_free(config, old):
            raise UsageError(f"a producer is polling the pool {old}; stop it, or give it the new name, first")
        count = pools.count_records(store, old)
        if old in pools.stored_pools(store):
            _show(old, count, move_pool(store, old, new))
        if known and is_read:
            known.rename(old, new)
    say(f"Moved {count:,} records from {old} to {new}, and forgot the live ads and polls of {old}.")


@contextmanager
def _known_pools(config: Config) -> Iterator[KnownPools | None]:
    """Those of a producer that uses this data directory, if there is one."""
    if not (config.directory / STATE_FILE).exists():
        yield None
        return
    with closing(State(config.directory)) as state:
        yield KnownPools(state, config)


def _require(store: Store, name: str) -> None:
    store.check()
    if name not in (stored := pools.stored_pools(store)):
        raise unknown("stored pool", name, sorted(stored)) if stored else UsageError("nothing is stored")


def _show(name: str, total: int, batches: Iterator[int]) -> None:
    done = 0
    with Progress(name, total) as progress:
        for count in batches:
            done += count
            progress.update(done, done)
