"""What the schedule runs, and what all sources share."""

import threading
from abc import ABC, abstractmethod
from typing import NamedTuple

from condorbus.common.bus.publisher import Publisher
from condorbus.common.config.settings import Config
from condorbus.common.messages.events import Poll
from condorbus.common.messages.message import Message
from condorbus.producers.htcondor.workers import Workers
from condorbus.producers.memory.clock import Clock
from condorbus.producers.memory.state import State
from condorbus.producers.memory.witness import Witnesses


class Context(NamedTuple):
    config: Config
    publisher: Publisher
    workers: Workers
    state: State
    clock: Clock
    witnesses: Witnesses
    stop: threading.Event


class Source(ABC):
    """One kind of ad from one daemon, or from one pool's collectors."""

    def __init__(self, context: Context, pool: str, kind: str, interval: float, scope: str = "") -> None:
        self.context = context
        self.pool = pool
        self.kind = kind
        self.interval = interval
        self.scope = scope
        self.name = "/".join(filter(None, (pool, kind, scope)))

    @abstractmethod
    def poll(self, observed_at: float, report: Poll) -> None:
        """Read and publish, filling in `report` on the way. Raises CondorbusError on failure."""

    def header(self, stream: str, observed_at: float) -> Message:
        return Message(
            stream=stream, pool=self.pool, kind=self.kind, scope=self.scope, observed_at=observed_at
        )

    def take_over(self) -> None:
        """Another producer has been polling the pool."""
        return

    def has_news(self) -> bool:
        """Whether a look that costs the daemon nothing shows that a poll would find something."""
        return False

    def schedds(self) -> list[str]:
        """For the sources whose consumers need to know: all schedds that are read under this pool."""
        return []
