"""A seed becomes a pool, its policies and its jobs. Nothing here says which jobs will start."""

import random
import time
from dataclasses import dataclass, field

DEDICATED = '"DedicatedScheduler@$(USERNAME)@localhost"'
USERS = ("ann", "bob", "eve")
HOUR = 3600
# What the owner would leave of a job's Requirements on taking out the wrong clause.
HARMLESS = 'TARGET.Name =!= "nowhere"'
WRONG_CLAUSES = ('TARGET.OpSys == "WINDOWS"', "TARGET.HasFpga", 'TARGET.Site == "south"', "TARGET.Rack > 7")
POLICIES = ('TARGET.Project =!= "red"', 'TARGET.Project =?= "blue"', "TARGET.RequestCpus < 2", "false")


@dataclass
class Scene:
    settings: dict = field(default_factory=dict)
    slots: list = field(default_factory=list)  # the cores of each, with 1 GiB a core
    gpus: list = field(default_factory=list)  # the capability and memory of each
    groups: list = field(default_factory=list)
    users: tuple = USERS
    ceilings: dict = field(default_factory=dict)
    limits: list = field(default_factory=list)
    universes: list = field(default_factory=lambda: ["vanilla"] * 6)
    blockers: list = field(default_factory=list)  # submitted first
    mishaps: list = field(default_factory=list)  # what befalls the pool once the blockers run
    jobs: list = field(default_factory=list)
    is_live: bool = True


class Dice(random.Random):
    def chance(self, share):
        return self.random() < share


def draw(seed):
    dice, scene = Dice(seed), Scene()
    scene.is_live = dice.chance(0.5)
    scene.users = USERS[: dice.choice((1, 1, 2, 3))]
    _machine(dice, scene)
    for policy, share in ((_quotas, 0.35), (_ceilings, 0.25), (_limits, 0.25), (_own_universes, 0.3)):
        if dice.chance(share):
            policy(dice, scene)
    if dice.chance(0.15):
        scene.settings["MAX_JOBS_RUNNING"] = dice.randint(0, 2)
    # The schedd fills leftovers without asking the negotiator, and so passes its limits by chance.
    scene.settings["CLAIM_PARTITIONABLE_LEFTOVERS"] = not (scene.groups or scene.ceilings or scene.limits)
    scene.blockers = [_plain_job(dice, scene) for _ in range(dice.randint(0, 3))]
    scene.mishaps = [name for name in ("drain", "negotiator_off", "curb") if dice.chance(0.12)]
    scene.jobs = [_job(dice, scene) for _ in range(dice.randint(2, 5))]
    if dice.chance(0.2):
        scene.jobs.append(_parallel_job(dice, scene))
    return scene


def _machine(dice, scene):
    is_static = dice.chance(0.35)
    sizes, counts = ((1, 2, 2), (3, 4, 6)) if is_static else ((4, 6, 8), (1, 1, 2))
    scene.slots = [dice.choice(sizes) for _ in range(dice.choice(counts))]
    if dice.chance(0.45):
        scene.gpus = [dice.choice(((7.5, 16000), (8.0, 40000))) for _ in range(dice.randint(1, 3))]
    owners = [dice.randrange(len(scene.slots)) for _ in scene.gpus]
    start = dice.choice(POLICIES) if dice.chance(0.35) else "true"
    settings = scene.settings
    for at, cores in enumerate(scene.slots):
        gpus = f", gpus={owners.count(at)}" if scene.gpus else ""
        settings |= _slot_type(at + 1, f"cpus={cores}, memory={cores * 1024}{gpus}", not is_static)
    if dice.chance(0.2):
        number = len(scene.slots) + 1
        settings |= _slot_type(number, "100%", True) | {f"SLOT_TYPE_{number}_BACKFILL": True}
        start = f'ifThenElse(MY.BackfillSlot =?= true, TARGET.Project =?= "red", {start})'
    cores = sum(scene.slots)
    settings |= {"NUM_CPUS": cores, "MEMORY": cores * 1024, "START": start, "Site": '"north"', "Rack": 3}
    settings["STARTD_ATTRS"] = "Site Rack DedicatedScheduler"


