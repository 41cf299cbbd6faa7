"""`check`, which speaks and exits as a Nagios plugin does."""

import sys
import time
from collections.abc import Iterator
from typing import Annotated, Any, Literal

import msgspec
import typer

from condorbus.cli.help import Command
from condorbus.cli.options import AdFiles, AsJson, Options, Output, Stored, Timeout, command
from condorbus.cli.output.printing import Format, discard_output, print_json
from condorbus.cli.output.results import print_rows
from condorbus.cli.sources import has_only_local_pool, open_dataset
from condorbus.common.ads.readable import counted, some_of
from condorbus.common.ads.source import AdSource
from condorbus.common.classad.matching import check_expression
from condorbus.common.config.addresses import split_list
from condorbus.common.config.settings import Check, Config
from condorbus.common.controls import printable
from condorbus.common.errors import CondorbusError, UsageError
from condorbus.common.messages.events import CheckResult
from condorbus.common.messages.findings import Finding
from condorbus.common.units import parse_duration
from condorbus.consumers.engine.tables import Table
from condorbus.consumers.health.findings import current_findings, loud
from condorbus.consumers.health.freshness import last_polls
from condorbus.consumers.health.servers import SEARCH_SERVER, check_servers
from condorbus.consumers.store import existing_store
from condorbus.producers.probes.checks import SEVERITY, worst
from condorbus.producers.probes.gather import check_collectors, check_daemons, check_pool
from condorbus.producers.sources.livepools import LivePools

EXIT_STATUS = {"OK": 0, "WARNING": 1, "CRITICAL": 2, "UNKNOWN": 3}
_STATUS: dict[str, Literal["WARNING", "CRITICAL"]] = {"warning": "WARNING", "critical": "CRITICAL"}
RETRY_SECONDS = 1
SUMMARY = "findings"
"""The result that sums up the list of findings."""
Results = list[tuple[str, CheckResult]]


