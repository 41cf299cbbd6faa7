"""`slots`."""

from typing import Annotated

import typer

from condorbus.cli.options import AdFiles, Options, Output, Stored, Timeout, command
from condorbus.cli.output.printing import Format, is_terminal
from condorbus.cli.output.results import print_rows
from condorbus.cli.sources import open_dataset, say_doubts
from condorbus.common.ads.measures import unit_of
from condorbus.common.ads.values import number
from condorbus.common.classad.matching import check_expression
from condorbus.common.errors import UsageError
from condorbus.consumers.engine.result import Column
from condorbus.consumers.engine.tables import Table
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
    live, only_gpus = options.is_live(config) and not stored, not (every or constraint)
    with open_dataset(options, config, ads, live=live) as data:
        attributes = [*(column.attribute for column in chosen), *(["GPUs"] if only_gpus else [])]
        found = data.read_all(
            "slot", attributes, "GPUs > 0" if only_gpus and live and not ads else constraint
        )
        wanted = (ad for each in found for ad in each.ads if not only_gpus or (number(ad, "GPUs") or 0) > 0)
        shown = [Column(each.heading, unit=each.unit or unit_of(each.attribute)) for each in chosen]
        print_rows(output, [Table("", shown, slot_rows(wanted, chosen))], zone=config.zone)
        say_doubts(data, "slot")
