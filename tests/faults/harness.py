"""Rounds of faults, each followed by an audit, since a later re-read could hide an earlier loss."""

import threading
import time
from collections import Counter
from contextlib import ExitStack

from tests.servers.server import PATIENCE

from . import audit
from .catalogue import FAULTS

FAULTS_AT_ONCE = 6


def plan(rig, count):
    """Rounds until there are `count` faults and each that suits the set-up has had a turn. The rarest go first."""
    suitable = [fault for fault in FAULTS.values() if fault.suits(rig)]
    turns = Counter()
    rounds = []
    while turns.total() < count or len(turns) < len(suitable):
        chosen = []
        for fault in sorted(rig.random.sample(suitable, len(suitable)), key=turns.__getitem__):
            is_free = not any(fault.claims & other.claims for other in chosen)
            # A short run repeats nothing.
            if is_free and len(chosen) < FAULTS_AT_ONCE and (count or fault not in turns):
                chosen.append(fault)
        turns.update(chosen)
        rounds.append(sorted(chosen, key=suitable.index))
    return rounds


def run(rig, rounds, records):
    """Raises AssertionError with the findings of the first audit that fails. Returns the figures."""
    _settle(rig)
    with rig.witness.asking():
        recoveries = [_round(rig, faults, -(-records // len(rounds))) for faults in rounds]
    _fail_on(rig, [] if rig.servers else audit.faults_of_the_store(rig))
    return {
        "faults": Counter(fault.name for faults in rounds for fault in faults),
        "rounds": len(rounds),
        "rounds that lost records": sum(any(fault.loses for fault in faults) for faults in rounds),
        "records": len(rig.pool.ledger),
        "host-map entries": len(rig.pool.machines),
        "totals marked incomplete": audit.incomplete_totals(rig),
        "answers": rig.witness.answers,
        "median seconds to a clean audit": round(sorted(recoveries)[len(recoveries) // 2]),
        "longest seconds to a clean audit": round(max(recoveries)),
    }


def _round(rig, faults, records):
    """Returns the seconds from healing to a clean audit."""
    began, is_lossy = time.monotonic(), any(fault.loses for fault in faults)
    rig.lossy_flag.touch() if is_lossy else rig.lossy_flag.unlink(missing_ok=True)
    rig.pool.change_schedds()
    stop = threading.Event()
    trickle = threading.Thread(target=rig.pool.trickle, args=[records, stop])
    trickle.start()
    try:
        _suffer(rig, faults)
    finally:
        stop.set()
        trickle.join()
    seconds = _settle(rig)
    _fail_on(rig, ["a false alarm"] if not is_lossy and rig.fleet.said("the store lacks", began) else [])
    return seconds


def _fail_on(rig, found):
    if wrong := rig.witness.wrong:
        found = [*found, f"{len(wrong)} wrong answers, such as: {wrong[0]}"]
    assert not found, f"{'; '.join(found)}; the log is {rig.directory}/log"


def _suffer(rig, faults):
    with ExitStack() as all_faults:
        healers = []
        for fault in faults:
            rig.log(f"FAULT: {fault.name}")
            healers.append(all_faults.enter_context(ExitStack()))
            healers[-1].enter_context(fault.inject(rig))
            rig.pool.churn()
        time.sleep(rig.random.uniform(0.5, 2))
        # Processes start in the midst of the other faults, unless a refused password would rightly end them.
        if not any("start" in fault.claims for fault in faults):
            rig.fleet.fill()
        for fault, healer in rig.random.sample(list(zip(faults, healers, strict=True)), len(faults)):
            rig.log(f"HEAL: {fault.name}")
            healer.close()
            rig.pool.churn()
    rig.fleet.fill()


def _settle(rig):
    began, since = time.monotonic(), time.time()
    while first := next(audit.findings(rig, since), None):
        rig.log(f"AUDIT: {first}")
        if rig.witness.wrong and "records lost" in first:
            # An answer has said that there are none to wait for.
            _fail_on(rig, [first])
        if time.monotonic() > began + 2 * PATIENCE:
            _fail_on(rig, list(audit.findings(rig, since)))
        # A long recovery needs the CPU.
        time.sleep(min(1.5, 0.5 + (time.monotonic() - began) / 10))
    rig.log("AUDIT: clean")
    return time.monotonic() - began
