"""Routing keys, and the queues that are bound to them."""

import re
import uuid
from functools import lru_cache
from typing import NamedTuple

import msgspec

from condorbus.common.ads.kinds import KINDS
from condorbus.common.errors import RejectedError, UsageError
from condorbus.common.units import MIB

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
    """Deleted when its reader leaves, or soon after it was killed."""
    expires: bool = False
    """RabbitMQ deletes it when nobody has read it for `ABANDONED_SECONDS`."""
    former: tuple[str, ...] = ()
    """Bindings that are taken away. What came by them is still delivered."""

    def takes(self, routing_key: str) -> bool:
        return any(matches(pattern, routing_key) for pattern in self.bindings + self.former)


# Gaps, counts and new names travel behind the records that they are about.
RECORDS = Queue(
    "v1.records",
    ("record.#", "event.*.gap", "event.*.count", "event.*.rename"),
    2048 * MIB,
    refuses=True,
    shared=True,
)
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
SUBSCRIBERS = Queue("v1.subscribers", (), MIB, shared=True)
"""On RabbitMQ, its one message lists the named subscribers, since the broker tells no client of its queues."""
# Finished jobs have a log to themselves, so that no other kind can push them out.
HISTORY_LOG = Queue("v1.log.history", ("record.*.history",), 1536 * MIB)
OTHER_LOG = Queue(
    "v1.log.other",
    tuple(f"record.*.{name}" for name, kind in KINDS.items() if kind.record and name != "history"),
    512 * MIB,
)
LOGS = (HISTORY_LOG, OTHER_LOG)
LOG_BYTES = sum(each.max_bytes for each in LOGS)


def share_of(log: Queue, size: int) -> int:
    """This log's bytes, if all together have `size`."""
    return size * log.max_bytes // LOG_BYTES


def refill_queue(pool: str, shard: int) -> Queue:
    """Requests for one producer. They are repeated until they are met, so the oldest may be dropped."""
    return Queue(f"v1.refill.{pool}.{shard}", (f"event.{pool}.refill",), MIB, shared=True)


def subscriber_queue(patterns: tuple[str, ...], name: str | None = None) -> Queue:
    """Without a name, it leaves with its reader."""
    if name is None:
        return Queue(f"tail.{uuid.uuid4().hex}", patterns, 64 * MIB, temporary=True)
    if not re.fullmatch(r"[a-z0-9_.-]{1,100}", name):
        raise UsageError(f"the subscriber's name {name!r} must be 1 to 100 of a-z, 0-9, _, . and -")
    return Queue(f"sub.{name}", patterns, 256 * MIB, expires=True)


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
