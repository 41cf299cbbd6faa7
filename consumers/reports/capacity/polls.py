"""Turns the summaries of single polls into hours. A summary holds until the next, unless polls are missing between."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise, zip_longest

from condorbus.common.ads.derived import NONE
from condorbus.common.ads.kinds import KINDS
from condorbus.common.ads.values import Ad
from condorbus.common.messages.events import Poll
from condorbus.common.system import clock
from condorbus.common.units import LAST_DATE
from condorbus.consumers.health.freshness import LastPoll, lifetime
from condorbus.consumers.store import Condition, Store, latest
from condorbus.consumers.store.aggregates import TIME, Figure, Key
from condorbus.consumers.summaries.figures import TOTAL
from condorbus.consumers.summaries.standing import LONGEST_SECONDS

from .parts import REASON_FIGURES, SLOT_FIGURES, divided
from .spans import ByPool, Span, clipped, during, merged, widened

_NEEDS = {
    "slots": ("interval", *SLOT_FIGURES),
    "reasons": ("jobs_without_room", *REASON_FIGURES),
    "jobs": ("idle_cpus", "idle_gpus"),
}
SLOTS, BY_DAY = "summary-slots-*", TIME._replace(period="day")
LONGEST_HOLD = 86400
POLLS_AT_ONCE, DAYS_AT_ONCE = 1500, 10
Summary = dict[str, Ad]
"""Its rows by `BY#KEY`."""
_Held = tuple[float, float, dict[str, dict[str, float]]]
"""From when until when a poll holds, and the parts of each of its rows."""


@dataclass
class Observed:
    hours: defaultdict[tuple[str, str, float], Counter[str]] = field(
        default_factory=lambda: defaultdict(Counter)
    )
    """By pool, `BY#KEY` and the start of a period."""
    spans: defaultdict[str, list[Span]] = field(default_factory=lambda: defaultdict(list))
    """When each pool was observed."""


def holds_for(interval: float) -> float:
    """How long a summary waits for the next. After that it has held for one interval."""
    return min(LONGEST_HOLD, lifetime(Poll(ad_kind="slot", interval=interval)))


def in_batches(polls: Mapping[float, int]) -> Iterator[list[float]]:
    """Of days, each with its number of polls: as many at a time as fit in memory, the newest first."""
    batch, size = list[float](), 0
    for day in sorted(polls, reverse=True):
        # A day of few polls has all its hours nonetheless.
        own = max(polls[day], POLLS_AT_ONCE // DAYS_AT_ONCE)
        if batch and size + own > POLLS_AT_ONCE:
            yield batch
            batch, size = [], 0
        batch.append(float(day))
        size += own
    yield from [batch] * bool(batch)


def observe(
    store: Store, spans: ByPool, dimensions: Sequence[str], period_of: Callable[[float], Span]
) -> Observed:
    found = Observed()
    for pool, own in spans.items():
        seen = found.spans[pool]
        for part, polls in _parts(store, pool, own, dimensions):
            ends = [end for _, end in part]
            for when, end, sizes in polls:
                for since, until in part[bisect_right(ends, when) : bisect_left(ends, end) + 1]:
                    at, until = max(since, when), min(until, end)
                    seen.append((at, until))
                    while at < until:
                        start, stop = period_of(at)
                        for row, parts in sizes.items():
                            sums, held = found.hours[pool, row, start], (min(stop, until) - at) / 3600
                            for name, size in parts.items():
                                sums[name] += size * held  # type: ignore[assignment]
                        at = stop
        found.spans[pool] = merged(seen)
    return found


def _parts(
    store: Store, pool: str, spans: Sequence[Span], dimensions: Sequence[str]
) -> Iterator[tuple[list[Span], Iterator[_Held]]]:
    """Some of the spans at a time, with the polls that may hold in them."""
    tests = [Condition("by", "is", "total"), during({pool: widened(spans, LONGEST_HOLD)})]
    figures = [Figure("count"), Figure("max", Key("interval", "double"))]
    if not (days := list(store.group(SLOTS, tests, [BY_DAY], figures)) if spans else []):
        return
    usual = _interval_now(store, pool)
    longest = max(usual, *(interval or 0 for *_, interval in days))
    starts = [batch[-1] for batch in in_batches({day: count for day, count, _ in days})]
    for until, since in pairwise([LAST_DATE, *starts[:-1], 0]):
        if part := clipped(spans, since, until):
            around = widened(part, holds_for(longest) + max(LONGEST_SECONDS, holds_for(longest)))
            yield part, _polls(store, pool, around, dimensions, usual)


def _polls(
    store: Store, pool: str, spans: Sequence[Span], dimensions: Sequence[str], usual: float
) -> Iterator[_Held]:
    """The complete ones. `usual` is the interval of those that do not tell theirs."""
    slots, reasons, queues = (
        _read(store, kind, {pool: spans}, () if kind == "jobs" else dimensions) for kind in _NEEDS
    )
    # Reasons from before they were kept by place explain nothing here.
    explained = sorted(when for when, each in reasons.items() if "jobs_without_room" in each[TOTAL])
    times, counted = sorted(slots), sorted(queues)
    for when, following in zip_longest(times, times[1:]):
        total = slots[when][TOTAL]
        interval = total.get("interval") or usual
        if (end := following or clock.now()) - when > holds_for(interval):
            end = when + min(LONGEST_HOLD, interval)
        if total["complete"]:
            why = _nearest(reasons, explained, when, LONGEST_SECONDS)
            queued = _nearest(queues, counted, when, holds_for(max(interval, KINDS["job"].interval)))
            yield when, end, dict(_divided(slots[when], why, queued and queued[TOTAL], dimensions))


def _interval_now(store: Store, pool: str) -> float:
    last = latest.get(store, "poll", pool, "slot#", LastPoll)
    return last.poll.interval if last and last.poll.ok else KINDS["slot"].interval


def _read(store: Store, kind: str, spans: ByPool, dimensions: Sequence[str]) -> dict[float, Summary]:
    """By time. One whose total is not stored yet is left out."""
    found = defaultdict[float, Summary](dict)
    tests = [Condition("by", "in", ("total", *dimensions)), during(spans)]
    fields = ("observed_at", "by", "key", "complete", *_NEEDS[kind])
    for row in store.search(f"summary-{kind}-*", tests, fields=fields):
        found[row["observed_at"]][f"{row['by']}#{row['key']}"] = row
    return {when: each for when, each in found.items() if TOTAL in each}


def _nearest(
    summaries: dict[float, Summary], times: list[float], when: float, reach: float
) -> Summary | None:
    at = bisect_left(times, when)
    nearest = min(times[max(0, at - 1) : at + 1], key=lambda each: abs(each - when), default=None)
    return summaries[nearest] if nearest is not None and abs(nearest - when) <= reach else None


def _divided(
    slots: Summary, reasons: Summary | None, queues: Ad | None, dimensions: Sequence[str]
) -> Iterator[tuple[str, dict[str, float]]]:
    if "gpu_model" in dimensions:
        slots, reasons = _with_rest(slots, SLOT_FIGURES), reasons and _with_rest(reasons, REASON_FIGURES)
    for row, figures in slots.items():
        yield row, divided(figures, reasons and reasons.get(row, {}), queues)


def _with_rest(summary: Summary, names: Sequence[str]) -> Summary:
    """Slots with no GPU count under no model in a summary. Here they must, so that the rows add up."""
    rest = f"gpu_model#{NONE}"
    models = [each for row, each in summary.items() if row.startswith("gpu_model#") and row != rest]
    return summary | {rest: {n: summary[TOTAL].get(n, 0) - sum(e.get(n, 0) for e in models) for n in names}}
