"""`why` beside `condor_q -better-analyze`."""

from tests.servers.condor import TOOLS

from .ads import slots
from .bench import Bench
from .meter import Meter

SLOTS = 20_000
SHAPES = 50
_JOB = """MyType = "Job"
GlobalJobId = "ap.example.org#{cluster}.{proc}#1"
ClusterId = {cluster}
ProcId = {proc}
JobStatus = 1
JobUniverse = 5
Owner = "ann"
ProjectName = "fit"
RequestCpus = 1
RequestMemory = {memory}
RequestDisk = 1000
Requirements = TARGET.OpSysMajorVer == 9 && TARGET.Memory >= RequestMemory && TARGET.Cpus >= RequestCpus

"""


def why(bench: Bench) -> None:
    count = bench.size(SLOTS)
    with bench.site() as site:
        site.leave_servers()
        with (pool := site.directory / "slots").open("w") as file:
            file.writelines(f"{ad.printOld()}\n" for batch in slots(range(count), 4096) for ad in batch)
        (one := site.directory / "job").write_text(_JOB.format(cluster=1, proc=0, memory=1024))
        many = ((cluster, proc) for cluster in range(2, 2 + SHAPES) for proc in range(bench.size(200)))
        (others := site.directory / "jobs").write_text(
            "".join(_JOB.format(cluster=cluster, proc=proc, memory=64 * cluster) for cluster, proc in many)
        )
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
