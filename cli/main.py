"""The entry point. A command's module is imported when it is called, so each loads only what it needs."""

import io
import re
import sys
from importlib import import_module
from importlib.metadata import version
from typing import Annotated, Any

import typer
from setproctitle import setproctitle, setthreadtitle
from typer.core import TyperGroup

from condorbus.common.config.addresses import PASSWORD_IN_ARGUMENT, hide_passwords
from condorbus.common.errors import CondorbusError, StoppedError, UsageError
from condorbus.consumers.reports import QUESTIONS

from .catalog import MODULES
from .help import write_overview
from .options import COMMANDS, Options, group
from .output import logs
from .output.printing import discard_output


class _Commands(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return list(MODULES)

    def format_options(self, ctx: Any, formatter: Any) -> None:
        write_overview(self, ctx, formatter)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        # For a name that is none of them, the parser suggests the nearest of those that are loaded.
        for name in [cmd_name] if cmd_name in MODULES else MODULES:
            module = import_module(f"condorbus.cli.commands.{MODULES[name]}")
            if name in QUESTIONS:
                module.add_command(name)
        if cmd_name not in self.commands:
            self.commands = typer.main.get_group(COMMANDS).commands
        return self.commands.get(cmd_name)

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
    """Answers about your HTCondor pools and their jobs. Start with `condorbus demo`."""


def _hide_passwords_from_ps() -> None:
    """`ps` shows the command line to every user of the machine."""
    words = [re.sub(PASSWORD_IN_ARGUMENT, r"\1*******", word) for word in sys.orig_argv]
    if words != sys.orig_argv:
        setproctitle(" ".join(words))
        setthreadtitle("condorbus")


def main() -> None:
    _hide_passwords_from_ps()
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
