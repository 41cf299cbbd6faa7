"""A generated site, and what its jobs used and cost, worked out hour by hour in plain Python."""

import random
from collections import defaultdict
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import datetime
from fractions import Fraction
from unittest.mock import patch
from uuid import uuid4
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from condorbus.common.config.settings import Accounts, Config, Prices, Rates
from condorbus.common.system import clock
from condorbus.consumers.engine.dataset import Dataset
from condorbus.consumers.store import open_store
from tests.support import index, message

STORES = ["sqlite", "search", "opensearch"]
ZONE = ZoneInfo("Europe/Berlin")
HOUR = 3600


def at(text):
    return int(datetime.fromisoformat(text).replace(tzinfo=ZONE).timestamp())


def local(when, form):
    return datetime.fromtimestamp(when, ZONE).strftime(form)


START, NOW = at("2026-01-25"), at("2026-04-10 12:00")
FEBRUARY, MARCH = (at("2026-02-01"), at("2026-03-01")), (at("2026-03-01"), at("2026-04-01"))
EVER = (0, NOW + 1)
"""Summer time begins on the 29th of March."""
NAMES = {
    "user": [f"{each}@x.org" for each in ("annika", "boris", "carmen", "dmitri", "esther", "farid", "greta")],
    "group": [f"group_{each}" for each in "abcde"],
    "project": [f"project_{each}" for each in "abcde"],
}
DEPARTMENTS = ("Physics", "Biology", "Medicine")
RATES = Rates(
    core_hour=0.0213,
    gpu_hour=0.5,
    gpu_models={"*A100*": 1.2},
    currency="EUR",
    since={
        "2026-03-20": Prices(memory_gb_hour=0.0017, gpu_models={"nvidia a100-80gb": 2}),
        "2026-02-18": Prices(core_hour=0.0307),
    },
)
HOLDS = {13: "transfer input error", 34: "job out of resources", 15: None}
ENDED = ("succeeded", "failed", "killed", "removed")


def price(job, model, when):
    """Of one hour, at the `RATES`."""
    is_late = when >= at("2026-03-20")
    core = Fraction("0.0307" if when >= at("2026-02-18") else "0.0213")
    gpu = {"NVIDIA A100-80GB": "2" if is_late else "1.2", "NVIDIA A100-40GB": "1.2"}.get(model, "0.5")
    return job.cores * core + job.gpus * Fraction(gpu) + job.gb * Fraction("0.0017") * is_late


@dataclass
class Run:
    start: int
    end: int
    machine: str
    model: str | None


