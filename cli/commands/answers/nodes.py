"""`nodes`."""

from collections.abc import Iterator
from typing import Annotated

import typer

from condorbus.cli.finding import open_dataset
from condorbus.cli.options import AdFiles, AsJson, Options, Output, Stored, Timeout, Until, Where, command
from condorbus.cli.output.printing import Measure, print_json, say
from condorbus.cli.output.rows import Table, is_for_people, print_rows
from condorbus.common.ads.measures import DATE, Unit
from condorbus.common.ads.readable import counted
from condorbus.common.ads.values import Ad
from condorbus.common.units import parse_range
from condorbus.consumers.reports.nodes.question import USUAL_SINCE, node_rows
from condorbus.consumers.reports.nodes.ranking import ENDINGS

OTHERS = 10


@command("nodes")
def nodes(
    options: Options,
    since: Annotated[
        str | None,
        typer.Option(
            metavar="TIME", help=f"Runs from this time on. Default: {USUAL_SINCE}, or all in files."
        ),
    ] = None,
    until: Until = None,
    where: Where = None,
    as_json: AsJson = False,
    output: Output = None,
    ads: AdFiles = None,
    stored: Stored = False,
    timeout: Timeout = None,
) -> None:
    """Find the machines on which jobs fail more often than the same jobs do elsewhere."""
    config, since = options.load(timeout=timeout), since or (None if ads or until else USUAL_SINCE)
    with open_dataset(options, config, ads, live=options.is_live(config) and not stored) as dataset:
        rows = node_rows(dataset, *parse_range(since, until), where or ())
        if as_json:
            print_json(rows, indent=2)
        else:
            print_rows(output, _tables(rows, is_for_people(output)), rows, ("machine", "suspect"))
        runs, suspects = sum(row["runs"] for row in rows), [row for row in rows if row["suspect"]]
        if not runs:
            say(f"No run {f'since {since} ' if since else ''}was found in the epochs or the history.")
        elif not suspects:
            say(f"No machine is a suspect, in {counted(runs, 'run')} on {counted(len(rows), 'machine')}.")
        else:
            say(f"To avoid them: requirements = {' && '.join(row['requirements'] for row in suspects)}")
        for doubt in dataset.doubts_of("slot"):
            say(doubt)


def _tables(rows: list[Ad], is_for_people: bool) -> Iterator[Table]:
    def hours(row: Ad) -> Measure:
        return Measure(row["core_hours_lost"], Unit("effort", 3600))

    def evidence(row: Ad) -> str:
        endings = ", ".join(f"{row[name]} {name}" for name in ENDINGS if row[name])
        shares = f"{row['spoiled_share']:.0%} since then, against {row['share_elsewhere']:.0%} elsewhere"
        return f"of {row['runs']} runs {endings}; {shares}"

    if suspects := [row for row in rows if row["suspect"]]:
        cells = [
            (row["machine"], Measure(row["since"], DATE), row["jobs_lost"], hours(row), evidence(row))
            for row in suspects
        ]
        yield Table("suspects", ("machine", "since", "jobs lost", "core h lost", "evidence"), cells)
    if troubled := [(row["machine"], row["slot_trouble"]) for row in rows if row["slot_trouble"]]:
        yield Table("slots in trouble", ("machine", "trouble"), troubled)
    if others := [row for row in rows if row["spoiled"] and not row["suspect"]][
        : OTHERS if is_for_people else None
    ]:
        counts = [
            (row["machine"], row["runs"], *(row[name] for name in ENDINGS), hours(row)) for row in others
        ]
        yield Table(
            "no worse than the same batches elsewhere, or too few runs to tell",
            ("machine", "runs", *ENDINGS, "core h lost"),
            counts,
        )
