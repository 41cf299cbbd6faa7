"""Tells a bad machine from a bad job, by comparing its runs with how the same batches did elsewhere.

A site or a resource is judged in the same way, and is then what `machine` stands for here.
"""

import math

from condorbus.common.ads.values import Ad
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
DAYS = 7
"""Runs are first added up by so many days."""
_TEXTS = ("GlobalJobId", "ScheddName", "EndUser", "JobBatchName", "Cmd", "RunEnding")
_NUMBERS = ("ClusterId", "RunStartDate", "RunEndDate", "WallClockHr", "EarlierRunsHr", "ReservedCpus")
NO_RUNS: Ad = {
    "suspect": False,
    **dict.fromkeys(("runs", "spoiled", *SPOILED, "jobs_lost", "core_hours_lost"), 0),
    "evidence": 0.0,
}
_SHORT = SPOILED.index("short") + 1
"""Such a run may be a black hole's, but it succeeded, so nothing is known to be lost."""


def rank(epochs: Selection, finished: Selection, field: str) -> dict[str, Ad]:
    """The figures for each value of the field. The last run of a finished job serves where no epoch tells its end."""
    frame, other = (each.frame([field, *_TEXTS, *_NUMBERS])[0] for each in (epochs, finished))
    unseen = other.table(f"FROM ({_runs(other, field)}) ANTI JOIN ({_runs(frame, field)}) USING (run)")
    runs = f"({_runs(frame, field)} UNION ALL FROM {unseen})"
    for unit in ("cluster", "batch"):
        if (quick := frame.table(_quick(runs, unit))).rows:
            ending = f"CASE WHEN ending = {_SHORT} AND is_quick THEN 0 ELSE ending END AS ending"
            runs = f"(SELECT * EXCLUDE (is_quick) REPLACE ({ending}) FROM {runs} LEFT JOIN {quick} USING ({unit}))"
    clusters = frame.table(_shares(runs, "cluster"))
    days = frame.table(_days(runs, clusters))
    recent = frame.table(f"FROM {runs} JOIN ({_horizons(days)}) USING (machine) WHERE ended >= horizon")
    judged = frame.table(_worst_stretches(runs, recent, clusters))
    counts, rows = ("runs", "spoiled", *SPOILED), dict[str, Ad]()
    sums = ", ".join(f"sum({name})" for name in counts)
    for machine, *found in frame.rows(f"SELECT machine, {sums} FROM {days} GROUP BY machine"):
        rows[machine] = NO_RUNS | dict(zip(counts, found, strict=True))
    for machine, is_suspect, evidence, since, seen, elsewhere in frame.rows(f"FROM {judged}"):
        rows[machine] |= {"suspect": is_suspect, "evidence": round(evidence, 1)}
        if is_suspect:
            rows[machine] |= {
                "since": int(since),
                "spoiled_share": tidy(seen),
                "share_elsewhere": tidy(elsewhere),
            }
    lost = f"""SELECT machine, count(DISTINCT job), sum(core_hours) FROM {runs} LEFT JOIN {judged} USING (machine)
        WHERE ending NOT IN (0, {_SHORT}) AND (is_suspect IS NOT TRUE OR ended >= since) GROUP BY machine"""
    for machine, jobs, hours in frame.rows(lost):
        rows[machine] |= {"jobs_lost": jobs, "core_hours_lost": tidy(hours or 0)}
    return rows


def _runs(frame: Frame, field: str) -> str:
    """Those whose end says something. `ending` is 0 for a good run, else its place in `SPOILED` from 1.

    Hashes stand for the texts, so that millions fit in memory.
    """
    machine, job, schedd, user, batch, command, ending = (
        text(frame.value(each)) for each in (field, *_TEXTS)
    )
    cluster, start, end, wall, earlier, cores = (number(frame.value(each)) for each in _NUMBERS)
    endings = " ".join(f"WHEN '{name}' THEN {at}" for at, name in enumerate(("good", *SPOILED)))
    return f"""FROM (SELECT {machine} AS machine, hash({job}) AS job, hash({job}, {start}) AS run,
        hash({schedd}, {cluster}) AS cluster, hash({user}, {batch}, {command}) AS batch, hash({user}) AS person,
        {end} AS ended, (CASE {ending} {endings} END)::TINYINT AS ending,
        ({wall} - coalesce({earlier}, 0)) * {cores} AS core_hours FROM {frame}
        ) WHERE machine != '' AND ending IS NOT NULL"""


def _quick(runs: str, unit: str) -> str:
    """The clusters or batches whose jobs are short on most machines. Their short runs are good ones."""
    short, good = (f"count(DISTINCT hash(machine)) FILTER (ending = {each})" for each in (_SHORT, 0))
    some = f"{runs} SEMI JOIN (FROM {runs} WHERE ending = {_SHORT}) USING ({unit})"
    return (
        f"SELECT {unit}, TRUE AS is_quick FROM {some} GROUP BY ALL HAVING {short} > greatest(1, 2 * {good})"
    )


def _shares(runs: str, unit: str) -> str:
    """For each cluster, batch or person with several machines: how many, and the sum of the shares that each spoiled.

    Each machine has one vote, since a black hole takes most of a batch's runs.
    """
    own = f"SELECT {unit}, avg((ending > 0)::INTEGER) AS share FROM {runs} GROUP BY {unit}, hash(machine)"
    return f"SELECT {unit}, sum(share) AS shares, count(*) AS machines FROM ({own}) GROUP BY ALL HAVING machines > 1"


