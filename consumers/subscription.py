"""The API for subscribers: a loop over messages, which are acknowledged as the loop goes on."""

import os
import weakref
from typing import Self

from condorbus.common.config import loading
from condorbus.common.config.settings import Config
from condorbus.common.errors import UsageError
from condorbus.common.messages.message import Message
from condorbus.common.messages.topics import check_pattern, subscriber_queue

from .receiver import Reader

Path = str | os.PathLike[str]


def subscribe(
    *patterns: str,
    name: str | None = None,
    whole: bool = False,
    timeout: float | None = None,
    broker: str | None = None,
    namespace: str | None = None,
    data_dir: Path | None = None,
    config: Path | Config | None = None,
) -> "Subscription":
    """Follow the topics that match any of the patterns, such as `snapshot.*.job`, from when this returns.

    With a `name`, messages wait in a durable queue while the program is not running. With `whole`, the
    batches of a snapshot come as one message. With a `timeout`, the loop ends after that many seconds without
    a message, and an outage that lasts as long raises UnavailableError; without one, both are waited out.

    The other arguments are the command's options of those names, and the `CONDORBUS_*` variables apply. A
    `Config` is taken as it is. Raises UsageError for a wrong argument, and AccessDeniedError for a wrong login.
    """
    if not patterns:
        raise UsageError("subscribe needs a pattern, such as 'snapshot.*.slot'")
    for pattern in patterns:
        check_pattern(pattern)
    if timeout is not None and not timeout > 0:
        raise UsageError(f"the timeout is {timeout}; give seconds above 0, or None")
    queue = subscriber_queue(patterns, name)
    if not isinstance(config, Config):
        given = {"broker": broker, "namespace": namespace, "data_dir": data_dir, "config": config}
        config = loading.load({key: os.fspath(value) for key, value in given.items() if value is not None})
    elif broker or namespace or data_dir:
        raise UsageError("a Config already has its broker, namespace and data_dir")
    return Subscription(Reader(config, queue, whole, timeout))


class Subscription:
    """An iterator of messages, made by `subscribe`. One thread reads it, and any may close it.

    A message is acknowledged when the next is asked for, or when a `with` block ends without an exception.
    Until then a named subscriber gets it again after a crash or an outage.
    """

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._close = weakref.finalize(self, reader.close)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Message:
        self.ack()
        if (message := self._reader.get()) is None:
            raise StopIteration
        return message

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        if error is None:
            self.ack()
        self.close()

    def ack(self) -> None:
        """The work on the last message is done."""
        self._reader.settle()

    def reject(self, reason: str) -> None:
        """The last message can never be used. That of a named subscriber goes to the dead letters."""
        self._reader.settle(reason or "its subscriber rejected it")

    def close(self) -> None:
        """Ends the loop, and acknowledges nothing."""
        self._close()
