"""The one list of what is wrong now, as the `notify` role has stored it, and the silences."""

from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase

import msgspec

from condorbus.common.messages.findings import Finding
from condorbus.common.system import clock
from condorbus.common.units import ago
from condorbus.consumers.store import Store, indices, latest

from .freshness import last_polls

FINDINGS, SILENCE = "findings", "silence"
"""Their kinds in the `state` index."""
OUT_OF_DATE = "findings_out_of_date"
"""The rule of the finding that a reader adds, since the role cannot say that it has stopped."""


class FindingList(msgspec.Struct, kw_only=True):
    observed_at: float = 0
    fresh_until: float = 0
    findings: list[Finding] = []


def current_findings(
    store: Store, pools: Collection[str] = (), *, with_pending: bool = False
) -> list[Finding]:
    """The open ones, the worst first. No `pools` means all. Those about condorbus itself are of every pool."""
    stored, silenced = latest.get(store, FINDINGS, "", "", FindingList) or FindingList(), silences(store)
    found = [
        msgspec.structs.replace(each, silenced_until=silenced_until(each, silenced))
        for each in stored.findings
        if (not pools or each.pool in ("", *pools)) and (with_pending or each.state == "open")
    ]
    for each in (each for each in found if each.calm_since):
        each.says = f"This is no longer seen, and is resolved if that lasts: {each.says}"
    found.sort(key=lambda each: (bool(each.silenced_until), -each.rank, -each.since, each.id))
    is_old = clock.now() > stored.fresh_until and (stored.observed_at or last_polls(store, pools))
    return [_out_of_date(stored), *found] if is_old else found


def loud(findings: Iterable[Finding]) -> list[Finding]:
    """Those that ask for attention."""
    return [each for each in findings if each.state == "open" and each.rank and not each.silenced_until]


def _out_of_date(stored: FindingList) -> Finding:
    when = f"it was last renewed {ago(stored.observed_at)}" if stored.observed_at else "it was never made"
    return Finding(
        id=OUT_OF_DATE,
        rule=OUT_OF_DATE,
        severity="critical",
        since=stored.fresh_until or clock.now(),
        says=f"The list of findings is out of date, and nobody is told of new ones: {when}.",
        remedy="Start `condorbus run`, or `condorbus consume notify` beside the other consumers.",
        link="health",
    )


def silences(store: Store) -> dict[str, float]:
    """When each pattern's silence ends, unless it has."""
    return {key: until for _, key, until in latest.every(store, SILENCE, float) if until > clock.now()}


def silenced_until(finding: Finding, silenced: dict[str, float]) -> float | None:
    return max((until for pattern, until in silenced.items() if is_meant(finding.id, pattern)), default=None)


def is_meant(name: str, pattern: str) -> bool:
    """A pattern can have `*`, and can end after the rule or the pool."""
    return any(fnmatchcase(name, pattern + end) for end in ("", ":*"))


def silence(store: Store, pattern: str, until: float) -> None:
    """It takes the place of an earlier one with that pattern."""
    over = [
        key for _, key, end in latest.every(store, SILENCE, float) if end < clock.now() and key != pattern
    ]
    deletes = (latest.delete(SILENCE, "", key) for key in over)
    store.write([*deletes, latest.put(SILENCE, "", pattern, clock.now(), until)])
    store.refresh(indices.STATE)
