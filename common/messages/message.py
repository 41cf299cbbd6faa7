"""The one message format, and its encoding on the wire."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import groupby
from typing import Any, NamedTuple

import msgspec

from condorbus.common.ads.values import Ad
from condorbus.common.errors import RejectedError
from condorbus.common.system.compression import zstd
from condorbus.common.system.jsonsize import MAX_VALUES, count_values
from condorbus.common.units import LAST_DATE, MIB

from .topics import Topic

VERSION = 1
# Each limit lies above all that conversion lets through, so a producer's message is never refused.
MAX_BODY_BYTES = 16 * MIB
MAX_ADS = 50_000
MAX_ATTRIBUTES = 100_000
MAX_DEPTH = 64
MAX_STRING = MIB
_START = b'{"version":'


class Message(msgspec.Struct, kw_only=True):
    """One batch of ads or rows."""

    version: int = VERSION
    stream: str = ""
    """With `pool` and `kind`, as in the routing key."""
    pool: str
    kind: str
    origin: str = ""
    """The label of the producer's site."""
    producer_id: str = ""
    """Names one run of a producer."""
    seq: int = 0
    """That run's count for this routing key, from 1. A hole shows that messages were shed."""
    source: str = ""
    """The daemon that answered."""
    scope: str = ""
    """The schedd or startd, for jobs and records."""
    observed_at: float
    """When the poll began, in epoch seconds."""
    snapshot_id: str = ""
    """The same in all batches that belong together."""
    batch: int = 0
    batches: int | None = None
    """How many there are, on the last one."""
    complete: bool = True
    """False when the source may not have told everything. Delete nothing then."""
    young_since: float | None = None
    """When the collector started, if that is less than a warm-up ago."""
    lean: bool = False
    """The ads are in their lean projection."""
    changes_follow: bool = False
    """The whole ads of those that have changed come next, so a consumer may keep the ones it has until then."""
    imported: bool = False
    """The ads come from a file."""
    replace: bool = False
    """These records replace stored ones with the same keys."""
    collectors: list[str] = []
    """The pool's collectors, as configured."""
    collector_host: str = ""
    """The `CollectorHost` of the schedd in `scope`."""
    schedds: list[str] = []
    """With jobs and their polls, all schedds that are read under this pool."""
    factories: list[Ad] = []
    """In each batch of a snapshot of jobs, the clusters that have jobs yet to materialize."""
    ads: list[Ad] = []
    keys: list[str] = []
    """One for each ad."""
    digests: list[str] = []
    """For live ads, a fingerprint of each."""
    gone: list[str] = []
    """In `change`, the keys that have left."""

    @property
    def topic(self) -> Topic:
        return Topic(self.stream, self.pool, self.kind)


def only(message: Message, places: list[int]) -> Message:
    """With just the ads at these places."""
    return msgspec.structs.replace(
        message,
        ads=[message.ads[at] for at in places],
        keys=[message.keys[at] for at in places],
        digests=[message.digests[at] for at in places] if message.digests else [],
    )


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
        return Envelope(str(message.topic), zstd.compress(body, level=3), "zstd")
    return Envelope(str(message.topic), body)


