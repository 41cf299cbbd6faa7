"""`summary`."""

from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Annotated

import typer

from condorbus.cli.options import AdFiles, AsJson, At, Options, Output, Since, Stored, Timeout, Until, command
from condorbus.cli.output.printing import Format, print_json, say
from condorbus.cli.output.rows import print_rows
from condorbus.cli.output.tables import VIEWS, summary_tables, warn_of_old
from condorbus.cli.sources import Failures, open_source
from condorbus.common.ads.measures import DATE
from condorbus.common.ads.readable import readable
from condorbus.common.ads.source import AdSource
from condorbus.common.ads.values import Ad
from condorbus.common.config.addresses import split_list
from condorbus.common.config.loading import unknown
from condorbus.common.config.settings import Config
from condorbus.common.errors import UsageError
from condorbus.common.units import ago, brief, parse_range, parse_time
from condorbus.consumers.engine.athand import with_groups
from condorbus.consumers.engine.storedads import StoredAds
from condorbus.consumers.reports.summary import accounting
from condorbus.consumers.reports.summary import history as finished
from condorbus.consumers.reports.summary.direct import history_rows, share_rows, summary_rows
from condorbus.consumers.reports.summary.past import DIMENSIONS, nearest_summaries
from condorbus.consumers.store import open_store
from condorbus.consumers.summaries import fairshare, jobs, schedds, slots
from condorbus.consumers.summaries.current import latest_rows
from condorbus.consumers.summaries.tallies import SUMMARISED

_SEE_STATUS = "`condorbus status` shows what has been polled."
_NO_NUMBER = "have a size or count that is no number, and that is left out."
_WHY = (
    "are not counted in full; see `condorbus query {} --where 'Uncounted!=undefined' --columns key,Uncounted`"
)
_UNCOUNTED = {
    "slots": _NO_NUMBER,
    "schedds": _NO_NUMBER,
    "jobs": _WHY.format("job"),
    "history": _WHY.format("history") + ", and for what 0.1.0 stored run `condorbus rewrite`",
}


@command("summary")
def summary(
    options: Options,
    by: Annotated[
        str | None, typer.Option(metavar="DIMENSION,...", help="Such as state, site, user or gpu_model.")
    ] = None,
    history: Annotated[bool, typer.Option("--history", help="Add up finished jobs instead.")] = False,
    since: Since = None,
    until: Until = None,
    at: At = None,
    with_jobs: Annotated[
        bool, typer.Option("--jobs", help="From a live pool, also read every queue.")
    ] = False,
    as_json: AsJson = False,
    output: Output = None,
    ads: AdFiles = None,
    stored: Stored = False,
    timeout: Timeout = None,
) -> None:
    """Add up each pool's slots, jobs and schedds, or its finished jobs."""
    config, dimensions = options.load(timeout=timeout), split_list(by or "")
    if (since or until) and not history:
        raise UsageError("--since and --until go with --history")
    if at is not None and (history or ads):
        raise UsageError(
            f"--at reads stored summaries, so it does not go with {'--ads' if ads else '--history'}"
        )
    if at is not None and options.is_live(config) and not stored:
        raise UsageError("--at reads stored summaries, and --pool names a live pool; add --stored")
    start, end = parse_range(since, until)
    live = (*slots.DIMENSIONS, *jobs.DIMENSIONS, *schedds.DIMENSIONS)
    known = dict.fromkeys(("total", *(finished.DIMENSIONS if history else live)))
    for dimension in dimensions:
        if dimension not in known:
            raise unknown("dimension", dimension, known)
    if at is not None:
        rows = _rows_at(config, options.chosen_pools(config), parse_time(at), dimensions)
        _show(rows, dimensions, as_json, output, partial(readable, unit=DATE))
        return
    wanted = tuple(
        each for each in finished.DIMENSIONS if each in (dimensions or VIEWS["history"].dimensions)
    )
    if ads or (options.is_live(config) and not (stored or history)):
        failures = Failures()
        with open_source(options, config, ads, live=True) as source:
            if history:
                records = with_groups(source, source.read(source.pools[0], "history"))
                rows = history_rows(records, config, wanted, start, end)
            else:
                rows = _summarise(
                    source,
                    failures,
                    dimensions,
                    with_jobs or "hold_reason" in dimensions,
                    from_files=bool(ads),
                )
            if not rows:
                say("No such ads were found.")
            _show(rows, dimensions, as_json, output)
        failures.finish()
        return
    with closing(open_store(config)) as store:
        store.check()
        pools = options.chosen_pools(config)
        warn_of_old(store, pools)
        rows = (
            accounting.history_rows(store, wanted, start, end, pools)
            if history
            else latest_rows(store, pools)
        )
        if not history and _has_shares(dimensions):
            stored_ads = StoredAds(store, config, [])
            chosen = [pool for pool in stored_ads.pools if not pools or pool in pools]
            rows += [row for pool in chosen for row in share_rows(stored_ads, pool)]
    if not rows:
        say(f"No {'finished job of that time' if history else 'summary'} is stored. {_SEE_STATUS}")
    _show(rows, dimensions, as_json, output)


