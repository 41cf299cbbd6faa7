"""Ads as plain data. Any attribute may be absent or of another type, so read them through these."""

import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec

from condorbus.common.units import LAST_DATE

Ad = dict[str, Any]
LARGEST = 1e30


class Item(NamedTuple):
    """An ad ready to publish: encoded once, then passed on as bytes."""

    key: str
    body: bytes
    digest: str = ""


def digest_of(ad: Ad) -> str:
    """A short fingerprint that does not depend on the order of attributes."""
    return hashlib.blake2b(msgspec.json.encode(ad, order="sorted"), digest_size=8).hexdigest()


def project(ad: Ad, names: Sequence[str]) -> Ad:
    """Only these attributes, in any letter case, with the text of their expressions. No names means all."""
    wanted = {name.lower().removesuffix("_expr") for name in names}
    return (
        {name: v for name, v in ad.items() if name.lower().removesuffix("_expr") in wanted} if names else ad
    )


def number(ad: Ad, name: str, otherwise: str = "") -> float | None:
    """The first of these attributes that holds a number of a size that sums and products can bear."""
    value = ad.get(name)
    if (type(value) is int or type(value) is float) and -LARGEST < value < LARGEST:
        return value
    return number(ad, otherwise) if otherwise else None


def amount(ad: Ad, name: str) -> float | None:
    """A number of things, of bytes or of seconds, which cannot be below 0."""
    value = ad.get(name)
    return value if (type(value) is int or type(value) is float) and 0 <= value < LARGEST else None


def unusable(ad: Ad, *names: str) -> str | None:
    """The first of these attributes that the ad has, but not as an amount. A total must not take it for 0."""
    for name in names:
        if amount(ad, name) is None and (name in ad or f"{name}_EXPR" in ad):
            return name
    return None


def date(ad: Ad, name: str, otherwise: str = "") -> float | None:
    """The first of these attributes that holds a time. HTCondor writes 0 for "not yet"."""
    value = ad.get(name)
    if (type(value) is int or type(value) is float) and 0 < value <= LAST_DATE:
        return value
    return date(ad, otherwise) if otherwise else None


def text(ad: Ad, name: str, otherwise: str = "") -> str | None:
    """The first of these attributes that holds a string that is not empty."""
    value = ad.get(name)
    if type(value) is str and value:
        return value
    return text(ad, otherwise) if otherwise else None


def flag(ad: Ad, name: str) -> bool | None:
    """The attribute as HTCondor would test it: numbers count, and a string such as "False" does not."""
    value = ad.get(name)
    return bool(value) if isinstance(value, int | float) else None
