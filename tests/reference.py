"""Writes docs/cli.md from the commands themselves, for `make reference`, and parses the manual's examples."""

import re
import shlex
from collections import defaultdict
from pathlib import Path

import typer

from condorbus.cli.catalog import ENTRIES, TASKS, examples
from condorbus.cli.help import COMMON
from condorbus.cli.main import app

PAGE = Path(__file__).parent.parent / "docs/cli.md"
PROGRAM = typer.main.get_command(app)
OPENING = """# Commands and options

`make reference` writes this page from the code. Every command also takes the
[common options](configuration.md), such as `--pool`. [Commands](commands.md) has the output formats and exit statuses.
`condorbus --install-completion` sets up tab completion in your shell.
"""


def find(name):
    command = PROGRAM
    for word in name.split():
        command = command.get_command(None, word)
    return command


def parse(line):
    """Raises if the command line is wrong. It runs nothing."""
    name, *words = shlex.split(line, comments=True)
    command, context = PROGRAM, None
    while True:
        context = command.make_context(name, list(words), parent=context)
        if not hasattr(command, "commands"):
            return
        # The parser has taken the command's name out of `args`.
        name, *words = words[-len(context.args) - 1 :]
        command = command.get_command(context, name)
        assert command, line


def row(parameter):
    """How it is written, and what it means."""
    if parameter.param_type_name == "argument":
        return parameter.metavar + "..." * (parameter.nargs == -1), parameter.help
    written, meaning = parameter.get_help_record(typer.Context(PROGRAM))
    # Typer adds the default and the allowed range in brackets.
    default = re.search(r"\[default: ([^];]+)", meaning)
    return re.sub("[<>]", "", written), parameter.help + (f" Default: {default[1]}." if default else "")


def listing(rows):
    return "".join(f"- `{written}`: {meaning}\n" for written, meaning in rows)


def render():
    rows = {name: [row(each) for each in find(name).params if each.name not in COMMON] for name in ENTRIES}
    users = defaultdict(list)
    for name in ENTRIES:
        for each in rows[name]:
            users[each].append(name)
    shared = [each for each, names in users.items() if len(names) > 2 and each[0].startswith("--")]
    parts = [OPENING]
    for task, entries in TASKS.items():
        parts.append(f"## {task}\n")
        for name in entries:
            [example] = examples(name)
            parts += [f"### `{name}`\n", f"{find(name).help}\n", f"    {example}\n"]
            twin = next(each for each in ENTRIES if rows[each] == rows[name])
            if twin != name and len(rows[name]) > 2:
                parts.append(f"It has the options of [`{twin}`](#{twin}).\n")
                continue
            if own := [each for each in rows[name] if each not in shared]:
                parts.append(listing(own))
            if others := [f"`{each[0].split()[0]}`" for each in rows[name] if each in shared]:
                parts.append(f"Also [shared](#shared-options): {', '.join(others)}.\n")
    return "\n".join([*parts, "## Shared options\n", listing(sorted(shared))])


if __name__ == "__main__":
    PAGE.write_text(render())
