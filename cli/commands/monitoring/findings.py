"""`findings`, which beside its question can silence a finding and try a destination."""

from contextlib import closing
from typing import Annotated

import typer

from condorbus.cli.commands.answers import questions
from condorbus.cli.options import Options
from condorbus.cli.output.printing import say
from condorbus.common.ads.measures import DATE
from condorbus.common.ads.readable import counted, readable
from condorbus.common.config.loading import unknown
from condorbus.common.config.settings import Config
from condorbus.common.errors import UsageError
from condorbus.common.system import clock
from condorbus.common.units import parse_duration
from condorbus.consumers.health.findings import current_findings, is_meant, silence, silences
from condorbus.consumers.health.freshness import last_polls
from condorbus.consumers.store import open_store

LONGEST_SILENCE = 366 * 86400


def add_command(name: str) -> None:
    questions.add_command(name, _act)


def _act(
    options: Options,
    *,
    pattern: Annotated[
        str, typer.Option("--silence", metavar="ID", help="Tell nobody of this finding; * is any text.")
    ] = "",
    duration: Annotated[
        str, typer.Option("--for", metavar="S", help="With --silence: for how long. 0 ends a silence.")
    ] = "",
    test: Annotated[str, typer.Option(metavar="NAME", help="Send a trial message to [notify.NAME].")] = "",
    owner: Annotated[str, typer.Option(metavar="LOGIN", help="With --test: as to this owner of jobs.")] = "",
) -> bool:
    if bool(pattern) != bool(duration):
        raise UsageError("--silence and --for go together, as in --silence schedd_down:mypool --for 2h")
    if owner and not test:
        raise UsageError("--owner goes with --test")
    if pattern:
        _silence(options.load(), pattern, parse_duration(duration))
    if test:
        from condorbus.consumers.notify.destinations import send_trial

        send_trial(options.load(), test, owner)
        say(f"The trial message was sent to notify.{test}.")
    return bool(pattern or test)


def _silence(config: Config, pattern: str, seconds: float) -> None:
    from condorbus.consumers.notify.rules import RULES

    if seconds > LONGEST_SILENCE:
        raise UsageError("a silence lasts a year at most; the config can switch a rule off for good")
    with closing(open_store(config)) as store:
        store.check()
        found, rule = current_findings(store), pattern.partition(":")[0]
        rules = {*RULES, *config.rules, *(each.rule for each in found if each.pool)}
        if not seconds and pattern not in silences(store):
            raise UsageError(
                f"there is no silence {pattern!r}; `condorbus findings` lists those that there are"
            )
        if seconds and not any(is_meant(each, rule) for each in rules):
            raise unknown("rule", rule, sorted(rules))
        pools, pool = sorted({name for name, _ in last_polls(store)}), f"{pattern}:".split(":")[1]
        is_of_pool = pool and rule in rules and (rule not in RULES or RULES[rule].of_pool)
        if seconds and is_of_pool and pools and not any(is_meant(each, pool) for each in pools):
            raise unknown("pool", pool, pools)
        silence(store, pattern, until := clock.now() + seconds)
    meant = counted(sum(is_meant(each.id, pattern) for each in found), "open finding")
    lasting = (
        f"is silenced until {readable(until, DATE, config.zone)}" if seconds else "is no longer silenced"
    )
    say(f"{pattern} {lasting}. It matches {meant} now.")
