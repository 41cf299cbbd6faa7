"""Takes text off RabbitMQ, which can change no message, and deletes a log only whole."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing

from condorbus.common.bus.base import Bus, Cleaner, Entry, Erasure, Log, NoLogError
from condorbus.common.bus.cursor import read_cursor
from condorbus.common.errors import UnavailableError
from condorbus.common.messages.topics import LOGS, Queue
from condorbus.common.units import iso

from .broker import REPLY_SECONDS

QUEUE_SECONDS = 60
"""How long consumers get to empty their queues."""


def plan_erasure(
    bus: Bus,
    clean: Cleaner,
    queues: Sequence[Queue],
    subscribers: Sequence[str],
    renew: Callable[[Queue], None],
) -> Erasure:
    left = [
        f"messages that may have it wait in the queue {queue.name}; run its consumer"
        for queue in queues
        if not _is_emptied(bus, queue)
    ]
    if count := sum(clean(letter.envelope) is not None for letter in bus.dead_letters()):
        left.append(f"{count} dead letters have it; see `condorbus dead-letters drop`")
    logs = [each for each in LOGS if any(clean(entry.envelope) for entry in _entries(bus, bus.log(each)))]
    losses = [line for each in logs for line in _losses(bus, each, subscribers)]
    # Its connection has the subscribers' locks.
    bus.close()

    def carry_out() -> None:
        for each in logs:
            renew(each)

    return Erasure(carry_out, losses, left)


def _is_emptied(bus: Bus, queue: Queue) -> bool:
    deadline = time.monotonic() + QUEUE_SECONDS
    while (depth := bus.depth(queue)) and depth.messages:
        if not depth.consumers or time.monotonic() > deadline:
            return False
        time.sleep(0.2)
    return True


def _entries(bus: Bus, log: Log) -> Iterator[Entry]:
    """Up to the last that it has now."""
    try:
        at, end = -1, log.last().offset
    except NoLogError:
        return
    with closing(log.read(log.first().offset)) as reader:
        heard_at = time.monotonic()
        while at < end:
            if entry := reader.get():
                at = entry.offset
                yield entry
                heard_at = time.monotonic()
            elif time.monotonic() - heard_at > REPLY_SECONDS:
                raise UnavailableError(f"the log {log.name} gives no more")
            else:
                bus.wait(0.1)


def _losses(bus: Bus, queue: Queue, subscribers: Sequence[str]) -> Iterator[str]:
    log = bus.log(queue)
    first, last = log.first(), log.last()
    yield (
        f"The log {log.name} has that text, and RabbitMQ deletes a log only whole: all pools' records from"
        f" {iso(first.at)} to {iso(last.at)}. The store keeps its own."
    )
    for name in subscribers:
        if (bookmark := bus.bookmark(name)) is None:
            yield f"  {name} is running, and if it reads this log, loses what it has yet to read."
        elif place := read_cursor(bookmark.load() or "").get(queue.name):
            is_through = place.is_read and place.offset == last.offset
            what = "has read all of it" if is_through else f"loses the records since {iso(place.at)}"
            yield f"  {name} {what}."
    yield (
        "  Every subscriber of this log gets MissedError, and goes on once its position is moved. For those with"
        " an account of their own, see the queues `*.PLACE` in `rabbitmqctl list_queues`."
    )
