"""What a store that is being written does by itself: it has its blocks sealed, checks its checksums, and mends."""

import logging
import math
import random
import sqlite3
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from condorbus.common.errors import UnavailableError
from condorbus.common.system.database import DamagedError, Database
from condorbus.common.units import MIB

from . import damage, sealing
from .rebuilding import rebuild

log = logging.getLogger(__name__)
SECONDS = 60
CHECK_BYTES = 8 * MIB
"""In each turn."""


class Upkeep:
    """A process of its own seals, so that it has a core of its own and gives its memory back."""

    def __init__(self, database: Database, folder: Path) -> None:
        self._database, self._folder = database, folder
        self._lock = threading.Lock()
        self._sealer: subprocess.Popen[str] | None = None
        self._written, self._looked_at = 0, time.monotonic()
        self._checked: int | None = None
        self._mend_after = 0.0

    @contextmanager
    def mending(self) -> Iterator[None]:
        """If SQLite's own tables turn out to be damaged, they are rebuilt before the error is raised."""
        try:
            yield
        except DamagedError as error:
            if not isinstance(error.__cause__, sqlite3.DatabaseError):
                raise
            if (began := time.monotonic()) < self._mend_after:
                raise DamagedError(f"{error}; run `condorbus verify --store`") from None
            self._mend_after = math.inf
            try:
                rebuild(self._database, self._folder)
            except UnavailableError as failure:
                raise DamagedError(f"{error}. Its tables could not be rebuilt: {failure}") from None
            finally:
                # On a failing disk this would otherwise be all that it does.
                self._mend_after = began + 10 * (time.monotonic() - began)
            raise DamagedError(
                f"{error}. Its tables have been rebuilt, so the same command now works"
            ) from None

    def after_writing(self, documents: int) -> None:
        """A writer that is far ahead of the sealing waits for it."""
        with self._lock:
            self._written += documents
            is_bulk, is_time = self._written >= sealing.FULL, time.monotonic() - self._looked_at >= SECONDS
            if self._is_sealing(wait=self._written >= 3 * sealing.FULL) or not (is_bulk or is_time):
                return
            self._written, self._looked_at = 0, time.monotonic()
            try:
                with self.mending():
                    self._start(sealing.FULL if is_bulk else sealing.SOON)
                    if not is_bulk:
                        self._check_some()
            except (UnavailableError, OSError) as error:
                log.warning("%s", error)

    def _check_some(self) -> None:
        """It begins anywhere, so that short runs cover the store between them."""
        if self._checked is None:
            numbers = self._database.read("SELECT number FROM segments") or [(0,)]
            self._checked = random.choice(numbers)[0] - 1
        read, start = 0, self._checked
        for after in (start, 0):
            for segment, size in damage.check(self._database, self._folder, after):
                self._checked = segment.number
                if (read := read + size) >= CHECK_BYTES or after < start <= segment.number:
                    return

    def catch_up(self, *, everything: bool) -> None:
        """In this process. Records that cannot be sealed now are safe in their blocks."""
        self.finish(wait=True)
        try:
            with self.mending():
                if self._is_due(least := 1 if everything else sealing.SOON):
                    sealing.seal(self._database, self._folder, least)
                if not everything:
                    self._check_some()
        except (UnavailableError, OSError) as error:
            log.warning("%s", error)

    def finish(self, *, wait: bool) -> None:
        with self._lock:
            if self._sealer and not wait:
                self._sealer.terminate()
            self._is_sealing(wait=True)

    def _is_due(self, least: int) -> bool:
        return bool(
            sealing.due(self._database, least) or self._database.read("SELECT 1 FROM retired LIMIT 1")
        )

    def _start(self, least: int) -> None:
        if self._is_due(least):
            command = [sys.executable, "-P", "-m", __package__ or "", str(self._folder.parent), str(least)]
            self._sealer = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
            )

    def _is_sealing(self, *, wait: bool) -> bool:
        if self._sealer and (wait or self._sealer.poll() is not None):
            _, said = self._sealer.communicate()
            if said and self._sealer.returncode >= 0:
                log.warning("%s", said.strip().splitlines()[-1])
            self._sealer = None
        return self._sealer is not None
