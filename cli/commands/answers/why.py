"""`why`."""

import shutil
import textwrap
from collections.abc import Iterator
from datetime import tzinfo
from typing import Annotated

import typer

from condorbus.cli.finding import open_dataset
from condorbus.cli.options import AdFiles, AsJson, Options, Stored, Timeout, Timezone, Where, command
from condorbus.cli.output.controls import printable
from condorbus.cli.output.printing import Format, Measure, is_terminal, print_json, say
from condorbus.cli.output.rows import Table, print_rows
from condorbus.common.ads.measures import DATE, Unit, unit_of
from condorbus.common.errors import CondorbusError, UsageError
from condorbus.common.units import parse_zone
from condorbus.consumers.reports.why.explanation import Explanation, explain, find_jobs, only_job, tell_story

MAX_GROUPS = 20


@command("why")
def why(
    options: Options,
    job: Annotated[
        str | None, typer.Argument(metavar="JOB", help="A job's id such as 42.0, or a cluster's.")
    ] = None,
    where: Where = None,
    timezone: Timezone = "UTC",
    as_json: AsJson = False,
    ads: AdFiles = None,
    stored: Stored = False,
    timeout: Timeout = None,
) -> None:
    """Show a job's timeline, why it is idle, held or ended as it did, and what to do."""
    if not (job or where):
        raise UsageError("give a job's id, or choose jobs with --where")
    config, zone = options.load(timeout=timeout), parse_zone(timezone)
    with open_dataset(
        options, config, ads, live=options.is_live(config) and not stored, zone=zone
    ) as dataset:
        jobs = find_jobs(dataset, [job] if job else [], where or ())
        for doubt in dataset.doubts_of("job"):
            say(doubt)
        if job and ("." in job or len(jobs) <= 1):
            story = tell_story(dataset, only_job(jobs, job))
            print_json(story, indent=2) if as_json else _print(story, zone)
        elif not jobs:
            raise CondorbusError("no job in the queues matches")
        elif as_json:
            print_json(explain(dataset, jobs), indent=2)
        else:
            groups = explain(dataset, jobs)
            for group in groups[:MAX_GROUPS]:
                _print(group, zone)
            if rest := groups[MAX_GROUPS:]:
                say(
                    f"{sum(each.jobs for each in rest):,} jobs in {len(rest)} more groups are left out; --json has all."
                )


def _print(found: Explanation, zone: tzinfo) -> None:
    if found.timeline:
        print_rows(Format.table, [_timeline(found, zone)])
    first, owner = f"{found.job_ids[0]} on {found.schedd}", found.owner or "nobody known"
    jobs = (
        f"Job {first}, of {owner}" if found.jobs == 1 else f"{found.jobs:,} jobs of {owner}, such as {first}"
    )
    _paragraph(f"{jobs}: {found.verdict.upper()}")
    _paragraph(found.says, "  ")
    for line in found.advice:
        _paragraph(line, "  - ")
    print()
    if found.timeline:
        print_rows(Format.table, _details(found))


def _paragraph(text: str, start: str = "") -> None:
    text = printable(text)
    if is_terminal():
        width, indent = shutil.get_terminal_size().columns, " " * len(start)
        print(
            textwrap.fill(text, width, initial_indent=start, subsequent_indent=indent, break_on_hyphens=False)
        )
    else:
        print(start + text)


def _timeline(found: Explanation, zone: tzinfo) -> Table:
    moments = found.timeline
    columns: dict[str, list[object]] = {
        "when": [Measure(each.time, DATE, zone) for each in moments],
        "what": [each.event for each in moments],
        "for": [each.seconds and Measure(each.seconds, Unit("duration", 1)) for each in moments],
        "where": [each.host for each in moments],
        "how": [each.detail for each in moments],
    }
    filled = {heading: cells for heading, cells in columns.items() if any(cells)}
    return Table("", list(filled), zip(*filled.values(), strict=True))


def _details(found: Explanation) -> Iterator[Table]:
    if found.match and found.verdict == "unmatchable":
        rows = [(each.slots, each.clause) for each in found.match.clauses]
        yield Table("", (f"slots of {found.match.slots}", "that meet"), rows)
    if found.match and found.verdict == "refused":
        rows = [(each.slots, each.clause) for each in found.match.objections]
        yield Table("", (f"slots of {found.match.meet}", "that refuse it by"), rows)
    if any(row["used"] is not None for row in found.resources):
        sizes = [
            (
                row["resource"],
                *(Measure(row[name], unit_of(row["resource"])) for name in ("requested", "used")),
            )
            for row in found.resources
        ]
        yield Table("", ("resource", "requested", "used"), sizes)
