"""`check`, which speaks and exits as a Nagios plugin does."""

import sys
import time
from collections.abc import Iterator
from typing import Annotated, Any

import msgspec
import typer

from condorbus.cli.help import Command
from condorbus.cli.options import AdFiles, AsJson, Options, Output, Stored, Timeout, command
from condorbus.cli.output.controls import printable
from condorbus.cli.output.printing import Format, discard_output, print_json
from condorbus.cli.output.results import print_rows
from condorbus.cli.sources import has_only_local_pool, open_dataset
from condorbus.common.ads.source import AdSource
from condorbus.common.classad.matching import check_expression
from condorbus.common.config.addresses import split_list
from condorbus.common.config.settings import Check, Config
from condorbus.common.errors import CondorbusError, UsageError
from condorbus.common.messages.events import CheckResult
from condorbus.common.units import parse_duration
from condorbus.consumers.engine.tables import Table
from condorbus.consumers.health.servers import check_records, check_servers
from condorbus.producers.probes.checks import SEVERITY, worst
from condorbus.producers.probes.gather import check_collectors, check_pool
from condorbus.producers.sources.livepools import LivePools

EXIT_STATUS = {"OK": 0, "WARNING": 1, "CRITICAL": 2, "UNKNOWN": 3}
RETRY_SECONDS = 1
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
        checks = list(config.checks.values()) if asked == Check() else [asked]
        live = not (ads or stored) and (
            options.is_live(config, by_default=True) or has_only_local_pool(options, config)
        )
        while True:
            results = [] if ads else [("", each) for each in check_servers(config)]
            if not ads and asked == Check() and worst(each for _, each in results) == "OK":
                results += check_records(config, options.chosen_pools(config))
            for result in _check_pools(options, config, checks, ads, live):
                results.append(result)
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


def _check_pools(
    options: Options, config: Config, checks: list[Check], files: list[str] | None, live: bool
) -> Iterator[tuple[str, CheckResult]]:
    """Findings come one by one, so that they outlive an error at the end, such as unreadable ads."""

    def check_one(source: AdSource, pool: str) -> Results:
        findings = check_collectors(source, pool) if isinstance(source, LivePools) else []
        if worst(findings) != "CRITICAL":
            for each in checks:
                findings += check_pool(source, pool, each) if each.pools is None or pool in each.pools else []
        return [(pool, finding) for finding in findings]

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
        if ordered[0][1].status == "OK":
            print(f"OK: all {len(ordered)} checks hold")
        for pool, finding in ordered:
            print(line(pool, finding))
