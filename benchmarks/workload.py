"""A site's finished jobs and their runs, as a history file and an epoch file.

`python -m benchmarks.workload DIRECTORY JOBS` writes those of the 30 days that ended yesterday.
"""

import argparse
import heapq
import random
import re
import time
from collections.abc import Iterator, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from condorbus.common.ads.jobs import COMPLETED, HELD, IDLE, REMOVED, RUNNING
from condorbus.common.ads.kinds import KINDS

from .ads import Lines, Population

DAY = 86400
DAYS = 30
MONTH = DAYS * DAY
JOBS = 1_000_000
"""What a large site finishes in a month."""
USERS = 400
PROJECTS = 60
GROUPS = 24
SCHEDDS = 4
MACHINES = 4000
SITES = 40
CAMPAIGNS = 300
MAX_BATCH = 5000
MAX_RUN_SECONDS = 4 * DAY
TICKET_EVERY = 20_000
"""One job in so many has a `Ticket`. The first is `T0`."""
BLACK_HOLES = tuple(f"node{number}.site{number % 4}.example.org" for number in range(MACHINES, MACHINES + 4))
"""Every run on these machines fails within seconds."""
SAMPLE = 1000

T = TypeVar("T")
GPU_MODELS = ("NVIDIA A100-SXM4-40GB", "NVIDIA L40S", "Tesla V100-PCIE-16GB", "NVIDIA H100 80GB HBM3")
_PROGRAMS = ("simulate", "fit", "train", "align", "render", "dock", "scan", "reco")
_EVICTIONS = (
    (1011, "The startd's PREEMPT expression became true"),
    (1013, "The startd was shut down"),
    (1008, "Failed to reconnect to the starter"),
    (1019, "Preempted for a user of better priority"),
)
_HOLDS = (
    (34, "Job has gone over its memory limit"),
    (13, "Transfer input files failure: the connection timed out"),
    (12, "Transfer output files failure: No such file or directory"),
)
_OF_ANOTHER_JOB = re.compile(
    r"Last(?!Suspension)|Job(Current|Last|Start|Finished|RunCount)|(Recent)?Block|Bytes|Remote|Exit|Spooled"
    r"|Num(Job|Shadow)|Committed(Slot)?Time|CumulativeSlot|(ResidentSet|Image)Size|DiskUsage|StatsLife"
    r"|(Args|Out|Err|ProcId|GlobalJobId|CompletionDate|EnteredCurrentStatus|JobStatus|MemoryUsage)$"
    r"|MachineAttr|MATCH_|TransferInput$|Request|.*(Provisioned|Cpus)$"
)
"""The attributes of a model that tell of its own job's fate, and so are written anew."""
_FROM_A_MODEL = 80
_HOST = re.compile(r"[\w.-]+\.(edu|org|gov|com|net)\b")
_LEAN = frozenset(KINDS["epoch"].lean)


class Workload(NamedTuple):
    history: Path
    epochs: Path
    since: int
    until: int
    clusters: list[int]
    """Up to `SAMPLE` from the whole span, whose first jobs are in the history. No two schedds share a number."""

    @property
    def one_job(self) -> str:
        """Such as `42.0`, from the middle of the span."""
        return f"{self.clusters[len(self.clusters) // 2]}.0"

    def delete(self) -> None:
        self.history.unlink()
        self.epochs.unlink()


def write(directory: Path, count: int, until: int | None = None, days: int = DAYS, seed: int = 0) -> Workload:
    """Of `count` jobs that end in the `days` before `until`, which by default is last midnight in UTC."""
    until = int(time.time()) // DAY * DAY if until is None else until
    made = Workload(directory / "history", directory / "epochs", until - days * DAY, until, [])
    with made.history.open("w") as history, made.epochs.open("w") as epochs:
        offset = written = 0
        for record in _Pool(seed).records(count, made.since, until):
            if not record.job:
                epochs.write(f"{record.shared}{record.own}*** EPOCH {record.banner}\n")
                continue
            offset += history.write(f"{record.shared}{record.own}*** Offset = {offset} {record.banner}\n")
            written += 1
            if record.job.endswith(".0") and len(made.clusters) * count < written * SAMPLE:
                made.clusters.append(int(record.job.removesuffix(".0")))
    return made


