"""Does what an answer advises, as the job's owner or the administrator would."""

import re
import time

from tests.servers.condor import RELEASE

from .drawing import DEDICATED, HARMLESS, WRONG_CLAUSES
from .pool import RUNNING, is_unused

PLENTY = 100
NEW_VALUES = {
    r"MAX_JOBS_RUNNING|GROUP_QUOTA_.+|.+_LIMIT": PLENTY,
    r"START|START_(LOCAL|SCHEDULER)_UNIVERSE|GROUP_ACCEPT_SURPLUS_.+": "true",
    r"CURB_MATCHMAKING": "false",
    r"DedicatedScheduler": DEDICATED,
}
EDITS = {
    "RequestCpus": {"RequestCpus": 1},
    "RequestMemory": {"RequestMemory": 128},
    "RequestDisk": {"RequestDisk": 1024},
    "RequestGPUs": {"RequestGPUs": 0},
    "RequireGPUs": {"RequireGPUs": "true"},
    "machine_count": {"MinHosts": 1, "MaxHosts": 1},
}


def is_crowded(answer):
    """Whether the only remedy is that running jobs end."""
    return answer["reason"] in ("no_room", "unavailable", "group_quota") and not answer["setting"]


def follow(pool, job, answer):
    """Returns false if the answer gives nothing to do."""
    reason, setting = answer["reason"], answer["setting"] or ""
    if is_crowded(answer):
        end_running_jobs(pool)
    elif reason == "drained":
        if pool.query("Startd", "Draining"):
            pool.tool("condor_drain", "-cancel", "slot1@localhost")
    elif reason == "no_negotiator":
        if not pool.has_negotiator:
            pool.switch_negotiator(True)
    elif reason == "deferred" or setting == "DeferralTime":
        # For a deferred job, this stands for waiting until its time.
        _edit(pool, job, {"DeferralTime": int(time.time())})
    elif setting.startswith("condor_userprio -setceiling "):
        pool.tool(*setting.split(), PLENTY)
    elif setting == "Requirements":
        text = pool.tool("condor_q", job, "-af:r", "Requirements").strip()
        _edit(pool, job, {setting: re.sub("|".join(map(re.escape, WRONG_CLAUSES)), HARMLESS, text)})
    elif setting in EDITS:
        _edit(pool, job, EDITS[setting])
    elif values := [value for names, value in NEW_VALUES.items() if re.fullmatch(names, setting)]:
        if pool.settings.get(setting) != values[0]:
            pool.configure(**{setting: values[0]})
    else:
        return False
    return True


def end_running_jobs(pool):
    if running := pool.jobs(RUNNING):
        pool.tool("condor_rm", *running)
    elif unused := list(filter(is_unused, pool.slots())):
        pool.tool(RELEASE / "bin/condor_vacate", "-fast", "-addr", unused[0]["MyAddress"])


def _edit(pool, job, values):
    pool.tool("condor_qedit", job, *(word for pair in values.items() for word in pair))
    # The dedicated scheduler does not look at an edited job by itself.
    pool.tool(RELEASE / "bin/condor_reschedule")
