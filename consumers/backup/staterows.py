"""Merges another store's `state` index with this one's. As a rule, the newer of two rows wins."""

from collections.abc import Iterator
from datetime import date

import msgspec

from condorbus.common.ads.kinds import KINDS
from condorbus.common.ads.values import Ad
from condorbus.common.messages.events import DISCOVERY, NOT_KEPT
from condorbus.common.units import start_of
from condorbus.consumers.health.freshness import LastPoll
from condorbus.consumers.health.spans import Span
from condorbus.consumers.index.pools import ABOUT_RECORDS
from condorbus.consumers.store import Put, indices, latest
from condorbus.consumers.summaries.current import Summary

from .admission import Admission, Rows, rows_of, time_of

OF_ONE_STORE = ("store", "broker", "stock", "upgrade")
"""Its identity, its cached counts, and how far its documents are upgraded."""
SCOPES = ("snapshot", "mapped", "summarised")
"""How far each consumer has come with the live ads."""


def merged_state(ours: Rows, theirs: Rows, admission: Admission) -> Iterator[Put]:
    taken = rows_of(each for row in theirs.values() for each in _taken(row, ours, admission))
    for place, row in taken.items():
        known = ours.get(place)
        if known and place[0] == "balance":
            row = _balance((known, ours), (row, taken))
        elif known and _rank(row) <= _rank(known):
            continue
        if row != known:
            yield Put(indices.STATE, indices.document_id(*place), row, replace=known is not None)


def _taken(row: Ad, ours: Rows, admission: Admission) -> Iterator[Ad]:
    """What stands for one of their rows here."""
    kind, key = row["kind"], row["key"]
    if kind in ABOUT_RECORDS:
        yield from _above_floor(row | {"pool": admission.pool_of(row)}, ours, admission)
    elif kind == "poll":
        yield from _of_poll(row, ours, admission)
    elif kind in OF_ONE_STORE or admission.is_forgotten(row):
        return
    elif kind in SCOPES:
        yield from [row] if admission.takes_live(key.partition("#")[0], row) else []
    elif kind == "summary" and not admission.takes_live(key.removesuffix("s"), row):
        # Without their polls, its figures would pass for current. The row still leads to the past summaries.
        yield latest.put(kind, row["pool"], key, 0, Summary(0, [])).document
    else:
        yield row


def _of_poll(row: Ad, ours: Rows, admission: Admission) -> Iterator[Ad]:
    """A poll of job events becomes a span. The next one would otherwise vouch for the time since the backup."""
    last = msgspec.convert(row["value"], LastPoll)
    name, scope, kind = last.poll.ad_kind, last.poll.scope, KINDS.get(last.poll.ad_kind)
    if kind and kind.made and last.ok_at and last.poll.reader != NOT_KEPT:
        span = Span(
            ad_kind=name,
            schedd=scope,
            scope=scope,
            start=last.first_at,
            end=last.ok_at,
            read_since=last.first_at,
            is_empty=True,
        )
        put = latest.put("span", admission.pool_of(row), f"{span.key}{span.start}", span.end, span)
        yield from _above_floor(put.document, ours, admission)
    is_of_records = name == DISCOVERY or (kind and kind.record and (admission.is_move or not kind.made))
    if admission.takes_live(name, row) or (is_of_records and not admission.is_forgotten(row)):
        yield row


def _above_floor(row: Ad, ours: Rows, admission: Admission) -> Iterator[Ad]:
    kind, pool, value = row["kind"], row["pool"], row["value"]
    floor = admission.floor(pool)
    if kind in ("gap", "span") and value["end"] < floor:
        return
    if kind == "retired" and any(place[:2] == ("span", pool) for place in ours):
        return
    if kind == "span" and floor and not value["scope"]:
        # An import after `forget` would vouch for the records below the floor, which are left out.
        value = value | {"read_since": 0 if value["start"] < floor + 86400 else value["read_since"]}
    if kind == "balance":
        value = value | {"days": {day: each for day, each in value["days"].items() if _start(day) >= floor}}
    yield row | {"value": value}


def _rank(row: Ad) -> tuple[float, float]:
    """Floors and spans only grow, and what has been closed stays so."""
    kind, value = row["kind"], row["value"]
    decisive = {"span": "end", "gap": "closed"}.get(kind)
    return value if kind in ("floor", "expired") else value[decisive] if decisive else 0, time_of(row)


def _balance(*sides: tuple[Ad, Rows]) -> Ad:
    """The newer one, with the other's days that its store cannot speak for. Each comes with its store's rows."""
    (newer, rows), (older, _) = sorted(sides, key=lambda side: -time_of(side[0]))
    value = newer["value"]
    of_pool = (
        row["value"] for (kind, pool, _), row in rows.items() if (kind, pool) == ("span", newer["pool"])
    )
    spans = [
        s for s in of_pool if (s["ad_kind"], s["scope"], s["flaw"]) == (value["ad_kind"], value["scope"], "")
    ]
    unknown = {
        day: each
        for day, each in older["value"]["days"].items()
        if not any(span["start"] < _start(day) + 86400 and _start(day) <= span["end"] for span in spans)
    }
    return newer | {"value": value | {"days": unknown | value["days"]}}


def _start(day: str) -> float:
    return start_of(date.fromisoformat(day))
