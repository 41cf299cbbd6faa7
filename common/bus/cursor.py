"""A reader's place in each log, and the text that stands for them all."""

import base64
import hashlib
from collections.abc import Mapping
from typing import Annotated, Self

import msgspec

from condorbus.common.errors import UsageError
from condorbus.common.units import LAST_DATE

from .base import Entry


class Place(msgspec.Struct, frozen=True, array_like=True):
    """At an entry or just after it. Without an `offset`, at the first entry from the time `at` on."""

    at: Annotated[int, msgspec.Meta(ge=0, le=LAST_DATE)]
    offset: Annotated[int, msgspec.Meta(ge=0, le=1 << 62)] | None = None
    digest: bytes = b""
    """Of the entry. A log that was made anew has the same offsets, so this says which log is meant."""
    is_read: bool = False

    @classmethod
    def of(cls, entry: Entry, *, is_read: bool) -> Self:
        digest = hashlib.blake2b(entry.envelope.body, digest_size=8).digest()
        return cls(int(entry.at), entry.offset, digest, is_read)


def write_cursor(places: Mapping[str, Place]) -> str:
    return base64.urlsafe_b64encode(msgspec.msgpack.encode(places)).decode().rstrip("=") if places else ""


def read_cursor(cursor: str) -> dict[str, Place]:
    """Raises UsageError."""
    try:
        return msgspec.msgpack.decode(base64.urlsafe_b64decode(f"{cursor}=="), type=dict[str, Place])
    except (ValueError, msgspec.DecodeError) as error:
        raise UsageError(f"{cursor!r:.200} is not a cursor; give the `cursor` of a message") from error
