"""Rules about the machines: a sudden loss of them, and those that spoil jobs."""

from collections.abc import Iterator
from typing import Any

from condorbus.common.ads.readable import counted, some_of
from condorbus.common.ads.values import Ad
from condorbus.consumers.engine.selection import within
from condorbus.consumers.notify.census import LOST_SECONDS, stored_census
from condorbus.consumers.notify.watch import NotKnownError, Symptom, Watch
from condorbus.consumers.reports.nodes.question import Nodes, evidence_of
from condorbus.consumers.store import Condition

SUDDEN_SECONDS = 900
FEW = 3
"""Fewer machines are a loss only where they are half of the pool."""
GLIDEIN_SHARE = 0.4
"""Sites take busy glideins back at any time, so one counts as so much of a machine."""
RUNS_SECONDS = 86400


def lost(watch: Watch) -> Iterator[Symptom]:
    """A machine is missed until it is back, and a glidein until another has come."""
    if (census := stored_census(watch, "machine")) is None:
        raise NotKnownError
    known = watch.seen(watch.rule).get("")
    start = (known.since if known else watch.now) - SUDDEN_SECONDS
    went = {name: each for name, each in census.items() if each.went_at >= start}
    went = {name: each for name, each in went.items() if each.went_at < start + 3 * SUDDEN_SECONDS}
    here = [each for each in census.values() if not each.went_at]
    machines = [name for name, each in went.items() if not each.is_glidein]
    glideins = max(0, len(went) - len(machines) - sum(e.is_glidein and e.came_at >= start for e in here))
    count, whole = len(machines) + glideins, len(machines) + glideins + len(here)
    is_many = (
        count >= min(FEW, whole / 2)
        and len(machines) + GLIDEIN_SHARE * glideins >= watch.threshold_of("") * whole
    )
    if count and is_many:
        first = min(each.went_at for each in went.values())
        says = f"{count:,} of {counted(whole, 'machine')} left the pool from {watch.time(first)} on, and not after a"
        says += f" drain: {some_of(machines or went, count)}."
        remedy = "See what they share, such as a rack, a switch or a site, and read the `MasterLog` of one."
        link = watch.link("findings", since=str(int(start)))
        yield Symptom("", says, remedy, link, is_dropped=watch.now - start > LOST_SECONDS)


def suspect_sites(watch: Watch) -> Iterator[Symptom]:
    """One whose spoiled runs are mostly those of one machine is left to that machine's finding."""
    if (
        not any(row["by"] == "site" and row["key"] != "(none)" for row in watch.summary("slots"))
        and not watch.open
    ):
        return
    for row in _suspects(watch, "site"):
        tests = [
            Condition("site", "is", row["site"]),
            Condition("RunEnding", "!=", "good"),
            *within((), row["since"]),
        ]
        counts = [count for _, count in _runs(watch, tests, "machine")]
        if row["site"] in watch.open or 2 * max(counts, default=0) <= sum(counts):
            yield _symptom(watch, "site", row, "Tell the site's administrators")


def suspect_nodes(watch: Watch) -> Iterator[Symptom]:
    sites = tuple(watch.seen("suspect_site"))
    tests = [Condition("site", "in", sites), *within((), watch.now - RUNS_SECONDS)]
    of_sites = {name for name, _ in _runs(watch, tests, "machine")} if sites else set()
    for row in _suspects(watch, "machine"):
        if row["machine"] in watch.open or row["machine"] not in of_sites:
            yield _symptom(watch, "machine", row, "Drain it with `condor_drain`, and read its `StarterLog`")


def _suspects(watch: Watch, by: str) -> list[Ad]:
    return [row for row in Nodes(by=by, since=f"{RUNS_SECONDS}s").answer(watch.data).rows if row["suspect"]]


def _runs(watch: Watch, tests: list[Any], by: str) -> list[tuple[Any, ...]]:
    return watch.groups("epoch", tests, by) or watch.groups("history", tests, by)


def _symptom(watch: Watch, by: str, row: Ad, remedy: str) -> Symptom:
    says = f"The {by} {row[by]} spoils jobs since {watch.time(row['since'])}: {evidence_of(row)}."
    remedy += f". Meanwhile jobs can avoid it with `requirements = {row['requirements']}`."
    return Symptom(row[by], says, remedy, watch.link("nodes", by=by, since="24h"))
