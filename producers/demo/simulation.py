"""A made-up pool for the demo: glideins come and go at four sites, and jobs queue, run, get held and end."""

import random
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from condorbus.common.ads.jobs import COMPLETED, HELD, IDLE, REMOVED, RUNNING
from condorbus.common.ads.values import Ad
from condorbus.common.classad.raw import expression
from condorbus.common.system import datadir

from .pool import (
    COLLECTOR,
    RESOURCES,
    SCHEDDS,
    SITES,
    USERS,
    Machine,
    daemon,
    resources_of,
    schedd,
    shares,
    slots,
)

STEP_SECONDS = 900
BAD_NODE = "node0.sim-coast.example"
"""It never retires, and nine in ten jobs fail on it."""
WASTEFUL = "sim_genome"
DAG_NODES = 6
_ENDINGS: dict[str, Ad] = {
    "ends": {"ExitBySignal": False, "ExitCode": 0},
    "fails": {"ExitBySignal": False, "ExitCode": 1},
    "evicted": {"ExitBySignal": True, "ExitSignal": 15, "VacateReasonCode": 1005},
    "outgrows": {"ExitBySignal": True, "ExitSignal": 9, "VacateReasonCode": 34},
    "lacks output": {"ExitBySignal": False, "ExitCode": 1, "VacateReasonCode": 12},
}
_HOLDS = {
    "outgrows": "Job has gone over its memory limit",
    "lacks output": "Cannot send out.dat: no such file",
}


class Moment(NamedTuple):
    time: int
    slots: list[Ad]
    jobs: list[Ad]
    idle: list[tuple[Ad, str, str]]
    """Each partitionable slot with why its `Cpus` or `GPUs` are idle, as a part of `capacity`."""
    without_room: int


