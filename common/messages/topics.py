"""Routing keys, and the queues that are bound to them."""

import re
import uuid
from functools import lru_cache
from typing import NamedTuple

import msgspec

from condorbus.common.errors import RejectedError, UsageError
from condorbus.common.units import MIB

STREAMS = ("snapshot", "change", "record", "summary", "hostmap", "event")
SUBSCRIBER = "sub."
ABANDONED_SECONDS = 7 * 86400


class Topic(NamedTuple):
    stream: str
    pool: str
    kind: str

    @classmethod
    def parse(cls, routing_key: str) -> "Topic":
        words = routing_key.split(".")
        if len(words) != 3:
            raise RejectedError(f"the routing key {routing_key!r} is not STREAM.POOL.KIND")
        return cls(*words)

    def __str__(self) -> str:
        return ".".join(self)


class Queue(msgspec.Struct, frozen=True):
    """A queue's name within the namespace, and its arguments. A broker lets none of these change."""

    name: str
    bindings: tuple[str, ...]
    max_bytes: int
    refuses: bool = False
    """When full, refuse new messages instead of dropping the oldest."""
    shared: bool = False
    """Read by any number of consumers at once."""
    temporary: bool = False
    """Deleted when its reader leaves."""

    @property
    def expires(self) -> bool:
        """RabbitMQ deletes it when nobody has read it for `ABANDONED_SECONDS`."""
        return self.name.startswith(SUBSCRIBER)

    def takes(self, routing_key: str) -> bool:
        return any(matches(pattern, routing_key) for pattern in self.bindings)


# A gap is reported only once, so it travels with the records, where nothing is dropped.
RECORDS = Queue("v1.records", ("record.#", "event.*.gap"), 2048 * MIB, refuses=True, shared=True)
LIVE = Queue(
    "v1.live", ("snapshot.#", "change.#", "event.*.poll", "event.*.check", "event.*.expiry"), 1024 * MIB
)
HOSTMAP = Queue("v1.hostmap", ("snapshot.*.schedd",), 64 * MIB)
SUMMARY = Queue(
    "v1.summary",
    ("snapshot.*.slot", "snapshot.*.schedd", "snapshot.*.job", "snapshot.*.accounting", "event.*.poll"),
    512 * MIB,
)
DEAD = Queue("v1.dead", (), 1024 * MIB, refuses=True, shared=True)
QUEUES = (RECORDS, LIVE, HOSTMAP, SUMMARY, DEAD)
OWNER = Queue("v1.owner", (), MIB, shared=True)
"""Its one message names the store that the other queues belong to."""


def subscriber_queue(patterns: tuple[str, ...], name: str | None = None) -> Queue:
    """Without a name, it leaves with its reader."""
    if name is None:
        return Queue(f"tail.{uuid.uuid4().hex}", patterns, 64 * MIB, temporary=True)
    if not re.fullmatch(r"[a-z0-9_.-]{1,100}", name):
        raise UsageError(f"the subscriber's name {name!r} must be 1 to 100 of a-z, 0-9, _, . and -")
    return Queue(SUBSCRIBER + name, patterns, 256 * MIB)


@lru_cache(maxsize=4096)
def matches(pattern: str, routing_key: str) -> bool:
    """AMQP topic matching: `*` is one word and `#` is any number of words, none included."""
    words = routing_key.split(".")
    reached = {0}
    for part in pattern.split("."):
        if part == "#":
            reached = set(range(min(reached), len(words) + 1))
        else:
            reached = {at + 1 for at in reached if at < len(words) and part in ("*", words[at])}
        if not reached:
            return False
    return len(words) in reached


def check_pattern(pattern: str) -> None:
    """Refuse a pattern that no message can ever match."""
    words = pattern.split(".")
    fixed = [word for word in words if word != "#"]
    well_formed = all(re.fullmatch(r"[a-z0-9_-]+|\*|#", word) for word in words) and len(pattern) < 256
    if not well_formed or len(fixed) > 3 or (len(fixed) == len(words) != 3):
        raise UsageError(
            f"the pattern {pattern!r} can match nothing: keys are STREAM.POOL.KIND, as in 'snapshot.*.slot'"
        )
    # Three words leave nothing for a `#` before them.
    stream = fixed[0] if len(fixed) == 3 else words[0]
    if stream not in (*STREAMS, "*", "#"):
        raise UsageError(f"there is no stream {stream!r}; choose from {', '.join(STREAMS)}")
