"""Gathers what each check needs from a pool, for the command and on a schedule."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from condorbus.common.ads.kinds import COLLECTOR_KINDS, KINDS
from condorbus.common.ads.source import AdSource
from condorbus.common.ads.values import Ad, text
from condorbus.common.classad import matching
from condorbus.common.config.addresses import guest_schedds
from condorbus.common.config.settings import Check
from condorbus.common.errors import UnavailableError
from condorbus.common.messages.events import CheckResult
from condorbus.producers.htcondor.interface import LOCATION
from condorbus.producers.sources.livepools import LivePools
from condorbus.producers.sources.queue import is_wanted

from . import checks

_NAMES = ("Name", "Machine")


def check_collectors(source: LivePools, pool: str) -> list[CheckResult]:
    """One that is down is a warning while another answers."""
    hosts = source.config.pools[pool].collectors
    with ThreadPoolExecutor(len(hosts) or 1) as threads:
        troubles = list(threads.map(partial(source.trouble_of_collector, pool), hosts))
    remedy = "see that it runs, and that the address, the firewall and this pool's token are right"
    return [
        CheckResult(f"collector {host}", "CRITICAL" if all(troubles) else "WARNING", trouble, remedy)
        if trouble
        else CheckResult(f"collector {host}", "OK", "it answers")
        for host, trouble in zip(hosts, troubles, strict=True)
    ]


def check_daemons(source: LivePools, pool: str) -> list[CheckResult]:
    """What any pool needs to run jobs. One without slots needs no negotiator and no schedd."""
    settings = source.config.pools[pool]
    try:
        read = partial(source.read, pool, "schedd", (*LOCATION, "CollectorHost"))
        schedds = read().ads
        chosen = read(settings.schedd_constraint).ads if settings.schedd_constraint else schedds
        found = [_advertised(source, pool, "negotiator"), checks.advertised(schedds, "schedd", "")]
        if checks.worst(found) != "OK" and not source.read(pool, "slot", _NAMES).ads:
            found = []
    except UnavailableError as error:
        return [CheckResult("daemons", "UNKNOWN", f"the pool cannot be read: {error}")]
    hosts = {text(ad, "Name") or "": text(ad, "CollectorHost") or "" for ad in schedds}
    ours = hosts.keys() - guest_schedds(hosts, settings.collectors)
    named = {text(ad, "Name") or "": ad for ad in chosen}
    own = {name: ad for name, ad in named.items() if name in ours and is_wanted(settings, "schedd", name)}
    remedy = "see that it runs, with `condor_on -schedd` on its machine, and read its SchedLog"
    silent = [
        CheckResult(f"schedd {name}", "CRITICAL", f"it does not answer: {trouble}", remedy)
        for name, trouble in zip(own, _troubles(source, pool, [*own.values()]), strict=True)
        if trouble
    ]
    return found + (silent or [CheckResult("schedds", "OK", f"{len(own)} of {len(own)} answer")] * bool(own))


def check_pool(source: AdSource, pool: str, check: Check) -> list[CheckResult]:
    checks = []
    for name, run in _steps(source, pool, check):
        try:
            checks.append(run())
        except UnavailableError as error:
            detail = f"the pool cannot be read: {error}"
            checks.append(CheckResult(name, "CRITICAL" if name == "not overloaded" else "UNKNOWN", detail))
    return checks


def _steps(source: AdSource, pool: str, check: Check) -> Iterator[tuple[str, Callable[[], CheckResult]]]:
    def slots(*attributes: str) -> list[Ad]:
        return source.read(pool, "slot", (*_NAMES, *attributes), check.constraint).ads

    def machines() -> CheckResult:
        return checks.machines(slots("State", "Activity"), check.expect_machines, check.state, check.activity)

    def required() -> CheckResult:
        return checks.required(
            slots(*sorted(matching.names_in(check.require))),
            check.require,
            partial(matching.holds, if_too_costly=False),
        )

    for daemon in check.daemons:
        yield f"daemon {daemon}", partial(_advertised, source, pool, daemon)
    if check.expect_machines:
        yield "machines", machines
    if check.require:
        yield f"require {check.require}", required
    for schedd in check.not_overloaded:
        yield "not overloaded", partial(_not_overloaded, source, pool, schedd)


def _advertised(source: AdSource, pool: str, daemon: str) -> CheckResult:
    kind, _, name = daemon.partition(":")
    kind = next((each for each in COLLECTOR_KINDS if KINDS[each].my_type.lower() == kind.lower() != ""), kind)
    if kind.lower() not in COLLECTOR_KINDS:
        generic = source.read(pool, "generic", _NAMES).ads
        ads = [ad for ad in generic if (text(ad, "MyType") or "").lower() == kind.lower()]
    else:
        ads = source.read(pool, kind.lower(), _NAMES).ads
        if kind.lower() == "startd":
            # An older startd advertises only its slots.
            ads += source.read(pool, "slot", _NAMES).ads
    return checks.advertised(ads, kind, name)


def _not_overloaded(source: AdSource, pool: str, name: str) -> CheckResult:
    load = ("ShadowsRunning", "MaxJobsRunning", "RecentDaemonCoreDutyCycle", "CurbMatchmaking")
    schedds = [ad for ad in source.read(pool, "schedd", (*LOCATION, *load)).ads if checks.is_called(ad, name)]
    answers = _troubles(source, pool, schedds) if isinstance(source, LivePools) else []
    troubles = dict(zip(map(id, schedds), answers, strict=False))
    return checks.not_overloaded(schedds, name, lambda ad: troubles.get(id(ad), ""))


def _troubles(source: LivePools, pool: str, schedds: Sequence[Ad]) -> list[str]:
    """Asks each, since a dead or hung schedd's last ad stays in the collector for a quarter of an hour."""
    with ThreadPoolExecutor(source.config.workers) as threads:
        return list(threads.map(partial(source.trouble_of_schedd, pool), schedds))