def decode(envelope: Envelope) -> Message:
    """Raises RejectedError for anything but a sound message of this version, within the limits."""
    topic = Topic.parse(envelope.routing_key)
    if len(envelope.body) > MAX_BODY_BYTES:
        raise RejectedError(f"the body is larger than {MAX_BODY_BYTES // MIB} MiB")
    body = _decompress(envelope.body) if envelope.encoding == "zstd" else envelope.body
    # An ordinary batch is too small to hold too many values or too long a string.
    is_large = len(body) > min(2 * MAX_VALUES, MAX_STRING)
    if is_large and count_values(body) > MAX_VALUES:
        raise RejectedError(f"the body has more than {MAX_VALUES:,} values")
    message = _parse(body)
    message.stream = message.stream or topic.stream
    if len(message.ads) > MAX_ADS:
        raise RejectedError(f"the message has more than {MAX_ADS:,} ads")
    _check_shape(message.ads + message.factories)
    if is_large:
        _check_strings(message)
    if message.topic != topic:
        raise RejectedError(f"the body says {message.topic} but the routing key says {topic}")
    if len(message.keys) != len(message.ads) or len(message.digests) not in (0, len(message.ads)):
        raise RejectedError("the message does not have one key for each ad")
    if not 0 <= message.observed_at <= LAST_DATE:
        raise RejectedError(f"observed_at is {message.observed_at}, which is not a time in epoch seconds")
    if message.batch < 0 or (message.batches is not None and message.batch >= message.batches):
        raise RejectedError(f"batch is {message.batch} and batches is {message.batches}; batch counts from 0")
    return message


def join_records(messages: Iterable[Message]) -> Iterator[Message]:
    """Neighbouring batches of one read of records become one message. Any other stays as it is."""

    def read_of(message: Message) -> object:
        if message.stream != "record":
            return object()
        return msgspec.structs.replace(
            message, seq=0, snapshot_id="", batch=0, batches=None, ads=[], keys=[], digests=[]
        )

    for _, (first, *others) in groupby(messages, read_of):
        ads, keys = (
            [item for each in (first, *others) for item in getattr(each, name)] for name in ("ads", "keys")
        )
        yield msgspec.structs.replace(first, ads=ads, keys=keys, digests=[]) if others else first


def _parse(body: bytes) -> Message:
    with _refusing():
        try:
            message = _MESSAGES.decode(body)
        except msgspec.ValidationError:
            # Another version may have other fields, and that is then the cause to name.
            _check_version(_VERSIONS.decode(body).version)
            raise
        # The field has a default for those who build a message, which must not stand in for a missing one.
        _check_version(message.version if body.startswith(_START) else _VERSIONS.decode(body).version)
    return message


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except RecursionError as error:
        raise RejectedError(f"the body is nested more than {MAX_DEPTH} deep") from error
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise RejectedError(f"the body is not a condorbus message: {error}") from error


def _check_version(version: int) -> None:
    if version != VERSION:
        raise RejectedError(f"the message has version {version}; this release reads version {VERSION}")


def _check_shape(ads: list[Ad]) -> None:
    if max(map(len, ads), default=0) > MAX_ATTRIBUTES:
        raise RejectedError(f"an ad has more than {MAX_ATTRIBUTES:,} attributes")
    if any(_is_deeper(ad, MAX_DEPTH) for ad in ads):
        raise RejectedError(f"an ad is nested more than {MAX_DEPTH} deep")


def _is_deeper(container: Any, depth: int) -> bool:
    members = container.values() if type(container) is dict else container
    if depth == 0:
        return bool(members)
    if {list, dict}.isdisjoint(map(type, members)):
        return False
    return any(_is_deeper(each, depth - 1) for each in members if type(each) is list or type(each) is dict)


def _check_strings(message: Message) -> None:
    waiting = list(msgspec.structs.astuple(message))
    while waiting:
        value = waiting.pop()
        if type(value) is str and len(value) > MAX_STRING:
            raise RejectedError(f"the message has a string of more than {MAX_STRING:,} characters")
        if type(value) is dict:
            waiting += (*value, *value.values())
        elif type(value) is list:
            waiting += value


def _decompress(body: bytes) -> bytes:
    decompressor = zstd.ZstdDecompressor()
    try:
        plain = decompressor.decompress(body, MAX_BODY_BYTES + 1)
    except zstd.ZstdError as error:
        raise RejectedError(f"the body is not valid zstd: {error}") from error
    if len(plain) > MAX_BODY_BYTES:
        raise RejectedError(f"the body unpacks to more than {MAX_BODY_BYTES // MIB} MiB")
    if not decompressor.eof or decompressor.unused_data:
        raise RejectedError("the body is not exactly one zstd frame")
    return plain
