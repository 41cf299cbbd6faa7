"""A made-up pool for the demo: glideins come and go at four sites, and jobs queue, run, get held and end.

Its hosts are under `.example`, which no real host is.
"""

import random
from pathlib import Path

import msgspec

from condorbus.common import datadir
from condorbus.common.ads.jobs import COMPLETED, HELD, IDLE, REMOVED, RUNNING
from condorbus.common.ads.values import Ad
from condorbus.common.classad.raw import RawAd, expression

COLLECTOR = "cm.simulated.example"
STEP_SECONDS = 900
_VERSION = "$CondorVersion: 25.0.0 2025-09-29 Simulated $"
_SCHEDDS = {
    "ap1.simulated.example": COLLECTOR,
    "ap2.simulated.example": COLLECTOR,
    "ap.campus.example": f"cm.campus.example:9618?sock=collector, {COLLECTOR}",
}
# Site: machines, cores each, operating system, GPU model.
_SITES = {
    "Sim-Coast": (6, 32, "AlmaLinux9", None),
    "Sim-Lakes": (4, 64, "Rocky8", None),
    "Sim-Mesa": (3, 16, "Ubuntu24", "NVIDIA L40S"),
    "Sim-Ridge": (2, 32, "AlmaLinux9", "NVIDIA A100"),
}
# User: group, project, cores, memory in MB, GPUs.
_USERS = {
    "sim_astro": ("group_physics", "SkySurvey", 8, 16384, 0),
    "sim_fold": ("group_biology", "Proteins", 4, 16384, 1),
    "sim_genome": ("group_biology", "Genomes", 4, 30720, 0),
    "sim_quark": ("group_physics", "Lattice", 2, 2048, 0),
}
_ENDINGS: dict[str, Ad] = {
    "ends": {"ExitBySignal": False, "ExitCode": 0},
    "fails": {"ExitBySignal": False, "ExitCode": 1},
    "evicted": {"ExitBySignal": True, "ExitSignal": 15, "VacateReasonCode": 1005},
    "held": {"ExitBySignal": True, "ExitSignal": 9, "VacateReasonCode": 34},
}
_RESOURCES = ("Cpus", "Memory", "GPUs")


class _Machine(msgspec.Struct):
    name: str
    site: str
    retires: int
    free: dict[str, int]
    jobs: list[Ad] = []


