"""What happened in a period: the findings that began or ended, and the other changes, each in a line."""

from collections.abc import Collection, Iterable, Iterator

import msgspec

from condorbus.common.ads.readable import counted, some_of
from condorbus.common.ads.values import Ad
from condorbus.common.messages.findings import FINDING, HAPPENING, Finding, Happening
from condorbus.common.units import brief
from condorbus.consumers.engine.selection import within
from condorbus.consumers.health.findings import current_findings
from condorbus.consumers.store import Condition, Store
from condorbus.consumers.store.aggregates import TIME
from condorbus.consumers.store.conditions import AnyOf, Not

EVENTS = "events-*"
PAUSE_SECONDS = 180
LONGEST_SECONDS = 900
"""Machines that do the same with no longer a pause share a line, for at most so long."""
LONGEST_BURST = 3600
_VERBS = {
    "came": "joined the pool",
    "went": "left the pool",
    "restarted": "restarted",
    "version": "changed to version",
    "drained": "began to drain",
}


def timeline(
    store: Store, pools: Collection[str], since: float, until: float, *, with_glideins: bool = True
) -> list[Ad]:
    """Oldest first. A finding that began earlier and lasted into the period has the `what` of `ongoing`."""
    tests = [Condition("kind", "is", HAPPENING), *within(pools, since - LONGEST_BURST, until)]
    tests += [] if with_glideins else [Not(Condition("of", "is", "glidein"))]
    happenings = _of_happenings(store.search(EVENTS, tests, order=[TIME]), since)
    lines = [*_of_findings(store, pools, since, until), *happenings]
    return sorted(lines, key=lambda line: line["time"])


def _of_findings(store: Store, pools: Collection[str], since: float, until: float) -> Iterator[Ad]:
    lasted = AnyOf((Not(Condition("ended_at", "exists")), Condition("ended_at", ">=", float(since))))
    tests = [Condition("kind", "is", FINDING), *within(pools and ["", *pools], 0, until), lasted]
    still_open = {(each.id, each.since) for each in current_findings(store, pools)}
    for each in (msgspec.convert(row, Finding) for row in store.search(EVENTS, tests)):
        line = {"pool": each.pool, "of": FINDING, "severity": each.severity, "id": each.id, "link": each.link}
        if each.since >= since or each.ended_at or (each.id, each.since) in still_open:
            what = "opened" if each.since >= since else "ongoing"
            yield line | {"time": each.since, "what": what, "says": each.says}
        if each.ended_at and each.ended_at < until:
            how = "over" if each.state == "resolved" else "no longer watched"
            says = f"This is {how} after {brief(each.ended_at - each.since)}: {each.says}"
            yield line | {"time": each.ended_at, "what": each.state, "says": says}


def _of_happenings(rows: Iterable[Ad], since: float) -> Iterator[Ad]:
    lines, last = list[tuple[str, Happening]](), dict[object, Happening]()
    for row in rows:
        each = msgspec.convert(row, Happening)
        if max(each.time, each.until) < since:
            continue
        place = row["pool"], each.what, each.of, "" if each.of == "job" else each.detail
        before = last.get(place) if each.of in ("machine", "glidein") else None
        if before and each.time < min(before.until + PAUSE_SECONDS, before.time + LONGEST_SECONDS):
            before.count += each.count - len(set(each.names).intersection(before.names))
            before.names, before.until = before.names + each.names, each.time
        # A burst is stored a second time when late events give it an earlier beginning.
        elif not (each.of == "job" and place in last and each.time <= last[place].until):
            each.until, last[place] = each.until or each.time, each
            lines.append((row["pool"], each))
    for pool, each in lines:
        yield {"time": each.time, "pool": pool, "what": each.what, "of": each.of, "says": _sentence(each)}


def _sentence(each: Happening) -> str:
    within = f" within {brief(each.until - each.time)}" * (each.until > each.time)
    if each.of == "job":
        were = f"{counted(each.count, 'job')} of {some_of(each.names)} were {each.what}{within}"
        return f"{were}{f', most with the reason: {each.detail}' * bool(each.detail)}".rstrip(".") + "."
    did = f"{_VERBS[each.what]} {each.detail}".strip()
    if each.count == 1:
        return f"The {each.of} {each.names[0]} {did}."
    return f"{counted(each.count, each.of)} {did}{within}: {some_of(each.names, each.count)}."
