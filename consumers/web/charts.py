"""Lays out charts, for a template to draw as SVG. Positions are in hundredths of the plot."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, tzinfo
from itertools import pairwise
from statistics import median
from textwrap import shorten
from typing import Literal, NamedTuple

from condorbus.common.ads.derived import NONE
from condorbus.common.ads.readable import with_commas
from condorbus.common.ads.values import Ad
from condorbus.common.units import parse_time
from condorbus.consumers.store.aggregates import DAYS, PERIODS, period_end

from .link import Link

HOLE = 5
"""A line breaks where its points are this many times further apart than usual."""
LAST_GAP = 0.003
MAX_SERIES = 7
MAX_BARS = 12
MAX_COLUMNS = 800
MARK_WIDTH = 4
"""Lines of the timeline that are closer share a mark, which bounds their number."""
MAX_MARKED = 5
AROUND_SECONDS = 300
_TONES = ("critical", "warning", "resolved", "")
Sums = Counter[str]


class Spot(NamedTuple):
    """A stretch of the plot, with the text that it shows on hover. A bar is one too."""

    start: float
    size: float
    heading: str
    values: list[str]


class Mark(NamedTuple):
    """Lines of the timeline, with the text that they show on hover."""

    at: float
    tone: str
    lines: list[str]
    link: Link


class Chart(NamedTuple):
    shape: Literal["lines", "columns", "bars"]
    unit: str
    ticks: list[str]
    """Of the axis of values, from 0 up. Like `times`, they are evenly spaced."""
    spots: list[Spot]
    paths: Mapping[str, str] = {}
    """Of each series."""
    times: Sequence[str] = ()
    marks: Sequence[Mark] = ()


def lines(
    unit: str, rows: list[Ad], series: Mapping[str, str], zone: tzinfo, marked: list[Ad], timeline: Link
) -> Chart:
    """Of two rows or more, in order of `observed_at`. `series` has each line's figure by its name."""
    first, last = rows[0]["observed_at"], rows[-1]["observed_at"]
    # The latest point is the one most looked for, so none may crowd it.
    rows = [*(row for row in rows if last - row["observed_at"] > (last - first) * LAST_GAP), rows[-1]]
    times = [row["observed_at"] for row in rows]
    top, ticks = _scale(max(row[figure] for row in rows for figure in series.values()), is_count=True)
    across = [100 * (time - times[0]) / (times[-1] - times[0]) for time in times]
    reach = max(60, HOLE * median(later - earlier for earlier, later in pairwise(times)))
    moves = ["M", *("M" if later - earlier > reach else "L" for earlier, later in pairwise(times))]
    paths = {
        # `h0` makes a point that stands alone show as a dot.
        name: "".join(
            f"{move}{x:.2f} {100 - 100 * row[figure] / top:.2f}h0"
            for move, x, row in zip(moves, across, rows, strict=True)
        )
        for name, figure in series.items()
    }
    edges = [0, *((left + right) / 2 for left, right in pairwise(across)), 100]
    spots = [
        Spot(
            left,
            right - left,
            f"{datetime.fromtimestamp(row['observed_at'], zone):%Y-%m-%d %H:%M %Z}",
            [f"{name}: {with_commas(row[figure])} {unit}" for name, figure in series.items()],
        )
        for (left, right), row in zip(pairwise(edges), rows, strict=True)
    ]
    marks = list(_marks(marked, times[0], times[-1], zone, timeline))
    return Chart("lines", unit, ticks, spots, paths, _times(times[0], times[-1], zone), marks)


def _marks(marked: list[Ad], start: float, end: float, zone: tzinfo, timeline: Link) -> Iterator[Mark]:
    """A line from before the first point or after the last is at that edge: it may be why the points end."""

    def tone(line: Ad) -> str:
        word = line["severity"] if line["what"] == "opened" else line["what"]
        return word if word in _TONES else ""

    def text(line: Ad) -> str:
        what = f"{line['what']}: " * (line["of"] == "finding")
        when = datetime.fromtimestamp(line["time"], zone)
        return f"{when:%b %d %H:%M} {what}{shorten(line['says'], 200, placeholder='…')}"

    groups: list[tuple[float, list[Ad]]] = []
    for line in marked:
        at = min(100, max(0, 100 * (line["time"] - start) / (end - start)))
        if not groups or at - groups[-1][0] >= MARK_WIDTH:
            groups.append((at, []))
        groups[-1][1].append(line)
    for at, own in groups:
        worst = sorted(own, key=lambda line: _TONES.index(tone(line)))[:MAX_MARKED]
        texts = [text(line) for line in sorted(worst, key=lambda line: line["time"])]
        texts += [f"and {len(own) - len(worst):,} more"] * (len(own) > len(worst))
        since, until = (
            datetime.fromtimestamp(each, zone).isoformat(timespec="minutes")
            for each in (own[0]["time"] - AROUND_SECONDS, own[-1]["time"] + AROUND_SECONDS)
        )
        yield Mark(at, tone(worst[0]), texts, timeline.but(since=since, until=until))


