"""`backup`, `restore`, and the copying in `init --adopt-queues`."""

import signal
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path
from typing import Annotated

import typer

from condorbus.cli.options import Options, command
from condorbus.cli.output.printing import say
from condorbus.cli.output.progress import Progress
from condorbus.common.config.settings import Config
from condorbus.common.errors import CondorbusError, NotFoundError, UsageError
from condorbus.common.units import iso
from condorbus.consumers.backup.archive import read_archive, replacing, write_archive
from condorbus.consumers.backup.merge import merge
from condorbus.consumers.backup.move import left_behind
from condorbus.consumers.backup.stream import Entry, Stream, stream_of
from condorbus.consumers.health.transfers import Transfer
from condorbus.consumers.store import Store, existing_store, open_store

_PARTS = {
    "records-job_event": "job events",
    "records": "records",
    "samples": "samples",
    "summary": "rows of summaries",
    "events": "pipeline events",
    "hostmap": "hosts",
    "current": "live ads",
}
"""By how their indices' names begin."""


@command("backup")
def backup(
    options: Options,
    file: Annotated[str, typer.Argument(metavar="FILE", help="The file to write; - is standard output.")],
) -> None:
    """Write all that is stored to one compressed file. The service may go on running."""
    config = options.load()
    if options.pools:
        raise UsageError("a backup has all pools; leave out --pool")
    if file == "-" and sys.stdout.isatty():
        raise UsageError("a backup is not for a terminal; give a file or a pipe")
    if file != "-" and Path(file).resolve().is_relative_to(config.directory.resolve()):
        raise UsageError(f"{file} is in the store's own folder; keep the backup elsewhere")
    # So that the unfinished file is deleted.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with existing_store(config) as store:
        # A job with the wrong options must not put an empty backup in the place of a good one.
        if not (store and store.indices("*")):
            raise NotFoundError(
                "nothing is stored, so no backup was written; check --data-dir, --search and --namespace"
            )
        with (
            nullcontext(sys.stdout.buffer) if file == "-" else replacing(Path(file)) as out,
            _watching("backup", stream_of(store, config)) as (stream, read),
        ):
            try:
                write_archive(out, stream)
            except BrokenPipeError as error:
                raise CondorbusError("the pipe was closed before the backup's end") from error
    say(f"Backed up {_in_words(read)}.")


@command("restore")
def restore(
    options: Options,
    file: Annotated[str, typer.Argument(metavar="FILE", help="A backup; - is standard input.")],
) -> None:
    """Merge a backup into the store, whose own records stay. It can be stopped and run again."""
    config = options.load()
    if options.pools:
        raise UsageError("a restore brings all pools; leave out --pool")
    with nullcontext(sys.stdin.buffer) if file == "-" else Path(file).open("rb") as opened:
        stream = read_archive(opened, "standard input" if file == "-" else file)
        say(f"Restoring {stream.source.description}, as it was at {iso(int(stream.source.read_at))}.")
        with closing(open_store(config)) as store:
            try:
                _merge("restore", stream, store, config)
            except CondorbusError as error:
                raise CondorbusError(f"{error}. The restore is unfinished; see `condorbus status`") from error


def take_along(config: Config, store: Store, move: Transfer) -> None:
    say(f"Copying all that {move.source.description} holds.")
    try:
        with left_behind(config, move.source) as stream:
            _merge("move", stream, store, config)
    except CondorbusError as error:
        raise CondorbusError(f"{move.describe()}: {error}. To finish it, {move.remedy}") from error
    say("The old store is no longer used. It keeps its data until you delete it.")


def _merge(task: str, stream: Stream, store: Store, config: Config) -> None:
    with _watching(task, stream) as (stream, read):
        left_out = merge(stream, store, config, is_move=task == "move")
    say(f"Merged {_in_words(read - left_out)}.")
    live = Counter({index: count for index, count in left_out.items() if index.startswith("current-")})
    if live:
        say(f"Left out {_in_words(live)}, which the next poll brings.")
    if left_out - live:
        say(f"Left out {_in_words(left_out - live)}, which `forget` has deleted from this store.")


@contextmanager
def _watching(task: str, stream: Stream) -> Iterator[tuple[Stream, Counter[str]]]:
    """Shows the stream's progress, and counts its entries by index."""
    read = Counter[str]()

    def entries() -> Iterator[Entry]:
        for done, entry in enumerate(stream.entries):
            read[entry.into] += 1
            if done % 100 == 0:
                progress.update(done, min(done, stream.total))
            yield entry

    with Progress(task, stream.total) as progress:
        yield stream._replace(entries=entries()), read


def _in_words(counts: Counter[str]) -> str:
    parts = Counter[str]()
    for index, count in counts.items():
        parts[next((words for start, words in _PARTS.items() if index.startswith(start)), "")] += count
    return ", ".join(f"{parts[words]:,} {words}" for words in _PARTS.values() if parts[words]) or "no ads"