class Simulation:
    def __init__(self, now: float, seed: int = 1) -> None:
        self._now = int(now)
        self._random = random.Random(seed)
        self._serial = 0
        self._machines: list[_Machine] = []
        self._jobs: list[Ad] = []
        self._records: dict[str, list[Ad]] = {"history": [], "epoch": []}

    def step(self, seconds: int = STEP_SECONDS) -> None:
        """As much happens in any step, however short."""
        self._now += seconds
        for machine in self._machines:
            for job in list(machine.jobs):
                self._advance(machine, job, seconds)
        self._machines = [
            machine for machine in self._machines if machine.jobs or machine.retires > self._now
        ]
        for site, (count, cores, _, gpu) in _SITES.items():
            for _ in range(count - sum(machine.site == site for machine in self._machines)):
                self._serial += 1
                retires = self._now + self._random.randint(8, 80) * STEP_SECONDS
                free = {"Cpus": cores, "Memory": cores * 4096, "GPUs": 4 if gpu else 0}
                self._machines.append(
                    _Machine(f"node{self._serial}.{site.lower()}.example", site, retires, free)
                )
        for job in list(self._jobs):
            if job["JobStatus"] == IDLE:
                self._match(job)
            elif job["JobStatus"] == HELD and self._random.random() < 0.1:
                self._end(job, REMOVED, RemoveReason="via condor_rm", LastJobStatus=HELD)
        while len(self._jobs) < 130:
            self._submit()

    def save(self, directory: Path) -> None:
        """Write what the daemons would now answer, where `SimulatedDaemons` reads it."""
        datadir.create(directory, folder=True)
        ads = {
            "slot": [slot for machine in self._machines for slot in self._slots(machine)],
            "startd": [self._daemon("StartD", m.name, GLIDEIN_Site=m.site) for m in self._machines],
            "master": [self._daemon("DaemonMaster", m.name, GLIDEIN_Site=m.site) for m in self._machines],
            "schedd": [self._schedd(name) for name in _SCHEDDS],
            "collector": [self._daemon("Collector", COLLECTOR, DaemonStartTime=1)],
            "negotiator": [self._daemon("Negotiator", COLLECTOR, LastNegotiationCycleDuration0=2)],
            "generic": [
                self._daemon("glidefactoryglobal", "factory.simulated.example", GlideinWMSVersion="3.10")
            ],
            "job": [job | {"ServerTime": self._now} for job in self._jobs],
        }
        datadir.create(directory / "ads.new").write_bytes(msgspec.json.encode(ads))
        (directory / "ads.new").replace(directory / "ads.json")
        for kind, records in self._records.items():
            with datadir.create(directory / f"{kind}.jsonl").open("ab") as file:
                file.write(msgspec.json.Encoder().encode_lines(records))
            records.clear()

    def _submit(self) -> None:
        user, schedd = self._random.choice(list(_USERS)), self._random.choice(list(_SCHEDDS))
        group, project, cpus, memory, gpus = _USERS[user]
        self._serial += 1
        self._jobs += [
            {
                "MyType": "Job",
                "Simulated": True,
                "GlobalJobId": f"{schedd}#{self._serial}.{proc}#{self._now}",
                "ClusterId": self._serial,
                "ProcId": proc,
                "Owner": user,
                "AcctGroup": group,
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
            for proc in range(self._random.randint(1, 4))
        ]

    def _match(self, job: Ad) -> None:
        for machine in self._random.sample(self._machines, 3):
            fits = all(machine.free[name] >= job[f"Request{name}"] for name in _RESOURCES)
            if fits and machine.retires > self._now:
                for name in _RESOURCES:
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
                    RemoteUserCpu=0,
                    ResidentSetSize_RAW=int(job["RequestMemory"] * 1024 * self._random.uniform(0.2, 0.9)),
                    DiskUsage_RAW=self._random.randint(100_000, 1_900_000),
                )
                return

    def _advance(self, machine: _Machine, job: Ad, seconds: int) -> None:
        job["RemoteUserCpu"] += int(seconds * job["RequestCpus"] * self._random.uniform(0.6, 1))
        fate = self._random.choices(("runs", "ends", "fails", "evicted", "held"), (80, 15, 2, 2, 1))[0]
        if fate == "runs":
            return
        machine.jobs.remove(job)
        # As a shadow writes it: the job is still running, and its totals lack this run.
        epoch = {"EpochWriteDate": self._now, "NumShadowStarts": job["NumJobStarts"]}
        self._records["epoch"].append(job | epoch | _ENDINGS[fate])
        for name in _RESOURCES:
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
        if fate == "held":
            job.update(JobStatus=HELD, HoldReasonCode=34, HoldReason="Job has gone over its memory limit")
        elif fate != "evicted":
            self._end(
                job, COMPLETED, ExitCode=int(fate == "fails"), CommittedTime=run, CompletionDate=self._now
            )

    def _end(self, job: Ad, status: int, **attributes: object) -> None:
        self._jobs.remove(job)
        self._records["history"].append(
            job | attributes | {"JobStatus": status, "EnteredCurrentStatus": self._now}
        )

    def _daemon(self, my_type: str, name: str, **attributes: object) -> RawAd:
        machine = name.rpartition("@")[2]
        return {
            "MyType": my_type,
            "Name": name,
            "Machine": machine,
            "MyAddress": f"<{machine}:9618>",
            "CondorVersion": _VERSION,
            "Simulated": True,
            "LastHeardFrom": self._now,
            "MyCurrentTime": self._now,
        } | attributes

    def _slots(self, machine: _Machine) -> list[RawAd]:
        _, cores, system, gpu = _SITES[machine.site]
        shared: RawAd = {
            "GLIDEIN_Site": machine.site,
            "GLIDEIN_ResourceName": f"{machine.site}-CE",
            "GLIDEIN_ToRetire": machine.retires,
            "OpSysAndVer": system,
            "Arch": "X86_64",
            "TotalCpus": cores,
            "Disk": 50_000_000,
            "SlotWeight": expression("Cpus"),
            "Start": expression("TARGET.RequestMemory <= Memory"),
            "GPUs_DeviceName": gpu,
        }
        parent = {
            "SlotType": "Partitionable",
            "PartitionableSlot": True,
            "State": "Unclaimed",
            "Activity": "Idle",
        }
        slots = [self._daemon("Machine", f"slot1@{machine.name}") | shared | parent | machine.free]
        for job in machine.jobs:
            claim = {"SlotType": "Dynamic", "DynamicSlot": True, "State": "Claimed", "Activity": "Busy"}
            user = {
                "RemoteOwner": f"{job['Owner']}@example",
                "RemoteGroup": job["AcctGroup"],
                "ProjectName": job["ProjectName"],
                "GlobalJobId": job["GlobalJobId"],
            }
            size = {name: job[f"Request{name}"] for name in _RESOURCES}
            slots.append(self._daemon("Machine", job["RemoteHost"]) | shared | claim | user | size)
        return slots

    def _schedd(self, name: str) -> RawAd:
        statuses = [job["JobStatus"] for job in self._jobs if job["GlobalJobId"].startswith(f"{name}#")]
        return self._daemon(
            "Scheduler",
            name,
            CollectorHost=_SCHEDDS[name],
            TotalJobAds=len(statuses),
            TotalIdleJobs=statuses.count(IDLE),
            TotalRunningJobs=statuses.count(RUNNING),
            TotalHeldJobs=statuses.count(HELD),
            ShadowsRunning=statuses.count(RUNNING),
            MaxJobsRunning=200,
            RecentDaemonCoreDutyCycle=round(self._random.uniform(0.05, 0.4), 3),
        )