class CheckCommand(Command):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Lets `--not-overloaded` stand alone, and makes bad usage UNKNOWN, since 2 would mean CRITICAL."""
        following = [*args[1:], "-"]
        alone = "--not-overloaded"
        words = [
            f"{a}=*" if a == alone and b.startswith("-") else a for a, b in zip(args, following, strict=False)
        ]
        try:
            return super().parse_args(ctx, words)
        except Exception as error:
            if getattr(error, "exit_code", None) != 2:
                raise
            print(f"UNKNOWN: {error.format_message()}")  # type: ignore[attr-defined]
            sys.exit(EXIT_STATUS["UNKNOWN"])


@command("check", cls=CheckCommand)
def check(
    options: Options,
    daemon: Annotated[
        list[str] | None,
        typer.Option(metavar="TYPE[:NAME]", help="This daemon must be advertised. Repeatable."),
    ] = None,
    expect_machines: Annotated[
        str, typer.Option(metavar="A,B", help="These machines must be there, and no others.")
    ] = "",
    state: Annotated[str, typer.Option(metavar="STATE", help="With --expect-machines: in this state.")] = "",
    activity: Annotated[
        str, typer.Option(metavar="ACTIVITY", help="With --expect-machines: in this activity.")
    ] = "",
    require: Annotated[str, typer.Option(metavar="EXPR", help="This must be true of every slot.")] = "",
    constraint: Annotated[str, typer.Option(metavar="EXPR", help="Look only at these slots.")] = "",
    not_overloaded: Annotated[
        list[str] | None,
        typer.Option(metavar="[SCHEDD]", help="This schedd, or every schedd, must not be overloaded."),
    ] = None,
    wait: Annotated[
        str, typer.Option(metavar="S", help="Keep trying for this long, until all checks pass.")
    ] = "0",
    as_json: AsJson = False,
    output: Output = None,
    ads: AdFiles = None,
    stored: Stored = False,
    timeout: Timeout = None,
) -> None:
    """Say what is wrong and how to fix it. Exits 0 for OK, 1 WARNING, 2 CRITICAL and 3 UNKNOWN."""
    asked = Check(
        daemons=daemon or [],
        expect_machines=split_list(expect_machines),
        state=state,
        activity=activity,
        require=require,
        constraint=constraint,
        not_overloaded=not_overloaded or [],
    )
    results: Results = []
    try:
        if ((state or activity) and not expect_machines) or (constraint and not (require or expect_machines)):
            raise UsageError(
                "--state and --activity go with --expect-machines, and --constraint with that or --require"
            )
        check_expression("--require", require)
        check_expression("--constraint", constraint)
        config, deadline = options.load(timeout=timeout), time.monotonic() + parse_duration(wait)
        is_bare, pools = asked == Check(), options.chosen_pools(config)
        checks = list(config.checks.values()) if is_bare else [asked]
        live = not (ads or stored) and (
            options.is_live(config, by_default=True) or has_only_local_pool(options, config)
        )
        while True:
            results = [] if ads else [("", each) for each in check_servers(config)]
            is_store_down = any(each.check == SEARCH_SERVER and each.status != "OK" for _, each in results)
            polled, found = _read_list(config, pools) if is_bare and not (ads or is_store_down) else ([], [])
            if is_bare and not (live or ads) and (stored or pools or polled):
                # The list has the results of the config's checks.
                results += [] if is_store_down else _not_polled(pools, polled)
                results[:0] = _of_list(found, []) if polled else []
            else:
                try:
                    for result in _check_pools(options, config, checks, ads, live, is_bare):
                        results.append(result)
                finally:
                    results += _of_list(found, results) if polled else []
            if worst(each for _, each in results) == "OK" or time.monotonic() + RETRY_SECONDS > deadline:
                break
            time.sleep(RETRY_SECONDS)
    except CondorbusError as error:
        results.append(("", CheckResult("condorbus", "UNKNOWN", str(error))))
    results = results or [
        ("", CheckResult("condorbus", "UNKNOWN", "there is nothing to check", "give --pool NAME=HOST"))
    ]
    try:
        _print(results, as_json, output)
        sys.stdout.flush()
    except OSError:
        # The status is all that Nagios needs, and it must be the checks' own.
        discard_output()
    raise typer.Exit(EXIT_STATUS[worst(each for _, each in results)])


def _read_list(config: Config, pools: list[str]) -> tuple[list[str], list[Finding]]:
    """Those of the pools that are polled, and their findings."""
    with existing_store(config) as store:
        if store is None:
            return [], []
        polled = [pool for pool, _ in last_polls(store, pools)]
        return polled, current_findings(store, pools, with_pending=True)


def _not_polled(pools: list[str], polled: list[str]) -> Results:
    remedy = "start `condorbus run --pool NAME=HOST`"
    unknown = CheckResult("condorbus", "UNKNOWN", "no poll is stored, so nothing is watched", remedy)
    return [(pool, unknown) for pool in pools or [""] * (not polled) if pool not in polled]


def _of_list(found: list[Finding], others: Results) -> Results:
    """Of findings with the worst first: a summary, and each that counts and that no other result has just said."""
    counts = loud(found)
    results = [
        (each, CheckResult(each.id, _STATUS[each.severity], each.says.removesuffix("."), each.remedy))
        for each in counts
    ]
    quiet: dict[str, list[str]] = {}
    for each in (each for each in found if each not in counts):
        why = "silenced" if each.silenced_until else "pending" if each.state == "pending" else "info"
        quiet.setdefault(why, []).append(each.id)
    said = [
        f"{counted(len(counts), 'finding')} to attend to: {some_of(each.id for each in counts)}"
        if counts
        else "nothing needs attention",
        *(f"{why} and not counted: {some_of(names)}" for why, names in quiet.items()),
    ]
    return [
        ("", CheckResult(SUMMARY, _STATUS[counts[0].severity] if counts else "OK", "; ".join(said))),
        *((each.pool, result) for each, result in results if not any(_is_same(each, *o) for o in others)),
    ]


def _is_same(finding: Finding, pool: str, result: CheckResult) -> bool:
    if pool != finding.pool or result.status == "OK":
        return False
    if finding.rule == "check":
        return f"{result.check}: {result.detail}" in finding.says
    daemon = finding.rule.removesuffix("_down")
    if daemon == "collector":
        return result.check.startswith("collector ") and result.status == "CRITICAL"
    return result.check in (f"daemon {daemon}", f"{daemon} {finding.subject}")


def _check_pools(
    options: Options, config: Config, checks: list[Check], files: list[str] | None, live: bool, is_bare: bool
) -> Iterator[tuple[str, CheckResult]]:
    """Results come one by one, so that they outlive an error at the end, such as unreadable ads."""

    def check_one(source: AdSource, pool: str) -> Results:
        found = check_collectors(source, pool) if isinstance(source, LivePools) else []
        if worst(found) != "CRITICAL":
            found += check_daemons(source, pool) if is_bare and isinstance(source, LivePools) else []
            for each in (each for each in checks if each.pools is None or pool in each.pools):
                found += [result for result in check_pool(source, pool, each) if result not in found]
        return [(pool, result) for result in found]

    if not (live or files or checks):
        return
    with open_dataset(options, config, files, live=live) as data:
        if not data.ads.pools:
            raise CondorbusError("there is no pool to check; give --pool NAME=HOST")
        for found in data.each_pool(lambda pool: check_one(data.ads, pool)):
            yield from found


def _print(results: Results, as_json: bool, output: Format | None) -> None:
    def line(pool: str, finding: CheckResult) -> str:
        text = f"{finding.status}: {pool + ': ' if pool else ''}{finding.check}: {finding.detail}"
        # To Nagios a bar begins the performance data.
        return printable(text + (f". To mend: {finding.remedy}" if finding.remedy else "")).replace("|", "¦")

    ordered = sorted(results, key=lambda each: -SEVERITY.index(each[1].status))
    records = [{"pool": pool} | msgspec.structs.asdict(finding) for pool, finding in ordered]
    if as_json:
        print_json(records, indent=2)
    elif output:
        print_rows(output, [Table("", list(records[0]), [list(each.values()) for each in records])])
    else:
        if ordered[0][1].status == "OK" and ordered[0][1].check != SUMMARY:
            print(f"OK: all {len(ordered)} checks hold")
        for pool, finding in ordered:
            print(line(pool, finding))
