"""The demo's sites and users, and the ads of its daemons. Its hosts are under `.example`, which no real host is."""

import msgspec

from condorbus.common.ads.jobs import HELD, IDLE, RUNNING
from condorbus.common.ads.values import Ad
from condorbus.common.classad.raw import RawAd, expression

COLLECTOR = "cm.simulated.example"
_VERSION = "$CondorVersion: 25.0.0 2025-09-29 Simulated $"
SCHEDDS = {
    "ap1.simulated.example": COLLECTOR,
    "ap2.simulated.example": COLLECTOR,
    "ap.campus.example": f"cm.campus.example:9618?sock=collector, {COLLECTOR}",
}
# Site: machines, cores each, operating system, GPU model.
SITES = {
    "Sim-Coast": (6, 32, "AlmaLinux9", None),
    "Sim-Lakes": (4, 64, "Rocky8", None),
    "Sim-Mesa": (3, 16, "Ubuntu24", "NVIDIA L40S"),
    "Sim-Ridge": (2, 32, "AlmaLinux9", "NVIDIA A100"),
}
# User: group, project, cores, memory in MB, GPUs.
USERS = {
    "sim_astro": ("group_physics", "SkySurvey", 8, 16384, 0),
    "sim_fold": ("group_biology", "Proteins", 4, 16384, 1),
    "sim_genome": ("group_biology", "Genomes", 4, 30720, 0),
    "sim_quark": ("group_physics", "Lattice", 2, 2048, 0),
}
RESOURCES = ("Cpus", "Memory", "GPUs")
_QUOTAS = {"group_physics": 300, "group_biology": 260}


class Machine(msgspec.Struct):
    name: str
    site: str
    retires: int
    free: dict[str, int]
    jobs: list[Ad] = []


def resources_of(site: str) -> dict[str, int]:
    _, cores, _, gpu = SITES[site]
    return {"Cpus": cores, "Memory": cores * 4096, "GPUs": 4 if gpu else 0}


def daemon(now: int, my_type: str, name: str, **attributes: object) -> RawAd:
    machine = name.rpartition("@")[2]
    return {
        "MyType": my_type,
        "Name": name,
        "Machine": machine,
        "MyAddress": f"<{machine}:9618>",
        "CondorVersion": _VERSION,
        "Simulated": True,
        "LastHeardFrom": now,
        "MyCurrentTime": now,
    } | attributes


def slots(now: int, machine: Machine) -> list[RawAd]:
    _, cores, system, gpu = SITES[machine.site]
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
    } | {f"TotalSlot{name}": size for name, size in resources_of(machine.site).items()}
    found = [daemon(now, "Machine", f"slot1@{machine.name}") | shared | parent | machine.free]
    for job in machine.jobs:
        claim = {"SlotType": "Dynamic", "DynamicSlot": True, "State": "Claimed", "Activity": "Busy"}
        user = {
            "RemoteOwner": f"{job['Owner']}@example",
            "RemoteGroup": job["AcctGroup"],
            "ProjectName": job["ProjectName"],
            "GlobalJobId": job["GlobalJobId"],
        }
        size = {name: job[f"Request{name}"] for name in RESOURCES}
        found.append(daemon(now, "Machine", job["RemoteHost"]) | shared | claim | user | size)
    return found


def schedd(now: int, name: str, jobs: list[Ad], duty_cycle: float) -> RawAd:
    statuses = [job["JobStatus"] for job in jobs if job["GlobalJobId"].startswith(f"{name}#")]
    return daemon(
        now,
        "Scheduler",
        name,
        CollectorHost=SCHEDDS[name],
        TotalJobAds=len(statuses),
        TotalIdleJobs=statuses.count(IDLE),
        TotalRunningJobs=statuses.count(RUNNING),
        TotalHeldJobs=statuses.count(HELD),
        ShadowsRunning=statuses.count(RUNNING),
        MaxJobsRunning=200,
        RecentDaemonCoreDutyCycle=round(duty_cycle, 3),
    )


def shares(now: int, jobs: list[Ad]) -> dict[str, list[RawAd]]:
    """The accounting and submitter ads."""

    def cores(status: int, attribute: str, value: str) -> list[int]:
        return [job["RequestCpus"] for job in jobs if (job["JobStatus"], job[attribute]) == (status, value)]

    accounting, submitters = [], []
    for group, quota in _QUOTAS.items():
        use = {"EffectiveQuota": quota, "WeightedResourcesUsed": sum(cores(RUNNING, "AcctGroup", group))}
        accounting.append(daemon(now, "Accounting", group, IsAccountingGroup=True, **use))
    for user, (group, *_) in USERS.items():
        name, idle, used = (
            f"{group}.{user}@example",
            cores(IDLE, "Owner", user),
            sum(cores(RUNNING, "Owner", user)),
        )
        use = {"Priority": 500 + 1000 * used, "WeightedResourcesUsed": used}
        accounting.append(daemon(now, "Accounting", name, AccountingGroup=group, **use))
        submitters.append(daemon(now, "Submitter", name, IdleJobs=len(idle), WeightedIdleJobs=sum(idle)))
    return {"accounting": accounting, "submitter": submitters}
