"""Rules about the machines: a sudden loss of them, and those that spoil jobs."""

from collections.abc import Iterator
from typing import Any

from condorbus.common.ads.readable import counted, some_of
from condorbus.common.ads.values import Ad
from condorbus.common.classad.raw import unparse
from condorbus.consumers.documents.runs import SPOILED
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
    went = {
        name: each
        for name, each in census.items()
        if start <= each.went_at < start + (3 * SUDDEN_SECONDS if each.is_glidein else LOST_SECONDS)
        and not each.may_go
    }
    here = [each for each in census.values() if not each.went_at]
    machines = [name for name, each in went.items() if not each.is_glidein]
    came = sum(each.is_glidein and each.came_at >= start for each in (*here, *went.values()))
    glideins = sorted(went.keys() - machines, key=lambda name: (went[name].went_at, name))[came:]
    names = machines + glideins
    whole = len(names) + len(here)
    least = max(min(FEW, whole / 2), watch.threshold_of("") * whole)
    if names and len(machines) + GLIDEIN_SHARE * len(glideins) >= least:
        first = watch.time(min(went[name].went_at for name in names))
        says = f"{len(names):,} of {counted(whole, 'machine')} left the pool from {first} on, and not after a"
        says += f" drain: {some_of(names)}."
        remedy = "See what they share, such as a rack, a switch or a site, and read the `MasterLog` of one."
        link = watch.link("findings", since=str(int(start)))
        yield Symptom("", says, remedy, link, is_dropped=watch.now - start > LOST_SECONDS)


def suspect_sites(watch: Watch) -> Iterator[Symptom]:
    return (_symptom(watch, "site", row, "Tell the site's administrators") for row in _bad_sites(watch))


def suspect_nodes(watch: Watch) -> Iterator[Symptom]:
    """Those of a suspect site are left to its finding, unless that rule is switched off."""
    rows = {row["machine"]: row for row in _suspects(watch, "machine")}
    if (new := rows.keys() - watch.open.keys()) and "suspect_site" in watch.rules:
        tests = [Condition("StartdName", "in", tuple(new)), *within((), watch.now - RUNS_SECONDS)]
        sites = {name: site for name, site, _ in _runs(watch, tests, "machine site") if site}
        bad = {*watch.seen("suspect_site"), *(row["site"] for row in (_bad_sites(watch) if sites else ()))}
        rows = {name: row for name, row in rows.items() if sites.get(name) not in bad}
    remedy = "Drain it with `condor_drain`, and read its `StarterLog`"
    return (_symptom(watch, "machine", row, remedy) for row in rows.values())


def _bad_sites(watch: Watch) -> Iterator[Ad]:
    """One that is no suspect without its worst machine is left to that machine's finding."""
    if not _runs(watch, [Condition("site", "exists"), *within((), watch.now - RUNS_SECONDS)], "site"):
        return
    for row in _suspects(watch, "site"):
        if (site := row["site"]) not in watch.seen("suspect_site"):
            tests = [Condition("site", "is", site), Condition("RunEnding", "in", SPOILED)]
            counts = _runs(watch, [*tests, *within((), row["since"])], "machine")
            worst, _ = max(counts, key=lambda each: each[1], default=("", 0))
            others = _suspects(watch, "site", f"StartdName =!= {unparse(worst)}")
            if all(each["site"] != site for each in others):
                continue
        yield row


def _suspects(watch: Watch, by: str, *where: str) -> list[Ad]:
    rows = Nodes(by=by, since=f"{RUNS_SECONDS}s", where=where).answer(watch.data).rows
    return [row for row in rows if row["suspect"]]


def _runs(watch: Watch, tests: list[Any], by: str) -> list[tuple[Any, ...]]:
    return watch.groups("epoch", tests, by) or watch.groups("history", tests, by)


def _symptom(watch: Watch, by: str, row: Ad, remedy: str) -> Symptom:
    says = f"The {by} {row[by]} spoils jobs since {watch.time(row['since'])}: {evidence_of(row)}."
    remedy += f". Meanwhile jobs can avoid it with `requirements = {row['requirements']}`."
    return Symptom(row[by], says, remedy, watch.link("nodes", by=by, since="24h"))
