"""`summary`."""

from contextlib import closing
from typing import Annotated

import typer

from condorbus.cli.options import AdFiles, AsJson, Options, Since, Stored, Timeout, Until, command
from condorbus.cli.output import print_json, say
from condorbus.cli.sources import Failures, open_source
from condorbus.cli.tables import VIEWS, print_summaries, warn_of_old
from condorbus.common.ads.source import AdSource
from condorbus.common.ads.values import Ad
from condorbus.common.config.addresses import split_list
from condorbus.common.config.loading import unknown
from condorbus.common.errors import UsageError
from condorbus.common.units import parse_range
from condorbus.consumers.questions import accounting
from condorbus.consumers.questions.direct import history_rows, summary_rows, with_groups
from condorbus.consumers.reports import history as finished
from condorbus.consumers.reports import jobs, schedds, slots
from condorbus.consumers.reports.tallies import SUMMARISED
from condorbus.consumers.state.summaries import latest_rows
from condorbus.consumers.store import open_store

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
    history: Annotated[bool, typer.Option("--history", help="Account for finished jobs instead.")] = False,
    since: Since = None,
    until: Until = None,
    with_jobs: Annotated[
        bool, typer.Option("--jobs", help="From a live pool, also read every queue.")
    ] = False,
    as_json: AsJson = False,
    ads: AdFiles = None,
    stored: Stored = False,
    timeout: Timeout = None,
) -> None:
    """Summarise each pool, or what its finished jobs came to."""
    config, dimensions = options.load(timeout=timeout), split_list(by or "")
    if (since or until) and not history:
        raise UsageError("--since and --until go with --history")
    start, end = parse_range(since, until)
    live = (*slots.DIMENSIONS, *jobs.DIMENSIONS, *schedds.DIMENSIONS)
    known = dict.fromkeys(("total", *(finished.DIMENSIONS if history else live)))
    for dimension in dimensions:
        if dimension not in known:
            raise unknown("dimension", dimension, known)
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
            _show(rows, dimensions, as_json, "No such ads were found.")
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
    what = "finished job of that time" if history else "summary"
    _show(rows, dimensions, as_json, f"No {what} is stored. `condorbus status` shows what has been polled.")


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
        return [row for each in found if each.ads or not from_files for row in summary_rows(each)]

    if not (by_pool := failures.each_pool(source, summarise)):
        failures.finish()
    return [row for rows in by_pool for row in rows]


def _show(rows: list[Ad], dimensions: list[str], as_json: bool, if_none: str) -> None:
    if not rows:
        say(if_none)
    for row in rows:
        if row["by"] == "total" and row.get("uncounted"):
            say(f"pool {row['pool']}: {row['uncounted']} ads of its {row['kind']} {_UNCOUNTED[row['kind']]}")
    if as_json:
        print_json([row for row in rows if not dimensions or row["by"] in dimensions], indent=2)
    else:
        print_summaries(rows, dimensions)
