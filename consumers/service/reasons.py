"""Keeps each pool's standing reasons current, as a part of the summary role.

A process of its own works them out, so that it holds up no message and gives its memory back.
"""

import atexit
import logging
import os
import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from typing import IO, NamedTuple

import msgspec

from condorbus.common.bus.publisher import Publisher
from condorbus.common.config.settings import Config
from condorbus.common.errors import CondorbusError
from condorbus.common.messages.message import Message
from condorbus.common.system import interpreter
from condorbus.consumers.store import Store, latest, open_store
from condorbus.consumers.summaries.standing import KIND, LONGEST_SECONDS, Standing
from condorbus.consumers.summaries.summariser import Summariser, keyed_rows, summary_puts

log = logging.getLogger(__name__)
FIRST_SECONDS = 15
"""After the first poll of jobs, for the indexer to store their whole ads."""
SHORTEST_SECONDS = 60
REST = 10
"""A renewal begins after so many times as long as the last one took."""


class _Renewal(NamedTuple):
    process: subprocess.Popen[bytes]
    output: IO[bytes]
    began: float


class Explainer(Summariser):
    """Only the summariser that gets the messages renews them, and only for the pools whose jobs are polled."""

    def __init__(self, config: Config, store: Store, publisher: Publisher) -> None:
        super().__init__(config, store, publisher)
        self._config = config
        self._polled: set[str] = set()
        self._due_at = 0.0
        self._renewal: _Renewal | None = None
        atexit.register(self._abandon)

    def handle(self, message: Message) -> None:
        super().handle(message)
        if (message.stream, message.kind, message.imported) == ("snapshot", "job", False):
            self._polled.add(message.pool)
            self._due_at = self._due_at or time.monotonic() + FIRST_SECONDS * self._config.pace

    def tick(self, is_caught_up: Callable[[], bool], *, is_last: bool = False) -> None:
        now = time.monotonic()
        if (renewal := self._renewal) is None:
            if self._polled and now >= self._due_at and not is_last:
                self._renewal, self._polled = _begin(self._config, sorted(self._polled)), set()
        elif renewal.process.poll() is not None:
            self._keep(renewal)
            self._due_at = renewal.began + min(
                LONGEST_SECONDS, max(SHORTEST_SECONDS * self._config.pace, REST * (now - renewal.began))
            )
            self._abandon()

    def _keep(self, renewal: _Renewal) -> None:
        renewal.output.seek(0)
        if renewal.process.returncode:
            said = renewal.output.read().decode(errors="replace").strip().rpartition("\n")[2]
            log.warning("the reasons why jobs wait were not renewed: %s", said or "its process was killed")
            return
        for pool, found in msgspec.json.decode(
            renewal.output.readlines()[-1], type=dict[str, Standing]
        ).items():
            when, complete = found.observed_at, found.is_complete
            header = Message(
                stream="summary",
                pool=pool,
                kind=KIND,
                origin=self._config.origin,
                observed_at=when,
                complete=complete,
            )
            puts = summary_puts(self._store, header, rows := found.summary_rows())
            self._store.write([*puts, latest.put(KIND, pool, KIND, when, found)])
            self._publisher.publish_rows(header, keyed_rows(header, rows))

    def _abandon(self) -> None:
        if self._renewal:
            (process, output, _), self._renewal = self._renewal, None
            process.kill()
            process.wait()
            output.close()


def _begin(config: Config, pools: list[str]) -> _Renewal:
    """The config has passwords, so it is no argument."""
    output = tempfile.TemporaryFile()  # noqa: SIM115
    with tempfile.TemporaryFile() as given:
        pickle.dump((config, pools), given)
        given.seek(0)
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__], stdin=given, stdout=output, stderr=output
        )
    return _Renewal(process, output, time.monotonic())


def _work(config: Config, pools: list[str]) -> None:
    from condorbus.consumers.engine.dataset import Dataset
    from condorbus.consumers.reports.why.standing import worked_out

    os.nice(10)
    interpreter.tune()
    try:
        with closing(open_store(config)) as store:
            sys.stdout.buffer.write(msgspec.json.encode(worked_out(Dataset(config, store, None, pools))))
    except CondorbusError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    _work(*pickle.load(sys.stdin.buffer))
