"""`slots`."""

from typing import Annotated

import typer

from condorbus.cli.options import AdFiles, Options, Output, Stored, Timeout, command
from condorbus.cli.output.printing import Format, Measure, is_terminal
from condorbus.cli.output.rows import Table, print_rows
from condorbus.cli.sources import Failures, open_source
from condorbus.common.ads.measures import unit_of
from condorbus.common.ads.values import number
from condorbus.common.classad.matching import check_expression
from condorbus.common.errors import UsageError
from condorbus.consumers.reports.slots.spreadsheet import GPU_COLUMNS, columns_of, slot_rows

_TABLE_COLUMNS = ("Name", "State", "Cpus", "Memory", "GPUs", "GPUs_DeviceName")


@command("slots")
def slots(
    options: Options,
    constraint: Annotated[str, typer.Option(metavar="EXPR", help="Which slots. Default: GPUs > 0.")] = "",
    every: Annotated[bool, typer.Option("--all", help="Every slot.")] = False,
    columns: Annotated[str, typer.Option(metavar="ATTR,...", help="Each is Attr or Heading=Attr.")] = "",
    output: Output = Format.csv,
    ads: AdFiles = None,
    stored: Stored = False,
    timeout: Timeout = None,
) -> None:
    """List slots: by default, those with GPUs as a 37-column spreadsheet."""
    if every and constraint:
        raise UsageError("give --all or --constraint, not both")
    check_expression("--constraint", constraint)
    config = options.load(timeout=timeout)
    words = [word for word in columns.split(",") if word.strip()] or config.slots.columns
    # No terminal is wide enough for 37 columns.
    chosen = (
        columns_of(words or (_TABLE_COLUMNS if output is Format.table and is_terminal() else ()))
        or GPU_COLUMNS
    )
    live, failures = options.is_live(config) and not stored, Failures()
    only_gpus = not (every or constraint)
    with open_source(options, config, ads, live) as source:
        attributes = [*(column.attribute for column in chosen), *(["GPUs"] if only_gpus else [])]
        found = failures.read(
            source, "slot", attributes, "GPUs > 0" if only_gpus and live and not ads else constraint
        )
        wanted = (ad for each in found for ad in each.ads if not only_gpus or (number(ad, "GPUs") or 0) > 0)
        rows = slot_rows(wanted, chosen)
        if output is Format.table:
            units = [column.unit or unit_of(column.attribute) for column in chosen]
            rows = (list(map(Measure, row, units)) for row in rows)
        print_rows(output, [Table("", [column.heading for column in chosen], rows)])
    failures.finish()
