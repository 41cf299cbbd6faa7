"""The layout of `--help`. The common options are explained at the top level, and only named elsewhere."""

from collections.abc import Iterable
from typing import Any

from typer.core import TyperCommand, TyperGroup

from .catalog import ENTRIES, TASKS, examples

COMMON = ("config", "pool", "broker", "search", "data_dir", "namespace", "timezone", "log_format", "verbose")


class Command(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        _write_parameters(self, ctx, formatter)
        _write_ending(self, ctx, formatter)


class Group(TyperGroup):
    """A command with commands of its own, such as `hostmap`."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        members = [name.split() for name in ENTRIES if name.startswith(f"{self.name} ")]
        _write_list(formatter, "Commands", [(each[1], ENTRIES[" ".join(each)].summary) for each in members])
        _write_parameters(self, ctx, formatter)
        _write_ending(self, ctx, formatter)


def write_overview(program: TyperGroup, ctx: Any, formatter: Any) -> None:
    """The top level's help. It imports no command."""
    width = max(map(len, ENTRIES))
    for task, entries in TASKS.items():
        _write_list(formatter, task, [(name.ljust(width), each.summary) for name, each in entries.items()])
    common = [each.get_help_record(ctx) for each in program.params if each.name in COMMON]
    _write_list(formatter, "Common options, before or after the command", common)
    _write_parameters(program, ctx, formatter)
    formatter.write_paragraph()
    formatter.write_text("`condorbus COMMAND --help` has a command's own options and an example.")


def _write_parameters(command: TyperCommand | TyperGroup, ctx: Any, formatter: Any) -> None:
    own = [each for each in command.get_params(ctx) if each.name not in COMMON]
    arguments = [each for each in own if each.param_type_name == "argument"]
    # Typer's own row for an argument shows its Python type.
    _write_list(formatter, "Arguments", [(str(each.metavar), vars(each)["help"]) for each in arguments])
    _write_list(formatter, "Options", [each.get_help_record(ctx) for each in own if each not in arguments])


def _write_ending(command: TyperCommand | TyperGroup, ctx: Any, formatter: Any) -> None:
    lines = examples(f"{ctx.parent.info_name} {command.name}" if ctx.parent.parent else str(command.name))
    with formatter.section("Examples" if len(lines) > 1 else "Example"):
        # Never wrapped, so that they can be pasted.
        formatter.write("".join(f"  {line}\n" for line in lines))
    with formatter.section("Common options (see `condorbus --help`)"):
        names = [f"--{name.replace('_', '-')}" for name in COMMON]
        formatter.write(f"  {' '.join(names[:6])}\n  {' '.join(names[6:])}\n")


def _write_list(formatter: Any, title: str, rows: Iterable[tuple[str, str] | None]) -> None:
    if shown := [row for row in rows if row]:
        with formatter.section(title):
            formatter.write_dl(shown)
