"""Daemons' own statistics, as JSON lines and for Graphite."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from condorbus.common.ads.values import Ad, text
from condorbus.common.config.loading import unknown
from condorbus.common.errors import UsageError

from .labels import distinct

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
MAX_PART = 250
"""Graphite makes a file name of each part of a path."""
_SLOT = r"slot\d+(?:_\d+)*-"
_GLIDEIN = r"(?:glidein_\d+(?:_\d+)*-)?"
# What stands before the host in a written name. Among slots a name without `@` is rare; elsewhere it is the rule.
_BEFORE_HOST = re.compile(rf"(?:{_SLOT})?{_GLIDEIN}")
_BEFORE_SLOTS_HOST = re.compile(rf"(?:{_SLOT}|\w+-(?=[A-Za-z]))?{_GLIDEIN}")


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
    parts = (statistic.type, _graphite_name(*statistic[:2]), _graphite_attribute(statistic.attribute))
    return f"{'.'.join(filter(None, (prefix.rstrip('.'), *parts)))} {statistic.value} {int(when)}"


@lru_cache(maxsize=16)
def _graphite_name(plural: str, name: str) -> str:
    """Many names are written alike. The likeliest keeps that path: a host, perhaps after a slot and a glidein."""
    written = _written(name)
    found = (_BEFORE_SLOTS_HOST if plural == "startds" else _BEFORE_HOST).match(written)
    at = found.end() if found else 0
    return distinct(name, written, MAX_PART, written[:at].replace("-", "@") + written[at:].replace("_", "."))


@lru_cache(maxsize=4096)
def _graphite_attribute(name: str) -> str:
    return distinct(name, _written(name), MAX_PART)


def _written(name: str) -> str:
    return re.sub(r"[^\w-]", "_", name.replace("@", "-"), flags=re.ASCII)


def _matches(pattern: str, value: str) -> bool:
    if "*" not in pattern or pattern == "*":
        return pattern == "*" or pattern.lower() == value.lower()
    return bool(re.fullmatch(".*".join(map(re.escape, pattern.split("*"))), value, re.IGNORECASE | re.DOTALL))
