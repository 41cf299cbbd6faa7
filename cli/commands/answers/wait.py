"""`wait`."""

import logging
import time
from typing import Annotated

import typer

from condorbus.cli.options import Options, Output, Where, command
from condorbus.cli.output.printing import is_terminal, say
from condorbus.cli.output.results import print_rows
from condorbus.common.errors import CondorbusError, UsageError
from condorbus.common.units import parse_duration
from condorbus.consumers.engine.tables import Table
from condorbus.consumers.subscribers.waiting.choice import Choice
from condorbus.consumers.subscribers.waiting.ending import Verdict
from condorbus.consumers.subscribers.waiting.jobs import Jobs
from condorbus.consumers.subscribers.waiting.waiter import Waiter

LINE_SECONDS = 3
CAUSES = 3
_STATUSES = {"succeeded": 0, "failed": 1, "unknown": 3}
_STATES = ("succeeded", "failed", "removed", "running", "idle", "held")


@command("wait")
def wait(
    options: Options,
    ids: Annotated[
        list[str] | None,
        typer.Argument(metavar="JOB", help="A cluster or DAG such as 1234, or a job: 1234.5."),
    ] = None,
    where: Where = None,
    schedd: Annotated[str, typer.Option(metavar="NAME", help="Only the jobs of this schedd.")] = "",
    give_up: Annotated[
        str | None, typer.Option(metavar="S", help="Exit 3 after this long, such as 12h.")
    ] = None,
    output: Output = None,
) -> None:
    """Wait for jobs to end. Exits 0 if all succeeded, 1 if not, and 3 if it gave up or cannot tell."""
    config = options.load()
    # A log that is younger than the replay lacks nothing.
    logging.getLogger("condorbus.common.bus.track").setLevel(logging.ERROR)
    choice = Choice(tuple(ids or ()), tuple(where or ()), schedd, tuple(options.chosen_pools(config)))
    waiter = Waiter(config, choice, None if give_up is None else parse_duration(give_up))
    lines = _Lines(waiter.wait.jobs)
    try:
        verdict = waiter.follow(lines.show) or Verdict("unknown", f"gave up after {give_up}")
    except UsageError:
        raise
    except CondorbusError as error:
        verdict = Verdict("unknown", str(error))
    if verdict.result == "refused":
        raise UsageError(verdict.why)
    states = waiter.wait.jobs.progress.states
    row = (verdict.result, *(states[name] for name in _STATES), verdict.why)
    if verdict.why and not is_terminal():
        say(f"condorbus: {verdict.why}")
    print_rows(output, [Table("", ("result", *_STATES, "why"), [row])])
    raise typer.Exit(_STATUSES[verdict.result])


class _Lines:
    """A line of progress for each change, but not too many."""

    def __init__(self, jobs: Jobs) -> None:
        self._jobs = jobs
        self._last, self._next_at = "", 0.0

    def show(self) -> None:
        if self._jobs.clusters and time.monotonic() >= self._next_at and (line := self._line()) != self._last:
            say(line)
            self._last, self._next_at = line, time.monotonic() + LINE_SECONDS

    def _line(self) -> str:
        progress = self._jobs.progress
        states = progress.states
        done = states.total() - states["running"] - states["idle"] - states["held"]
        bad = f" ({count} not successfully)" if (count := done - states["succeeded"]) else ""
        line = f"{done} done{bad}, {states['running']} running, {states['idle']} idle, {states['held']} held"
        line += f", {progress.unseen} to come" if progress.unseen else ""
        return "; ".join(
            [line, *(f"{count} held: {cause}" for cause, count in progress.holds.most_common(CAUSES))]
        )