@dataclass
class Job:
    number: int
    user: str
    group: str
    project: str | None
    runs: list
    fate: str = "succeeded"
    cores: int = 2
    gpus: int = 0
    gb: int = 4
    wait: int = 1
    code: int = 1
    hold: int | None = None
    stays: bool = False
    """In the queue, though it has ended."""
    batch: str = ""
    end: int = 0
    """Or when it was held, or last seen."""

    def __post_init__(self):
        self.end = self.end or self.runs[-1].end
        self.hours = sum(run.end - run.start for run in self.runs) / HOUR
        self.queued = (self.runs[0].start if self.runs else self.end) - self.wait * HOUR
        self.id = f"ap#{self.number}.0#{self.queued}"

    def _always(self):
        login = self.user.partition("@")[0]
        return {
            "MyType": "Job",
            "GlobalJobId": self.id,
            "ClusterId": self.number,
            "ProcId": 0,
            "Owner": login,
            "User": self.user,
            "AcctGroup": self.group,
            "ProjectName": self.project,
            "RequestCpus": self.cores,
            "RequestGPUs": self.gpus,
            "RequestMemory": 1024 * self.gb,
            "JobUniverse": 5,
            "QDate": self.queued,
            "JobBatchName": self.batch or f"fit_of_{login}",
            "Campaign": f"campaign{self.number % 2}",
        }

    def _exit(self):
        return {
            "succeeded": {"ExitBySignal": False, "ExitCode": 0},
            "failed": {"ExitBySignal": False, "ExitCode": self.code},
            "killed": {"ExitBySignal": True, "ExitSignal": 9},
        }.get(self.fate, {})

    def ad(self):
        status = {"removed": 3, "running": 2, "held": 5}.get(self.fate, 4)
        ad = self._always() | self._exit() | {"JobStatus": status, "EnteredCurrentStatus": self.end}
        ad |= {"HoldReasonCode" if status == 5 else "LastHoldReasonCode": self.hold}
        ad |= {"RemoveReason": "via condor_rm (by user root)"} if status == 3 else {}
        past = [run.end - run.start for run in self.runs[: -1 if status == 2 else None]]
        ad |= {"RemoteWallClockTime": float(sum(past)), "NumJobStarts": len(self.runs), "CommittedTime": 0}
        for run in self.runs[-1:]:
            seconds = run.end - run.start
            ad |= {"JobStartDate": self.runs[0].start, "JobCurrentStartDate": run.start}
            ad |= {"RemoteHost" if status == 2 else "LastRemoteHost": f"slot1@{run.machine}"}
            ad |= {"MachineAttrGPUs_DeviceName0": run.model, "MemoryUsage": 1024}
            ad |= {"RemoteUserCpu": seconds / 2, "LastRemoteWallClockTime": past[-1] if past else None}
            ad |= {"CompletionDate": run.end, "CommittedTime": seconds} if status == 4 else {}
            ad |= {"EnteredCurrentStatus": run.start, "ServerTime": NOW} if status == 2 else {}
        return _present(ad)

    def epochs(self):
        for number, run in enumerate(self.runs[: -1 if self.fate == "running" else None], 1):
            ad = self._always() | (self._exit() if number == len(self.runs) else {})
            ad |= {"JobStatus": 2, "JobCurrentStartDate": run.start, "EpochWriteDate": run.end}
            ad |= {"NumShadowStarts": number, "RemoteHost": f"slot1@{run.machine}"}
            yield _present(ad | {"MachineAttrGPUs_DeviceName0": run.model})

    @property
    def is_in_history(self):
        return self.fate in ENDED and not self.stays


def _present(ad):
    return {name: value for name, value in ad.items() if value is not None}


