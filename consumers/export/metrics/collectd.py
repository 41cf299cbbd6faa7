"""Slot counts as lines for collectd's exec plugin."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping

from condorbus.common.ads.derived import Groups, slot_user
from condorbus.common.ads.values import Ad, text

from .labels import distinct

NEEDS = ("State", "RemoteOwner", "RemoteGroup", "AcctGroup", "AccountingGroup")
MAX_NAME = 100


def slot_counts(ads: Iterable[Ad], groups: Groups) -> dict[str, int]:
    counts = Counter({"slot_owner": 0, "slot_unclaimed": 0})
    for ad in ads:
        state = (text(ad, "State") or "").lower()
        if state in ("owner", "unclaimed"):
            counts[f"slot_{state}"] += 1
        elif state == "claimed":
            user = (slot_user(ad, groups.of(ad)) or "").partition("@")[0] or "unknown"
            counts[f"slot_claimed_{_safe(user)}"] += 1
    return dict(counts)


def putval_lines(
    host: str,
    counts: Mapping[str, int],
    interval: float,
    before: Collection[str] = (),
    *,
    bare_types: bool = False,
) -> list[str]:
    """A name from the round `before` that is gone gets one 0, so that its graph comes down."""
    prefix = "" if bare_types else "gauge-"
    return [
        f'PUTVAL "{_safe(host)}/htcondor/{prefix}{name}" interval={interval:g} N:{count}'
        for name, count in (dict(counts) | {name: 0 for name in before if name not in counts}).items()
    ]


def _safe(name: str) -> str:
    """collectd makes file names of these."""
    return distinct(name, re.sub(r"[^\w.:+-]", "_", name, flags=re.ASCII), MAX_NAME)
