"""The one message format, and its encoding on the wire."""

import sys
from typing import NamedTuple

import msgspec

from .ads import LAST_DATE, Ad
from .errors import RejectedError
from .topics import MIB, Topic

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

VERSION = 1
MAX_BODY_BYTES = 32 * MIB


class Message(msgspec.Struct, kw_only=True):
    """One batch. `docs/messages.md` gives each field's meaning."""

    version: int = VERSION
    stream: str = ""
    pool: str
    kind: str
    origin: str = ""
    producer_id: str = ""
    seq: int = 0
    source: str = ""
    scope: str = ""
    observed_at: float
    snapshot_id: str = ""
    batch: int = 0
    batches: int | None = None
    complete: bool = True
    young_since: float | None = None
    lean: bool = False
    imported: bool = False
    replace: bool = False
    collectors: list[str] = []
    schedds: list[str] = []
    ads: list[Ad] = []
    keys: list[str] = []
    digests: list[str] = []
    gone: list[str] = []

    @property
    def topic(self) -> Topic:
        return Topic(self.stream, self.pool, self.kind)


class Envelope(NamedTuple):
    """A message as a bus carries it."""

    routing_key: str
    body: bytes
    encoding: str = "utf-8"


class _Versioned(msgspec.Struct):
    version: int


_MESSAGES = msgspec.json.Decoder(Message)
_VERSIONS = msgspec.json.Decoder(_Versioned)


def encode(message: Message, *, compress: bool = True) -> Envelope:
    body = msgspec.json.encode(message)
    if compress:
        return Envelope(str(message.topic), zstd.compress(body, level=1), "zstd")
    return Envelope(str(message.topic), body)


def decode(envelope: Envelope) -> Message:
    """Raises RejectedError for anything but a sound message of this version."""
    topic = Topic.parse(envelope.routing_key)
    body = _decompress(envelope.body) if envelope.encoding == "zstd" else envelope.body
    try:
        version = _VERSIONS.decode(body).version
        if version != VERSION:
            raise RejectedError(f"the message has version {version}; this release reads version {VERSION}")
        message = _MESSAGES.decode(body)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise RejectedError(f"the body is not a condorbus message: {error}") from error
    message.stream = message.stream or topic.stream
    if message.topic != topic:
        raise RejectedError(f"the body says {message.topic} but the routing key says {topic}")
    if len(message.keys) != len(message.ads) or len(message.digests) not in (0, len(message.ads)):
        raise RejectedError("the message does not have one key for each ad")
    if not 0 <= message.observed_at <= LAST_DATE:
        raise RejectedError(f"observed_at is {message.observed_at}, which is not a time in epoch seconds")
    return message


def _decompress(body: bytes) -> bytes:
    decompressor = zstd.ZstdDecompressor()
    try:
        plain = decompressor.decompress(body, MAX_BODY_BYTES + 1)
    except zstd.ZstdError as error:
        raise RejectedError(f"the body is not valid zstd: {error}") from error
    if len(plain) > MAX_BODY_BYTES:
        raise RejectedError(f"the body unpacks to more than {MAX_BODY_BYTES // MIB} MiB")
    return plain
