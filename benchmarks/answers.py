"""`why` beside `condor_q -better-analyze`, and `usage` beside the `query` that groups alike."""

from pathlib import Path

from condorbus.consumers.reports.usage.columns import HOURS
from tests.servers.condor import TOOLS
from tests.support import EPOCH

from .ads import Lines, slots, write_history
from .bench import Bench
from .meter import Meter

SLOTS = 20_000
JOBS = 1_000_000
MONTH = 30 * 86400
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


def write_month(path: Path, count: int, start: int = EPOCH) -> None:
    """Finished jobs of 50 projects, which ran for up to four hours."""

    def spread(number: int) -> Lines:
        ended, wall = start + number * MONTH // count, 60 + number * 7919 % (4 * 3600)
        times = {
            "CompletionDate": ended,
            "EnteredCurrentStatus": ended,
            "QDate": ended - wall - number % 9000,
        }
        times |= dict.fromkeys(("JobStartDate", "JobCurrentStartDate"), ended - wall)
        times |= dict.fromkeys(("RemoteWallClockTime", "CommittedTime"), wall)
        return {name: str(value) for name, value in times.items()} | {
            "ProjectName": f'"Project{number // 7 % 50}"'
        }

    write_history(path, count, spread)


def usage(bench: Bench) -> None:
    count = bench.size(JOBS)
    with bench.site() as site:
        site.leave_servers()
        write_month(file := site.directory / "history", count)
        site.run("import", file, "--pool", "p")
        grouped = ("query", "history", "--by", "ProjectName,day", "--show", "count,sum(CoreHr)")
        summed = dict.fromkeys(("NumJobStarts", "NumHolds", *(each.field for each in HOURS.values())))
        sums = ",".join(f"sum({name})" for name in summed)
        for _ in range(bench.runs):
            for words in (
                grouped,
                (*grouped[:-1], f"count,median(QueueHrs),p95(QueueHrs),{sums}"),
                ("usage", "--by", "project,day", "--finished"),
                ("usage", "--by", "project,day"),
            ):
                bench.note(f"{count} jobs, {' '.join(words)[:80]}", site.run(*words))
