"""`import`."""

import io
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, cast

import typer

from condorbus.cli.options import Options, Output, command
from condorbus.cli.output.printing import say
from condorbus.cli.output.progress import Progress
from condorbus.cli.output.results import print_rows
from condorbus.common.ads.kinds import KINDS
from condorbus.common.config.loading import unknown
from condorbus.common.config.settings import Access
from condorbus.common.errors import CondorbusError, StoppedError, UsageError
from condorbus.consumers.engine.tables import Table
from condorbus.consumers.index.renaming import check_name
from condorbus.consumers.service.roles import ROLES
from condorbus.consumers.service.supervisor import Pipeline, running
from condorbus.consumers.store import open_store
from condorbus.producers.service.importer import Importer


@command("import")
def import_files(
    options: Options,
    files: Annotated[
        list[str] | None, typer.Argument(metavar="FILE", help="Saved ads; - is standard input.")
    ] = None,
    url: Annotated[
        str | None,
        typer.Option(
            "--from", metavar="URL/INDEX", help="Read condor_adstash's index. It can be stopped and go on."
        ),
    ] = None,
    password_file: Annotated[
        str, typer.Option(metavar="FILE", help="Has the password of the user in the URL of --from.")
    ] = "",
    ca_file: Annotated[str, typer.Option(metavar="FILE", help="The CAs to trust for --from.")] = "",
    kind: Annotated[
        str | None, typer.Option("--kind", metavar="KIND", help="The kind of every ad. Default: by content.")
    ] = None,
    schedd: Annotated[
        str, typer.Option(metavar="NAME", help="The schedd, for records that do not name theirs.")
    ] = "",
    output: Output = None,
) -> None:
    """Load ads from files, through the same pipeline. Exits 1 if any could not be read."""
    config, files = options.load(), files or []
    if not files and url is None:
        raise UsageError("name a FILE, or an index of condor_adstash with --from URL/INDEX")
    if (password_file or ca_file) and url is None:
        raise UsageError("--password-file and --ca-file go with --from")
    pools = options.chosen_pools(config)
    if len(pools) != 1:
        raise UsageError("say which one pool the ads belong to, with --pool NAME")
    kinds = [name for name, each in KINDS.items() if not each.made]
    if kind is not None and kind.lower() not in kinds:
        raise unknown("kind", kind, kinds)
    for name in files:
        if name.startswith(("http://", "https://")):
            raise UsageError("to read an index of condor_adstash, put --from before its URL")
        if name != "-" and (Path(name).is_dir() or not os.access(name, os.R_OK)):
            cause = "it is a directory" if Path(name).is_dir() else "permission denied"
            raise UsageError(f"cannot read {name}: {cause if Path(name).exists() else 'no such file'}")
    adstash = None
    if url is not None:
        from .adstash import Adstash

        adstash = Adstash(config, url, Access(password_file=password_file, ca_file=ca_file))
    with running(config, list(ROLES)) as pipeline:
        check_name(pipeline.open(lambda: open_store(config)), pools[0])
        importer = Importer(config, pipeline.publisher, pools[0], KINDS.get((kind or "").lower()), schedd)
        problems = sum(_import_file(pipeline, importer, name) for name in files)
        if adstash:
            problems += adstash.send(importer, pools[0], pipeline.stop.is_set)
        importer.finish()
        pipeline.drain(seals_all=True)
    for note, count in importer.notes.items():
        say(f"{note} ({count})")
    if not importer.counts and not problems:
        say("No ads were found." if adstash else "The files hold no ads.")
    rows = [(pools[0], *each) for each in importer.counts.items()]
    print_rows(output, [Table("", ("pool", "kind", "ads"), rows)])
    if problems:
        raise CondorbusError(f"unreadable: {problems}; ads kept: {importer.counts.total()}")


def _import_file(pipeline: Pipeline, importer: Importer, name: str) -> int:
    problems = 0
    with _open(name) as file:
        about = os.fstat(file.fileno())
        size = about.st_size if stat.S_ISREG(about.st_mode) else None
        with Progress(name, size) as progress:
            for count, problem in enumerate(importer.read(file), 1):
                if pipeline.stop.is_set():
                    raise StoppedError("stopped; importing the same files again completes the work")
                if problem:
                    problems += 1
                    say(f"{name}:{problem.line}: {problem.reason}")
                progress.update(count, file.tell() if size else 0)
    return problems


@contextmanager
def _open(name: str) -> Iterator[io.BufferedReader]:
    if name == "-":
        yield cast(io.BufferedReader, sys.stdin.buffer)
        return
    with Path(name).open("rb") as file:
        yield file
