"""`usage`."""

from typing import Annotated

import typer

from condorbus.cli.finding import open_dataset
from condorbus.cli.options import AdFiles, AsJson, Options, Output, Since, Timezone, Until, Where, command
from condorbus.cli.output.printing import Measure, print_json, say
from condorbus.cli.output.rows import Table, is_for_people, print_rows
from condorbus.common.ads.derived import NONE
from condorbus.common.ads.values import Ad
from condorbus.common.errors import UsageError
from condorbus.common.units import parse_range, parse_zone
from condorbus.consumers.engine.terms import split_terms
from condorbus.consumers.reports.usage.dimensions import NAMES
from condorbus.consumers.reports.usage.hours import Asked
from condorbus.consumers.reports.usage.question import (
    HEADINGS,
    View,
    shown_figures,
    unit_of_figure,
    usage_report,
    usual_by,
)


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
    view: View = "waste" if waste else "finished" if finished else "when_used"
    names = split_terms(",".join(by or ())) or usual_by(view)
    asked = Asked(by=names, where=tuple(where or ()), since=start, until=end)
    order = split_terms(",".join(sort or ()))
    with open_dataset(options, options.load(), ads, zone=zone) as dataset:
        report = usage_report(dataset, asked, view, order)
        rows = report.rows[:limit]
        if as_json:
            print_json(rows, indent=2)
        elif is_for_people(output):
            print_rows(output, [_table(names, order, rows)] if rows else [])
        else:
            print_rows(output, [Table("", report.names, [list(row.values()) for row in rows])])
        for remark in report.remarks:
            say(remark)


def _table(by: tuple[str, ...], sort: tuple[str, ...], rows: list[Ad]) -> Table:
    figures = shown_figures(by, sort, rows)
    cells = [
        [
            *(NONE if row[name] is None else row[name] for name in by),
            *(_cell(name, row[name]) for name in figures),
        ]
        for row in rows
    ]
    return Table("", [*by, *(HEADINGS.get(name, name) for name in figures)], cells)


def _cell(name: str, value: float | None) -> object:
    return ("yes" if value else "no") if name == "complete" else Measure(value, unit_of_figure(name))
