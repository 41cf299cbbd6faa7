"""Progress on standard error: a bar in a terminal, and a line now and then elsewhere."""

import sys
import time
from typing import Self

from condorbus.common.controls import printable

from .printing import say

LINE_SECONDS = 5


class Progress:
    def __init__(self, name: str, total: int | None) -> None:
        from rich import progress
        from rich.console import Console

        self._name = name
        self._total = total
        self._next_line = time.monotonic() + LINE_SECONDS
        self._bar = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TextColumn("{task.fields[ads]} ads"),
            progress.TimeRemainingColumn(),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
        )
        self._task = self._bar.add_task(printable(name), total=total, ads=0)
        # A pipe has no known length, and its reader may be waiting for the keyboard.
        self._shown = sys.stderr.isatty() and total is not None

    def __enter__(self) -> Self:
        if self._shown:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._shown:
            self._bar.stop()

    def update(self, ads: int, done: int) -> None:
        if self._shown:
            self._bar.update(self._task, completed=done, ads=ads)
        elif time.monotonic() > self._next_line:
            self._next_line = time.monotonic() + LINE_SECONDS
            say(f"{self._name}: {ads} ads" + (f", {done / self._total:.0%}" if self._total else ""))
