"""`tail`."""

import sys
import threading
from contextlib import suppress
from datetime import tzinfo
from typing import Annotated

import typer

from condorbus.cli.options import Options, Where, command
from condorbus.cli.output.printing import is_terminal, print_json
from condorbus.common.ads.derived import job_id
from condorbus.common.ads.jobevents import JOB_EVENT
from condorbus.common.ads.jobs import schedd_name
from condorbus.common.ads.measures import DATE
from condorbus.common.ads.readable import readable
from condorbus.common.ads.values import Ad, text
from condorbus.common.controls import printable
from condorbus.common.errors import StoppedError
from condorbus.common.messages.message import Message
from condorbus.common.messages.patterns import check_pattern
from condorbus.common.units import parse_time
from condorbus.consumers.reports.why.timeline import exit_of
from condorbus.consumers.runtime.runner import Handler
from condorbus.consumers.service.supervisor import running
from condorbus.consumers.subscribers.messagefilter import MessageFilter, message_filter


@command("tail")
def tail(
    options: Options,
    pattern: Annotated[
        str,
        typer.Argument(
            metavar="PATTERN", help="STREAM.POOL.KIND; * is one word and # any number. Default: #."
        ),
    ] = "#",
    where: Where = None,
    since: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="Begin with the records that were published since then."),
    ] = None,
    count: Annotated[int | None, typer.Option(min=1, metavar="N", help="Exit after N messages.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="JSON lines in a terminal too.")] = False,
) -> None:
    """Follow a topic: JSON lines in a pipe, a line for each message or job event in a terminal."""
    check_pattern(pattern)
    config = options.load()
    start = None if since is None else parse_time(since, zone=config.zone)
    chosen = message_filter([pattern], where or (), config)
    with suppress(StoppedError), running(config, only_listens=True) as pipeline:
        pipeline.listen(
            (pattern,),
            _Printer(pipeline.stop, chosen, count, as_json or not is_terminal(), config.zone),
            start,
        )
        pipeline.wait()


class _Printer(Handler):
    def __init__(
        self, stop: threading.Event, chosen: MessageFilter, count: int | None, as_json: bool, zone: tzinfo
    ) -> None:
        self._zone = zone
        self._stop = stop
        self._filter = chosen
        self._left = count
        self._as_json = as_json

    def handle(self, message: Message) -> None:
        if kept := self._filter.apply(message):
            self._print(kept)

    def _print(self, message: Message) -> None:
        if self._as_json:
            print_json(message)
        else:
            events = (_of_event(row, self._zone) for row in message.ads)
            for line in events if message.kind == JOB_EVENT else [_of_message(message, self._zone)]:
                print(printable(line))
        sys.stdout.flush()
        if self._left is not None:
            self._left -= 1
            if self._left == 0:
                self._stop.set()


def _of_message(message: Message, zone: tzinfo) -> str:
    size = f"{len(message.ads):5} ads" + (f", {len(message.gone)} gone" if message.gone else "")
    remark = "" if message.complete else " (incomplete)"
    when = readable(message.observed_at, DATE, zone)
    return f"{when}  {message.topic!s:32} {size}{remark}  {' '.join(message.keys[:1])}"


def _of_event(row: Ad, zone: tzinfo) -> str:
    detail = text(row, "HoldReason", "RemoveReason") or exit_of(row) or text(row, "RemoteHost")
    when, job = readable(row.get("time"), DATE, zone), f"{job_id(row)} on {schedd_name(row)}"
    return f"{when}  {row.get('event')!s:9}  {job}  {row.get('Owner')}  {detail or ''}".rstrip()
