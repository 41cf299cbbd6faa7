"""Daemons' own statistics, as JSON lines and for Graphite."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ...common.ads import Ad, text
from ...common.configfile import unknown
from ...common.errors import UsageError

TYPES = {
    "schedds": "schedd",
    "collectors": "collector",
    "negotiators": "negotiator",
    "startds": "slot",
    "masters": "master",
    "hads": "had",
}
JSON_PREFIX = "fifemon/htcondor"
GRAPHITE_PREFIX = "htcondor"


class Selector(NamedTuple):
    """`*` in a part stands for any text. Case is ignored."""

    type: str
    name: str
    attribute: str

    @classmethod
    def parse(cls, value: str) -> "Selector":
        # A daemon's name may hold slashes itself.
        found = re.fullmatch(r"([^/]+)/(.+)/([^/]+)", value, re.DOTALL)
        if found is None:
            raise UsageError(f"--select {value!r} is not TYPE/NAME/ATTR, as in 'schedds/*/TotalIdleJobs'")
        if not any(_matches(found[1], each) for each in TYPES):
            raise unknown("type", found[1], TYPES)
        return cls(*found.groups())


class Statistic(NamedTuple):
    type: str
    name: str
    attribute: str
    value: float | str | bool


def needs(selectors: Sequence[Selector]) -> dict[str, tuple[str, ...]]:
    """For each kind of ad that is selected, the attributes to read; none means all."""
    wanted = {}
    for plural, kind in TYPES.items():
        if attributes := [each.attribute for each in selectors if _matches(each.type, plural)]:
            wanted[kind] = () if any("*" in name for name in attributes) else ("Name", *attributes)
    return wanted


def statistics(kind: str, ads: Iterable[Ad], selectors: Sequence[Selector]) -> Iterator[Statistic]:
    plural = next(plural for plural, each in TYPES.items() if each == kind)
    for ad in ads:
        name = text(ad, "Name", "Machine") or "unknown"
        chosen = [
            each.attribute for each in selectors if _matches(each.type, plural) and _matches(each.name, name)
        ]
        for attribute, value in ad.items() if chosen else ():
            is_plain = isinstance(value, int | float | str) and not attribute.endswith("_EXPR")
            if is_plain and any(_matches(pattern, attribute) for pattern in chosen):
                yield Statistic(plural, name, attribute, value)


def as_json(statistic: Statistic, pool: str, when: float, prefix: str = JSON_PREFIX) -> Ad:
    parts = (part.replace("%", "%25").replace("/", "%2F") for part in statistic[:3])
    namespace = "/".join(filter(None, (prefix.rstrip("/"), *parts, "value")))
    return {"namespace": namespace, "tags": {"pool": pool}, "time": int(when), "value": statistic.value}


def as_graphite(statistic: Statistic, when: float, prefix: str = GRAPHITE_PREFIX) -> str | None:
    """None for a value that is not a number."""
    if isinstance(statistic.value, str | bool):
        return None
    parts = (re.sub(r"[^\w-]", "_", part.replace("@", "-"), flags=re.ASCII) for part in statistic[:3])
    return f"{'.'.join(filter(None, (prefix.rstrip('.'), *parts)))} {statistic.value} {int(when)}"


def _matches(pattern: str, value: str) -> bool:
    if "*" not in pattern or pattern == "*":
        return pattern == "*" or pattern.lower() == value.lower()
    return bool(re.fullmatch(".*".join(map(re.escape, pattern.split("*"))), value, re.IGNORECASE | re.DOTALL))
