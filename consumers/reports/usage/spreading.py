"""Puts each job's hours where and when they were used: on its runs, and on their parts in each period.

Together the runs have the job's own wall time, whatever its dates and epochs say. What a job lost, it lost first.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from condorbus.common.ads.values import Ad
from condorbus.common.units import LAST_DATE
from condorbus.consumers.documents.jobfields import HOUR, STEP_SECONDS
from condorbus.consumers.engine.selection import Selection
from condorbus.consumers.engine.terms import Term
from condorbus.consumers.store.aggregates import Key, period_end, period_step
from condorbus.consumers.store.conditions import fields_in
from condorbus.consumers.store.local import duck
from condorbus.consumers.store.local.columns import chunks_of, column_of
from condorbus.consumers.store.local.frame import Frame, Value, number, table_of, text
from condorbus.consumers.store.local.grouping import reader, slots
from condorbus.consumers.store.local.predicates import passes

from .columns import Hours

_OF_A_RUN = ("GlobalJobId", "RunStartDate", "RunEndDate")
_NEEDS = (*_OF_A_RUN, "WallClockHr", "EarlierRunsHr", "BadputHr", "JobStartDate")
EpochsOf = Callable[[Iterator[str], float], Selection]
"""At least the epochs of the jobs with these ids, which began no earlier than that."""


@dataclass
class Spreading:
    terms: Sequence[Term]
    """All but the periods."""
    of_a_run: Sequence[Term]
    """For an earlier run, these go by its epoch."""
    periods: Sequence[Key]
    cuts: Sequence[float]
    """More times, in order, at which a run is cut in two."""
    since: float
    until: float
    hours: Mapping[str, Hours]

    def parts(self, jobs: Selection, epochs_of: EpochsOf) -> Iterator[tuple[tuple[Any, ...], float, Ad]]:
        """The values of the terms, a time between two cuts, and the hours there. One place can come several times."""
        tested = fields_in(each.only for each in self.hours.values() if each.only)
        frame, cells = jobs.frame([*_NEEDS, *tested, *(e.field for e in self.hours.values())], self.terms)
        shapes = [slots(cells[term.key]) for term in self.terms]

        def figure(field: str) -> str:
            return number(frame.value(field))

        hours = [
            f"CASE WHEN {passes(frame, each.only) if each.only else 'TRUE'} THEN {figure(each.field)} END AS {name}"
            for name, each in self.hours.items()
        ]
        own = f"""SELECT {_named(shapes, "own")} entry, {text(frame.value("GlobalJobId"))} AS job, {", ".join(hours)},
            {figure("WallClockHr")} * {HOUR} AS total, coalesce({figure("BadputHr")}, 0) * {HOUR} AS lost,
            coalesce({figure("EarlierRunsHr")}, 0) * {HOUR} AS earlier, nullif({figure("JobStartDate")}, 0) AS first,
            {figure("RunStartDate")} AS last_start, {figure("RunEndDate")} AS last_end FROM {frame}"""
        last = "last_start AS start, last_end AS stop, total - earlier AS seconds, earlier AS prior"
        yield from self._added_up(frame, f"SELECT *, {last} FROM ({own})", shapes, ["own"] * len(shapes))
        if (retried := frame.table(f"SELECT * EXCLUDE (last_end) FROM ({own}) WHERE earlier > 0")).rows:
            yield from self._of_earlier_runs(frame, retried, shapes, epochs_of)

    def _of_earlier_runs(
        self, frame: Frame, retried: duck.Table, shapes: list[Value], epochs_of: EpochsOf
    ) -> Iterator[tuple[tuple[Any, ...], float, Ad]]:
        """Time for which there is no epoch lies between the job's first start and its first known run."""
        searched = f"{retried} WHERE first < last_start AND job IS NOT NULL"
        [(since,)] = frame.rows(f"SELECT coalesce(min(first), 0) FROM {searched}")
        ids = (job for (job,) in frame.rows(f"SELECT job FROM {searched}"))
        epochs, cells = epochs_of(ids, since).frame(_OF_A_RUN, self.of_a_run)
        theirs = [slots(cells[term.key]) if term in self.of_a_run else {} for term in self.terms]
        job, start, stop = (epochs.value(field) for field in _OF_A_RUN)
        runs = epochs.table(f"""
            SELECT runs.* EXCLUDE (job), entry FROM (SELECT entry, job, last_start FROM {searched}) JOIN (
                SELECT {_named(theirs, "run")} {text(job)} AS job, {number(start)} AS start, {number(stop)} AS stop
                FROM {epochs}
            ) runs USING (job) WHERE start < least(stop, last_start)""")
        jobs = f"""
            SELECT *, CASE WHEN known IS NULL THEN earlier
                WHEN first < before - {STEP_SECONDS} THEN greatest(0, earlier - known) ELSE 0 END AS unknown
            FROM {retried} LEFT JOIN (
                SELECT entry, sum(stop - start) AS known, min(start) AS before FROM {runs} GROUP BY entry
            ) USING (entry)"""
        unknown = f"""SELECT *, coalesce(before, last_start) AS stop, unknown AS seconds, 0 AS prior,
            least(stop, coalesce(first, stop - earlier)) AS start FROM ({jobs}) WHERE unknown > 0"""
        yield from self._added_up(frame, unknown, shapes, ["own"] * len(shapes))
        # The order of a job's runs matters only if some of the earlier ones were not lost.
        ordered = f"""
            SELECT entry, start, sum(stop - start) OVER (PARTITION BY entry ORDER BY start) - (stop - start) AS ahead
            FROM {runs} WHERE entry IN (SELECT entry FROM {retried} WHERE lost > 0 AND lost < earlier)"""
        known = f"""SELECT *, (earlier - unknown) / known AS scale, (stop - start) * scale AS seconds,
                unknown + coalesce(ahead, 0) * scale AS prior
            FROM {runs} JOIN ({jobs}) USING (entry)
            LEFT JOIN (SELECT entry, start, min(ahead) AS ahead FROM ({ordered}) GROUP BY ALL) USING (entry, start)"""
        whose = ["run" if term in self.of_a_run else "own" for term in self.terms]
        mixed = [(theirs if each == "run" else shapes)[at] for at, each in enumerate(whose)]
        yield from self._added_up(epochs, known, mixed, whose) if runs.rows else ()

    def _added_up(
        self, frame: Frame, runs: str, shapes: list[Value], whose: list[str]
    ) -> Iterator[tuple[tuple[Any, ...], float, Ad]]:
        """Each of the `runs` has `seconds` that lie evenly from `start` to `stop`, and `prior` seconds before it."""
        since, until = duck.literal(float(self.since)), duck.literal(float(self.until))
        parts = f"""SELECT *, greatest(start, {since}) AS a, least(greatest(start, stop), {until}) AS b
            FROM ({runs}) WHERE start < {until} AND (stop > {since} OR start >= {since})"""
        cut = (
            self._cut(frame, parts)
            if self.periods or self.cuts
            else f"SELECT *, a AS since, b AS until, {since} AS period FROM ({parts})"
        )
        shares = f"""SELECT *, seconds / nullif(greatest(0, stop - start), 0) AS rate,
            coalesce(rate * (least(b, until) - greatest(a, since)), seconds) AS used,
            prior + coalesce(rate * (greatest(a, since) - start), 0) AS spent FROM ({cut})"""
        lost = "greatest(0, least(used, lost - spent))"
        of = {
            "all": "used / total",
            "lost": f"CASE WHEN lost > 0 THEN {lost} / least(lost, total) ELSE 0 END",
            "good": f"(used - {lost}) / total",
        }
        sums = (f"sum({name} * ({of[each.part]}))" for name, each in self.hours.items())
        by = "".join(f"{each}{at}_{slot}, " for at, each in enumerate(whose) for slot in shapes[at])
        rows = frame.rows(f"SELECT {by}period, {', '.join(sums)} FROM ({shares}) GROUP BY {by}period")
        for row in map(reader(shapes), rows):
            yield (
                row[: len(shapes)],
                row[len(shapes)],
                dict(zip(self.hours, row[len(shapes) + 1 :], strict=True)),
            )

    def _cut(self, frame: Frame, runs: str) -> str:
        """A row for each span that a run touches. Spans are numbered, and found by the step that a time is in."""
        spans, last = list[Ad](), 0.0
        reach = f"SELECT min(a), max(b) FROM ({runs}) GROUP BY floor(a / 86400) ORDER BY 1"
        step = min((period_step(key.period) for key in self.periods), default=period_step("hour"))
        for start, end in frame.rows(reach):
            at = max(start - start % step, spans[-1]["until"] if spans else 0)
            while at <= end:
                later = bisect_right(self.cuts, at)
                ends = [
                    *self.cuts[later : later + 1],
                    *(period_end(at, k.period, k.zone) for k in self.periods),
                ]
                spans.append({"since": float(at), "until": float(at := min(ends, default=LAST_DATE + 1))})
            last = max(last, end)
        table, _ = table_of(
            chunks_of((n, "", span) for n, span in enumerate(spans or [{"since": 0.0, "until": 0.0}]))
        )
        since, until = (duck.name(column_of(name, "real")) for name in ("since", "until"))
        periods = frame.table(
            f"SELECT entry AS n, {since} AS since, {until} AS until, {since} AS period FROM {table}"
        )
        own = f"range(floor(since / {step})::BIGINT, floor(least(until, {last}) / {step})::BIGINT + 1)"
        steps = frame.table(f"""SELECT step, min(n) AS first, max(n) AS last
            FROM (SELECT n, until, unnest({own}) AS step FROM {periods}) WHERE step * {step} < until GROUP BY step""")
        return f"""SELECT * FROM (
                SELECT runs.*, unnest(range(one.first, other.last + 1)) AS n FROM ({runs}) runs
                JOIN {steps} one ON one.step = floor(a / {step})::BIGINT
                JOIN {steps} other ON other.step = greatest(floor(a / {step}), ceil(b / {step}) - 1)::BIGINT
            ) JOIN {periods} USING (n) WHERE a < until AND (b > since OR a >= since)"""


def _named(shapes: Sequence[Value], whose: str) -> str:
    return "".join(
        f"{sql} AS {whose}{at}_{slot}, " for at, shape in enumerate(shapes) for slot, sql in shape.items()
    )