class _Record(NamedTuple):
    at: int
    job: str
    """Such as `42.0`. Empty for an epoch."""
    own: str
    shared: str
    banner: str


class _User(NamedTuple):
    name: str
    schedd: int
    lines: Lines
    seconds: float
    has_gpus: bool
    has_campaigns: bool


class _Machine(NamedTuple):
    name: str
    text: str


class _Run(NamedTuple):
    """Its times count from the submission."""

    start: int
    end: int
    machine: _Machine
    exit_code: int | None = None
    vacated: tuple[int, str] | None = None


class _Job(NamedTuple):
    proc: int
    runs: list[_Run]
    left: int
    status: int


class _Batch(NamedTuple):
    """One cluster."""

    user: _User
    seconds: float
    wait: float
    failures: float
    removed_from: int
    """The user removed the jobs from this `ProcId` on before they ran."""
    size: int
    cpus: int
    gpus: int
    memory: int
    busy: float
    filled: float


class _Zipf(Generic[T]):
    def __init__(self, chance: random.Random, values: Sequence[T], flatness: int = 1) -> None:
        self._chance, self._values = chance, values
        self._weights = list(accumulate(1 / (rank + flatness) for rank in range(len(values))))

    def __call__(self) -> T:
        return self._chance.choices(self._values, cum_weights=self._weights)[0]