def of_groups(figures: Mapping[str, str], rows: list[Ad], by: Sequence[str], zone: tzinfo) -> list[Chart]:
    """For each figure that adds up, given with its unit: stacked columns if `by` has a period, and else bars."""
    period = next((name for name in by if name.lower() in PERIODS), "")
    sums = {
        unit: _sums(rows, [each for each in by if each != period], period, name)
        for name, unit in figures.items()
    }
    totals = {unit: total for unit, each in sums.items() if (total := sum(each.values(), Sums()))}
    if not period:
        return [_bars(unit, total) for unit, total in totals.items() if len(total) > 1]
    # A series has the same colour in all the charts.
    shares = Sums()
    for total in totals.values():
        shares |= Sums({name: value / total.total() for name, value in total.items()})
    named = [name for name, _ in shares.most_common(MAX_SERIES)]
    return [
        _columns(unit, sums[unit], named, period.lower(), zone)
        for unit in totals
        if len(sums[unit]) <= MAX_COLUMNS
    ]


def _sums(rows: list[Ad], by: list[str], period: str, figure: str) -> dict[str, Sums]:
    """By period, and then by series."""
    sums: dict[str, Sums] = {}
    for row in rows:
        name = ", ".join(NONE if row[each] is None else str(row[each]) for each in by)
        sums.setdefault(row.get(period, ""), Sums())[name] += max(0, row[figure] or 0)
    return sums


def _bars(unit: str, totals: Sums) -> Chart:
    top, ticks = _scale(max(totals.values()))
    spots = [
        Spot(0, 100 * value / top, name, [f"{with_commas(value)} {unit}"])
        for name, value in totals.most_common(MAX_BARS)
    ]
    return Chart("bars", unit, ticks, spots)


def _columns(unit: str, sums: dict[str, Sums], named: list[str], period: str, zone: tzinfo) -> Chart:
    starts = {label: parse_time(label, zone=zone) for label in sums}
    first, last = min(starts.values()), period_end(max(starts.values()), period, zone)
    top, ticks = _scale(max(each.total() for each in sums.values()))
    paths, spots = dict.fromkeys(named, ""), []
    for label in sorted(sums, key=starts.__getitem__):
        left = 100 * (starts[label] - first) / (last - first)
        width = 100 * (period_end(starts[label], period, zone) - starts[label]) / (last - first)
        stack, floor = dict(_stack(sums[label], named)), 100.0
        for name, value in stack.items():
            height = 100 * value / top
            outline = f"M{left + width * 0.08:.2f} {floor:.2f}v{-height:.2f}h{width * 0.84:.2f}v{height:.2f}z"
            paths[name], floor = paths.get(name, "") + outline, floor - height
        values = [f"{with_commas(value)} {unit}" + f": {name}" * bool(name) for name, value in stack.items()]
        spots.append(Spot(left, width, label, values))
    return Chart("columns", unit, ticks, spots, paths, _times(first, last - 1, zone, of_days=period in DAYS))


def _stack(values: Sums, named: list[str]) -> Iterator[tuple[str, float]]:
    yield from ((name, values[name]) for name in named if values[name])
    if rest := sum(value for name, value in values.items() if name not in named):
        yield "(all others)", rest


def _scale(most: float, *, is_count: bool = False) -> tuple[float, list[str]]:
    """The top of an axis that reaches this far in up to five round steps, and its labels."""
    least = max(most / 5, 1 if is_count or most >= 1 else 1e-6)
    power = 10.0 ** math.floor(math.log10(least))
    step = next(power * each for each in (1, 2, 5, 10) if power * each >= least)
    steps = max(1, math.ceil(most / step))
    return steps * step, [with_commas(at * step) for at in range(steps + 1)]


def _times(start: float, end: float, zone: tzinfo, *, of_days: bool = False) -> list[str]:
    forms = {
        600: "%H:%M:%S",
        86400: "%H:%M",
        5 * 86400: "%b %d %H:%M",
        300 * 86400: "%b %d",
        math.inf: "%Y-%m-%d",
    }
    form = next(
        form for most, form in forms.items() if end - start <= most and not (of_days and "%H" in form)
    )
    return [datetime.fromtimestamp(start + (end - start) * at / 4, zone).strftime(form) for at in range(5)]
