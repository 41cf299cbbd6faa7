"""Idle jobs and slots for `why`."""

import json

from tests.support import job, slot


def idle(number, requirements="true", **more):
    basics = {
        "JobStatus": 1,
        "CompletionDate": None,
        "RemoteWallClockTime": 0,
        "CommittedTime": 0,
        "ExitCode": None,
    }
    sizes = {"RequestCpus": 1, "RequestMemory": 1024, "Owner": "ann"}
    return job(number, **basics | sizes | {"Requirements_EXPR": requirements} | more)


def long_form(ads):
    def line(name, value):
        return f"{name[:-5]} = {value}\n" if name.endswith("_EXPR") else f"{name} = {json.dumps(value)}\n"

    return "\n".join("".join(line(*each) for each in ad.items()) for ad in ads)


def node(name, cpus=8, memory=16384, free=None, **more):
    sizes = {
        "TotalSlotCpus": cpus,
        "TotalSlotMemory": memory,
        "Cpus": cpus if free is None else free,
        "Memory": memory,
    }
    return slot(f"slot1@{name}", PartitionableSlot=True, **sizes | more)
