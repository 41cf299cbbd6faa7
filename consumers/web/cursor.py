"""The parameter `after`: where the next page of a query begins, however the rows before it have changed."""

import base64
import re
import zlib
from contextlib import suppress
from typing import Annotated, Any, NamedTuple

import msgspec

from condorbus.common.errors import UsageError
from condorbus.consumers.engine.question import MAX_ROWS
from condorbus.consumers.reports.query.options import QueryOptions

MAX_BYTES = 1500
"""Of a sort key. An address with a longer one might not pass a proxy."""
_CHANGING = re.compile(r"\b((time|random)\s*\(|currenttime\b|now\b)", re.IGNORECASE)


class Cursor(NamedTuple):
    rows: Annotated[int, msgspec.Meta(ge=0, le=MAX_ROWS)] = 0
    """How many came before, on the earlier pages."""
    key: tuple[Any, ...] = ()
    """The sort key of the last of them. Without one, that many rows are skipped."""

    @classmethod
    def of(cls, text: str, question: QueryOptions) -> "Cursor":
        """Raises UsageError."""
        if not text:
            return cls()
        with suppress(ValueError, RecursionError, msgspec.DecodeError):
            packed = base64.urlsafe_b64decode(f"{text}==")
            if packed[:4] == _checksum(packed[4:], question):
                return cls(*msgspec.json.decode(packed[4:], type=cls))
        raise UsageError("after is wrong: take it as it is from the `next` of a query with the same order")

    def text(self, question: QueryOptions) -> str:
        """A key that is too long is left out, and so is one that will be another at the next request."""
        body = msgspec.json.encode(self)
        if len(body) > MAX_BYTES or _CHANGING.search(" ".join(_order(question))):
            body = msgspec.json.encode(self._replace(key=()))
        return base64.urlsafe_b64encode(_checksum(body, question) + body).decode().rstrip("=")


def _order(question: QueryOptions) -> list[str]:
    return [question.kind, *question.by, "", *(question.sort or question.show[:1])]


def _checksum(body: bytes, question: QueryOptions) -> bytes:
    return zlib.crc32(repr(_order(question)).encode() + body).to_bytes(4)