def _slot_type(number, resources, is_partitionable):
    name = f"SLOT_TYPE_{number}"
    return {name: resources, f"{name}_PARTITIONABLE": is_partitionable, f"NUM_SLOTS_TYPE_{number}": 1}


def _quotas(dice, scene):
    quotas = {"group_bio": dice.randint(0, 3), "group_cms": dice.randint(1, 4)}
    if dice.chance(0.4):
        quotas["group_cms.prod"] = dice.randint(0, quotas["group_cms"])
    scene.groups = list(quotas)
    scene.settings["GROUP_NAMES"] = " ".join(quotas)
    for group, quota in quotas.items():
        scene.settings[f"GROUP_QUOTA_{group}"] = quota
        scene.settings[f"GROUP_ACCEPT_SURPLUS_{group}"] = dice.chance(0.3)


def _ceilings(dice, scene):
    group = f"{dice.choice(scene.groups)}." if scene.groups else ""
    scene.ceilings[f"{group}{dice.choice(scene.users)}@localhost"] = dice.randint(1, 3)


def _limits(dice, scene):
    scene.limits = ["matlab", "matlab", "matlab:2", "db", "db,matlab"]
    scene.settings |= {"MATLAB_LIMIT": dice.randint(0, 3), "DB_LIMIT": dice.randint(1, 2)}


def _own_universes(dice, scene):
    for universe in ("Local", "Scheduler"):
        scene.universes += [universe.lower()] * 2
        start = dice.choice(("false", f"Total{universe}JobsRunning < 1", f"Total{universe}JobsRunning < 200"))
        scene.settings[f"START_{universe.upper()}_UNIVERSE"] = start


def _plain_job(dice, scene):
    most = max(scene.slots)
    job = {
        "accounting_group_user": dice.choice(scene.users),
        "request_cpus": min(most, dice.choice((1, 1, 1, 2, 2, 4))),
        "request_memory": min(most * 1024, dice.choice((128, 128, 1024, 3072))),
        "My.Project": dice.choice(('"red"', '"blue"', '"blue"')),
        "priority": dice.choice((0, 0, 0, 5)),
    }
    if scene.groups and dice.chance(0.85):
        job["accounting_group"] = dice.choice(scene.groups)
    if scene.limits and dice.chance(0.7):
        job["concurrency_limits"] = dice.choice(scene.limits)
    if scene.gpus and dice.chance(0.4):
        job["request_gpus"] = dice.choice((1, 1, 2))
        if dice.chance(0.6):
            job["require_gpus"] = dice.choice(
                ("Capability >= 8.0", "Capability > 9", "GlobalMemoryMb >= 60000", "GlobalMemoryMb < 20000")
            )
    return job


def _job(dice, scene):
    job = {"queue": dice.choice((1, 1, 1, 2))}
    if dice.chance(0.15):
        job["requirements"] = dice.choice(WRONG_CLAUSES)
    if (universe := dice.choice(scene.universes)) != "vanilla":
        return job | {"universe": universe}
    job |= _plain_job(dice, scene)
    if dice.chance(0.2):
        most = max(scene.slots)
        too_much = {"cpus": most + 1, "memory": most * 1024 + 1, "disk": 10**13, "gpus": len(scene.gpus) + 1}
        resource = dice.choice(list(too_much))
        job[f"request_{resource}"] = too_much[resource]
    if dice.chance(0.2):
        job |= _deferral(dice)
    return job


def _deferral(dice):
    if dice.chance(0.3):
        month = (time.localtime().tm_mon + 5) % 12 + 1
        return {"cron_month": month, "cron_minute": 0, "cron_window": HOUR}
    return {
        "deferral_time": int(time.time()) + dice.choice((-2, -2, 0, 2, 2)) * HOUR,
        "deferral_window": HOUR,
    }


def _parallel_job(dice, scene):
    if dice.chance(0.7):
        scene.settings["DedicatedScheduler"] = DEDICATED
    nodes = dice.choice((1, 2, 3, 2 * sum(scene.slots) + 1))
    return {"universe": "parallel", "machine_count": nodes, "My.Project": '"blue"'}