class Simulation:
    def __init__(self, now: float, seed: int = 1) -> None:
        self._now = int(now)
        self._random = random.Random(seed)
        self._serial = 0
        self._machines = [Machine(BAD_NODE, "Sim-Coast", self._now + 365 * 86400, resources_of("Sim-Coast"))]
        self._jobs: list[Ad] = []
        self._records: dict[str, list[Ad]] = {"history": [], "epoch": []}
        # Each history begins with its schedd's first jobs, which shows that it is whole.
        for cluster, (to, user) in product(range(2), zip(SCHEDDS, USERS, strict=False)):
            self._serial, self._now = cluster, int(now) + 60 * (cluster - 2)
            self._submit(1, user, to)
            self._end(self._jobs[0], REMOVED, RemoveReason="via condor_rm")
        self._serial, self._now = 0, int(now)

    def step(self, seconds: int = STEP_SECONDS) -> None:
        """As much happens in any step, however short."""
        self._now += seconds
        for machine in self._machines:
            for job in list(machine.jobs):
                self._advance(machine, job, seconds)
        self._machines = [
            machine for machine in self._machines if machine.jobs or machine.retires > self._now
        ]
        for site, (count, *_) in SITES.items():
            for _ in range(count - sum(machine.site == site for machine in self._machines)):
                self._serial += 1
                retires = self._now + self._random.randint(8, 80) * max(STEP_SECONDS, seconds)
                self._machines.append(
                    Machine(f"node{self._serial}.{site.lower()}.example", site, retires, resources_of(site))
                )
        for job in list(self._jobs):
            if job["JobUniverse"] != 5:
                self._tend(job)
            elif job["JobStatus"] == IDLE and "HasMatlab" not in job["Requirements"]:
                self._match(job)
            elif job["JobStatus"] == HELD and self._random.random() < 0.1:
                self._end(job, REMOVED, RemoveReason="via condor_rm", LastJobStatus=HELD)
        if not any("HasMatlab" in job["Requirements"] for job in self._jobs):
            self._submit(1, Requirements=expression("TARGET.Memory >= RequestMemory && TARGET.HasMatlab"))
        if all(job["JobUniverse"] == 5 for job in self._jobs):
            self._start_dag()
        while len(self._jobs) < 130:
            self._submit(self._random.randint(1, 4))
        # In a long step, no job waits for the next while there is room.
        for job in self._jobs * 2 if seconds > STEP_SECONDS else ():
            if job["JobStatus"] == IDLE and "HasMatlab" not in job["Requirements"]:
                self._match(job)

    def moment(self) -> Moment:
        waiting = [job for job in self._jobs if job["JobStatus"] == IDLE]
        idle = [
            (slots(self._now, machine)[0], part, name)
            for machine in self._machines
            for name in ("Cpus", "GPUs")
            if machine.retires >= self._now and (part := _why_idle(machine, name, waiting))
        ]
        every = [slot for machine in self._machines for slot in slots(self._now, machine)]
        full = sum(not any(_fits(job, each) for each in self._machines) for job in waiting)
        return Moment(self._now, every, [job | {"ServerTime": self._now} for job in self._jobs], idle, full)

    def save(self, directory: Path) -> None:
        """Write what the daemons would now answer, where `SimulatedDaemons` reads it."""
        datadir.create(directory, folder=True)
        ads = {
            "slot": (now := self.moment()).slots,
            "startd": [daemon(self._now, "StartD", m.name, GLIDEIN_Site=m.site) for m in self._machines],
            "master": [
                daemon(self._now, "DaemonMaster", m.name, GLIDEIN_Site=m.site) for m in self._machines
            ],
            "schedd": [
                schedd(self._now, name, self._jobs, self._random.uniform(0.05, 0.4)) for name in SCHEDDS
            ],
            "collector": [daemon(self._now, "Collector", COLLECTOR, DaemonStartTime=1)],
            "negotiator": [daemon(self._now, "Negotiator", COLLECTOR, LastNegotiationCycleDuration0=2)],
            "generic": [
                daemon(self._now, "glidefactoryglobal", "factory.simulated.example", GlideinWMSVersion="3.10")
            ],
            "job": now.jobs,
        } | shares(self._now, self._jobs)
        datadir.create(directory / "ads.new").write_bytes(msgspec.json.encode(ads))
        (directory / "ads.new").replace(directory / "ads.json")
        for kind, records in self._records.items():
            with datadir.create(directory / f"{kind}.jsonl").open("ab") as file:
                file.write(msgspec.json.Encoder().encode_lines(records))
            records.clear()

    def _start_dag(self) -> None:
        batch: Ad = {
            "like": "sim_quark",
            "to": next(iter(SCHEDDS)),
            "JobBatchName": f"lattice.dag+{self._serial + 1}",
        }
        started: Ad = dict.fromkeys(("JobStartDate", "JobCurrentStartDate"), self._now)
        self._submit(
            1,
            JobUniverse=7,
            JobStatus=RUNNING,
            Cmd="/usr/bin/condor_dagman",
            NumJobStarts=1,
            DAG_NodesTotal=DAG_NODES,
            **started,
            **batch,
        )
        dag = self._serial
        for node in range(DAG_NODES):
            self._submit(1, DAGManJobId=dag, DAGNodeName=f"step{node}", **batch)

    def _tend(self, dag: Ad) -> None:
        queued = sum(job.get("DAGManJobId") == dag["ClusterId"] for job in self._jobs)
        dag.update(DAG_NodesQueued=queued, DAG_NodesDone=DAG_NODES - queued)
        if not queued:
            ran = dict.fromkeys(("RemoteWallClockTime", "CommittedTime"), self._now - dag["JobStartDate"])
            self._end(dag, COMPLETED, ExitCode=0, CompletionDate=self._now, **ran)

    def _submit(self, count: int, like: str = "", to: str = "", **more: Any) -> None:
        user, to = like or self._random.choice(list(USERS)), to or self._random.choice(list(SCHEDDS))
        group, project, cpus, memory, gpus = USERS[user]
        self._serial += 1
        self._jobs += [
            {
                "MyType": "Job",
                "Simulated": True,
                "GlobalJobId": f"{to}#{self._serial}.{proc}#{self._now}",
                "ClusterId": self._serial,
                "ProcId": proc,
                "Owner": user,
                "User": f"{user}@example",
                "AcctGroup": group,
                "AccountingGroup": f"{group}.{user}",
                "ProjectName": project,
                "Cmd": f"/home/{user}/run.sh",
                "JobUniverse": 5,
                "JobStatus": IDLE,
                "QDate": self._now,
                "EnteredCurrentStatus": self._now,
                "RequestCpus": cpus,
                "RequestMemory": memory,
                "RequestGPUs": gpus,
                "RequestDisk": 2_000_000,
                "Requirements": expression("TARGET.Memory >= RequestMemory"),
                "NumJobStarts": 0,
                "RemoteWallClockTime": 0,
                "CommittedTime": 0,
            }
            | more
            for proc in range(count)
        ]

    def _match(self, job: Ad) -> None:
        for machine in self._random.sample(self._machines, 3):
            if _fits(job, machine) and machine.retires > self._now:
                for name in RESOURCES:
                    machine.free[name] -= job[f"Request{name}"]
                machine.jobs.append(job)
                self._serial += 1
                job.setdefault("JobStartDate", self._now)
                job.update(
                    JobStatus=RUNNING,
                    EnteredCurrentStatus=self._now,
                    JobCurrentStartDate=self._now,
                    NumJobStarts=job["NumJobStarts"] + 1,
                    RemoteHost=f"slot1_{self._serial}@{machine.name}",
                    MachineAttrGLIDEIN_Site0=machine.site,
                    MachineAttrGPUs_DeviceName0=SITES[machine.site][-1],
                    RemoteUserCpu=0,
                    ResidentSetSize_RAW=int(job["RequestMemory"] * 1024 * self._share(job, 0.2, 0.9)),
                    DiskUsage_RAW=self._random.randint(100_000, 1_900_000),
                )
                return

    def _advance(self, machine: Machine, job: Ad, seconds: int) -> None:
        job["RemoteUserCpu"] += int(seconds * job["RequestCpus"] * self._share(job, 0.6, 1))
        chances = (0, 10, 90, 0, 0) if machine.name == BAD_NODE else (80, 15, 2, 2, 1)
        fate = self._random.choices(("runs", "ends", "fails", "evicted", "held"), chances)[0]
        if fate == "runs":
            return
        if fate == "held":
            fate = "lacks output" if job["Owner"] == WASTEFUL else "outgrows"
        if fate == "outgrows":
            job["ResidentSetSize_RAW"] = job["RequestMemory"] * 1100
        machine.jobs.remove(job)
        # As a shadow writes it: the job is still running, and its totals lack this run.
        epoch = {"EpochWriteDate": self._now, "NumShadowStarts": job["NumJobStarts"]}
        self._records["epoch"].append(job | epoch | _ENDINGS[fate])
        for name in RESOURCES:
            machine.free[name] += job[f"Request{name}"]
        run = self._now - job["JobCurrentStartDate"]
        job.update(
            RemoteWallClockTime=job["RemoteWallClockTime"] + run,
            LastRemoteWallClockTime=run,
            LastRemoteHost=job.pop("RemoteHost"),
            EnteredCurrentStatus=self._now,
            JobStatus=IDLE,
            LastJobStatus=RUNNING,
        )
        if fate in _HOLDS:
            job.update(
                JobStatus=HELD, HoldReasonCode=_ENDINGS[fate]["VacateReasonCode"], HoldReason=_HOLDS[fate]
            )
        elif fate != "evicted":
            self._end(
                job, COMPLETED, ExitCode=int(fate == "fails"), CommittedTime=run, CompletionDate=self._now
            )

    def _share(self, job: Ad, low: float, high: float) -> float:
        """Of a request, how much the job uses."""
        return self._random.uniform(low, high) / (5 if job["Owner"] == WASTEFUL else 1)

    def _end(self, job: Ad, status: int, **attributes: object) -> None:
        self._jobs.remove(job)
        self._records["history"].append(
            job | attributes | {"JobStatus": status, "EnteredCurrentStatus": self._now}
        )


def _fits(job: Ad, machine: Machine) -> bool:
    return all(machine.free[name] >= job[f"Request{name}"] for name in RESOURCES)


def _why_idle(machine: Machine, resource: str, waiting: list[Ad]) -> str:
    wanting = [job for job in waiting if job[f"Request{resource}"]]
    suited = [
        job
        for job in wanting
        if "HasMatlab" not in job["Requirements"] and job["RequestGPUs"] <= resources_of(machine.site)["GPUs"]
    ]
    if not suited:
        return "no_match" if wanting else "no_demand"
    if any(_fits(job, machine) for job in suited):
        return "turnover"
    has_memory = any(machine.free["Memory"] >= job["RequestMemory"] for job in suited)
    return "little_else" if has_memory else "little_memory"
