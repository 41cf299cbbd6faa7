"""The entry point. Commands import the heavy libraries only when they run, so that `--help` is quick."""

import io
import sys
from importlib.metadata import version
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from condorbus.common.config.addresses import hide_passwords
from condorbus.common.errors import CondorbusError, StoppedError, UsageError

from . import logs
from .commands import (
    canary,
    check,
    deadletters,
    demo,
    fit,
    hostmap,
    importing,
    kibana,
    metrics,
    query,
    rewrite,
    running,
    schema,
    serve,
    slots,
    status,
    summary,
    tail,
    verify,
)
from .options import Options, command, group
from .output import discard_output
from .title import hide_passwords_from_ps


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except Exception as error:
            # The parser quotes an argument that it did not expect, which may be a URL without its flag.
            if isinstance(message := vars(error).get("message"), str):
                vars(error)["message"] = hide_passwords(message)
            raise


app = typer.Typer(
    cls=_Commands,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"condorbus {version('condorbus')}")
        raise typer.Exit


@group(app)
def _condorbus(
    options: Options,
    _version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """HTCondor pools as event streams. Start with `condorbus demo`."""


command(app, "demo")(demo.demo)
command(app, "run")(running.run)
command(app, "produce")(running.produce)
command(app, "consume")(running.consume)
command(app, "init")(running.init)
command(app, "import")(importing.import_files)
command(app, "query")(query.query)
command(app, "tail")(tail.tail)
command(app, "status")(status.status)
command(app, "serve")(serve.serve)
command(app, "verify")(verify.verify)
command(app, "rewrite")(rewrite.rewrite)
command(app, "summary")(summary.summary)
command(app, "slots")(slots.slots)
command(app, "metrics")(metrics.metrics)
command(app, "check", cls=check.CheckCommand)(check.check)
command(app, "fit")(fit.fit)
command(app, "canary")(canary.canary)
command(app, "schema")(schema.schema)
app.add_typer(kibana.app, name="kibana")
app.add_typer(hostmap.app, name="hostmap")
app.add_typer(deadletters.app, name="dead-letters")


def main() -> None:
    hide_passwords_from_ps()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        try:
            app(prog_name="condorbus")
        finally:
            sys.stdout.flush()
    except CondorbusError as error:
        logs.write(f"condorbus: {' '.join(hide_passwords(str(error)).split())}", "error")
        sys.exit(2 if isinstance(error, UsageError) else 130 if isinstance(error, StoppedError) else 1)
    except OSError as error:
        discard_output()
        # A broken pipe means that the reader has all it wants.
        if not isinstance(error, BrokenPipeError):
            logs.write(f"condorbus: {error}", "error")
            sys.exit(1)
