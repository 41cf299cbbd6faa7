"""`why` beside `condor_q -better-analyze`."""

import random
import re
from collections.abc import Iterator
from pathlib import Path

from tests.servers.condor import TOOLS

from .ads import Population, slots
from .bench import Bench
from .meter import Meter

SLOTS = 20_000
SHAPES = 50
LARGE_SLOTS = LARGE_JOBS = 100_000
LARGE_SHAPES = 500
_RETIRES = re.compile(r"(?im)^(GLIDEIN_To(?:Die|Retire) = )1")
_SIZES = "TARGET.Memory >= RequestMemory && TARGET.Cpus >= RequestCpus && TARGET.Disk >= RequestDisk"
_WISHES = (
    "TARGET.OpSysMajorVer == 9",
    "TARGET.HAS_SINGULARITY =?= true",
    'TARGET.Microarch >= "x86_64-v3"',
    "TARGET.Mips > {number}",
    'GLIDEIN_Site =!= "Site{number}"',
    "(TARGET.HasMatlab =?= true || TARGET.KFlops > {number})",
    '!regexp("^node{number}[.]", TARGET.Machine)',
    'stringListMember("osdf", TARGET.HasFileTransferPluginMethods)',
    "TARGET.GLIDEIN_ToDie - time() > {number}",
)


def _jobs(clusters: range, procs: int) -> Iterator[str]:
    """Each cluster is one shape, with its own requests and up to three clauses of its own."""
    models = Population("job").models
    for cluster in clusters:
        chance = random.Random(cluster)
        wishes = [
            each.format(number=chance.randrange(20_000)) for each in chance.sample(_WISHES, 1 + cluster % 3)
        ]
        lines = {name: text for name, text in models[0].items() if not name.startswith(("Completion", "Acc"))}
        lines |= {"ClusterId": cluster, "JobStatus": 1, "JobUniverse": 5, "ProjectName": '"fit"'}
        lines |= {"Owner": f'"user{cluster % 40}"', "User": f'"user{cluster % 40}@example.org"'}
        lines |= {"RequestCpus": chance.choice([1, 1, 2, 8]), "RequestMemory": chance.randrange(64, 8192)}
        lines |= {"RequestDisk": chance.randrange(10**7), "Requirements": " && ".join([*wishes, _SIZES])}
        for proc in range(procs):
            own = lines | {"ProcId": proc, "GlobalJobId": f'"ap.example.org#{cluster}.{proc}#1"'}
            yield "".join(f"{name} = {text}\n" for name, text in own.items()) + "\n"


def write_pool(folder: Path, count: int, shapes: int, procs: int) -> tuple[Path, Path, Path]:
    """The files of the slots, of one job, and of the jobs of all shapes. No glidein has retired yet."""
    pool, one, others = (folder / name for name in ("slots", "job", "jobs"))
    with pool.open("w") as file:
        for batch in slots(range(count), 4096):
            file.writelines(_RETIRES.sub(r"\g<1>2", ad.printOld()) + "\n" for ad in batch)
    one.write_text("".join(_jobs(range(1, 2), 1)))
    with others.open("w") as file:
        file.writelines(_jobs(range(2, 2 + shapes), procs))
    return pool, one, others


def why(bench: Bench) -> None:
    count = bench.size(SLOTS)
    with bench.site() as site:
        site.leave_servers()
        pool, one, others = write_pool(site.directory, count, SHAPES, bench.size(200))
        site.run("import", pool, one, others, "--pool", "p")
        for _ in range(bench.runs):
            meter, tool = (
                Meter(),
                [TOOLS / "condor_q", "-better-analyze", "-nouserprios", "-jobads", one, "-slotads", pool],
            )
            meter.run("condor_q", tool, {"CONDOR_CONFIG": "ONLY_ENV"}, site.directory / "log")
            bench.note(
                f"{count} slots, one job, condor_q -better-analyze",
                {name: meter.figures[name] for name in ("seconds", "CPU s: all")},
            )
            bench.note(f"{count} slots, one job, why from the store", site.run("why", "1.0"))
            bench.note(
                f"{count} slots, one job, why from the files",
                site.run("why", "1.0", "--ads", one, "--ads", pool),
            )
            for where, jobs in (("ProcId == 0", SHAPES), ("true", SHAPES * bench.size(200))):
                work = f"{count} slots, {jobs} jobs of {SHAPES} shapes"
                bench.note(work, site.run("why", "--where", f"ClusterId > 1 && {where}"))


def reasons(bench: Bench) -> None:
    """The work that the service repeats."""
    count, jobs = bench.size(LARGE_SLOTS), bench.size(LARGE_JOBS // LARGE_SHAPES)
    with bench.site() as site:
        site.leave_servers()
        pool, _, others = write_pool(site.directory, count, LARGE_SHAPES, jobs)
        site.run("import", pool, others, "--pool", "p")
        for _ in range(bench.runs):
            work = f"{count} slots, {jobs * LARGE_SHAPES} idle jobs of {LARGE_SHAPES} shapes"
            bench.note(f"{work}, the whole pool", site.run("why"))
            bench.note(f"{work}, one job", site.run("why", f"{LARGE_SHAPES}.0"))