def _summarise(
    source: AdSource, failures: Failures, dimensions: list[str], jobs: bool, *, from_files: bool
) -> list[Ad]:
    kinds = {
        "slot": not dimensions or not set(dimensions).isdisjoint(("total", *slots.DIMENSIONS)),
        "job": jobs or from_files,
        "schedd": not dimensions or not set(dimensions).isdisjoint(("total", "schedd")),
    }

    def summarise(pool: str) -> list[Ad]:
        found = [source.read(pool, kind, SUMMARISED[kind]) for kind, wanted in kinds.items() if wanted]
        for each in found:
            with_groups(source, each, jobs=jobs)
            if each.missing:
                failures.note(pool, each.doubt)
        # That a file holds no schedds says nothing about the pool.
        rows = [row for each in found if each.ads or not from_files for row in summary_rows(each)]
        return rows + (share_rows(source, pool) if _has_shares(dimensions) else [])

    if not (by_pool := failures.each_pool(source, summarise)):
        failures.finish()
    return [row for rows in by_pool for row in rows]


def _has_shares(dimensions: list[str]) -> bool:
    return not dimensions or not set(dimensions).isdisjoint(fairshare.DIMENSIONS)


def _rows_at(config: Config, pools: list[str], when: float, dimensions: list[str]) -> list[Ad]:
    with closing(open_store(config)) as store:
        store.check()
        found = nearest_summaries(store, when, pools)
    if not (found or pools):
        say(f"No summary is stored. {_SEE_STATUS}")
    for pool in sorted(set(pools) - {each.pool for each in found}):
        say(f"No summary of the pool {pool} is stored. {_SEE_STATUS}")
    for each in found:
        if dimensions and set(dimensions).isdisjoint(("total", *DIMENSIONS[each.kind])):
            continue
        if not each.rows:
            say(f"pool {each.pool}: no summary of {each.kind} is stored any more; see index.keep_summaries")
        elif each.is_far:
            side = "later" if each.offset > 0 else "earlier"
            say(
                f"pool {each.pool}: no summary of {each.kind} is near {readable(when, DATE)};"
                f" the nearest is {brief(abs(each.offset))} {side}"
            )
    return [row for each in found for row in each.rows]


def _show(
    rows: list[Ad],
    dimensions: list[str],
    as_json: bool,
    output: Format | None,
    when: Callable[[float], str] = ago,
) -> None:
    chosen = [row for row in rows if not dimensions or row["by"] in dimensions]
    if rows and not chosen:
        say(f"No summary has a row by {' or '.join(dimensions)}.")
    for row in rows:
        if row["by"] == "total" and row.get("uncounted"):
            say(f"pool {row['pool']}: {row['uncounted']} ads of its {row['kind']} {_UNCOUNTED[row['kind']]}")
    if as_json:
        print_json(chosen, indent=2)
    else:
        tables = summary_tables(rows, dimensions, when)
        print_rows(output, tables, chosen, ("pool", "kind", "by", "key", "complete"))
