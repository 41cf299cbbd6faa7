"""`usage`."""

from typing import Annotated

import typer

from condorbus.cli.finding import open_finder
from condorbus.cli.options import AdFiles, AsJson, Options, Output, Since, Timezone, Until, Where, command
from condorbus.cli.output import Measure, print_json, say
from condorbus.cli.rows import Table, is_for_people, print_rows
from condorbus.common.ads.derived import NONE
from condorbus.common.ads.measures import Unit
from condorbus.common.ads.values import Ad
from condorbus.common.errors import UsageError
from condorbus.common.units import MIB, parse_range, parse_zone
from condorbus.consumers.questions.dimensions import NAMES
from condorbus.consumers.questions.terms import split_terms
from condorbus.consumers.questions.usage import Asked
from condorbus.consumers.questions.usage_rows import View, usage_report

_HEADINGS = {
    "jobs": "jobs",
    "failed": "failed",
    "core_hours": "core h",
    "gpu_hours": "GPU h",
    "badput_core_hours": "badput",
    "cpu_efficiency": "CPU",
    "memory_efficiency": "memory",
    "gpu_efficiency": "GPU",
    "median_wait_hours": "wait",
    "unused_core_hours": "unused core h",
    "requested_cpus": "cores asked",
    "enough_cpus": "enough",
    "unused_memory_gb_hours": "unused GB h",
    "requested_memory_mb": "memory asked",
    "enough_memory_mb": "enough",
    "unused_gpu_hours": "unused GPU h",
    "requested_gpus": "GPUs asked",
    "enough_gpus": "enough",
}
"""The columns of a table for people, where a row has a figure in them."""


@command("usage")
def usage(
    options: Options,
    by: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME,...",
            help=f"{', '.join(NAMES)}, hour, day, week, month or any attribute. Default: user.",
        ),
    ] = None,
    since: Since = None,
    until: Until = None,
    where: Where = None,
    timezone: Timezone = "UTC",
    finished: Annotated[
        bool, typer.Option("--finished", help="Count each finished job whole, when it ended.")
    ] = False,
    waste: Annotated[bool, typer.Option("--waste", help="Rank by what was reserved and not used.")] = False,
    sort: Annotated[
        list[str] | None, typer.Option(metavar="NAME,...", help="-NAME puts the largest first.")
    ] = None,
    limit: Annotated[int | None, typer.Option(min=0, metavar="N", help="Show only the first rows.")] = None,
    as_json: AsJson = False,
    output: Output = None,
    ads: AdFiles = None,
) -> None:
    """Say who used how much, and when."""
    if finished and waste:
        raise UsageError("give --finished or --waste, not both; waste is always of finished jobs")
    zone = parse_zone(timezone)
    start, end = parse_range(since, until, zone)
    names = split_terms(",".join(by or ())) or (("user", "batch") if waste else ("user",))
    asked = Asked(by=names, where=tuple(where or ()), since=start, until=end)
    view: View = "waste" if waste else "finished" if finished else "when_used"
    order = split_terms(",".join(sort or ()))
    with open_finder(options, options.load(), ads, zone=zone) as finder:
        report = usage_report(finder, asked, view, order)
        rows = report.rows[:limit]
        if as_json:
            print_json(rows, indent=2)
        elif is_for_people(output):
            print_rows(output, [_table(names, [name.lstrip("-") for name in order], rows)] if rows else [])
        else:
            print_rows(output, [Table("", report.names, [list(row.values()) for row in rows])])
        for remark in report.remarks:
            say(remark)


def _table(by: tuple[str, ...], sorted_by: list[str], rows: list[Ad]) -> Table:
    figures = [
        name for name in (*_HEADINGS, *sorted_by) if name not in by and any(row.get(name) for row in rows)
    ]
    figures = list(dict.fromkeys(figures))
    marks = ["complete"] if not all(row["complete"] for row in rows) else []
    cells = [
        [
            *(NONE if row[name] is None else row[name] for name in by),
            *(_cell(name, row[name]) for name in (*figures, *marks)),
        ]
        for row in rows
    ]
    return Table("", [*by, *(_HEADINGS.get(name, name) for name in figures), *marks], cells)


def _cell(name: str, value: float | None) -> object:
    if name == "complete":
        return "yes" if value else "no"
    if name.endswith("efficiency"):
        return Measure(value, Unit("share", 1))
    if name.endswith("_hours"):
        return Measure(value, Unit("duration" if "wait" in name else "effort", 3600))
    return Measure(value, Unit("size", MIB) if name.endswith("_mb") else None)
