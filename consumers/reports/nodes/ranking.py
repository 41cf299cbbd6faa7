"""Tells a bad machine from a bad job, by comparing its runs with how the same batches did elsewhere."""

import math

from condorbus.common.ads.values import Ad
from condorbus.common.classad.raw import unparse
from condorbus.consumers.documents.runs import SPOILED
from condorbus.consumers.engine.selection import Selection
from condorbus.consumers.store.local import duck
from condorbus.consumers.store.local.frame import Frame, number, text
from condorbus.consumers.summaries.figures import tidy

MIN_SPOILED = 5
MIN_EXCESS = 0.25
"""A suspect spoils at least this much more of its runs than the same batches lose elsewhere."""
CHANCE = 1e-4
"""Of so bad a record by luck alone."""
_TEXTS = ("GlobalJobId", "StartdName", "ScheddName", "EndUser", "JobBatchName", "Cmd", "RunEnding")
_NUMBERS = ("ClusterId", "RunStartDate", "RunEndDate", "WallClockHr", "EarlierRunsHr", "ReservedCpus")
NO_RUNS: Ad = dict.fromkeys(("runs", "spoiled", *SPOILED, "jobs_lost", "core_hours_lost"), 0) | {
    "evidence": 0.0
}


def rank(epochs: Selection, finished: Selection) -> list[Ad]:
    """A row for each machine. The last run of a finished job serves where it has no epoch."""
    frame, other = (each.frame([*_TEXTS, *_NUMBERS])[0] for each in (epochs, finished))
    # Millions of runs fit in memory with hashes in the place of their texts.
    of_epochs = frame.table(_runs(frame))
    unseen = other.table(f"SELECT * FROM ({_runs(other)}) ANTI JOIN {of_epochs} USING (job, start)")
    runs = f"(SELECT * FROM (FROM {of_epochs} UNION ALL FROM {unseen}) WHERE ending IS NOT NULL)"
    counts = ", ".join(f"count(*) FILTER (ending = {at})" for at in range(1, len(SPOILED) + 1))
    rows = {
        machine: {"machine": machine, "suspect": False, "runs": count, "spoiled": sum(spoiled)}
        | dict(zip(SPOILED, spoiled, strict=True))
        | {"jobs_lost": 0, "core_hours_lost": 0, "evidence": 0.0}
        for machine, count, *spoiled in duck.rows(
            f"SELECT machine, count(*), {counts} FROM {runs} GROUP BY machine"
        )
    }
    judged = duck.Table(_worst_stretches(runs))
    for machine, is_suspect, evidence, since, seen, usual in duck.rows(f"FROM {judged}"):
        rows[machine] |= {"suspect": is_suspect, "evidence": round(evidence, 1)}
        if is_suspect:
            rows[machine] |= {
                "since": int(since),
                "spoiled_share": tidy(seen),
                "share_elsewhere": tidy(usual),
            }
            rows[machine]["requirements"] = f"Machine != {unparse(machine)}"
    lost = f"""SELECT machine, count(DISTINCT job), sum(core_hours) FROM {runs} LEFT JOIN {judged} USING (machine)
        WHERE ending > 0 AND (is_suspect IS NOT TRUE OR ended >= since) GROUP BY machine"""
    for machine, jobs, hours in duck.rows(lost):
        rows[machine] |= {"jobs_lost": jobs, "core_hours_lost": tidy(hours or 0)}
    return list(rows.values())


def _runs(frame: Frame) -> str:
    """`ending` is 0 for a good run, else its place in `SPOILED` from 1, or NULL if it says nothing."""
    job, machine, schedd, user, batch, command, ending = (text(frame.value(each)) for each in _TEXTS)
    cluster, start, end, wall, earlier, cores = (number(frame.value(each)) for each in _NUMBERS)
    endings = " ".join(f"WHEN '{name}' THEN {at}" for at, name in enumerate(("good", *SPOILED)))
    return f"""SELECT {machine} AS machine, hash({job}) AS job, hash({schedd}, {cluster}) AS cluster,
        hash({user}, {batch}, {command}) AS batch, {start} AS start, {end} AS ended,
        (CASE WHEN {machine} != '' THEN CASE {ending} {endings} END END)::TINYINT AS ending,
        ({wall} - coalesce({earlier}, 0)) * {cores} AS core_hours FROM {frame}"""


def _elsewhere(runs: str, unit: str) -> str:
    """For each cluster or batch on each machine, the share of its runs that it loses on the others, if it ran there.

    Each machine has one vote, since a black hole takes most of a batch's runs. With few others, it leans to a half.
    """
    return f"""WITH own AS (SELECT {unit}, machine, avg((ending > 0)::INTEGER) AS share FROM {runs} GROUP BY ALL)
        SELECT {unit}, machine, (shares - share + 0.5) / machines AS rate_of_{unit} FROM own JOIN (
            SELECT {unit}, sum(share) AS shares, count(*) AS machines FROM own GROUP BY ALL HAVING machines > 1
        ) USING ({unit})"""


def _worst_stretches(runs: str) -> str:
    """Of each machine's stretches that reach to its newest run, so that a long good past hides nothing.

    A job counts once, and so does a cluster that ran only here, since it may be at fault. The evidence is how unlikely
    the stretch is in powers of ten, by Chernoff's bound.
    """
    return f"""
        WITH doubted AS (SELECT machine FROM {runs} WHERE ending > 0 GROUP BY ALL HAVING count(*) >= {MIN_SPOILED}),
        compared AS (
            SELECT machine, CASE WHEN rate_of_cluster IS NULL THEN cluster ELSE job END AS unit, max(ended) AS ended,
                max(ended * 2 + (ending > 0)::INTEGER) % 2 AS is_spoiled,
                arg_max(coalesce(rate_of_cluster, rate_of_batch), ended) AS rate
            FROM {runs} SEMI JOIN doubted USING (machine)
            LEFT JOIN ({_elsewhere(runs, "cluster")}) USING (cluster, machine)
            LEFT JOIN ({_elsewhere(runs, "batch")}) USING (batch, machine)
            WHERE coalesce(rate_of_cluster, rate_of_batch) IS NOT NULL GROUP BY machine, unit
        ),
        stretches AS (
            SELECT machine, ended, is_spoiled, count(*) OVER newer AS runs, sum(is_spoiled) OVER newer AS spoiled,
                spoiled / runs AS seen, sum(rate) OVER newer / runs AS usual,
                count(*) OVER (PARTITION BY machine) AS all_runs
            FROM compared WINDOW newer AS (PARTITION BY machine ORDER BY ended DESC, unit ROWS UNBOUNDED PRECEDING)
        ),
        bad AS (
            SELECT *, runs * (seen * log10(seen / usual)
                + CASE WHEN seen < 1 THEN (1 - seen) * log10((1 - seen) / (1 - usual)) ELSE 0 END) AS evidence
            FROM stretches WHERE is_spoiled = 1 AND spoiled >= {MIN_SPOILED} AND seen >= usual + {MIN_EXCESS}
        )
        SELECT DISTINCT ON (machine) machine, evidence > log10(all_runs) + {-math.log10(CHANCE)} AS is_suspect,
            evidence, ended AS since, seen, usual
        FROM bad ORDER BY machine, evidence DESC, ended DESC"""