def generated(seed, count=240):
    chance, jobs = random.Random(seed), []
    for number in range(1, count + 1):
        fate = chance.choices([*ENDED, "running", "held"], [12, 3, 1, 2, 1, 1])[0]
        end = NOW if fate == "running" else START + HOUR * chance.randrange((NOW - START) // HOUR)
        if fate != "running" and chance.random() < 0.2:
            end = at(local(end, "%Y-%m-%d"))
        runs, stop, gpus = [], end, chance.choice([0, 0, 1, 2])
        for _ in range(chance.choice([0, 1, 2] if fate == "removed" else [1, 1, 2, 3])):
            start = stop - HOUR * chance.choice([1, 2, 7, 30, 100])
            model = chance.choice(["NVIDIA A100-40GB", "NVIDIA A100-80GB", "L40S", None]) if gpus else None
            runs.insert(0, Run(start, stop, f"node{chance.randrange(6)}", model))
            stop = start - HOUR * chance.randrange(1, 50)
        job = Job(
            number,
            chance.choice(NAMES["user"]),
            chance.choice(NAMES["group"]),
            chance.choice([*NAMES["project"], None]),
            runs,
            fate,
            cores=chance.choice([1, 2, 8]),
            gpus=gpus,
            gb=chance.choice([1, 4, 16]),
            wait=chance.randrange(1, 200),
            code=chance.choice([1, 2, 127]),
            hold=chance.choice(list(HOLDS)) if fate == "held" or chance.random() < 0.15 else None,
            stays=fate in ENDED and chance.random() < 0.08,
            end=end,
        )
        jobs.append(job)
    return jobs


class Book:
    """An accounts file. Its first name moves twice, the second leaves, the third joins, and the last has no row."""

    def __init__(self, key, seed=0, rows=None):
        chance = random.Random(seed)

        def day():
            return local(START + 86400 * chance.randrange(10, 72), "%Y-%m-%d")

        mover, leaver, joiner, *others, _ = NAMES[key]
        there, back = day(), "2026-04-09"
        self.key = key
        self.rows = rows or [
            *((mover, "Physics", ""), (mover, "Biology", there), (mover, "Physics", back)),
            *((leaver, "Biology", ""), (leaver, "", day()), (joiner, "Medicine", day())),
            *((name, chance.choice(DEPARTMENTS), "") for name in others),
        ]
        self._dated = sorted((at(since) if since else 0, name, own) for name, own, since in self.rows)

    def department(self, job, when):
        found = [own for since, name, own in self._dated if name == getattr(job, self.key) and since <= when]
        return found[-1] or None if found else None

    def text(self):
        lines = (
            f'"{name.removesuffix("@x.org")}","{own}",{since},{4700 + len(own) if own else ""}\n'
            for name, own, since in ([cell.replace('"', '""') for cell in row] for row in self.rows)
        )
        return f"{self.key},department,since,Cost Center\n{''.join(lines)}"


def truth(jobs, key, span=EVER, keep=lambda job, when: True, mode=""):
    """The figures for each `key` of a job and a time. `mode` is the option of `usage`."""
    rows = defaultdict(lambda: {"jobs": 0, "core_hours": 0, "gpu_hours": 0, "cost": 0, "waits": [], "of": []})

    def add(job, when, hours=0, model=None, count=0):
        if span[0] <= when < span[1] and keep(job, when):
            row = rows[key(job, when)]
            row["jobs"] += count
            row["core_hours"] += job.cores * hours
            row["gpu_hours"] += job.gpus * hours
            row["cost"] += price(job, model, when) * int(hours)
            row["waits"] += [job.wait] * bool(count and job.runs)
            row["of"].append(job)

    for job in jobs:
        if mode == "waste":
            if job.runs and job.fate != "held":
                add(job, job.end, job.hours, count=1)
        elif job.fate in ENDED:
            add(job, job.end, job.hours * bool(mode), job.runs[-1].model if job.runs else None, 1)
        for run in () if mode else job.runs:
            for when in range(run.start, run.end, HOUR):
                add(job, when, 1, run.model)
    return dict(rows)


class Site:
    def __init__(self, config, store, jobs):
        self.config, self.store, self.jobs = config, store, jobs
        self.file = config.directory.parent / "accounts.csv"

    def configured(self, book=None, rates=RATES):
        """`book` can be the file's text too."""
        if book:
            self.file.write_text(book if isinstance(book, str) else book.text())
        return replace(self.config, accounts=Accounts(file=str(self.file) if book else ""), rates=rates)

    def ask(self, question, book=None, rates=RATES, now=NOW, **options):
        with patch.object(clock, "now", lambda: now):
            return question.of(**options).answer(Dataset(self.configured(book, rates), self.store))


@contextmanager
def site_with(jobs, request, folder, kind="sqlite"):
    server = None if kind == "sqlite" else request.getfixturevalue(kind)
    config = Config(
        namespace=f"t{uuid4().hex[:10]}",
        data_dir=str(folder),
        search=server.url if server else "",
        timezone=ZONE.key,
    )
    epochs = [each for job in jobs for each in job.epochs()]
    keys = [f"{each['GlobalJobId']}#{each['NumShadowStarts']}" for each in epochs]
    messages = [
        message([job.ad() for job in jobs if job.is_in_history], "history", NOW, stream="record", scope="ap"),
        message(epochs, "epoch", NOW, stream="record", scope="ap", keys=keys),
        message([job.ad() for job in jobs if not job.is_in_history], "job", NOW, scope="ap"),
    ]
    with closing(open_store(config)) as store:
        store.prepare()
        with patch.object(clock, "now", lambda: NOW):
            index(config, *(each for each in messages if each.ads))
        yield Site(config, store, jobs)
    if server:
        server.clear(config.namespace)
