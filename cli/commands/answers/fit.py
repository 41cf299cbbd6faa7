"""`fit`."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from condorbus.cli.options import AdFiles, AsJson, Options, Output, Stored, Timeout, command
from condorbus.cli.output.printing import Format, print_json, say
from condorbus.cli.output.results import is_for_people, print_rows
from condorbus.cli.sources import has_only_local_pool, open_dataset, say_doubts
from condorbus.common.ads.measures import Unit
from condorbus.common.ads.readable import readable
from condorbus.common.ads.values import Ad
from condorbus.common.classad import sandbox
from condorbus.common.classad.budget import CLUSTER_SECONDS, SECONDS_A_MATCH, Budget
from condorbus.common.classad.matching import restored
from condorbus.common.classad.raw import RawAd
from condorbus.common.config.settings import Config
from condorbus.common.errors import CondorbusError, TooCostlyError, UsageError
from condorbus.common.units import brief, parse_duration, parse_size
from condorbus.consumers.engine.tables import Table
from condorbus.consumers.health.doubts import Coverage, states_of
from condorbus.consumers.reports.slots import fit as report
from condorbus.consumers.reports.why.lookup import find_jobs, only_job
from condorbus.producers.adfiles import Problem, read_ads

TOP_MACHINES = 15


@command("fit")
def fit(
    options: Options,
    job_id: Annotated[
        str | None, typer.Argument(metavar="JOB", help="Match the job with this id against the slots.")
    ] = None,
    cpus: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Cores for each job. Default: 1.")
    ] = None,
    memory: Annotated[str, typer.Option(metavar="SIZE", help="Such as 8G; a bare number is MiB.")] = "",
    gpus: Annotated[int, typer.Option(min=0, metavar="N", help="GPUs for each job.")] = 0,
    disk: Annotated[str, typer.Option(metavar="SIZE", help="Such as 20G; a bare number is KiB.")] = "",
    job_ad: Annotated[str, typer.Option(metavar="FILE", help="Match the job ad in this file.")] = "",
    jobs: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="With --duration: estimate how long N jobs take.")
    ] = None,
    duration: Annotated[str, typer.Option(metavar="T", help="How long each runs, such as 2h.")] = "",
    max_nodes: Annotated[int | None, typer.Option(min=1, metavar="N", help="Use at most N machines.")] = None,
    as_json: AsJson = False,
    output: Output = None,
    ads: AdFiles = None,
    stored: Stored = False,
    timeout: Timeout = None,
) -> None:
    """Say how many jobs of a size fit now and in the empty pool, where, and what limits them."""
    if sum(map(bool, (job_id, job_ad, cpus or memory or gpus or disk))) > 1:
        raise UsageError("give a job's id, --job-ad or the job's resources, not both")
    if (jobs is None) != (not duration):
        raise UsageError("--jobs and --duration go together")
    seconds = parse_duration(duration or 0)
    sizes = {
        "Cpus": cpus or 1,
        "Memory": parse_size(memory or "0", "M"),
        "GPUs": gpus,
        "Disk": parse_size(disk or "0", "K"),
    }
    config = options.load(timeout=timeout)
    live = not (ads or stored) and (options.is_live(config) or has_only_local_pool(options, config))
    match = _read_job(job_ad) if job_ad else _find_job(options, config, job_id, ads, live) if job_id else None
    job = report.Job({n.lower(): v for n, v in match.items()}) if match else report.Job.of_sizes(dict(sizes))
    with open_dataset(options, config, ads, live=live) as data:
        results, pools, coverage = [], data.read_all("slot", job.attributes), data.coverage("slot")
        for each in pools:
            if not each.ads:
                say(f"pool {each.pool} has no slots")
            found = _fit(each.ads, job, max_nodes)
            if found.uncounted:
                say(f"pool {each.pool}: {found.uncounted} slots have a size that is no number; more may fit")
            is_whole = coverage.is_whole(pool=each.pool)
            results.append({"pool": each.pool, "complete": is_whole} | msgspec.to_builtins(found))
            if jobs:
                results[-1]["seconds_now"] = report.seconds_for(jobs, seconds, found.now)
                results[-1]["seconds_empty"] = report.seconds_for(jobs, seconds, found.empty)
        if as_json:
            print_json(results, indent=2)
        else:
            tables = (table for result in results for table in _tables(result, coverage, jobs, output))
            records = [record for result in results for record in _records(result)]
            print_rows(output, tables, records, ("part", "pool", "complete", "machine", "now", "empty"))
        say_doubts(data, "slot")


def _fit(slots: list[Ad], job: report.Job, max_nodes: int | None) -> report.Fit:
    work = partial(report.fit, slots, max_nodes=max_nodes)
    if not job.is_matched:
        return work(job)
    try:
        return sandbox.run(work, job, Budget(CLUSTER_SECONDS), SECONDS_A_MATCH)
    except TooCostlyError as error:
        raise TooCostlyError(f"the job cannot be matched: {error}") from error


def _find_job(options: Options, config: Config, name: str, ads: list[str] | None, live: bool) -> RawAd:
    """Of a cluster, the first."""
    with open_dataset(options, config, ads, live=live) as dataset:
        jobs = find_jobs(dataset, [name], ())
        job = only_job(list({each.get("ScheddName"): each for each in reversed(jobs)}.values()), name)
        if job.get("partial"):
            raise CondorbusError(
                f"only a part of the ad of {name} is stored so far; try again, or ask the pool"
            )
        return restored(dataset.as_ad(job["kind"], job))


def _read_job(name: str) -> RawAd:
    try:
        with Path(name).open("rb") as file:
            first = next(read_ads(file), Problem(1, "the file holds no ad"))
    except OSError as error:
        raise UsageError(f"cannot read {name}: {error.strerror}") from error
    if isinstance(first, Problem):
        raise UsageError(f"{name}:{first.line}: {first.reason}")
    if any(name.lower() in ("executable", "request_cpus", "request_memory") for name in first.raw):
        raise UsageError(
            f"{name} is a submit file; make a job's ad of it with `condor_submit -dry-run AD {name}`"
        )
    if first.document and (first.document.get("partial") or "requirements" not in map(str.lower, first.raw)):
        raise UsageError(
            f"{name} has only some of the job's attributes, and a match needs its Requirements and the rest; "
            "save the whole ad with `condorbus query job --pool NAME=HOST` and no --columns, or `condor_q -long`"
        )
    return first.raw


def _records(result: Ad) -> Iterator[Ad]:
    yield {"part": "total"} | {name: value for name, value in result.items() if name != "machines"}
    for machine in result["machines"]:
        yield {"part": "machines", "pool": result["pool"], "complete": result["complete"]} | machine


def _tables(result: Ad, coverage: Coverage, jobs: int | None, output: Format | None) -> Iterator[Table]:
    def span(seconds: float) -> object:
        return readable(seconds, Unit("duration", 1)) if is_for_people(output) else brief(seconds)

    def limits(counts: dict[str, int]) -> str:
        return ", ".join(f"{reason} ({count})" for reason, count in counts.items())

    headings = ["when", "jobs", "limited by (slots)"]
    rows = [
        [label, result[when], limits(result[f"limits_{when}"])]
        for when, label in (("now", "now"), ("empty", "empty pool"))
    ]
    if jobs:
        headings.append(f"{jobs} take")
        for row, seconds in zip(rows, (result["seconds_now"], result["seconds_empty"]), strict=True):
            row.append("none fits" if seconds is None else span(seconds))
    states = states_of(each for each in coverage.doubts if each.pool in ("", result["pool"]))
    yield Table(f"{result['pool']}: jobs that fit{states}", headings, rows)
    machines = result["machines"][: TOP_MACHINES if is_for_people(output) else None]
    if machines:
        title = f"{result['pool']}: where ({len(machines)} of {len(result['machines'])} machines)"
        places = [(m["machine"], m["now"], m["limit_now"], m["empty"], m["limit_empty"]) for m in machines]
        yield Table(title, ("machine", "now", "limit", "empty pool", "limit"), places)