class _Pool:
    def __init__(self, seed: int) -> None:
        self._chance = chance = random.Random(seed)
        self._project = _Zipf(chance, range(PROJECTS))
        self._campaign = _Zipf(chance, range(CAMPAIGNS), 10)
        models = Population("job").models
        self._user = _Zipf(chance, [self._new_user(n, chance.choice(models)) for n in range(USERS)], 3)
        site = _Zipf(chance, range(SITES))
        machines = [_machine(number, site()) for number in range(MACHINES)]
        self._machines = (machines[MACHINES // 20 :], machines[: MACHINES // 20])
        self._black_holes = [_machine(MACHINES + at, at) for at in range(len(BLACK_HOLES))]
        self._clusters = [1_000_000 * (1 + schedd) for schedd in range(SCHEDDS)]

    def records(self, count: int, since: int, until: int) -> Iterator[_Record]:
        """In order of time. Only those of the batches under way are in memory."""
        waiting: list[_Record] = []
        done = 0
        while done < count:
            now = since + (until - since) * done // count
            while waiting and waiting[0].at < now:
                yield heapq.heappop(waiting)
            batch = self._batch(min(MAX_BATCH, 1 + count // 20))
            jobs = [self._job(batch, proc) for proc in range(batch.size)]
            # Its first record is dated now, so none can belong before those that are written.
            queued = now - min(job.runs[0].end if job.runs else job.left for job in jobs)
            cluster = _Cluster(batch, self._lines(batch, queued), self._chance)
            for job in [job for job in jobs if queued + job.left < until][: count - done]:
                is_rare = done % TICKET_EVERY == min(count, TICKET_EVERY) // 2
                for record in cluster.records(job, f'Ticket = "T{done // TICKET_EVERY}"\n' * is_rare):
                    heapq.heappush(waiting, record)
                done += 1
        yield from sorted(waiting)

    def _new_user(self, number: int, model: Lines) -> _User:
        chance, name, project = self._chance, f"user{number}", self._project()
        group, schedd = f"group{project % GROUPS}", chance.choices(range(SCHEDDS), range(SCHEDDS, 0, -1))[0]
        kept = [each for each in model.items() if not _OF_ANOTHER_JOB.match(each[0])][:_FROM_A_MODEL]
        lines = {
            key: _HOST.sub(f"ap{schedd}.example.org", text).replace(model["Owner"].strip('"'), name)
            for key, text in kept
        }
        lines |= _quoted(
            MyType="Job", Owner=name, User=f"{name}@example.org", ProjectName=f"Project{project}"
        )
        lines |= _quoted(AcctGroup=group, AcctGroupUser=name, AccountingGroup=f"{group}.{name}")
        if number % 7 == 3:
            lines[f"Setting{number}"] = str(chance.randrange(100))
        return _User(name, schedd, lines, chance.lognormvariate(7, 0.9), number % 12 == 5, number % 5 < 2)

    def _batch(self, largest: int) -> _Batch:
        chance, user = self._chance, self._user()
        size = 1 if chance.random() < 0.4 else min(largest, 1 + int(chance.lognormvariate(2.5, 1.8)))
        return _Batch(
            user=user,
            seconds=user.seconds * chance.lognormvariate(0, 1.2),
            wait=chance.lognormvariate(5.5, 1.3),
            failures=0.7 if chance.random() < 0.03 else 0.02,
            removed_from=chance.randrange(size) if chance.random() < 0.04 else size,
            size=size,
            cpus=chance.choice((1, 1, 1, 1, 1, 1, 2, 4, 8, 16)),
            gpus=chance.choice((0, 1, 1, 1, 2, 4)) if user.has_gpus else 0,
            memory=chance.choice((512, 1024, 2048, 2048, 4096, 4096, 8192, 32768)),
            busy=chance.betavariate(3, 1),
            filled=chance.betavariate(2, 3),
        )

    def _job(self, batch: _Batch, proc: int) -> _Job:
        chance, draw = self._chance, self._chance.random
        at = 1 + int(batch.wait * (0.5 + draw()) + proc * min(30, 1 + batch.seconds / 200))
        if proc >= batch.removed_from:
            return _Job(proc, [], int(batch.wait) + 30 * batch.removed_from + 1, REMOVED)
        seconds = min(MAX_RUN_SECONDS, 2 + int(batch.seconds * chance.lognormvariate(0, 0.5)))
        runs: list[_Run] = []
        while True:
            machine, fate = chance.choice(self._machines[batch.gpus > 0]), draw()
            if fate < 0.01 and not batch.gpus:
                run = _Run(at, at + 2 + int(8 * draw()), chance.choice(self._black_holes), 127)
            elif fate < (0.3 if runs else 0.14):
                why = chance.choice(_HOLDS if draw() < 0.25 else _EVICTIONS)
                run = _Run(at, at + 1 + int(seconds * draw()), machine, None, why)
            elif draw() < batch.failures:
                run = _Run(at, at + 1 + int(seconds * draw()), machine, chance.choice((1, 1, 2, 137)))
            else:
                run = _Run(at, at + seconds, machine, 0)
            runs.append(run)
            if not run.vacated:
                return _Job(proc, runs, run.end, COMPLETED)
            at = run.end + 5 + int(draw() * (7200 if run.vacated in _HOLDS else 600))
            if run.vacated in _HOLDS and draw() < 0.3:
                return _Job(proc, runs, at, REMOVED)

    def _lines(self, batch: _Batch, queued: int) -> Lines:
        """What all jobs of the cluster have in common."""
        chance, user = self._chance, batch.user
        self._clusters[user.schedd] += 2
        cluster, program = self._clusters[user.schedd], chance.choice(_PROGRAMS)
        name = f"{program}-{chance.randrange(20)}"
        home = f"/home/{user.name}/{program}/run{cluster}"
        numbers = {"ClusterId": cluster, "DAGManJobId": cluster - 1, "QDate": queued, "JobUniverse": 5}
        numbers |= {"RequestCpus": batch.cpus, "RequestMemory": batch.memory}
        numbers |= {"RequestDisk": 1_000_000 * chance.choice((1, 1, 2, 4, 20))}
        numbers |= {"RequestGPUs": batch.gpus} if batch.gpus else {}
        lines = user.lines | {key: str(value) for key, value in numbers.items()}
        lines |= _quoted(Cmd=f"/home/{user.name}/bin/{program}.sh", Iwd=home, UserLog=f"{home}/jobs.log")
        lines |= _quoted(JobBatchName=name, DAGNodeName=name, SubmitEventNotes=f"DAG Node: {name}")
        lines |= _quoted(DAGManNodesLog=f"{home}/{program}.dag.nodes.log")
        return lines | (_quoted(Campaign=f"campaign{self._campaign()}") if user.has_campaigns else {})


class _Cluster:
    """Writes out the jobs of a batch. What they share is made into text once, for speed."""

    def __init__(self, batch: _Batch, lines: Lines, chance: random.Random) -> None:
        self._batch, self._chance = batch, chance
        self._id, self._queued, self._home = lines["ClusterId"], int(lines["QDate"]), lines["Iwd"].strip('"')
        self._whole = "".join(f"{name} = {text}\n" for name, text in lines.items())
        self._lean = "".join(f"{name} = {text}\n" for name, text in lines.items() if name in _LEAN)
        self._inputs = chance.randrange(10**4, 10**9)

    def records(self, job: _Job, more: str) -> Iterator[_Record]:
        """An epoch for each run, and then the job's record in the history, which has `more` too."""
        batch, queued, proc, owner = self._batch, self._queued, job.proc, self._batch.user.name
        name = f"ap{batch.user.schedd}.example.org#{self._id}.{proc}#{queued}"
        head = f'GlobalJobId = "{name}"\nProcId = {proc}\n'
        wall = holds = seconds = 0
        vacated = held = facts = ""
        for number, run in enumerate(job.runs):
            start, end, before = queued + run.start, queued + run.end, seconds
            seconds, state = end - start, f"JobStatus = {RUNNING}\nLastJobStatus = {IDLE}\n"
            if run.vacated:
                code, why = run.vacated
                vacated = f'LastVacateTime = {end}\nVacateReasonCode = {code}\nVacateReason = "{why}"\n'
                if run.vacated in _HOLDS:
                    holds += 1
                    held = f'NumHolds = {holds}\nLastHoldReasonCode = {code}\nLastHoldReason = "{why}"\n'
            facts = (
                f"JobStartDate = {queued + job.runs[0].start}\nJobCurrentStartDate = {start}\n"
                f"NumJobStarts = {number + 1}\nNumShadowStarts = {number + 1}\n"
                f"{self._use(run)}{run.machine.text}{vacated}{held}"
            )
            slot = f'"slot1_{self._chance.getrandbits(5) + 1}@{run.machine.name}"'
            # The shadow writes an epoch before the schedd adds the run to the job's totals.
            text = (
                f"{head}{facts}{state}EnteredCurrentStatus = {start}\nRemoteHost = {slot}\n"
                f"RemoteWallClockTime = {wall}.0\nCommittedTime = {0 if run.vacated else seconds}\n"
                f'EpochWriteDate = {end}\nEpochAdType = "EPOCH"\nRunInstanceID = {number}\n'
            ) + (f"LastRemoteWallClockTime = {before}.0\n" if number else "")
            banner = f'ClusterId={self._id} ProcId={proc} RunInstanceId={number} Owner="{owner}"'
            yield _Record(end, "", text, self._lean, f"{banner} CurrentTime={end}")
            wall += seconds
            facts += f"LastRemoteHost = {slot}\n"
        left, is_done = queued + job.left, job.status == COMPLETED
        committed, completed = (seconds, left) if is_done else (0, 0)
        token = self._chance.getrandbits(32)
        text = (
            f"{head}JobStatus = {job.status}\nEnteredCurrentStatus = {left}\nCompletionDate = {completed}\n"
            f"LastJobStatus = {RUNNING if is_done else HELD if job.runs else IDLE}\n"
            f"JobFinishedHookDone = {left + token % 2}\nRemoteWallClockTime = {wall}.0\n"
            f"CommittedTime = {committed}\nCommittedSlotTime = {committed * batch.cpus}.0\n"
            f"CumulativeSlotTime = {wall * batch.cpus}.0\n"
            f'Args = "--input part{proc}.dat --seed {token} --events {self._inputs % 97 * 100} --tag r{self._id}"\n'
            f'Out = "logs/{self._id}.{proc}.out"\nErr = "logs/{self._id}.{proc}.err"\n'
            f'TransferInput = "{self._home}/data/part{proc}.dat,{self._home}/shared/"\n'
        )
        text += facts + self._last_run(job) if job.runs else "NumJobStarts = 0\n"
        if not is_done:
            text += f'RemoveReason = "via condor_rm (by user {owner})"\n'
        banner = f'ClusterId = {self._id} ProcId = {proc} Owner = "{owner}" CompletionDate = {completed}'
        yield _Record(left, f"{self._id}.{proc}", text + more, self._whole, banner)

    def _use(self, run: _Run) -> str:
        """What an epoch and the job's record both tell of a run."""
        batch, draw, seconds = self._batch, self._chance.random, run.end - run.start
        busy = batch.busy * batch.cpus * (0.8 + 0.2 * draw())
        resident = int(1024 * batch.memory * batch.filled * (0.7 + 0.5 * draw()))
        text = (
            f"JobCurrentStartExecutingDate = {self._queued + run.start + (seconds > 9) * int(6 * draw())}\n"
            f"RemoteUserCpu = {int(0.98 * busy * seconds)}.0\nRemoteSysCpu = {int(0.02 * busy * seconds)}.0\n"
            f"CpusUsage = {busy:.6f}\nCpusProvisioned = {batch.cpus}\nMemoryProvisioned = {batch.memory}\n"
            f"ResidentSetSize_RAW = {resident}\nMemoryUsage = {resident // 1024 + 1}\n"
            f"DiskUsage_RAW = {self._inputs // 1024 + int(9999 * draw())}\nMachineAttrCpus0 = {batch.cpus}\n"
        )
        if batch.gpus:
            text += (
                f"GPUsProvisioned = {batch.gpus}\nGPUsAverageUsage = {batch.gpus * batch.busy * draw():.6f}\n"
            )
        return text if run.exit_code is None else f"{text}ExitCode = {run.exit_code}\nExitBySignal = false\n"

    def _last_run(self, job: _Job) -> str:
        """What only the job's record tells of it."""
        run, bits, starts = job.runs[-1], self._chance.getrandbits, len(job.runs)
        start, end, seconds = self._queued + run.start, self._queued + run.end, run.end - run.start
        reads, writes = (bits(12), bits(10)) if bits(1) else (0, 0)
        image = int(1024 * self._batch.memory * self._batch.filled) + bits(14)
        return (
            f"LastRemoteWallClockTime = {seconds}.0\nLastMatchTime = {start}\nLastJobLeaseRenewal = {end}\n"
            f"JobCurrentStartTransferOutputDate = {end}\nStatsLifetimeStarter = {seconds - 1}\n"
            f"JobRunCount = {starts}\nNumJobMatches = {starts}\nExitStatus = 0\n"
            f'LastPublicClaimId = "<127.0.0.1:{32768 + bits(14)}>#{start - bits(16)}#{bits(10)}#..."\n'
            f"BytesRecvd = {self._inputs * starts}.0\nBytesSent = {bits(20)}.0\n"
            f"BlockReads = {reads}\nBlockReadKbytes = {reads * 16}\nRecentBlockReads = 0\n"
            f"BlockWrites = {writes}\nBlockWriteKbytes = {writes * 64}\nRecentBlockWrites = {writes // 8}\n"
            f"ImageSize_RAW = {image}\nImageSize = {(image // 25000 + 1) * 25000}\n"
            f'SpooledOutputFiles = "result_{job.proc}.tar.gz,audit_{job.proc}.log"\n'
        )


def _machine(number: int, site: int) -> _Machine:
    """The first twentieth have GPUs."""
    lines = _quoted(
        MachineAttrGLIDEIN_Site0=f"Site{site}", MATCH_EXP_JOBGLIDEIN_ResourceName=f"Site{site}-CE"
    )
    if number < MACHINES // 20:
        lines |= _quoted(MachineAttrGPUs_DeviceName0=GPU_MODELS[site % len(GPU_MODELS)])
    text = "".join(f"{name} = {text}\n" for name, text in lines.items())
    return _Machine(f"node{number}.site{site}.example.org", text)


def _quoted(**texts: str) -> Lines:
    return {name: f'"{text}"' for name, text in texts.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.workload", description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("jobs", type=int)
    options = parser.parse_args()
    options.directory.mkdir(parents=True, exist_ok=True)
    write(options.directory, options.jobs)
