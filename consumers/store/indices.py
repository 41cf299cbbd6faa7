"""Which indices there are, and the fields of the pipeline's own. Names leave out the namespace."""

import hashlib
import re
from datetime import UTC, datetime, timedelta
from functools import lru_cache

from condorbus.common.ads.catalogue import typed
from condorbus.common.ads.derived import EVERY_DOCUMENT
from condorbus.common.ads.kinds import Kind

HOSTMAP = "hostmap"
FIELDS = "fields"
STATE = "state"
"""The latest of things: polls, summaries, and how far each consumer has come."""
SUMMARIES = ("slots", "jobs", "schedds", "reasons", "capacity")
MAX_ID_BYTES = 400
_DAILY = ("slot", "job")
PIPELINE_FIELDS = EVERY_DOCUMENT | typed(
    keyword="by source ad_kind error machine names hosts pools listed_by home_pool name type reason",
    boolean="ok indexed",
    date="first_seen last_seen start end",
)
PIPELINE_PATTERNS = ["summary-*", "events-*", HOSTMAP, FIELDS, STATE]


def current(kind: str) -> str:
    return f"current-{kind}"


def samples(kind: str, when: float) -> str:
    return f"samples-{kind}-{_dated(when, daily=kind in _DAILY)}"


def records(kind: str, when: float) -> str:
    return f"records-{kind}-{_dated(when)}"


def summaries(kind: str, when: float) -> str:
    return f"summary-{kind}-{_dated(when)}"


def events(when: float) -> str:
    return f"events-{_dated(when)}"


def patterns_of(kind: Kind) -> list[str]:
    """Where a kind's ads are; first, where each of them is once."""
    return [f"records-{kind.name}-*"] if kind.record else [current(kind.name), f"samples-{kind.name}-*"]


def span_of(index: str) -> tuple[float, float] | None:
    """When the day or month in an index's name begins and ends."""
    if not (found := re.fullmatch(r"[a-z_-]+-(\d{4})\.(\d\d)(?:\.(\d\d))?", index)):
        return None
    try:
        start = datetime(int(found[1]), int(found[2]), int(found[3] or 1), tzinfo=UTC)
        end = start + timedelta(days=1) if found[3] else (start + timedelta(days=31)).replace(day=1)
    except (ValueError, OverflowError):
        return None
    return start.timestamp(), end.timestamp()


def end_of(index: str) -> float | None:
    return span[1] if (span := span_of(index)) else None


def document_id(*parts: object) -> str:
    """The parts as they are, unless that is longer than a server takes."""
    joined = "#".join(map(str, parts))
    encoded = joined.encode()
    return joined if 0 < len(encoded) <= MAX_ID_BYTES else hashlib.sha256(encoded).hexdigest()


def _dated(when: float, *, daily: bool = False) -> str:
    return _day_name(when // 86400)[: None if daily else -len(".31")]


@lru_cache(maxsize=1024)
def _day_name(day: float) -> str:
    return datetime.fromtimestamp(day * 86400, UTC).strftime("%Y.%m.%d")
