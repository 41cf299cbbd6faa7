"""Turns the summaries of single polls into hours. A summary holds until the next, unless polls are missing between."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest

from condorbus.common.ads.derived import NONE
from condorbus.common.ads.kinds import KINDS
from condorbus.common.ads.values import Ad
from condorbus.common.messages.events import Poll
from condorbus.common.system import clock
from condorbus.consumers.health.freshness import LastPoll, lifetime
from condorbus.consumers.store import Condition, Store, latest
from condorbus.consumers.summaries.figures import TOTAL
from condorbus.consumers.summaries.standing import LONGEST_SECONDS

from .parts import REASON_FIGURES, SLOT_FIGURES, divided
from .spans import ByPool, Span, during, merged

_NEEDS = {
    "slots": ("interval", *SLOT_FIGURES),
    "reasons": ("jobs_without_room", *REASON_FIGURES),
    "jobs": ("idle_cpus", "idle_gpus"),
}
LONGEST_HOLD = 86400
Summary = dict[str, Ad]
"""Its rows by `BY#KEY`."""


@dataclass
class Observed:
    hours: defaultdict[tuple[str, str, float], Counter[str]] = field(
        default_factory=lambda: defaultdict(Counter)
    )
    """By pool, `BY#KEY` and the start of a period."""
    spans: defaultdict[str, list[Span]] = field(default_factory=lambda: defaultdict(list))
    """When each pool was observed."""
    intervals: dict[str, float] = field(default_factory=dict)
    """The longest between each pool's polls."""


def holds_for(interval: float) -> float:
    """How long a summary waits for the next. After that it has held for one interval."""
    return min(LONGEST_HOLD, lifetime(Poll(ad_kind="slot", interval=interval)))


def observe(
    store: Store,
    spans: ByPool,
    dimensions: Sequence[str],
    period_of: Callable[[float], Span],
    intervals: Mapping[str, float],
) -> Observed:
    """`intervals` are the longest that the pools are known to have had, which says how far to read around a span."""
    usual, found = {pool: _interval_now(store, pool) for pool in spans}, Observed()
    margins = {p: max(LONGEST_SECONDS, holds_for(max(usual[p], intervals.get(p, 0)))) for p in spans}
    wider = {p: merged((a - margins[p], b + margins[p]) for a, b in own) for p, own in spans.items()}
    slots, reasons, queues = (
        _read(store, kind, wider, () if kind == "jobs" else dimensions) for kind in _NEEDS
    )
    for pool, own in spans.items():
        times, ends = sorted(slots[pool]), [end for _, end in own]
        # Reasons from before they were kept by place explain nothing here.
        explained = sorted(when for when, each in reasons[pool].items() if "jobs_without_room" in each[TOTAL])
        counted = sorted(queues[pool])
        for when, following in zip_longest(times, times[1:]):
            summary = slots[pool][when]
            interval = summary[TOTAL].get("interval") or usual[pool]
            found.intervals[pool] = max(interval, found.intervals.get(pool, 0))
            if (end := following or clock.now()) - when > holds_for(interval):
                end = when + min(LONGEST_HOLD, interval)
            if not summary[TOTAL]["complete"]:
                continue
            why = _nearest(reasons[pool], explained, when, LONGEST_SECONDS)
            queued = _nearest(queues[pool], counted, when, holds_for(max(interval, KINDS["job"].interval)))
            sizes = dict(_divided(summary, why, queued and queued[TOTAL], dimensions))
            for since, until in own[bisect_right(ends, when) : bisect_left(ends, end) + 1]:
                at, until = max(since, when), min(until, end)
                found.spans[pool].append((at, until))
                while at < until:
                    start, stop = period_of(at)
                    for row, parts in sizes.items():
                        sums, held = found.hours[pool, row, start], (min(stop, until) - at) / 3600
                        for name, size in parts.items():
                            sums[name] += size * held  # type: ignore[assignment]
                    at = stop
        found.spans[pool] = merged(found.spans[pool])
    return found


def _interval_now(store: Store, pool: str) -> float:
    last = latest.get(store, "poll", pool, "slot#", LastPoll)
    return last.poll.interval if last and last.poll.ok else KINDS["slot"].interval


def _read(
    store: Store, kind: str, spans: ByPool, dimensions: Sequence[str]
) -> dict[str, dict[float, Summary]]:
    """By pool and time. One whose total is not stored yet is left out."""
    found: dict[str, dict[float, Summary]] = {pool: defaultdict(dict) for pool in spans}
    tests = [Condition("by", "in", ("total", *dimensions)), during(spans)]
    fields = ("pool", "observed_at", "by", "key", "complete", *_NEEDS[kind])
    for row in store.search(f"summary-{kind}-*", tests, fields=fields) if any(spans.values()) else ():
        found[row["pool"]][row["observed_at"]][f"{row['by']}#{row['key']}"] = row
    return {pool: {when: each for when, each in own.items() if TOTAL in each} for pool, own in found.items()}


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
