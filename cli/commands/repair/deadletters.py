"""`dead-letters`."""

from collections.abc import Callable
from contextlib import closing
from typing import Annotated

import typer

from condorbus.cli.help import Group
from condorbus.cli.options import COMMANDS, AsJson, Options, Output, command, group
from condorbus.cli.output.printing import print_json, say
from condorbus.cli.output.results import print_rows
from condorbus.common.ads.measures import Unit
from condorbus.common.bus import Bus, DeadLetter, open_bus
from condorbus.common.errors import CondorbusError, UsageError
from condorbus.consumers.engine.result import Column
from condorbus.consumers.engine.tables import Table

app = typer.Typer(cls=Group, no_args_is_help=True, rich_markup_mode=None)
COMMANDS.add_typer(app, name="dead-letters")
Ids = Annotated[list[str] | None, typer.Argument(metavar="ID", help="As `list` shows them.")]


@group(app)
def _dead_letters(options: Options) -> None:
    """Messages that a consumer could not handle."""


@command("list", app)
def list_letters(options: Options, as_json: AsJson = False, output: Output = None) -> None:
    """Show the dead letters, oldest first, each with its reason."""
    with closing(open_bus(options.load())) as bus:
        rows = [
            (each.id, each.from_queue, each.envelope.routing_key, len(each.envelope.body), each.reason)
            for each in bus.dead_letters()
        ]
    headings = ("id", "from_queue", "routing_key", "bytes", "reason")
    records = [dict(zip(headings, row, strict=True)) for row in rows]
    if as_json:
        print_json(records, indent=2)
        return
    if not rows:
        say("There are no dead letters.")
    *place, size, reason = headings
    print_rows(
        output,
        [Table("", (*place, Column(size, unit=Unit("size", 1)), reason), rows)] if rows else [],
        records,
        headings,
    )


@command("replay", app)
def replay(options: Options, ids: Ids = None) -> None:
    """Send all dead letters, or these, back to the queues that they came from."""
    _take_out(options, ids, "sent back", lambda bus, letter: bus.send_back(letter))


@command("drop", app)
def drop(
    options: Options,
    ids: Ids = None,
    everything: Annotated[bool, typer.Option("--all", help="Delete every one.")] = False,
) -> None:
    """Delete dead letters for good."""
    if bool(ids) == everything:
        raise UsageError("name the dead letters to delete, or say --all")
    _take_out(options, ids, "deleted", lambda *_: True)


def _take_out(
    options: Options, ids: list[str] | None, verb: str, action: Callable[[Bus, DeadLetter], bool]
) -> None:
    """Each chosen letter leaves once `action` has succeeded, so a crash can repeat one but not lose it."""
    count, unseen, homeless = 0, set(ids or ()), set()
    with closing(open_bus(options.load())) as bus:
        for letter in bus.dead_letters():
            if ids and letter.id not in ids:
                continue
            unseen.discard(letter.id)
            if action(bus, letter):
                bus.remove(letter)
                count += 1
            else:
                homeless.add(letter.from_queue)
    say(f"Dead letters {verb}: {count}")
    if homeless:
        raise CondorbusError(f"some stay, since their queue is gone: {', '.join(sorted(homeless))}")
    if unseen:
        raise CondorbusError(f"there is no dead letter {', '.join(sorted(unseen))}")
