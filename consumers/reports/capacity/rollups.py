"""Keeps the hours that `polls` works out, hour by hour, so that a question reads few summaries.

A row for each UTC day says how much of that day is rolled up. It is written after the hours, and nothing else counts
as done. So the work can stop at any point, and days that are restored later are rolled up in their turn.
"""

import time
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, tzinfo

import msgspec

from condorbus.common.config.settings import Config
from condorbus.common.system import clock
from condorbus.common.units import LAST_DATE, iso
from condorbus.consumers.engine.selection import within
from condorbus.consumers.store import Condition, Put, Store, indices, latest
from condorbus.consumers.store.aggregates import Figure, Key, period_end, period_start
from condorbus.consumers.store.rows import map_rows
from condorbus.consumers.summaries.current import Summary
from condorbus.consumers.summaries.standing import LONGEST_SECONDS

from .parts import OBSERVED
from .polls import BY_DAY, POLLS_AT_ONCE, SLOTS, Observed, in_batches, observe
from .spans import Span, clipped, during, gaps, merged

KIND = "capacity"
DIMENSIONS = ("site", "gpu_model")
HOUR, DAY = 3600, 86400
SETTLED_SECONDS = 2 * LONGEST_SECONDS
"""By then the reasons of a moment are stored."""
GAPS_AT_ONCE = 100
WORK_SECONDS = 10
_PATTERN = f"summary-{KIND}-*"


class Day(msgspec.Struct):
    since: float
    until: float
    step: int
    """The seconds of each row."""
    observed: list[Span] = []


def capacity_hours(store: Store, pools: Sequence[str], by: str, period: Key | None, span: Span) -> Observed:
    """From the roll-ups where they have whole hours of the question, and else from the summaries."""
    days, rolled = _days(store, pools, span[0] - DAY, span[1] + DAY), dict[str, list[Span]]()
    for pool in pools:
        usable = (e for e in days[pool] if not period or e.step <= _step_in(period.zone, e.since))
        rolled[pool] = clipped(
            ((e.since, e.until) for e in usable), -(-span[0] // HOUR) * HOUR, span[1] // HOUR * HOUR
        )

    def period_of(when: float) -> Span:
        if period is None:
            return 0, LAST_DATE
        return period_start(when, period.period, period.zone), period_end(when, period.period, period.zone)

    rest = {pool: gaps(own, *span) for pool, own in rolled.items()}
    found = observe(store, rest, [by] * (by != "total"), period_of)
    for pool, own in rolled.items():
        seen = merged(each for day in days[pool] for each in day.observed)
        found.spans[pool] = merged([*found.spans[pool], *(e for part in own for e in clipped(seen, *part))])
    keys = [Key("pool", "keyword"), Key("key", "keyword"), *([period] if period else [])]
    tests, sums = (
        [Condition("by", "is", by), during(rolled)],
        [Figure("sum", Key(n, "double")) for n in OBSERVED],
    )
    for row in store.group(_PATTERN, tests, keys, sums) if any(rolled.values()) else ():
        figures = {name: each for name, each in zip(OBSERVED, row[len(keys) :], strict=True) if each}
        found.hours[row[0], f"{by}#{row[1]}", row[2] if period else 0].update(figures)
    return found


def roll_up(store: Store, config: Config, pool: str) -> None:
    """The newest days first. It stops after some seconds, and goes on when it is next called."""
    if (last := latest.get(store, "summary", pool, "slots", Summary)) is None:
        return
    began, settled = time.monotonic(), (min(last.observed_at, clock.now()) - SETTLED_SECONDS) // HOUR * HOUR
    store.refresh(_PATTERN)
    days = {each.since: each for each in _days(store, [pool], 0, LAST_DATE)[pool]}
    polls, changed = _due(store, pool, days, settled)

    def period_of(when: float) -> Span:
        step = days[when // DAY * DAY].step
        return when // step * step, when // step * step + step

    # Stored first, so that the next call goes on with these days and does not begin them anew once more.
    days |= {e: Day(e, e, days[e].step if e in days else _step_in(config.zone, e)) for e in changed}
    _write_days(store, config, pool, [days[start] for start in changed])
    for batch in in_batches(polls):
        own = [days[start] for start in batch]
        spans = merged((each.until, min(settled, each.since + DAY)) for each in own)
        found = observe(store, {pool: spans}, DIMENSIONS, period_of)
        _write(
            store, config, pool, [(start, row, dict(sums)) for (_, row, start), sums in found.hours.items()]
        )
        for day in own:
            day.until = min(settled, day.since + DAY)
            day.observed = clipped([*day.observed, *found.spans[pool]], day.since, day.until)
        _write_days(store, config, pool, own)
        if time.monotonic() - began > WORK_SECONDS:
            return


def _due(
    store: Store, pool: str, days: dict[float, Day], settled: float
) -> tuple[dict[float, int], set[float]]:
    """The days to work on, each with its number of polls, and those of them to do from their start.

    A complete poll at a time that was rolled up as not observed was stored later, as by a restore.
    """
    polls = {start: 0 for start, each in days.items() if each.until < min(settled, start + DAY)}
    left, new = gaps((span for day in days.values() for span in day.observed), 0, settled), set[float]()
    first = Figure("min", Key("observed_at", "double"), only=Condition("complete", "is", True))
    for at in range(0, len(left), GAPS_AT_ONCE):
        tests = [Condition("by", "is", "total"), during({pool: left[at : at + GAPS_AT_ONCE]})]
        for start, count, when in store.group(SLOTS, tests, [BY_DAY], [Figure("count"), first]):
            if start not in days or (when is not None and when < days[start].until):
                new.add(float(start))
            if start not in days or start in polls:
                polls[start] = polls.get(start, 0) + count
    # A poll can fill the time that was not observed on the other side of midnight.
    lacking = {start for start, each in days.items() if gaps(each.observed, start, min(settled, each.until))}
    new |= lacking & {start + offset for start in new for offset in (-DAY, DAY)}
    return polls | dict.fromkeys(new & lacking, POLLS_AT_ONCE), new


def _days(store: Store, pools: Sequence[str], since: float, until: float) -> dict[str, list[Day]]:
    found = defaultdict[str, list[Day]](list)
    tests = [Condition("by", "is", "day"), *within(pools, since, until)]
    for row in store.search(_PATTERN, tests, fields=("pool", "value")):
        found[row["pool"]].append(msgspec.convert(row["value"], Day))
    return found


def _step_in(zone: tzinfo, day: float) -> int:
    """Where the zone is no whole number of hours from UTC, its days begin at a quarter of an hour."""
    return 900 if any(datetime.fromtimestamp(each, zone).minute for each in (day, day + DAY)) else HOUR


def _write_days(store: Store, config: Config, pool: str, days: Sequence[Day]) -> None:
    _write(store, config, pool, [(e.since, "day#day", {"value": msgspec.to_builtins(e)}) for e in days])


def _write(store: Store, config: Config, pool: str, rows: list[tuple[float, str, dict[str, object]]]) -> None:
    by_index = defaultdict[str, list[Put]](list)
    for when, row, figures in rows:
        by, key = row.split("#", 1)
        shared = {
            "@timestamp": iso(when),
            "pool": pool,
            "origin": config.origin,
            "kind": KIND,
            "by": by,
            "key": key,
        }
        index = indices.summaries(KIND, when)
        by_index[index].append(
            Put(index, indices.document_id(pool, KIND, float(when), row), shared | figures)
        )
    for index, puts in by_index.items():
        map_rows(store, index, [dict.fromkeys(OBSERVED, 0.0)])
        store.write(puts, in_order=False)
        store.refresh(index)