def _elsewhere(runs: str, recent: str, shares: str, unit: str) -> str:
    """The share of its runs that it loses on other machines, and a rate that leans towards a half if they are few."""
    return f"""SELECT {unit}, machine, (shares - share) / (machines - 1) AS share_of_{unit},
        (shares - share + 0.5) / machines AS rate_of_{unit} FROM {shares} JOIN (
        SELECT {unit}, machine, avg((ending > 0)::INTEGER) AS share
        FROM {runs} SEMI JOIN {recent} USING ({unit}, machine) GROUP BY ALL) USING ({unit})"""


def _days(runs: str, clusters: duck.Table) -> str:
    """Each machine's runs in each `DAYS`. `excess` is at most how many more it spoiled than would still be innocent."""
    counts = (f"count(*) FILTER (ending = {at}) AS {name}" for at, name in enumerate(SPOILED, 1))
    innocent = f"coalesce(greatest(0, shares - 0.5) / machines + {MIN_EXCESS}, 0)"
    return f"""SELECT machine, ended - ended % {DAYS * 86400} AS day, count(*) AS runs, {", ".join(counts)},
        count(*) FILTER (ending > 0) AS spoiled, sum((ending > 0)::INTEGER - {innocent}) AS excess
        FROM {runs} LEFT JOIN {clusters} USING (cluster) GROUP BY ALL"""


def _horizons(days: duck.Table) -> str:
    """How far back a bad stretch of each machine could reach, which for most is a few days."""
    return f"""SELECT machine, any_value(all_runs) AS all_runs, min(day) AS horizon FROM (
            SELECT *, sum(runs) OVER (PARTITION BY machine) AS all_runs, sum(spoiled) OVER newer AS so_far,
                sum(excess) OVER newer - excess + spoiled AS at_most
            FROM {days} WINDOW newer AS (PARTITION BY machine ORDER BY day DESC)
        ) WHERE at_most >= 0 AND so_far >= {MIN_SPOILED} GROUP BY machine"""


def _worst_stretches(runs: str, recent: duck.Table, clusters: duck.Table) -> str:
    """Of each machine's stretches that reach to its newest run, so that a long good past hides nothing.

    A job is compared with its cluster, else its batch, else its user's other jobs. A cluster or batch that ran only
    here counts once, since it may be at fault. The evidence is how unlikely the stretch is in powers of ten, by
    Chernoff's bound.
    """
    alone = f"(FROM {recent} ANTI JOIN {clusters} USING (cluster))"
    unique = f"(FROM {alone} ANTI JOIN batches USING (batch))"
    return f"""
        WITH of_batches AS MATERIALIZED (SELECT batch, machine, ending FROM {runs} SEMI JOIN {alone} USING (batch)),
        batches AS MATERIALIZED ({_shares("of_batches", "batch")}),
        of_people AS (SELECT person, machine, ending FROM {runs} SEMI JOIN {unique} USING (person)),
        people AS ({_shares("of_people", "person")}),
        compared AS (
            SELECT machine, CASE WHEN rate_of_cluster IS NOT NULL THEN job WHEN rate_of_batch IS NOT NULL THEN cluster
                    ELSE batch END AS unit, max(ended) AS ended,
                max(ended * 2 + (ending > 0)::INTEGER) % 2 AS is_spoiled, any_value(all_runs) AS all_runs,
                arg_max(coalesce(rate_of_cluster, rate_of_batch, rate_of_person), ended) AS rate,
                arg_max(coalesce(share_of_cluster, share_of_batch, share_of_person), ended) AS share
            FROM {recent}
            LEFT JOIN ({_elsewhere(runs, str(recent), str(clusters), "cluster")}) USING (cluster, machine)
            LEFT JOIN ({_elsewhere("of_batches", alone, "batches", "batch")}) USING (batch, machine)
            LEFT JOIN ({_elsewhere("of_people", unique, "people", "person")}) USING (person, machine)
            WHERE coalesce(rate_of_cluster, rate_of_batch, rate_of_person) IS NOT NULL GROUP BY machine, unit
        ),
        stretches AS (
            SELECT *, count(*) OVER newer AS runs, sum(is_spoiled) OVER newer AS spoiled,
                spoiled / runs AS seen, avg(rate) OVER newer AS usual, avg(share) OVER newer AS elsewhere
            FROM compared WINDOW newer AS (PARTITION BY machine ORDER BY ended DESC, unit ROWS UNBOUNDED PRECEDING)
        ),
        bad AS (
            SELECT *, runs * (seen * log10(seen / usual)
                + CASE WHEN seen < 1 THEN (1 - seen) * log10((1 - seen) / (1 - usual)) ELSE 0 END) AS evidence
            FROM stretches WHERE is_spoiled = 1 AND spoiled >= {MIN_SPOILED} AND seen >= usual + {MIN_EXCESS}
        )
        SELECT DISTINCT ON (machine) machine, evidence > log10(all_runs) + {-math.log10(CHANCE)} AS is_suspect,
            evidence, ended AS since, seen, elsewhere
        FROM bad ORDER BY machine, evidence DESC, ended DESC"""
