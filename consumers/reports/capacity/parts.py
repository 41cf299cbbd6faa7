"""The parts of a pool's capacity, and how the cores and GPUs of one moment divide into them."""

from functools import cache

from condorbus.common.ads.values import Ad

UNITS = {"core": "cpus", "gpu": "gpus"}
"""What the summaries call each."""
PARTS = {
    "claimed": {
        "good_work": "good work",
        "reserved_unused": "reserved and unused",
        "badput": "badput: runs that were lost or removed",
        "no_job": "no job is known to have run",
    },
    "waiting": {
        "quota": "a quota or ceiling held the jobs back",
        "concurrency_limit": "a concurrency limit held the jobs back",
        "schedd_limit": "the schedd could start no more jobs",
        "no_negotiator": "there was no negotiator",
        "no_match": "no waiting job matched the slots",
        "little_memory": "too little memory was left",
        "little_else": "too few cores, GPUs or disk were left",
        "turnover": "between one job and the next",
        "unexplained": "the reason was not recorded",
    },
    "no_demand": {},
    "unknown_demand": {},
    "unavailable": {
        "draining": "draining",
        "retiring": "retiring",
        "broken": "broken",
        "offline": "offline",
        "owner": "kept by its owner",
    },
}
"""Each with what it splits into, in words."""
WORDS = {
    "claimed": "claimed",
    "waiting": "idle while jobs waited",
    "no_demand": "idle with no demand",
    "unknown_demand": "idle while the queues were not read",
    "unavailable": "unavailable",
}
_EXPLAINED = ("no_demand", *PARTS["waiting"])
_OF_SLOTS = ("claimed", "changing", "idle", "broken", "offline", "unusable_draining", "unusable_retiring")
_SLOT_NAMES = {of: [f"{each}_{of}" for each in _OF_SLOTS] for of in UNITS.values()}
_REASON_NAMES = {of: {f"{part}_{of}": part for part in _EXPLAINED} for of in UNITS.values()}
SLOT_FIGURES = (
    *(name for of, names in _SLOT_NAMES.items() for name in (of, *names)),
    *("unusable_memory_cpus", "unusable_disk_cpus"),
)
REASON_FIGURES = tuple(name for names in _REASON_NAMES.values() for name in names)


@cache
def hours(part: str, unit: str) -> str:
    return f"{part}_{unit}_hours"


OBSERVED = (
    *(
        hours(part, unit)
        for part in ("claimed", "unknown_demand", *_EXPLAINED, *PARTS["unavailable"])
        for unit in UNITS
    ),
    "full_hours",
)
"""The figures that come of the summaries. The others are sums of these, or come of the jobs."""


def divided(slots: Ad, reasons: Ad | None, queues: Ad | None) -> dict[str, float]:
    """What an hour like this moment adds to the `OBSERVED`. The arguments are rows of the three summaries."""
    found = {"full_hours": 1.0} if reasons and reasons.get("jobs_without_room") else {}
    for unit, of in UNITS.items():
        if not slots.get(of):
            continue
        claimed, changing, idle, broken, offline, draining, retiring = [
            slots.get(name, 0) for name in _SLOT_NAMES[of]
        ]
        is_wanted = queues and queues.get(f"idle_{of}")
        if reasons is not None:
            known = {part: reasons[name] for name, part in _REASON_NAMES[of].items() if name in reasons}
        elif is_wanted:
            known = {"little_memory": slots.get(f"unusable_memory_{of}", 0)}
            known["little_else"] = slots.get(f"unusable_disk_{of}", 0)
        else:
            known = {}
        # The reasons are of another moment. They explain no more than was idle then, or is now.
        free, explained = max(0, idle - draining - retiring), sum(known.values())
        parts = {part: size * min(1, free / explained) for part, size in known.items() if size}
        rest = (
            "unexplained" if is_wanted else "no_demand" if queues and queues["complete"] else "unknown_demand"
        )
        parts[rest] = parts.get(rest, 0) + max(0, free - explained)
        parts |= {"claimed": claimed + changing, "broken": broken, "offline": offline}
        parts |= {"draining": draining, "retiring": retiring}
        parts["owner"] = slots[of] - claimed - changing - idle - broken - offline
        found |= {hours(part, unit): size for part, size in parts.items() if size > 1e-9}
    return found
